"""Operators that act on each element alone. One formula per operand gives both modes."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2, apply_many
from pyautograd._C.dispatch.eager cimport is_untransformed
from pyautograd._C.dispatch.op cimport (
    BROADCASTS, CONSTANT, FIRST, LINEAR, RESULT, SECOND, Op, OpNode, plain_array,
)
from pyautograd._C.dispatch.operands cimport (
    as_operand, as_tensor_operand, common_code, number_tensor, pair_code,
)
from pyautograd._C.dispatch.sum_cast cimport cast, clone, detach, reduce_to, zeros_for
from pyautograd._C.graph.node cimport output_layout
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport cast_array, cast_loop, copy_as, read_element, zero_array
from pyautograd._C.kernels.elementwise cimport FIRST_IF_SATURATED, Elementwise, replace_nonfinite
from pyautograd._C.kernels.indexing cimport where_array
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, LARGE, Loop, LoopFunction, Walk, add_operand, add_strided, run_walk, start_walk,
)
from pyautograd._C.kernels.reductions cimport sum_loop
from pyautograd._C.memory.array cimport NUMBER, UNALIGNED, Array, new_array
from pyautograd._C.memory.dtypes cimport (
    BOOL, DTYPE_COUNT, FLOAT16, FLOAT32, FLOAT64, INT64, UINT8, category, complex_code,
    default_float, dtype_of, is_complex, is_inexact, itemsize_of, real_code,
)
from pyautograd._C.memory.layout cimport (
    Layout, broadcast_layout, broadcasts_to, dense_like, same_type,
)
from pyautograd._C.memory.ndarrays cimport share_ndarray, to_ndarray
from pyautograd._C.ops.creation cimport fill_value

from pyautograd._C.dispatch.export import export
from pyautograd._C.kernels.elementwise import activation_loops
from pyautograd._C.ops.pointwise.precision import in_single
from pyautograd._C.ops.views import view_as_complex, view_as_real


cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* keywords)

cdef extern from "pyautograd/_C/ops/pointwise/small.h":
    void gather_f32(const char* source, const int32_t* offsets, Py_ssize_t count, float* into)
    void gather_f64(const char* source, const int32_t* offsets, Py_ssize_t count, double* into)

cdef extern from "pyautograd/_C/kernels/accumulation.h":
    enum: ACCUMULATED_BLOCK
    ctypedef struct Accumulation:
        Loop rule, add
        Py_ssize_t size
        bint reduces
    LoopFunction accumulate_rule

include "small.pxi"
include "one_pass.pxi"


cdef enum:  # Pointwise.codes
    REFUSED = -1
    AS_FLOAT = -2
    UNCHANGED = DTYPE_COUNT

cdef Tensor ZERO = number_tensor(0)
cdef Elementwise ADD_LOOPS = Elementwise("add")
cdef dict READS = {"x": FIRST, "y": SECOND, "out": RESULT, "p": 0, "tail": FIRST_IF_SATURATED}


@cython.final
cdef class Rule:
    """`v` times a partial derivative, as `formula(v, ...)` in tensor operators.

    The other parameters name what it reads: the operands `x` and `y`, the result `out`, or the
    params `p`. A complex gradient is `conj(formula(conj(v)))`. `Rule()` is the derivative 1.
    A last parameter `tail` is `x`, or None if `out` is enough; see Note [Saturation].
    `fused` is the formula as one loop. If there is a tail, its `inner` runs instead.
    """

    def __cinit__(self, formula=None, Elementwise fused=None):
        self.formula, self.fused, self.reads = formula, fused, b""
        if formula is not None:
            code = formula.__code__
            self.reads = bytes([READS[name] for name in code.co_varnames[1:code.co_argcount]])
        if fused is not None and (len(self.reads) > 2 or 0 in self.reads):
            raise ValueError("a fused rule reads at most two tensors")


def zero_like(Tensor v not None):
    """The formula of a function that is flat wherever it is smooth."""
    return zeros_for(v.array.layout)


cdef Tensor tail_of(OpNode call, int code):
    if type(call.first) is Layout:
        return None
    try:
        return cast(call.input(0), code)
    except RuntimeError:  # overwritten since, which the operand of such an operator may be
        return None


cdef object value_read(OpNode call, unsigned char read):
    if read == 0:
        return call.params
    cdef int code = output_layout(call, 0).dtype_code
    if read == FIRST_IF_SATURATED:
        return tail_of(call, code)
    cdef Tensor value = call.result(0) if read == RESULT else call.input(read - 1)
    cdef int given = value.array.layout.dtype_code
    # A number or an integer tensor would otherwise compute in the default dtype.
    return value if given == code or is_complex(given) > is_complex(code) else cast(value, code)


cdef Tensor evaluate(Rule rule, OpNode call, Tensor vector):
    cdef const unsigned char* reads = rule.reads
    cdef Py_ssize_t count = len(rule.reads)
    cdef PyObject* stack[4]
    if count > 3:
        return <Tensor?>rule.formula(vector, *[value_read(call, read) for read in rule.reads])
    first = value_read(call, reads[0]) if count > 0 else None
    second = value_read(call, reads[1]) if count > 1 else None
    third = value_read(call, reads[2]) if count > 2 else None
    stack[0], stack[1] = <PyObject*>vector, <PyObject*>first
    stack[2], stack[3] = <PyObject*>second, <PyObject*>third
    return <Tensor?>PyObject_Vectorcall(rule.formula, stack, count + 1, NULL)


cdef inline PyObject* fused_operand(Pointwise op, Rule rule, OpNode call, Array grad) noexcept:
    """The Array that the rule's fused loop reads, None if it reads none; NULL if it cannot run."""
    cdef int code = grad.layout.dtype_code
    if rule.fused is None or code != FLOAT32 and code != FLOAT64 or (
        op.saves[0] & FIRST_IF_SATURATED and type(call.first) is not Layout
    ):
        return NULL
    cdef unsigned char read = PyBytes_AS_STRING(rule.reads)[0]
    if PyBytes_GET_SIZE(rule.reads) == 0:
        return <PyObject*>None
    if PyBytes_GET_SIZE(rule.reads) == 2 and not op.saves[0] & FIRST_IF_SATURATED:
        return NULL
    return fusable_array(call, read)


cdef inline PyObject* fusable_array(OpNode call, unsigned char read) noexcept:
    cdef PyObject* saved = plain_array(call, FIRST if read == FIRST_IF_SATURATED else read)
    if saved == NULL or (<Array>saved).flags & UNALIGNED:
        return NULL
    return NULL if is_complex((<Array>saved).layout.dtype_code) else saved


cdef Tensor pull_with_two(Rule rule, OpNode call, Tensor grad, bint may_overwrite):
    """The gradient by the fused loop of a rule that reads two values, or None if it cannot run."""
    cdef Array values = grad.array
    cdef int code = values.layout.dtype_code
    if rule.fused is None or len(rule.reads) != 2 or code != FLOAT32 and code != FLOAT64:
        return None
    cdef const unsigned char* reads = rule.reads
    cdef Elementwise loops = rule.fused.inner if reads[1] == FIRST_IF_SATURATED else rule.fused
    cdef PyObject* first = fusable_array(call, reads[0])
    cdef PyObject* second = fusable_array(call, reads[1])
    if first == NULL or second == NULL or loops is None:
        return None
    cdef Array out = values if may_overwrite else None
    out = run_rows(loops, code, (values, <Array>first, <Array>second), NULL, out)
    return grad if out is values else new_tensor(out)


cdef int pull_into(Rule rule, Array grad, Array saved, Array total, bint reduces) except -1:
    """Add a fused rule's result to `total`, which, if it `reduces`, has doubles and is smaller."""
    cdef int code = grad.layout.dtype_code
    cdef Accumulation job = Accumulation(
        rule.fused.loops[code], ADD_LOOPS.loops[code], grad.layout.itemsize, reduces
    )
    if reduces:
        job.add = sum_loop(code)
    cdef Walk walk
    saved = cast_array(saved, code)
    start_walk(&walk, grad.layout)
    add_operand(&walk, grad)
    add_operand(&walk, saved)
    add_operand(&walk, total)
    run_walk(&walk, Loop(accumulate_rule, &job), ANY_ORDER)
    return 0


cdef Tensor pull_reduced(Rule rule, Tensor grad, Array saved, Layout operand):
    """The gradient of an operand that was broadcast, with no array of the full size, or None."""
    cdef Layout full = grad.array.layout
    cdef int code = full.dtype_code
    if saved is None:  # the rule multiplies by a constant
        return <Tensor?>rule.formula(reduce_to(grad, dense_like(operand, code)))
    if not broadcasts_to(saved.layout, full) or full.shape[full.ndim - 1] < 16 or (
        # A longer run of doubles needs a pairwise sum.
        code == FLOAT64 and full.size // operand.size > ACCUMULATED_BLOCK
        and (operand.ndim == 0 or operand.shape[operand.ndim - 1] == 1)
    ):
        return None
    cdef Array totals = zero_array(dense_like(operand, FLOAT64))
    pull_into(rule, grad.array, saved, totals, True)
    return new_tensor(cast_array(totals, code))


cdef inline Array small_result(Pointwise op, Array first, Array second):
    """The result for small real operands, or None."""
    cdef Run run
    cdef PyObject* layout = arrange(&run, first, second)
    if layout == NULL:
        return None
    cdef int code = (<Layout>layout).dtype_code, result_code = op.loops.result_codes[code]
    cdef Loop* loop = &op.loops.loops[code]
    if op.codes[code] != code or loop.function == NULL or (second is None) != (op.arity == 1):
        return None
    cdef Array out = new_array(
        <Layout>layout if result_code == code else dense_like(<Layout>layout, result_code)
    )
    finish_run(&run, loop, op.arity, out.data, out.layout.itemsize)
    return out


cdef class Pointwise(Op):
    """An elementwise function, with a rule for each operand; one with none has no derivative.

    `accepts` has the kinds of dtype it takes: bool, int, float, complex. Bools and ints are
    computed as they are, or `integers` says "float", "unchanged" or, for every dtype, "bool".
    """

    def __init__(
        self, str name not None, int arity, rules=(), *, loops=None, node=None, accepts="bifc",
        integers=None, integer_check=None,
    ):
        cdef int code
        cdef unsigned char read
        if self.arity or arity not in (1, 2) or len(rules) not in (0, arity):
            raise ValueError("an operator is defined once, with no rules or one per operand")
        self.loops = loops if isinstance(loops, Elementwise) else Elementwise(loops or name)
        self.arity, self.integer_check = arity, integer_check
        rules = [rule if isinstance(rule, Rule) else Rule(rule) for rule in rules]
        self.first_rule, self.second_rule = (*rules, None, None)[:2]
        for code, rule in enumerate(rules):
            for read in (<Rule>rule).reads:
                self.saves[code] |= read
        for code in range(DTYPE_COUNT):
            self.codes[code] = code
            if "bifc"[category(code)] not in accepts:
                self.codes[code] = REFUSED
            elif integers == "bool":
                self.codes[code] = BOOL
            elif integers is not None and not is_inexact(code):
                self.codes[code] = {"float": AS_FLOAT, "unchanged": UNCHANGED}[integers]
        node = node or f"{name.title().replace('_', '')}Backward0"
        self.define(name, node, BROADCASTS if rules else BROADCASTS | CONSTANT)

    def __call__(self, *operands, params=None):
        if len(operands) != self.arity or self.arity == 0:
            raise TypeError(f"{self.name} takes {self.arity} operands, but got {len(operands)}")
        second = as_operand(operands[1], self.name) if self.arity == 2 else None
        return apply2(self, as_operand(operands[0], self.name), second, params)

    cdef int compute_code(self, Array first, Array second) except -1:
        cdef int promoted = first.layout.dtype_code
        if second is not None and (
            second.layout.dtype_code != promoted or (first.flags | second.flags) & NUMBER
        ):
            promoted = pair_code(first, second)
        cdef int code = self.codes[promoted]
        if code == REFUSED or (second is None) != (self.arity == 1):
            raise NotImplementedError(
                f"{self.name} is not defined for {dtype_of(promoted)} tensors"
            )
        if self.integer_check is not None and 0 <= code and not is_inexact(code):
            if not second.layout.is_meta:
                self.integer_check(to_ndarray(cast_array(second, code), False))
        return default_float() if code == AS_FLOAT else code

    def shape_rule(self, params, Tensor first not None, Tensor second=None):
        cdef int code = self.compute_code(first.array, None if second is None else second.array)
        if code == UNCHANGED:
            return first
        cdef Layout other = (first if second is None else second).array.layout
        cdef Layout layout = broadcast_layout(code, first.array.layout, other)
        return layout.sizes(), dtype_of(self.loops.result_codes[code])

    cdef Array kernel(self, Array first, Array second, object params):
        cdef Array out = small_result(self, first, second)
        if out is not None:
            return out
        cdef int code = self.compute_code(first, second)
        if code == UNCHANGED:
            return copy_as(first, first.layout.dtype_code)
        return self.loops.compute(code, first, second)

    cdef bint kernel_in_place(self, Array first, Array second) except -1:
        cdef int code = self.compute_code(first, second)
        if code != first.layout.dtype_code or self.loops.result_codes[code] != code or (
            second is not None and not broadcasts_to(second.layout, first.layout)
        ):
            return False
        self.loops.compute_into(code, first, second, first, ANY_ORDER)
        return True

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Rule rule = self.second_rule if index else self.first_rule
        if rule.formula is None:
            return grad
        return conjugate(evaluate(rule, call, conjugate(grad)))

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Rule rule = self.second_rule if index else self.first_rule
        if rule.formula is None:
            return grad
        cdef Array values = grad.array
        cdef PyObject* saved = fused_operand(self, rule, call, values)
        if saved == NULL:
            pulled = pull_with_two(rule, call, grad, may_overwrite)
            return self.vjp(call, grad, index) if pulled is None else pulled
        cdef int code = values.layout.dtype_code
        cdef Loop* loop = &rule.fused.loops[code]
        cdef Run run
        if values.layout.size >= LARGE and call.input_layout(index).size < values.layout.size:
            pulled = pull_reduced(rule, grad, <Array>saved, call.input_layout(index))
            if pulled is not None:
                return pulled
        cdef PyObject* layout = arrange(&run, values, <Array>saved)
        if layout != NULL and (<Layout>layout).dtype_code == code and loop.function != NULL:
            if not (may_overwrite and <Layout>layout is values.layout):
                values = new_array(<Layout>layout)
            finish_run(&run, loop, 1 + (<object>saved is not None), values.data, itemsize_of(code))
            return grad if values is grad.array else new_tensor(values)
        if may_overwrite and (
            <object>saved is None or broadcasts_to((<Array>saved).layout, values.layout)
        ):
            rule.fused.compute_into(code, values, <Array>saved, values, ANY_ORDER)
            return grad
        return new_tensor(rule.fused.compute(code, values, <Array>saved))

    cdef bint add_vjp_fast(self, OpNode call, Array grad, int index, Array total) except -1:
        cdef PyObject* rule = <PyObject*>self.second_rule if index else <PyObject*>self.first_rule
        cdef PyObject* saved = fused_operand(self, <Rule>rule, call, grad)
        cdef Run run
        if (
            grad.layout.size >= LARGE and saved != NULL and <object>saved is not None
            and same_type(grad.layout, total.layout)
            and broadcasts_to((<Array>saved).layout, total.layout)
        ):
            pull_into(<Rule>rule, grad, <Array>saved, total, False)
            return True
        if saved == NULL or grad.layout.size != total.layout.size or (
            arrange(&run, grad, <Array>saved) != <PyObject*>total.layout
        ):
            return False
        cdef int code = total.layout.dtype_code, size = total.layout.itemsize
        cdef Loop* loop = &(<Rule>rule).fused.loops[code]
        if loop.function == NULL:
            return False
        finish_run(&run, loop, 1 + (<object>saved is not None), <char*>terms, size)
        run.data[0], run.data[1], run.steps[0], run.steps[1] = total.data, <char*>terms, size, size
        finish_run(&run, &ADD_LOOPS.loops[code], 2, total.data, size)
        return True

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        cdef Rule rule = self.second_rule if index else self.first_rule
        return tangent if rule.formula is None else evaluate(rule, call, tangent)

    cdef int promoted_code(self, tuple operands, int index) except -2:
        return common_code(operands)


@cython.final
cdef class Extended(Pointwise):
    """One whose loops miss some dtypes. For those, `otherwise(*ndarrays)` gives the result."""

    cdef object otherwise

    def __init__(self, *args, otherwise, **how):
        Pointwise.__init__(self, *args, **how)
        self.otherwise = otherwise

    cdef bint has_loop(self, int code) noexcept:
        return code == FLOAT16 or self.loops.loops[code].function != NULL

    def shape_rule(self, params, Tensor first not None, Tensor second=None):
        cdef int code = self.compute_code(first.array, None if second is None else second.array)
        shape, dtype = Pointwise.shape_rule(self, params, first, second)
        if self.has_loop(code):
            return shape, dtype
        return shape, self.otherwise(*[np.empty(0, dtype_of(code).numpy)] * self.arity).dtype

    cdef Array kernel(self, Array first, Array second, object params):
        cdef Array result = small_result(self, first, second)
        if result is not None:
            return result
        cdef int code = self.compute_code(first, second)
        if self.has_loop(code):
            return self.loops.compute(code, first, second)
        arrays = (first,) if second is None else (first, second)
        with np.errstate(all="ignore"):
            values = self.otherwise(*[to_ndarray(cast_array(each, code), False) for each in arrays])
        result = share_ndarray(np.asarray(values), 0)
        return copy_as(result, result.layout.dtype_code)

    cdef bint kernel_in_place(self, Array first, Array second) except -1:
        if not self.has_loop(self.compute_code(first, second)):
            return False
        return Pointwise.kernel_in_place(self, first, second)


@cython.final
cdef class Conjugate(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        return CONJUGATE_LOOPS.compute(first.layout.dtype_code, first, None)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return conjugate(grad)


cdef Elementwise CONJUGATE_LOOPS = Elementwise("conjugate")
cdef Op CONJ = Conjugate().define("conj", "ConjBackward0", LINEAR)


cdef Tensor conjugate(Tensor tensor):
    return (
        apply2(CONJ, tensor, None, None) if is_complex(tensor.array.layout.dtype_code) else tensor
    )


@export(method=True, aliases=["conj_physical"])
def conj(Tensor input not None):
    """The complex conjugate, in new memory; a real tensor itself."""
    return conjugate(input)


@cython.final
cdef class Where(Op):
    cdef object kernel_many(self, tuple arrays, object params):
        cdef Array condition, chosen, otherwise
        condition, chosen, otherwise = arrays
        return where_array(
            cast_array(condition, BOOL), chosen, otherwise, pair_code(chosen, otherwise)
        )

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        if index == 1:
            return choose(call.input(0), grad, ZERO)
        return choose(call.input(0), ZERO, grad)

    cdef object jvp_all(self, OpNode call, tuple tangents):
        return choose(
            call.input(0), ZERO if tangents[1] is None else tangents[1],
            ZERO if tangents[2] is None else tangents[2],
        )

    cdef int promoted_code(self, tuple operands, int index) except -2:
        return common_code(operands[1:]) if index else -1


cdef Op WHERE = Where().define("where", "WhereBackward0", BROADCASTS)
WHERE.saves[1] = WHERE.saves[2] = FIRST


cdef Tensor choose(Tensor condition, Tensor chosen, Tensor otherwise):
    if is_inexact(condition.array.layout.dtype_code):  # or it would get an edge, and a gradient
        condition = cast(condition, BOOL)
    return apply_many(WHERE, (condition, chosen, otherwise), None)


def select(condition, chosen, otherwise):
    """`chosen` where `condition` holds, and `otherwise` elsewhere."""
    cdef Tensor mask = as_tensor_operand(condition, "where")
    if mask.array.layout.dtype_code != BOOL and mask.array.layout.dtype_code != UINT8:
        raise RuntimeError(
            f"where expected a boolean condition, but got {dtype_of(mask.array.layout.dtype_code)}"
        )
    return choose(mask, as_operand(chosen, "where"), as_operand(otherwise, "where"))


@export()
def where(condition, input=None, other=None):
    """`input` where `condition` holds and `other` elsewhere; alone, the indices where it holds."""
    if input is None and other is None:
        return as_tensor_operand(condition, "where").nonzero(as_tuple=True)
    return select(condition, input, other)


@export("where", function=False, method=True)
def where_method(input, condition, other):
    """This tensor where `condition` holds, and `other` elsewhere."""
    return select(condition, input, other)


cdef Op POW, POW_NUMBER
cdef dict BY_EXPONENT  # cheaper operators for common constant exponents


def set_power_operators(Op general not None, Op by_number not None, dict by_exponent not None):
    """Called by power.py, whose rules need this module."""
    global POW, POW_NUMBER, BY_EXPONENT
    POW, POW_NUMBER, BY_EXPONENT = general, by_number, by_exponent


cdef Tensor power(Tensor base, Tensor exponent):
    if not exponent.array.flags & NUMBER or base.array.flags & NUMBER:
        return apply2(POW, base, exponent, None)
    number = read_element(exponent.array.data, exponent.array.layout.dtype_code)
    cdef int code = base.array.layout.dtype_code
    if (code == FLOAT32 or code == FLOAT64) and type(number) is not complex:
        op = BY_EXPONENT.get(number)
        if op is not None:
            return apply2(<Op>op, base, None, None)
    return apply2(POW_NUMBER, base, exponent, number)


@export(method=True, inplace=True, tensors=0)
def pow(input, exponent):
    """`input ** exponent`."""
    return power(as_operand(input, "pow"), as_operand(exponent, "pow"))


@export(method=True, inplace=True)
def masked_fill(Tensor input not None, mask, value):
    """`input`, with `value` wherever `mask` is true."""
    cdef Tensor chosen = as_tensor_operand(mask, "masked_fill")
    cdef int code = input.array.layout.dtype_code
    if chosen.array.layout.dtype_code != BOOL:
        raise RuntimeError(
            f"masked_fill needs a boolean mask, but got {dtype_of(chosen.array.layout.dtype_code)}"
        )
    return choose(chosen, cast(fill_value(value, code), code), input)


@cython.final
cdef class NanToNum(Op):
    """Params: what replaces NaN, infinity and minus infinity."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef int code = first.layout.dtype_code
        cdef Array out = copy_as(first, max(code, FLOAT32))
        cdef Py_ssize_t count = out.layout.size
        cdef double[3] replacements = params
        if code == FLOAT64:
            replace_nonfinite(<double*>out.data, count, replacements)
        else:
            replace_nonfinite(<float*>out.data, count, replacements)
        return cast_array(out, code)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return choose(call.input(0).isfinite(), grad, number_tensor(0))

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        return self.vjp(call, tangent, index)


cdef Op NAN_TO_NUM = NanToNum().define("nan_to_num", "NanToNumBackward0", 0)
NAN_TO_NUM.saves[0] = FIRST
cdef dict LARGEST = {
    code: float(np.finfo(dtype_of(code).numpy).max) for code in (FLOAT16, FLOAT32, FLOAT64)
}


@export(method=True, inplace=True)
def nan_to_num(Tensor input not None, nan=0.0, posinf=None, neginf=None):
    """Replace NaN, and the infinities, by default with the largest finite values."""
    cdef int code = input.array.layout.dtype_code
    if is_complex(code):
        return view_as_complex(nan_to_num(view_as_real(input), nan, posinf, neginf))
    if not is_inexact(code):
        return clone(input)
    posinf = LARGEST[code] if posinf is None else <double>posinf
    neginf = -LARGEST[code] if neginf is None else <double>neginf
    params = 0.0 if nan is None else <double>nan, posinf, neginf
    if suits_one_pass((input,)):
        return one_pass("make_finite", (input,), *params)
    return apply2(NAN_TO_NUM, input, None, params)


@export(method=True, inplace=True)
def lerp(Tensor input not None, end, weight):
    """`input + weight * (end - input)`, exact where `weight` is 0 or 1."""
    cdef Tensor last = as_tensor_operand(end, "lerp"), share = as_operand(weight, "lerp")
    cdef int code = input.array.layout.dtype_code
    if last.array.layout.dtype_code != code or (
        share.array.layout.ndim and share.array.layout.dtype_code != code
    ):
        raise RuntimeError(f"lerp needs operands of one dtype, {dtype_of(code)}")
    if not is_inexact(code):
        raise NotImplementedError(f"lerp is not defined for {dtype_of(code)} tensors")
    if code == FLOAT16:
        return in_single(lerp, input, last, weight if share.array.flags & NUMBER else share)
    # Measuring from the nearer end is what makes both ends exact.
    if share.array.flags & NUMBER:
        if type(weight) is float and suits_one_pass((input, last)):
            if abs(weight) < 0.5:
                return one_pass("step_toward", (input, last), weight)
            return one_pass("step_toward", (last, input), 1 - weight)
        if abs(weight) < 0.5:
            return input + (last - input) * weight
        return last + (last - input) * (weight - 1)
    share = cast(share, code)
    cdef Tensor is_far = abs(detach(share)) >= 0.5
    return choose(is_far, last, input) + (last - input) * (share - cast(is_far, code))


cdef Tensor add_scaled(Tensor input, Tensor first, Tensor second, object value, bint divide):
    # The composition saves a scaled copy of `first`, so that the caller may overwrite its own.
    if input.array.layout.size >= LARGE and (value == 1 or not second.requires_grad):
        result = one_pass("addcdiv" if divide else "addcmul", (input, first, second), value)
        if result is not None:
            return result
    cdef int code = common_code((input, first, second))
    if code == BOOL:
        raise NotImplementedError("addcmul and addcdiv are not defined for bool tensors")
    if code == FLOAT16:
        input, first, second = cast(input, FLOAT32), cast(first, FLOAT32), cast(second, FLOAT32)
        return cast(add_scaled(input, first, second, value, divide), FLOAT16)
    first, second = cast(first, code), cast(second, code)
    if type(value) is not int or value != 1:
        first = first * cast(fill_value(value, code), code)
    return cast(input, code) + (first / second if divide else first * second)


@export(method=True, inplace=True)
def addcmul(Tensor input not None, tensor1, tensor2, *, value=1):
    """`input + value * tensor1 * tensor2`."""
    cdef Tensor first = as_tensor_operand(tensor1, "addcmul")
    return add_scaled(input, first, as_tensor_operand(tensor2, "addcmul"), value, False)


@export(method=True, inplace=True)
def addcdiv(Tensor input not None, tensor1, tensor2, *, value=1):
    """`input + value * tensor1 / tensor2`."""
    cdef Tensor top = as_tensor_operand(tensor1, "addcdiv")
    cdef Tensor bottom = as_tensor_operand(tensor2, "addcdiv")
    if not (is_inexact(top.array.layout.dtype_code) or is_inexact(bottom.array.layout.dtype_code)):
        raise RuntimeError("addcdiv does not divide integers; convert one operand to a float")
    return add_scaled(input, top, bottom, value, True)


cdef int write_part(Array out, Array values, int part) except -1:
    cdef int code = real_code(out.layout.dtype_code)
    cdef Walk walk
    values = cast_array(values, code)
    start_walk(&walk, out.layout)
    add_operand(&walk, values)
    add_strided(&walk, out.data + part * values.layout.itemsize, out.layout)
    run_walk(&walk, cast_loop(code, code), ANY_ORDER)
    return 0


@cython.final
cdef class FromParts(Op):
    cdef Array kernel(self, Array first, Array second, object params):
        cdef int code = complex_code(first.layout.dtype_code)
        cdef Array out = new_array(broadcast_layout(code, first.layout, (<Array?>second).layout))
        write_part(out, first, 0)
        write_part(out, second, 1)
        return out

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return grad.imag if index else grad.real


cdef Op COMPLEX = FromParts().define("complex", "ComplexBackward0", BROADCASTS | LINEAR)


cdef int check_parts(Tensor first, Tensor second, str user) except -1:
    cdef int code = first.array.layout.dtype_code
    if code != second.array.layout.dtype_code or code != FLOAT32 and code != FLOAT64:
        raise RuntimeError(
            f"{user} needs two float32 or two float64 tensors, but got {dtype_of(code)} and "
            f"{dtype_of(second.array.layout.dtype_code)}"
        )
    return 0


@export("complex", tensors=2)
def from_parts(Tensor real not None, Tensor imag not None):
    """The complex tensor with these real and imaginary parts."""
    check_parts(real, imag, "complex")
    return apply2(COMPLEX, real, imag, None)


@export(tensors=2)
def polar(Tensor abs not None, Tensor angle not None):
    """The complex tensor with these magnitudes and angles."""
    check_parts(abs, angle, "polar")
    return apply2(COMPLEX, abs * angle.cos(), abs * angle.sin(), None)
