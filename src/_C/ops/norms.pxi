# Variances and norms, which leave the range of their dtype only if their result does.


cdef extern from "pyautograd/_C/kernels/deviations.h":
    const LoopFunction DEVIATION_LOOPS[2]
    const LoopFunction SCALED_DEVIATIONS

cdef Tensor INFINITE = number_tensor(INFINITY), UNDEFINED = number_tensor(NAN)
cdef Elementwise ABSOLUTE = Elementwise("absolute"), POWER = Elementwise("power")

# A sum of squares below the first may have lost terms to underflow. The second, or its inverse,
# brings the deviations of such a sum, or of one that overflowed, into range.
cdef double SMALLEST_TOTAL = pow(2, -900), RESCALE = pow(2, 600)


cdef Array rescaling(Array pairs):
    """A scale for each total, or None if all are in range. Clears the totals to be done again."""
    cdef Array scales = None
    cdef double* sums = <double*>pairs.data
    cdef Py_ssize_t i
    for i in range(pairs.layout.size):
        if sums[2 * i] < SMALLEST_TOTAL or sums[2 * i] == INFINITY:
            if scales is None:
                scales = new_array(dense_like(pairs.layout, FLOAT64))
                copy_into(scales, ONE.array)
            (<double*>scales.data)[i] = 1 / RESCALE if sums[2 * i] == INFINITY else RESCALE
            sums[2 * i] = sums[2 * i + 1] = 0
    return scales


cdef Array mean_square(
    Array source, uint32_t reduced, uint32_t dropped, bint from_mean, double divisor, bint root
):
    """The sum of the squared distances from the mean or from zero, over `divisor`, or its root."""
    cdef Layout layout = source.layout
    cdef bint is_double = layout.dtype_code == FLOAT64
    cdef Array values = source if is_double else cast_array(source, FLOAT32)
    cdef Array pairs = zero_array(reduced_layout(layout, COMPLEX128, reduced, dropped))
    cdef Array centres = sum_array(values, reduced, 0, True) if from_mean else ZERO.array
    cdef Walk walk
    start_deviations(&walk, values, centres, pairs, reduced, dropped)
    run_walk(&walk, Loop(DEVIATION_LOOPS[is_double], NULL), ANY_ORDER)
    cdef Array scales = rescaling(pairs) if is_double else None
    if scales is not None:
        start_deviations(&walk, values, centres, pairs, reduced, dropped)
        add_reduced(&walk, scales, reduced, dropped)
        run_walk(&walk, Loop(SCALED_DEVIATIONS, NULL), ANY_ORDER)

    cdef Array out = new_array(dense_like(pairs.layout, FLOAT64))
    cdef double* sums = <double*>pairs.data
    cdef double total, scale, count = reduced_count(layout, reduced)
    cdef Py_ssize_t i
    for i in range(out.layout.size):
        total = sums[2 * i]
        if from_mean and total != INFINITY:
            total -= sums[2 * i + 1] * (sums[2 * i + 1] / count)
        total = (0 if total < 0 else total) / divisor
        if root:
            total = sqrt(total)
        if scales is not None:
            scale = (<double*>scales.data)[i]
            total = total / scale if root else total / scale / scale
        (<double*>out.data)[i] = total
    return cast_array(out, layout.dtype_code)


cdef inline int start_deviations(
    Walk* walk, Array values, Array centres, Array pairs, uint32_t reduced, uint32_t dropped
) except -1:
    start_walk(walk, values.layout)
    add_operand(walk, values)
    add_operand(walk, centres)
    add_reduced(walk, pairs, reduced, dropped)
    return 0


cdef bint is_moderate(Array values) except -1:
    """Whether each value is zero or so near to 1 that a quotient of two stays in range."""
    if values.layout.dtype_code == FLOAT16:
        return False
    cdef double size, limit = 1e150 if values.layout.dtype_code == FLOAT64 else 1e18
    cdef Py_ssize_t i
    if values.layout.dtype_code != FLOAT64 or not values.layout.contiguous:
        values = copy_as(values, FLOAT64)
    for i in range(values.layout.size):
        size = fabs((<double*>values.data)[i])
        if size > limit or 0 < size * limit < 1:
            return False
    return True


cdef inline bint may_be_differentiated(Tensor x):
    """Whether a rule's result may be differentiated by `x`."""
    return current().grad_enabled or current().modes & DUAL or x.flags & WRAPPED


cdef tuple dims_of(uint32_t reduced):
    return tuple([-1 - bit for bit in range(32) if reduced >> bit & 1])


cdef Tensor norm_slope(Tensor x, double order, uint32_t reduced):
    """The gradient of a norm, from `x` in units of its dominant element, so it stays in range."""
    if order == 1 or not x.array.layout.size:
        return x.sign()
    dims = dims_of(reduced)
    if isinf(order):
        sizes = abs(detach(x))
        chosen = sizes == (sizes.amax(dims, True) if order > 0 else sizes.amin(dims, True))
        return x.sign() * chosen / chosen.sum(dims, True)
    cdef int code = x.array.layout.dtype_code
    # The unit cancels. Differentiating it gives the curvature by a dominant element from the other
    # elements, where its own formula would subtract two near numbers.
    x = cast(x, FLOAT64 if order < 2 else max(code, FLOAT32))  # low powers of tiny ratios count
    sizes = abs(x)
    cdef Tensor unit = sizes.amax(dims, True) if order > 0 else sizes.amin(dims, True)
    x = x / choose((unit == 0) | unit.isinf(), ONE, unit)
    cdef Tensor length = apply2(NORM, x, None, (masks_for(reduced, True), order))
    cdef Tensor ratios = x / choose(length, length, INFINITE)
    if order > 0 and order % 2 == 0:
        return cast(ratios ** (order - 1), code)
    return cast(ratios.sign() * flat_power(abs(ratios), order - 1), code)


cdef class Cone(Reduction):
    """A reduction with a kink where it is zero. Its slope there is zero; see Note [Kinks]."""

    cdef Tensor sloped(self, OpNode call, Tensor vector, uint32_t reduced):
        raise NotImplementedError

    cdef Tensor marked(self, OpNode call, Tensor vector, uint32_t reduced, bint is_tangent):
        cdef Tensor x = call.input(0), product = self.sloped(call, vector, reduced)
        if not may_be_differentiated(x):
            return product
        return kink(product, x, vector, self.at_kink(call, x, reduced), reduced, is_tangent)

    cdef Tensor at_kink(self, OpNode call, Tensor x, uint32_t reduced):
        return kept_result(call) == 0

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        return self.marked(call, vector, reduced, False)

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        cdef uint64_t masks = masks_in(call.params)
        tangent = self.marked(call, tangent, <uint32_t>masks, True)
        return sum_over(tangent, <uint32_t>masks, masks >> 32, False)


cdef inline Tensor centred(Tensor values, uint32_t reduced):
    """The deviations from the mean. The second mean is the rounding error of the first."""
    values = values - sum_over(values, reduced, 0, True)
    if current().modes or may_be_differentiated(values):
        return values - sum_over(values, reduced, 0, True)
    cdef Array array = values.array, error = sum_array(array, reduced, 0, True)
    SUBTRACT.compute_into(array.layout.dtype_code, array, error, array, ANY_ORDER)
    return values


@cython.final
cdef class Variance(Reduction):
    """Params: the masks and the degrees of freedom."""

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        return mean_square(source, reduced, dropped, True, params[1], False)

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        return vector * (2 / <double>call.params[1]) * centred(call.input(0), reduced)


@cython.final
cdef class Length(Cone):
    """The 2-norm, or from the mean the standard deviation, which has the params of `Variance`."""

    cdef bint from_mean

    def __cinit__(self, bint from_mean):
        self.from_mean = from_mean

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        cdef double divisor = params[1] if self.from_mean else 1
        return mean_square(source, reduced, dropped, self.from_mean, divisor, True)

    cdef Tensor sloped(self, OpNode call, Tensor vector, uint32_t reduced):
        cdef Tensor x = call.input(0), out = kept_result(call)
        if self.from_mean:
            x, vector = centred(x, reduced), vector / call.params[1]
        # The values may choose the formula only if nothing records or transforms it.
        if not (current().modes or vector.flags & WRAPPED or may_be_differentiated(x)):
            if is_moderate(out.array) and is_moderate(vector.array):
                return vector / choose(out, out, INFINITE) * x
            if not self.from_mean:
                return vector * norm_slope(x, 2, reduced)
        # Dividing by a length that overflowed would give a slope of zero.
        return vector * (x / choose(out, choose(out == INFINITE, UNDEFINED, out), INFINITE))


@cython.final
cdef class Norm(Cone):
    """Params: the masks and the order, which is not zero."""

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        cdef double order = params[1]
        cdef int given = source.layout.dtype_code
        cdef Array sizes = ABSOLUTE.compute(given, source, None)
        if order == 1 or not source.layout.size:
            return sum_array(sizes, reduced, dropped, False)
        if isinf(order):
            return fold(MAXIMUM if order > 0 else MINIMUM, sizes, reduced, dropped, None)
        # In units of the size with the greatest power, the powers sum to between 1 and their count.
        cdef Array units = fold(MAXIMUM if order > 0 else MINIMUM, sizes, reduced, 0, None)
        cdef int code = FLOAT64 if order < 2 else max(given, FLOAT32)
        sizes = DIVIDE.compute(code, cast_array(sizes, code), cast_array(units, code))
        sizes = POWER.compute(code, sizes, cast_array(number_tensor(order).array, code))
        cdef Array out = copy_as(sum_array(sizes, reduced, dropped, False), FLOAT64)
        cdef double* totals = <double*>out.data
        cdef double unit
        cdef Py_ssize_t i
        units = cast_array(units, FLOAT64)
        for i in range(out.layout.size):
            unit = (<double*>units.data)[i]
            totals[i] = unit if unit == 0 or isinf(unit) else unit * pow(totals[i], 1 / order)
        return cast_array(out, given)

    cdef Tensor sloped(self, OpNode call, Tensor vector, uint32_t reduced):
        cdef double order = call.params[1]
        cdef Tensor x = call.input(0), product = vector * norm_slope(x, order, reduced)
        if order < 2 and order != 1 and not isinf(order) and may_be_differentiated(x):
            # The curvature by an element that is zero is infinite.
            return kink(product, x, detach(vector), x == 0, 0, False)
        return product

    cdef Tensor at_kink(self, OpNode call, Tensor x, uint32_t reduced):
        # Computed again, so that the result is not saved and may be changed in place.
        dims = dims_of(reduced)
        return (x == 0).all(dims, True) if call.params[1] > 0 else (x == 0).any(dims, True)


cdef Op VAR = Variance().define("var", "VarBackward0", 0)
cdef Op STD = Length(True).define("std", "StdBackward0", 0)
cdef Op LENGTH = Length(False).define("norm", "LinalgVectorNormBackward0", 0)
cdef Op NORM = Norm().define("vector_norm", "LinalgVectorNormBackward0", 0)
VAR.saves[0] = NORM.saves[0] = FIRST
STD.saves[0] = LENGTH.saves[0] = FIRST | RESULT


cdef int require_inexact(int code, str user) except -1:
    if not is_inexact(code):
        raise RuntimeError(f"{user} needs a floating point or complex dtype, not {dtype_of(code)}")
    return 0


cdef Tensor flat_power(Tensor base, double exponent):
    """`base ** exponent`, but zero and flat where `base` is zero."""
    return choose(base, choose(base, base, ONE) ** exponent, ZERO)


cdef Tensor spread(Op op, Tensor input, dim, unbiased, bint keepdim, correction):
    cdef Layout layout = input.array.layout
    require_inexact(layout.dtype_code, op.name)
    if type(dim) is bool and unbiased is None:
        dim, unbiased = None, dim
    if unbiased is not None:
        if correction is not None or type(unbiased) is not bool:
            raise TypeError(f"{op.name} takes a bool as unbiased, or else a correction")
        correction = unbiased
    cdef uint32_t mask = reduced_mask(dim, layout.ndim)
    cdef double lost = 1 if correction is None else correction
    cdef double freedom = reduced_count(layout, mask) - lost
    if freedom <= 0 and reduced_layout(layout, layout.dtype_code, mask, mask).size:
        warn(f"{op.name}(): degrees of freedom is <= 0; there are too few elements", UserWarning)
    params = masks_for(mask, keepdim), max(freedom, 0.0)
    if not is_complex(layout.dtype_code):
        return apply2(op, input, None, params)
    if op is VAR or freedom <= 0:  # then the variance is inf or NaN, as is its root
        return apply2(VAR, input.real, None, params) + apply2(VAR, input.imag, None, params)
    return norm(centred(input, mask), 2, dim, keepdim) / sqrt(freedom)


cdef Tensor mean_beside(Tensor input, dim, bint keepdim):
    cdef uint32_t mask = reduced_mask(None if type(dim) is bool else dim, input.array.layout.ndim)
    return sum_over(input, mask, 0 if keepdim else mask, True)


@export(method=True)
def var(Tensor input not None, dim=None, unbiased=None, bint keepdim=False, *, correction=None):
    """The variance: the squared deviations over their count less `correction`, by default 1."""
    return spread(VAR, input, dim, unbiased, keepdim, correction)


@export(method=True)
def std(Tensor input not None, dim=None, unbiased=None, bint keepdim=False, *, correction=None):
    """The square root of `var`. Where all the values are equal, its gradient is zero."""
    return spread(STD, input, dim, unbiased, keepdim, correction)


@export(tensors=1)
def var_mean(
    Tensor input not None, dim=None, unbiased=None, bint keepdim=False, *, correction=None
):
    """`var` and `mean` over the same dimensions."""
    return spread(VAR, input, dim, unbiased, keepdim, correction), mean_beside(input, dim, keepdim)


@export(tensors=1)
def std_mean(
    Tensor input not None, dim=None, unbiased=None, bint keepdim=False, *, correction=None
):
    """`std` and `mean` over the same dimensions."""
    return spread(STD, input, dim, unbiased, keepdim, correction), mean_beside(input, dim, keepdim)


cdef Tensor nuclear_norm(Tensor input, dim, bint keepdim):
    if dim is None and input.array.layout.ndim != 2:
        raise RuntimeError("the nuclear norm needs a matrix, or two dimensions as dim")
    return callbacks.matrix_norm(input, "nuc", (-2, -1) if dim is None else dim, keepdim)


@export(method=True)
def norm(Tensor input not None, p="fro", dim=None, bint keepdim=False, *, dtype=None):
    """The `p`-norm of the elements, or for "nuc" that of a matrix. Its gradient at zero is zero."""
    cdef Layout layout = input.array.layout
    cdef int code = code_of(dtype, layout.dtype_code)
    require_inexact(layout.dtype_code, "norm")
    if (
        promote(code, layout.dtype_code) != code
        or is_complex(code) != is_complex(layout.dtype_code)
    ):
        raise RuntimeError(f"norm cannot compute {dtype_of(layout.dtype_code)} values in {dtype}")
    input = cast(input, code)
    if isinstance(p, str) and p != "fro":
        if p != "nuc":
            raise RuntimeError(f'norm needs a number, "fro" or "nuc" as p, but got {p!r}')
        return nuclear_norm(input, dim, keepdim)
    cdef double order = 2 if p is None or isinstance(p, str) else p
    cdef uint32_t mask = reduced_mask(dim, layout.ndim), dropped = 0 if keepdim else mask
    if order == 2 and not is_complex(code):
        return apply2(LENGTH, input, None, masks_for(mask, keepdim))
    if order == 2 and layout.ndim < 32:
        parts = view_as_real(input)
        masks = mask << 1 | 1 | <object>(dropped << 1 | 1) << 32
        return apply2(LENGTH, parts, None, masks)
    if (order < 0 or order == INFINITY) and reduced_count(layout, mask) == 0:
        raise RuntimeError(f"the norm of order {p} is not defined over an empty dimension")
    if order == 0:
        return sum_over(abs(input).sign(), mask, dropped, False)
    params = masks_for(mask, keepdim), order
    return apply2(NORM, abs(input) if is_complex(code) else input, None, params)
