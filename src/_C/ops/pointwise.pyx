"""Operators that act on each element alone. One formula per operand gives both modes."""

cimport cython

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.conform cimport cast, zeros_for
from pyautograd._C.dispatch.op cimport (
    BROADCASTS, CONSTANT, FIRST, LINEAR, RESULT, SECOND, Op, OpNode,
)
from pyautograd._C.dispatch.operands cimport as_operand, common_code, pair_code
from pyautograd._C.graph.node cimport output_layout
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_as
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport ANY_ORDER
from pyautograd._C.kernels.saturation cimport FIRST_IF_SATURATED
from pyautograd._C.memory.array cimport NUMBER, UNALIGNED, Array
from pyautograd._C.memory.dtypes cimport (
    BOOL, DTYPE_COUNT, FLOAT16, FLOAT32, FLOAT64, category, default_float, dtype_of, is_complex,
    is_inexact,
)
from pyautograd._C.memory.layout cimport Layout, broadcasts_to
from pyautograd._C.memory.ndarrays cimport share_ndarray, to_ndarray


cdef enum:  # Pointwise.codes
    REFUSED = -1
    AS_FLOAT = -2
    UNCHANGED = DTYPE_COUNT

cdef dict READS = {"x": FIRST, "y": SECOND, "out": RESULT, "p": 0, "tail": FIRST_IF_SATURATED}


@cython.final
cdef class Rule:
    """`v` times a partial derivative, as `formula(v, ...)` in tensor operators.

    The other parameters name what it reads: the operands `x` and `y`, the result `out`, or the
    params `p`. A complex gradient is `conj(formula(conj(v)))`. `Rule()` is the derivative 1.
    A last parameter `tail` is `x`, or None if `out` is enough; see Note [Saturation].
    """

    def __cinit__(self, formula=None, Elementwise fused=None):
        self.formula, self.fused, self.reads = formula, fused, b""
        if formula is not None:
            code = formula.__code__
            self.reads = bytes([READS[name] for name in code.co_varnames[1:code.co_argcount]])
        if fused is not None and len(self.reads.rstrip(bytes([FIRST_IF_SATURATED]))) > 1:
            raise ValueError("a fused rule reads at most one value")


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


cdef Tensor evaluate(Rule rule, OpNode call, Tensor vector):
    cdef int code = output_layout(call, 0).code
    cdef Tensor value
    cdef list arguments = [vector]
    cdef unsigned char read
    for read in rule.reads:
        if read == 0:
            arguments.append(call.params)
            continue
        if read == FIRST_IF_SATURATED:
            arguments.append(tail_of(call, code))
            continue
        value = call.result(0) if read == RESULT else call.input(read - 1)
        # A number or an integer tensor would otherwise compute in the default dtype.
        arguments.append(value if is_complex(value.array.layout.code) > is_complex(code)
                         else cast(value, code))
    return <Tensor?>rule.formula(*arguments)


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
        cdef int promoted = first.layout.code
        if second is not None and (
            second.layout.code != promoted or (first.flags | second.flags) & NUMBER
        ):
            promoted = pair_code(first, second)
        cdef int code = self.codes[promoted]
        if code == REFUSED or (second is None) != (self.arity == 1):
            raise NotImplementedError(
                f"{self.name} is not defined for {dtype_of(promoted)} tensors"
            )
        if self.integer_check is not None and 0 <= code and not is_inexact(code):
            self.integer_check(to_ndarray(cast_array(second, code), False))
        return default_float() if code == AS_FLOAT else code

    cdef Array run(self, Array first, Array second, object params):
        cdef int code = self.compute_code(first, second)
        if code == UNCHANGED:
            return copy_as(first, first.layout.code)
        return self.loops.compute(code, first, second)

    cdef bint run_in_place(self, Array first, Array second) except -1:
        cdef int code = self.compute_code(first, second)
        if code != first.layout.code or self.loops.result_codes[code] != code or (
            second is not None and not broadcasts_to(second.layout, first.layout)
        ):
            return False
        self.loops.compute_into(code, first, second, first, ANY_ORDER)
        return True

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        cdef Rule rule = self.second_rule if index else self.first_rule
        if rule.formula is None:
            return grad
        return conjugate(evaluate(rule, call, conjugate(grad)))

    cdef Tensor pull_plain(self, OpNode call, Tensor grad, int index, bint spare):
        cdef Rule rule = self.second_rule if index else self.first_rule
        if rule.formula is None:
            return grad
        cdef Array values = grad.array, saved = None
        cdef int code = values.layout.code
        if rule.fused is None or code != FLOAT32 and code != FLOAT64:
            return self.pull(call, grad, index)
        if self.saves[0] & FIRST_IF_SATURATED and type(call.first) is not Layout:
            return self.pull(call, grad, index)
        if len(rule.reads):
            saved = call.plain(rule.reads[0])
            if saved is None or saved.flags & UNALIGNED or is_complex(saved.layout.code):
                return self.pull(call, grad, index)
        if spare and (
            saved is None or saved.layout is values.layout
            or broadcasts_to(saved.layout, values.layout)
        ):
            rule.fused.compute_into(code, values, saved, values, ANY_ORDER)
            return grad
        return new_tensor(rule.fused.compute(code, values, saved))

    cdef Tensor push(self, OpNode call, Tensor tangent, int index):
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

    cdef Array run(self, Array first, Array second, object params):
        cdef int code = self.compute_code(first, second)
        if self.has_loop(code):
            return self.loops.compute(code, first, second)
        arrays = (first,) if second is None else (first, second)
        with np.errstate(all="ignore"):
            values = self.otherwise(*[to_ndarray(cast_array(each, code), False) for each in arrays])
        cdef Array result = share_ndarray(np.asarray(values), 0)
        return copy_as(result, result.layout.code)

    cdef bint run_in_place(self, Array first, Array second) except -1:
        if not self.has_loop(self.compute_code(first, second)):
            return False
        return Pointwise.run_in_place(self, first, second)


@cython.final
cdef class Conjugate(Op):
    cdef Array run(self, Array first, Array second, object params):
        return CONJUGATE_LOOPS.compute(first.layout.code, first, None)

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        return conjugate(grad)


cdef Elementwise CONJUGATE_LOOPS = Elementwise("conjugate")
cdef Op CONJ = Conjugate().define("conj", "ConjBackward0", LINEAR)


cdef Tensor conjugate(Tensor tensor):
    return apply2(CONJ, tensor, None, None) if is_complex(tensor.array.layout.code) else tensor
