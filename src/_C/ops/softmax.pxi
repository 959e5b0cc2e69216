# `softmax`, `log_softmax` and `logsumexp`.


cdef extern from "pyautograd/_C/kernels/softmax.h":
    const LoopFunction CENTRE[2]
    const LoopFunction NORMALISE[2]
    const LoopFunction SUBTRACT_LOG_TOTAL[2]
    const LoopFunction ADD_LOG_TOTAL[2]
    const LoopFunction SUM_APART_LOOPS[2]
    const LoopFunction SOFTMAX_BACKWARD[2]
    const LoopFunction LOG_SOFTMAX_BACKWARD[2]
    enum:
        ROWS_SOFTMAX, ROWS_LOG_SOFTMAX, ROWS_LOGSUMEXP, ROWS_LOG_SOFTMAX_BACKWARD
        ROWS_LOGSUMEXP_BACKWARD, LONGEST_ROW
    ctypedef struct Rows:
        int kind
        char* x
        char* grad
        char* totals
        char* out
        Py_ssize_t rows, length, per_chunk
        Loop exp
    const ChunkFunction ROW_LOOPS[2]

cdef enum:
    CACHE_LINE = 64

cdef Elementwise EXP = Elementwise("exp"), LOG1P = Elementwise("log1p"), ADD = Elementwise("add")
cdef Elementwise ISINF = Elementwise("isinf")
cdef Array ZERO_ARRAY = number_array(0), ONE_ARRAY = number_array(1)


cdef inline int run_step(const LoopFunction* loops, int dim, tuple arrays) except -1:
    return run_lanes(
        Loop(loops[(<Array>arrays[0]).layout.dtype_code == FLOAT64], NULL), dim, arrays
    )


cdef inline Array widened(Array source):
    return source if source.layout.dtype_code == FLOAT64 else cast_array(source, FLOAT32)


cdef inline bint goes_by_rows(Layout layout, int dim) noexcept:
    """Whether lanes would be so scattered that it is better to take all of them a row at a time."""
    if layout.size < LARGE // 16 or not -layout.ndim <= dim < 0:
        return False
    return llabs(layout.strides[layout.ndim + dim]) >= CACHE_LINE


cdef inline bint has_dense_rows(Array array, int dim) noexcept:
    cdef Layout layout = array.layout
    return (
        dim == -1 and layout.size >= LARGE and layout.contiguous and not array.flags & UNALIGNED
        and (layout.dtype_code == FLOAT32 or layout.dtype_code == FLOAT64)
        and layout.shape[layout.ndim - 1] <= LONGEST_ROW
    )


cdef Array in_rows(int kind, Array x, Array grad=None, Array totals=None):
    """The result for an `x` that `has_dense_rows`. The others have its dtype."""
    cdef Py_ssize_t length = x.layout.shape[x.layout.ndim - 1]
    cdef int code = x.layout.dtype_code
    cdef Array out = totals if kind == ROWS_LOGSUMEXP else new_array(dense_like(x.layout, code))
    if grad is not None and not grad.layout.contiguous:
        grad = copy_as(grad, code)
    cdef Rows job = Rows(
        kind, x.data, NULL, NULL, out.data, x.layout.size // length, length, 2 * LARGE // length,
        EXP.loops[code],
    )
    if grad is not None:
        job.grad = grad.data
    if totals is not None:
        job.totals = totals.data
    cdef Py_ssize_t chunks = (job.rows + job.per_chunk - 1) // job.per_chunk
    with nogil:
        run_chunks(ROW_LOOPS[code == FLOAT64], &job, chunks)
    return out


cdef inline Array apply_into(Elementwise function, Array array, Array operand):
    function.compute_into(array.layout.dtype_code, array, operand, array, ANY_ORDER)
    return array


cdef Array less_maximum(Array source, int dim, Array tops):
    """`source` less the greatest of each lane. Any `tops` gets those, with 0 for infinity."""
    cdef int code = source.layout.dtype_code
    cdef Array out
    if goes_by_rows(source.layout, dim):
        out = fold(MAXIMUM, source, mask_of(dim), 0, None)
        if tops is not None:
            out = where_array(ISINF.compute(code, out, None), ZERO_ARRAY, out, code)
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
    run_walk(&walk, Loop(SUM_APART_LOOPS[terms.layout.dtype_code == FLOAT64], NULL), ANY_ORDER)
    return apply_into(LOG1P, apply_into(ADD, rest, apply_into(SUBTRACT, ones, ONE_ARRAY)), None)


cdef Array fusable_result(OpNode call, Array grad):
    """The saved result, if a fused loop can take it with `grad`."""
    cdef Array out = call.plain(RESULT)
    if out is None or (grad.flags | out.flags) & UNALIGNED or grad.layout.dtype_code < FLOAT32:
        return None
    return out if same_type(grad.layout, out.layout) else None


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


cdef Elementwise PRODUCT = Elementwise("multiply"), LESS_PRODUCT = Elementwise("subtract_product")


cdef Array less_shares(Array values, Array probabilities, Array totals, Array out):
    cdef Walk walk
    start_walk(&walk, out.layout)
    add_operand(&walk, values)
    add_operand(&walk, probabilities)
    add_operand(&walk, totals)
    add_operand(&walk, out)
    run_walk(&walk, LESS_PRODUCT.loops[out.layout.dtype_code], ANY_ORDER)
    return out


cdef Tensor pull_by_rows(OpNode call, Array probabilities, Tensor grad):
    """The gradient through either softmax, with one new array, for lanes that go by rows."""
    cdef int code = probabilities.layout.dtype_code
    cdef uint32_t mask = mask_of(call.params)
    cdef Array pulled = grad.array, out, totals
    if call.op is SOFTMAX:
        out = pulled = PRODUCT.compute(code, pulled, probabilities)
    else:
        out = new_array(dense_like(probabilities.layout, code))
    less_shares(pulled, probabilities, sum_array(pulled, mask, 0, False), out)
    totals = sum_array(out, mask, 0, False)
    if not is_above_minus_infinity(totals):  # NaN may mark a lane to ignore
        return call.op.vjp(call, grad, 0)
    return new_tensor(less_shares(out, probabilities, totals, out))


@cython.final
cdef class Softmax(Op):
    """Params: the dimension, as a negative number."""

    cdef Array kernel(self, Array first, Array second, object params):
        if has_dense_rows(first, params):
            return in_rows(ROWS_SOFTMAX, first)
        cdef Array out = apply_into(EXP, less_maximum(widened(first), params, None), None)
        if goes_by_rows(out.layout, params):
            apply_into(DIVIDE, out, sum_array(out, mask_of(params), 0, False))
        else:
            run_step(NORMALISE, params, (out,))
        return cast_array(out, first.layout.dtype_code)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Tensor out = unless_ignored(call.result(0), ~grad.any(call.params, True), 0, call)
        return balanced(out * (grad - lane_sum(grad * out, call)), out, call)

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array out = fusable_result(call, grad.array)
        if out is None:
            return self.vjp(call, grad, index)
        if goes_by_rows(out.layout, call.params):
            return pull_by_rows(call, out, grad)
        cdef Array pulled = new_array(dense_like(out.layout, out.layout.dtype_code))
        run_step(SOFTMAX_BACKWARD, call.params, (grad.array, out, pulled))
        return new_tensor(pulled)

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        return self.vjp(call, tangent, index)  # the Jacobian is symmetric


@cython.final
cdef class LogSoftmax(Op):
    """Params: the dimension, as a negative number."""

    cdef Array kernel(self, Array first, Array second, object params):
        if has_dense_rows(first, params):
            return in_rows(ROWS_LOG_SOFTMAX, first)
        cdef Array out = less_maximum(widened(first), params, None)
        cdef Array terms = EXP.compute(out.layout.dtype_code, out, None)
        if goes_by_rows(out.layout, params):
            apply_into(SUBTRACT, out, log_totals_by_rows(terms, params))
        else:
            run_step(SUBTRACT_LOG_TOTAL, params, (terms, out))
        return cast_array(out, first.layout.dtype_code)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef Tensor total = lane_sum(grad, call)
        probabilities = unless_ignored(call.result(0), total == 0, -INFINITY, call).exp()
        return balanced(grad - probabilities * total, probabilities, call)

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array out = fusable_result(call, grad.array)
        if out is None:
            return self.vjp(call, grad, index)
        if goes_by_rows(out.layout, call.params):
            return pull_by_rows(call, EXP.compute(out.layout.dtype_code, out, None), grad)
        if has_dense_rows(out, call.params):
            return new_tensor(in_rows(ROWS_LOG_SOFTMAX_BACKWARD, out, grad.array))
        cdef Array pulled = EXP.compute(out.layout.dtype_code, out, None)
        run_step(LOG_SOFTMAX_BACKWARD, call.params, (grad.array, pulled))
        return new_tensor(pulled)

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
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
        cdef int code = values.layout.dtype_code, bit
        if reduced == 1 and has_dense_rows(source, -1):
            totals = new_array(reduced_layout(source.layout, code, reduced, dropped))
            return in_rows(ROWS_LOGSUMEXP, source, None, totals)
        for bit in range(source.layout.ndim):
            if reduced >> bit & 1:
                totals = new_array(reduced_layout(values.layout, code, 1U << bit, 0))
                values = apply_into(EXP, less_maximum(values, -1 - bit, totals), None)
                if goes_by_rows(values.layout, -1 - bit):
                    apply_into(ADD, totals, log_totals_by_rows(values, -1 - bit))
                else:
                    run_step(ADD_LOG_TOTAL, -1 - bit, (values, totals))
                values = totals
        code = source.layout.dtype_code
        cdef Array out = new_array(reduced_layout(source.layout, code, reduced, dropped))
        copy_into(view_array(out, out.data, dense_like(values.layout, code)), values)
        return out

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array x = call.plain(FIRST), out = call.plain(RESULT)
        if (
            x is None or out is None or <uint32_t>masks_in(call.params) != 1
            or not has_dense_rows(x, -1) or grad.array.flags & UNALIGNED
            or not same_type(grad.array.layout, out.layout) or not is_above_minus_infinity(out)
        ):
            return self.vjp(call, grad, index)
        return new_tensor(in_rows(ROWS_LOGSUMEXP_BACKWARD, x, grad.array, out))

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        # A large result is rounded coarsely, so the shares need to be normalised again.
        cdef Tensor out = kept_result(call), shares
        if not (current().modes or out.flags & WRAPPED) and is_above_minus_infinity(out.array):
            shares = (call.input(0) - out).exp()
            return vector / sum_over(shares, reduced, 0, False) * shares
        # Where all the terms are -inf, each has a share of zero.
        shares = (call.input(0) - choose(out == -INFINITY, ZERO, out)).exp()
        cdef Tensor total = sum_over(shares, reduced, 0, False)
        return vector / choose(total, total, ONE) * shares


cdef Op SOFTMAX = Softmax().define("softmax", "SoftmaxBackward0", 0)
cdef Op LOG_SOFTMAX = LogSoftmax().define("log_softmax", "LogSoftmaxBackward0", 0)
cdef Op LOGSUMEXP = LogSumExp().define("logsumexp", "LogsumexpBackward0", 0)
SOFTMAX.saves[0] = LOG_SOFTMAX.saves[0] = RESULT
LOGSUMEXP.saves[0] = FIRST | RESULT


cdef Tensor normalised(Op op, Tensor input, object dim, object dtype):
    cdef Layout layout = input.array.layout
    cdef int along = from_right(layout, dim), code = code_of(dtype, layout.dtype_code)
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
    cdef int code = input.array.layout.dtype_code
    cdef uint32_t mask = reduced_mask(dim, input.array.layout.ndim)
    if is_complex(code):
        shift = logsumexp(detach(input).real, dim, True).nan_to_num(0, 0, 0)
        return ((input - shift).exp().sum(dim, True).log() + shift).sum(dim, keepdim)
    if not is_inexact(code):
        input = cast(input, default_float())
    return apply2(LOGSUMEXP, input, None, masks_for(mask, keepdim))
