"""Variances, standard deviations and norms."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint32_t

from warnings import warn

from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.conform cimport cast, sum_over
from pyautograd._C.dispatch.op cimport FIRST, RESULT, Op, OpNode
from pyautograd._C.dispatch.operands cimport number_tensor
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_array, zero_array
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, Loop, LoopFunction, Walk, add_operand, run_walk, start_walk,
)
from pyautograd._C.kernels.reduce cimport add_reduced, reduced_count, reduced_layout, sum_array
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport (
    COMPLEX128, FLOAT32, FLOAT64, code_of, dtype_of, is_complex, is_inexact, promote,
)
from pyautograd._C.memory.layout cimport Layout, dense_like
from pyautograd._C.ops.folding cimport Reduction, kept_result, masks_for
from pyautograd._C.ops.reduction cimport reduced_mask
from pyautograd._C.ops.selection cimport choose

from pyautograd._C import callbacks
from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.reshaping import view_as_real


cdef extern from "pyautograd/_C/kernels/deviations.h":
    const LoopFunction DEVIATION_LOOPS[2]

cdef Tensor ZERO = number_tensor(0.0), ONE = number_tensor(1), INFINITE = number_tensor(INFINITY)


cdef Array squared_deviations(Array source, uint32_t reduced, uint32_t dropped, bint from_mean):
    """The sums, in float64, of the squared distances from the mean or from zero."""
    cdef Layout layout = source.layout
    cdef bint is_double = layout.code == FLOAT64
    cdef Array values = source if is_double else cast_array(source, FLOAT32)
    cdef Array pairs = zero_array(reduced_layout(layout, COMPLEX128, reduced, dropped))
    cdef Array centres = sum_array(values, reduced, 0, True) if from_mean else ZERO.array
    cdef Walk walk
    start_walk(&walk, layout)
    add_operand(&walk, values)
    add_operand(&walk, centres)
    add_reduced(&walk, pairs, reduced, dropped)
    run_walk(&walk, Loop(DEVIATION_LOOPS[is_double], NULL), ANY_ORDER)

    cdef Array out = new_array(dense_like(pairs.layout, FLOAT64))
    cdef double* sums = <double*>pairs.data
    cdef double total, count = reduced_count(layout, reduced)
    cdef Py_ssize_t i
    for i in range(out.layout.size):
        total = sums[2 * i]
        if from_mean and total != INFINITY:
            total -= sums[2 * i + 1] * (sums[2 * i + 1] / count)
        (<double*>out.data)[i] = 0 if total < 0 else total
    return out


cdef Array scaled(Array totals, double divisor, bint root, int code):
    cdef double* values = <double*>totals.data
    cdef Py_ssize_t i
    for i in range(totals.layout.size):
        values[i] = sqrt(values[i] / divisor) if root else values[i] / divisor
    return cast_array(totals, code)


cdef Tensor over_root(Tensor vector, OpNode call):
    """`vector` over the result, or zero where that is zero, which is the least subgradient."""
    cdef Tensor out = kept_result(call)
    return vector / choose(out, out, INFINITE)


@cython.final
cdef class Spread(Reduction):
    """Params: the masks and the degrees of freedom."""

    cdef bint root

    def __cinit__(self, bint root):
        self.root = root

    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        cdef Array totals = squared_deviations(source, reduced, dropped, True)
        return scaled(totals, params[1], self.root, source.layout.code)

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        cdef Tensor values = call.input(0)
        cdef double freedom = call.params[1]
        vector = over_root(vector, call) / freedom if self.root else vector * (2 / freedom)
        return vector * (values - sum_over(values, reduced, 0, True))


@cython.final
cdef class Length(Reduction):
    cdef Array reduce(self, Array source, uint32_t reduced, uint32_t dropped, object params):
        cdef Array totals = squared_deviations(source, reduced, dropped, False)
        return scaled(totals, 1, True, source.layout.code)

    cdef Tensor weighted(self, OpNode call, Tensor vector, uint32_t reduced):
        return over_root(vector, call) * call.input(0)


cdef Op VAR = Spread(False).define("var", "VarBackward0", 0)
cdef Op STD = Spread(True).define("std", "StdBackward0", 0)
cdef Op LENGTH = Length().define("norm", "LinalgVectorNormBackward0", 0)
VAR.saves[0] = FIRST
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
    require_inexact(layout.code, op.name)
    if type(dim) is bool and unbiased is None:
        dim, unbiased = None, dim
    if unbiased is not None:
        if correction is not None or type(unbiased) is not bool:
            raise TypeError(f"{op.name} takes a bool as unbiased, or else a correction")
        correction = unbiased
    cdef uint32_t mask = reduced_mask(dim, layout.ndim)
    cdef double lost = 1 if correction is None else correction
    cdef double freedom = reduced_count(layout, mask) - lost
    if freedom <= 0 and reduced_layout(layout, layout.code, mask, mask).size:
        warn(f"{op.name}(): degrees of freedom is <= 0; there are too few elements", UserWarning)
    params = masks_for(mask, keepdim), max(freedom, 0.0)
    if not is_complex(layout.code):
        return apply2(op, input, None, params)
    variance = apply2(VAR, input.real, None, params) + apply2(VAR, input.imag, None, params)
    return variance if op is VAR else flat_power(variance, 0.5)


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
    cdef int code = code_of(dtype, layout.code)
    require_inexact(layout.code, "norm")
    if promote(code, layout.code) != code or is_complex(code) != is_complex(layout.code):
        raise RuntimeError(f"norm cannot compute {dtype_of(layout.code)} values in {dtype}")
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
    cdef Tensor sizes = abs(input)
    if order == INFINITY or order == -INFINITY:
        return sizes.amax(dim, keepdim) if order > 0 else sizes.amin(dim, keepdim)
    if order == 0 or order == 1:
        return sum_over(sizes if order else sizes.sign(), mask, dropped, False)
    cdef Tensor powers = sizes ** order if order > 1 else flat_power(sizes, order)
    cdef Tensor total = sum_over(powers, mask, dropped, False)
    if order < 0:  # one zero makes the norm zero
        total = choose(sizes.amin(dim, keepdim), total, ZERO)
    return flat_power(total, 1 / order)
