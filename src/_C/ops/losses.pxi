# The losses for classes.


cdef Py_ssize_t settle_labels(Array labels, Py_ssize_t classes, tuple params) except -1:
    """Make the ignored labels zero, check the others, and count those."""
    cdef int64_t* label = <int64_t*>labels.data
    cdef int64_t ignored = params[1]
    cdef Py_ssize_t counted = 0, i
    for i in range(labels.layout.size):
        if label[i] == ignored:
            label[i] = 0
        elif 0 <= label[i] < classes:
            counted += 1
        else:
            raise IndexError(f"{params[3]}: class {label[i]} is outside the range [0, {classes}).")
    return counted


cdef inline void set_real(Array array, Py_ssize_t i, double value) noexcept:
    if array.layout.dtype_code == FLOAT32:
        (<float*>array.data)[i] = <float>value
    else:
        (<double*>array.data)[i] = value


cdef inline double only_real(Array array) noexcept:
    if array.layout.dtype_code == FLOAT32:
        return (<float*>array.data)[0]
    return (<double*>array.data)[0]


@cython.final
cdef class NllLoss(Op):
    """Minus the sum of the log-probabilities of the labels. Only `labelled_loss` applies it.

    Params: the dimension of the classes, as a negative number, the label to ignore, whether to
    take the mean, and the name for errors.
    """

    cdef Array kernel(self, Array first, Array second, object params):
        cdef int code = first.layout.dtype_code, dim = params[0]
        if not FLOAT32 <= code <= FLOAT64:
            raise NotImplementedError(f"nll_loss has no kernel for {dtype_of(code)} tensors")
        cdef Array given = dense_as(<Array?>second, INT64), labels = copy_as(given, INT64)
        cdef Py_ssize_t classes = first.layout.shape[lane_dim(first.layout, dim)], i
        cdef Py_ssize_t counted = settle_labels(labels, classes, params)
        cdef Array terms = dense(gather_array(first, labels, dim))
        cdef int64_t ignored = params[1]
        for i in range(labels.layout.size if counted < labels.layout.size else 0):
            if (<int64_t*>given.data)[i] == ignored:
                set_real(terms, i, 0)
        cdef uint32_t every = <uint32_t>((1ULL << terms.layout.ndim) - 1)
        cdef Array loss = sum_array(terms, every, every, False)
        set_real(loss, 0, (0 - only_real(loss)) / (counted if params[2] else 1))
        return loss

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        dim, ignored, average, _ = call.params
        labels, zeros = call.input(1), zeros_for(call.input_layout(0))
        counted = labels != ignored
        weights = select(counted, -grad / counted.sum().clamp_min(1) if average else -grad, 0.0)
        places = select(counted, labels, 0).unsqueeze(dim)
        return zeros.scatter_add(dim, places, weights.unsqueeze(dim))

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array given = call.plain(SECOND)
        cdef Layout layout = call.input_layout(0)
        cdef int code = layout.dtype_code, dim = call.params[0]
        if given is None or given.flags & UNALIGNED or not is_readable(grad):
            return self.vjp(call, grad, index)
        given = dense_as(given, INT64)
        cdef Array labels = copy_as(given, INT64), total = zero_array(dense_like(layout, code))
        cdef Array weights = new_array(dense_like(labels.layout, code))
        cdef Py_ssize_t classes = layout.shape[lane_dim(layout, dim)], i
        cdef Py_ssize_t counted = settle_labels(labels, classes, call.params)
        cdef double weight = -only_real(dense_as(grad.array, code))
        cdef int64_t ignored = call.params[1]
        weight /= counted if call.params[2] else 1
        for i in range(labels.layout.size):
            set_real(weights, i, 0 if (<int64_t*>given.data)[i] == ignored else weight)
        scatter_into(total, labels, weights, dim, False)
        return new_tensor(total)


cdef Op NLL_LOSS = NllLoss().define("nll_loss", "NllLossBackward0", 0)
NLL_LOSS.saves[0] = SECOND


def labelled_loss(str name not None, scores, target, ignore_index, reduction):
    """An unweighted, reduced `nll_loss` or `cross_entropy`. See Note [Eager shortcuts]."""
    if not (is_untransformed(scores) and is_untransformed(target) and type(ignore_index) is int):
        return None
    cdef Layout layout = (<Tensor>scores).array.layout, given = (<Tensor>target).array.layout
    cdef int dim
    if reduction == "none" or not (
        FLOAT32 <= layout.dtype_code <= FLOAT64 and given.dtype_code == INT64 and layout.size
        and given.ndim == layout.ndim - 1 > 0 and -0x7FFFFFFF < ignore_index < 0x7FFFFFFF
    ):
        return None
    for dim in range(given.ndim):
        if given.shape[dim] != layout.shape[dim + (dim > 0)]:
            return None
    if name == "cross_entropy":
        scores = scores.log_softmax(1)
    params = (1 - layout.ndim, ignore_index, reduction == "mean", name)
    return apply2(NLL_LOSS, scores, clone(target), params)  # the caller may change its labels


cdef double LOG_FLOOR = -100
# On the floor the loss is flat. A steep finite slope there, one over this, lets a fit leave it.
cdef double GAP_AT_CERTAINTY = 1e-12
cdef Elementwise LOG = Elementwise("log"), LOG1P = Elementwise("log1p")
cdef Elementwise NEGATIVE = Elementwise("negative")


cdef inline double least_probability(int code) noexcept:
    return FLT_MIN if code == FLOAT32 else exp(LOG_FLOOR)


cdef int check_probabilities(floating* values, Py_ssize_t count, str role) except -1:
    cdef Py_ssize_t i
    for i in range(count):
        if not 0 <= values[i] <= 1:
            shown = dtype_of(FLOAT32 if floating is float else FLOAT64).numpy.type(values[i])
            raise RuntimeError(
                f"binary_cross_entropy needs probabilities between 0 and 1, but its {role} "
                f"holds {shown}. For logits, use binary_cross_entropy_with_logits."
            )
    return 0


cdef Array cross_entropies(Array input, floating* y):
    cdef int code = input.layout.dtype_code
    cdef Py_ssize_t count = input.layout.size, i
    check_probabilities(<floating*>input.data, count, "input")
    check_probabilities(y, count, "target")
    cdef Array out = LOG.compute(code, input, None), rest = NEGATIVE.compute(code, input, None)
    LOG1P.compute_into(code, rest, None, rest, ANY_ORDER)
    cdef floating* log_x = <floating*>out.data
    cdef floating* log_rest = <floating*>rest.data
    cdef floating floor = LOG_FLOOR, one = 1
    for i in range(count):
        log_x[i] = (y[i] - one) * max(log_rest[i], floor) - y[i] * max(log_x[i], floor)
    return out


cdef void pull_to_input(floating* grad, floating* x, floating* y, Layout layout) noexcept:
    cdef floating least = least_probability(layout.dtype_code), gap = GAP_AT_CERTAINTY, one = 1
    cdef floating slope
    cdef bint at_zero, at_one
    cdef Py_ssize_t i
    for i in range(layout.size):
        at_zero, at_one = x[i] < least, x[i] == one
        slope = (one - y[i]) / (gap if at_one else one - x[i]) - y[i] / (gap if at_zero else x[i])
        grad[i] *= 0 if (at_zero | at_one) & (x[i] == y[i]) else slope


@cython.final
cdef class BinaryCrossEntropy(Op):
    """-y log(x) - (1 - y) log(1 - x), with each logarithm held above a floor."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef int code = first.layout.dtype_code
        if not (FLOAT32 <= code <= FLOAT64 and same_type(first.layout, (<Array?>second).layout)):
            raise RuntimeError("binary_cross_entropy needs floats of one shape and dtype")
        first, second = dense_as(first, code), dense_as(second, code)
        if code == FLOAT32:
            return cross_entropies(first, <float*>second.data)
        return cross_entropies(first, <double*>second.data)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        x, y = call.input(0), call.input(1)
        at_zero, at_one = x < least_probability(x.array.layout.dtype_code), x == 1
        if index == 0:
            rest = select(at_one, GAP_AT_CERTAINTY, 1 - x)
            slope = (1 - y) / rest - y / select(at_zero, GAP_AT_CERTAINTY, x)
            # A certain, right prediction is a minimum on the boundary, so its subgradient is zero.
            return grad * (slope - select((at_zero | at_one) & (x == y), slope.detach(), 0.0))
        safe = select(at_zero | at_one, 0.5, x)
        inside = (-safe).log1p() - safe.log()
        return grad * select(at_zero, -LOG_FLOOR, select(at_one, LOG_FLOOR, inside))

    cdef Tensor vjp_fast(self, OpNode call, Tensor grad, int index, bint may_overwrite):
        cdef Array x = call.plain(FIRST), y = call.plain(SECOND)
        if index or x is None or y is None or not same_type(x.layout, grad.array.layout):
            return self.vjp(call, grad, index)
        cdef int code = x.layout.dtype_code
        cdef Array out = copy_as(grad.array, code)
        x, y = dense_as(x, code), dense_as(y, code)
        if code == FLOAT32:
            pull_to_input(<float*>out.data, <float*>x.data, <float*>y.data, x.layout)
        else:
            pull_to_input(<double*>out.data, <double*>x.data, <double*>y.data, x.layout)
        return new_tensor(out)

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        return self.vjp(call, tangent, index)


cdef Op BINARY_CROSS_ENTROPY = BinaryCrossEntropy().define(
    "binary_cross_entropy", "BinaryCrossEntropyBackward0", 0
)
BINARY_CROSS_ENTROPY.saves[0] = BINARY_CROSS_ENTROPY.saves[1] = FIRST | SECOND


def binary_cross_entropies(Tensor input not None, Tensor target not None):
    """The terms of `binary_cross_entropy`."""
    return apply2(BINARY_CROSS_ENTROPY, input, target, None)
