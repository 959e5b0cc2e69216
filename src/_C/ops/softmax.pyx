"""`softmax`, `log_softmax` and `logsumexp`, which neither overflow nor lose small values."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.stdlib cimport llabs

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.conform cimport cast, clone, detach, sum_over
from pyautograd._C.dispatch.op cimport FIRST, RESULT, Op, OpNode
from pyautograd._C.dispatch.operands cimport number_tensor
from pyautograd._C.graph.state cimport current
from pyautograd._C.graph.tensor cimport WRAPPED, Tensor, new_tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_into, number_array, zero_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, LARGE, Loop, LoopFunction, Walk, add_operand, run_walk, start_walk,
)
from pyautograd._C.kernels.lanes cimport run_lanes
from pyautograd._C.kernels.reduce cimport add_reduced, reduced_layout, sum_array
from pyautograd._C.kernels.select cimport where_array
from pyautograd._C.memory.array cimport UNALIGNED, Array, new_array, view_array
from pyautograd._C.memory.dtypes cimport (
    FLOAT32, FLOAT64, category, code_of, default_float, dtype_of, is_complex, is_inexact,
)
from pyautograd._C.memory.layout cimport Layout, dense_like, same_type
from pyautograd._C.ops.folding cimport (
    Reduction, flattened, fold, from_right, kept_result, mask_of, masks_for,
)
from pyautograd._C.ops.reduction cimport reduced_mask
from pyautograd._C.ops.reshaping cimport reshape_to
from pyautograd._C.ops.selection cimport choose

from pyautograd._C.dispatch.export import export


cdef extern from "pyautograd/_C/kernels/softmax.h":
    const LoopFunction CENTRE[2]
    const LoopFunction NORMALISE[2]
    const LoopFunction SUBTRACT_LOG_TOTAL[2]
    const LoopFunction ADD_LOG_TOTAL[2]
    const LoopFunction SUM_APART_LOOPS[2]
    const LoopFunction SOFTMAX_BACKWARD[2]
    const LoopFunction LOG_SOFTMAX_BACKWARD[2]

cdef enum:
    CACHE_LINE = 64

cdef Elementwise EXP = Elementwise("exp"), LOG1P = Elementwise("log1p"), ADD = Elementwise("add")
cdef Elementwise SUBTRACT = Elementwise("subtract"), DIVIDE = Elementwise("divide")
cdef Elementwise MAXIMUM = Elementwise("maximum"), ISINF = Elementwise("isinf")
cdef Array ZERO = number_array(0), ONE = number_array(1)
cdef Tensor NOTHING = number_tensor(0.0), WHOLE = number_tensor(1.0)


cdef inline int run_step(const LoopFunction* loops, int dim, tuple arrays) except -1:
    return run_lanes(Loop(loops[(<Array>arrays[0]).layout.code == FLOAT64], NULL), dim, arrays)


cdef inline Array widened(Array source):
    return source if source.layout.code == FLOAT64 else cast_array(source, FLOAT32)


cdef inline bint goes_by_rows(Layout layout, int dim) noexcept:
    """Whether lanes would be so scattered that it is better to take all of them a row at a time."""
    if layout.size < LARGE // 16 or not -layout.ndim <= dim < 0:
        return False
    return llabs(layout.strides[layout.ndim + dim]) >= CACHE_LINE


cdef inline Array apply_into(Elementwise function, Array array, Array operand):
    function.compute_into(array.layout.code, array, operand, array, ANY_ORDER)
    return array


cdef Array centred(Array source, int dim, Array tops):
    """`source` less the greatest of each lane. Any `tops` gets those, with 0 for infinity."""
    cdef int code = source.layout.code
    cdef Array out
    if goes_by_rows(source.layout, dim):
        out = fold(MAXIMUM, source, mask_of(dim), 0, None)
        if tops is not None:
            out = where_array(ISINF.compute(code, out, None), ZERO, out, code)
            copy_into(tops, out)
        return SUBTRACT.compute(code, source, out)
    out = new_array(dense_like(source.layout, code))
    if tops is None:
        run_step(CENTRE, dim, (source, out))
    else:
        run_lanes(Loop(CENTRE[code == FLOAT64], tops.data), dim, (source, out, tops))
    return out


cdef Array log_totals_by_rows(Array terms, int dim):
    cdef uint32_t mask = mask_of(dim)
    cdef Array rest = zero_array(reduced_layout(terms.layout, FLOAT64, mask, 0))
    cdef Array ones = zero_array(rest.layout)
    cdef Walk walk
    start_walk(&walk, terms.layout)
    add_operand(&walk, terms)
    add_reduced(&walk, rest, mask, 0)
    add_reduced(&walk, ones, mask, 0)
    run_walk(&walk, Loop(SUM_APART_LOOPS[terms.layout.code == FLOAT64], NULL), ANY_ORDER)
    return apply_into(LOG1P, apply_into(ADD, rest, apply_into(SUBTRACT, ones, ONE)), None)


cdef Array fusable_result(OpNode call, Array grad):
    """The saved result, if a fused loop can take it with `grad`."""
    cdef Array out = call.plain(RESULT)
    if out is None or (grad.flags | out.flags) & UNALIGNED or grad.layout.code < FLOAT32:
        return None
    if goes_by_rows(out.layout, call.params) or not same_type(grad.layout, out.layout):
        return None
    return out


cdef inline Tensor lane_sum(Tensor tensor, OpNode call):
    return sum_over(tensor, mask_of(call.params), 0, False)


# Note [Softmax gradients]
# A gradient through softmax sums to zero along each lane. Where one probability is near 1, its own
# element is the difference of two near numbers, so it is taken from the others, which are accurate.
# A lane that is all -inf has NaN for its probabilities. If the loss ignores it, its gradient is 0.
cdef inline Tensor balanced(Tensor pulled, Tensor probabilities, OpNode call):
    return pulled - probabilities * lane_sum(pulled, call)


cdef Tensor unless_ignored(Tensor out, Tensor ignored, double fill, OpNode call):
    """`out`, with `fill` for the lanes that are NaN and `ignored`."""
    if not out.array.layout.size:
        return out
    return choose(out.narrow(call.params, 0, 1).isnan() & ignored, number_tensor(fill), out)


@cython.final
cdef class Softmax(Op):
    """Params: the dimension, as a negative number."""

    cdef Array run(self, Array first, Array second, object params):
        cdef Array out = apply_into(EXP, centred(widened(first), params, None), None)
        if goes_by_rows(out.layout, params):
            apply_into(DIVIDE, out, sum_array(out, mask_of(params), 0, False))
        else:
            run_step(NORMALISE, params, (out,))
        return cast_array(out, first.layout.code)

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        cdef Tensor out = unless_ignored(call.result(0), ~grad.any(call.params, True), 0, call)
        return balanced(out * (grad - lane_sum(grad * out, call)), out, call)

    cdef Tensor pull_plain(self, OpNode call, Tensor grad, int index, bint spare):
        cdef Array out = fusable_result(call, grad.array)
        if out is None:
            return self.pull(call, grad, index)
        cdef Array pulled = new_array(dense_like(out.layout, out.layout.code))
        run_step(SOFTMAX_BACKWARD, call.params, (grad.array, out, pulled))
        return new_tensor(pulled)

    cdef Tensor push(self, OpNode call, Tensor tangent, int index):
        return self.pull(call, tangent, index)  # the Jacobian is symmetric


@cython.final
cdef class LogSoftmax(Op):
    """Params: the dimension, as a negative number."""

    cdef Array run(self, Array first, Array second, object params):
        cdef Array out = centred(widened(first), params, None)
        cdef Array terms = EXP.compute(out.layout.code, out, None)
        if goes_by_rows(out.layout, params):
            apply_into(SUBTRACT, out, log_totals_by_rows(terms, params))
        else:
            run_step(SUBTRACT_LOG_TOTAL, params, (terms, out))
        return cast_array(out, first.layout.code)

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        cdef Tensor total = lane_sum(grad, call)
        probabilities = unless_ignored(call.result(0), total == 0, -INFINITY, call).exp()
        return balanced(grad - probabilities * total, probabilities, call)

    cdef Tensor pull_plain(self, OpNode call, Tensor grad, int index, bint spare):
        cdef Array out = fusable_result(call, grad.array)
        if out is None:
            return self.pull(call, grad, index)
        cdef Array pulled = EXP.compute(out.layout.code, out, None)
        run_step(LOG_SOFTMAX_BACKWARD, call.params, (grad.array, pulled))
        return new_tensor(pulled)

    cdef Tensor push(self, OpNode call, Tensor tangent, int index):
        cdef Tensor probabilities = call.result(0).exp()
        tangent = tangent - lane_sum(probabilities * tangent, call)
        return tangent - lane_sum(probabilities * tangent, call)  # what rounding left of the mean


cdef bint is_above_minus_infinity(Array values) except -1:
    """Whether the total of the values shows that none is -inf."""
    if values.layout.size != 1:
        values = sum_array(values, <uint32_t>((1ULL << values.layout.ndim) - 1), 0, False)
    values = cast_array(values, FLOAT64)
    return (<double*>values.data)[0] > -INFINITY


@cython.final
cdef class LogSumExp(Reduction):
    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        cdef Array values = widened(source), totals
        cdef int code = values.layout.code, bit
        for bit in range(source.layout.ndim):
            if reduced >> bit & 1:
                totals = new_array(reduced_layout(values.layout, code, 1U << bit, 0))
                values = apply_into(EXP, centred(values, -1 - bit, totals), None)
                if goes_by_rows(values.layout, -1 - bit):
                    apply_into(ADD, totals, log_totals_by_rows(values, -1 - bit))
                else:
                    run_step(ADD_LOG_TOTAL, -1 - bit, (values, totals))
                values = totals
        code = source.layout.code
        cdef Array out = new_array(reduced_layout(source.layout, code, reduced, dropped))
        copy_into(view_array(out, out.data, dense_like(values.layout, code)), values)
        return out

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        # A large result is rounded coarsely, so the shares need to be normalised again.
        cdef Tensor out = kept_result(call), shares
        if not (current().modes or out.flags & WRAPPED) and is_above_minus_infinity(out.array):
            shares = (call.input(0) - out).exp()
            return vector / sum_over(shares, reduced, 0, False) * shares
        # Where all the terms are -inf, each has a share of zero.
        shares = (call.input(0) - choose(out == -INFINITY, NOTHING, out)).exp()
        cdef Tensor total = sum_over(shares, reduced, 0, False)
        return vector / choose(total, total, WHOLE) * shares


cdef Op SOFTMAX = Softmax().define("softmax", "SoftmaxBackward0", 0)
cdef Op LOG_SOFTMAX = LogSoftmax().define("log_softmax", "LogSoftmaxBackward0", 0)
cdef Op LOGSUMEXP = LogSumExp().define("logsumexp", "LogsumexpBackward0", 0)
SOFTMAX.saves[0] = LOG_SOFTMAX.saves[0] = RESULT
LOGSUMEXP.saves[0] = FIRST | RESULT


cdef Tensor normalised(Op op, Tensor input, object dim, object dtype):
    cdef Layout layout = input.array.layout
    cdef int along = from_right(layout, dim), code = code_of(dtype, layout.code)
    if category(code) != 2:
        raise NotImplementedError(f"{op.name} needs a real floating dtype, not {dtype_of(code)}")
    if layout.ndim:
        return apply2(op, cast(input, code), None, along)
    return clone(reshape_to(apply2(op, cast(flattened(input), code), None, along), 0, NULL))


@export(method=True)
def softmax(Tensor input not None, dim, dtype=None):
    """The exponentials, scaled to sum to one along `dim`."""
    return normalised(SOFTMAX, input, dim, dtype)


@export(method=True)
def log_softmax(Tensor input not None, dim, dtype=None):
    """The logarithm of `softmax`, accurate where that rounds to zero or one."""
    return normalised(LOG_SOFTMAX, input, dim, dtype)


@export(method=True)
def logsumexp(Tensor input not None, dim, bint keepdim=False):
    """`log(sum(exp(input)))` over the given dimensions, without overflow."""
    cdef int code = input.array.layout.code
    cdef uint32_t mask = reduced_mask(dim, input.array.layout.ndim)
    if is_complex(code):
        shift = logsumexp(detach(input).real, dim, True).nan_to_num(0, 0, 0)
        return ((input - shift).exp().sum(dim, True).log() + shift).sum(dim, keepdim)
    if not is_inexact(code):
        input = cast(input, default_float())
    return apply2(LOGSUMEXP, input, None, masks_for(mask, keepdim))
