"""Distributions that transform the noise of `rand` and `randn`.

Their kernels check the parameters, so that the checks also run when batched or compiled.
"""

cimport cython
from libc.math cimport INFINITY

from pyautograd._C.dispatch.apply cimport apply2, apply_many
from pyautograd._C.dispatch.conform cimport cast, zeros_for
from pyautograd._C.dispatch.op cimport BROADCASTS, CONSTANT, Op, OpNode
from pyautograd._C.dispatch.operands cimport as_operand, as_size
from pyautograd._C.dispatch.writing cimport overwrite
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_as
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.lanes cimport lane_dim
from pyautograd._C.memory.array cimport NUMBER, Array
from pyautograd._C.memory.dtypes cimport (
    FLOAT64, category, code_of, default_float, dtype_of, is_complex,
)
from pyautograd._C.memory.layout cimport Layout, broadcast_layout, broadcasts_to
from pyautograd._C.ops.creation cimport as_leaf, check_options
from pyautograd._C.ops.drawing cimport normal_noise, uniform_noise

from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.searching import searchsorted

cdef Elementwise ADD = Elementwise("add"), MULTIPLY = Elementwise("multiply")
cdef Elementwise LESS = Elementwise("less")


cdef int check_up_to(Array values, double most, str need) except -1:
    cdef Array wide = copy_as(values, FLOAT64)
    cdef Py_ssize_t i
    for i in range(wide.layout.size):
        if not 0 <= (<double*>wide.data)[i] <= most:
            raise RuntimeError(f"{need}, but got {(<double*>wide.data)[i]}")
    return 0


cdef class Sample(Op):
    """Its operands are the parameters and the noise. As in PyTorch, its derivatives are zero."""

    cdef Tensor pull(self, OpNode call, Tensor grad, int index):
        return zeros_for(call.input_layout(index))

    cdef Tensor push(self, OpNode call, Tensor tangent, int index):
        return zeros_for(tangent.array.layout)


@cython.final
cdef class ScaledNormal(Sample):
    cdef object run_many(self, tuple arrays, object params):
        cdef Array mean, std, noise
        mean, std, noise = arrays
        check_up_to(std, INFINITY, "normal needs a std that is not negative")
        return ADD.compute(noise.layout.code, MULTIPLY.compute(noise.layout.code, noise, std), mean)


@cython.final
cdef class Bernoulli(Sample):
    cdef Array run(self, Array first, Array second, object params):
        check_up_to(first, 1, "bernoulli needs probabilities between 0 and 1")
        return cast_array(LESS.compute(FLOAT64, <Array?>second, first), first.layout.code)


@cython.final
cdef class Shares(Op):
    """Each row of weights over its largest, in float64, so that no total overflows."""

    cdef Array run(self, Array first, Array second, object params):
        cdef Array shares = copy_as(first, FLOAT64)
        cdef Py_ssize_t width = shares.layout.shape[lane_dim(shares.layout, -1)], row, i
        cdef double* weights = <double*>shares.data
        cdef double largest
        check_up_to(shares, INFINITY, "multinomial needs weights that are not negative")
        for row in range(shares.layout.size // max(width, 1)):
            largest = 0
            for i in range(row * width, (row + 1) * width):
                largest = max(largest, weights[i])
            if not 0 < largest < INFINITY:
                raise RuntimeError("multinomial needs weights that are finite and not all zero")
            for i in range(row * width, (row + 1) * width):
                weights[i] /= largest
        return shares


cdef Op SCALED_NORMAL = ScaledNormal().define("normal", "NormalBackward0", BROADCASTS)
cdef Op BERNOULLI = Bernoulli().define("bernoulli", "BernoulliBackward0", BROADCASTS)
cdef Op SHARES = Shares().define("multinomial_shares", "", CONSTANT)


cdef int require_floating(Layout layout, str user) except -1:
    if category(layout.code) != 2:
        raise NotImplementedError(f"{user} needs a floating dtype, not {dtype_of(layout.code)}")
    return 0


cdef Tensor scaled_normal(Tensor mean, Tensor std, object size, int code, object generator):
    if is_complex(std.array.layout.code) or is_complex(mean.array.layout.code) > is_complex(code):
        raise RuntimeError(f"normal cannot give {dtype_of(code)} values from complex parameters")
    return apply_many(SCALED_NORMAL, (mean, std, normal_noise(size, code, generator)), None)


@export()
def normal(
    mean=0.0, std=1.0, size=None, *, generator=None, dtype=None, layout=None, device=None,
    requires_grad=False, pin_memory=False,
):
    """Normal values: one for each mean and std if either is a tensor, or else of shape `size`.

    The gradients of `mean` and `std` are zero. Write `mean + std * randn_like(mean)` to
    differentiate through a sample.
    """
    check_options(device, layout, pin_memory, None)
    cdef Tensor centre = as_operand(mean, "normal"), width = as_operand(std, "normal")
    cdef Array model = width.array if centre.array.flags & NUMBER else centre.array
    cdef int code = code_of(dtype, default_float() if model.flags & NUMBER else model.layout.code)
    if bool(model.flags & NUMBER) == (size is None):
        raise TypeError("normal takes a tensor as mean or std, or else two numbers and a size")
    if size is None:
        size = broadcast_layout(code, centre.array.layout, width.array.layout).sizes()
    return as_leaf(scaled_normal(centre, width, size, code, generator), requires_grad)


@export(function=False, method=True)
def normal_(Tensor input not None, double mean=0.0, double std=1.0, *, generator=None):
    """Fill with values drawn from the normal distribution."""
    cdef Layout layout = input.array.layout
    cdef Tensor centre = as_operand(mean, "normal_"), width = as_operand(std, "normal_")
    overwrite(input, scaled_normal(centre, width, layout.sizes(), layout.code, generator), False)
    return input


@export(method=True)
def bernoulli(Tensor input not None, p=None, *, generator=None):
    """Ones with the probabilities in `input`, or with probability `p`, and zeros otherwise."""
    cdef Layout layout = input.array.layout
    cdef Tensor chance = input if p is None else as_operand(p, "bernoulli")
    if not chance.array.flags & NUMBER:
        require_floating(chance.array.layout, "bernoulli")
    if not broadcasts_to(chance.array.layout, layout):
        raise RuntimeError(f"bernoulli needs probabilities that broadcast to {layout.describe()}")
    cdef Tensor noise = uniform_noise(layout.sizes(), FLOAT64, generator)
    return cast(apply2(BERNOULLI, chance, noise, None), layout.code)


@export(function=False, method=True)
def bernoulli_(Tensor input not None, p=0.5, *, generator=None):
    """Fill with ones with probability `p`, and zeros otherwise."""
    overwrite(input, bernoulli(input, p, generator=generator), False)
    return input


@export(function=False, method=True)
def exponential_(Tensor input not None, double lambd=1.0, *, generator=None):
    """Fill with values from the exponential distribution of rate `lambd`."""
    require_floating(input.array.layout, "exponential_")
    if not lambd > 0:
        raise RuntimeError(f"exponential_ needs a positive rate, but got {lambd}")
    cdef Tensor noise = uniform_noise(input.array.layout.sizes(), FLOAT64, generator)
    overwrite(input, (-noise).log1p() / -lambd, False)
    return input


@export(method=True)
def multinomial(Tensor input not None, num_samples, bint replacement=False, *, generator=None):
    """Indices drawn from each row in proportion to its weights."""
    cdef Layout layout = input.array.layout
    cdef Py_ssize_t count = as_size(num_samples)
    require_floating(layout, "multinomial")
    if not (
        1 <= layout.ndim <= 2 and count > 0
        and layout.shape[layout.ndim - 1] >= (1 if replacement else count)
    ):
        raise RuntimeError(
            f"multinomial cannot draw {count} samples with replacement={replacement} from a "
            f"vector or rows of weights of shape {layout.describe()}"
        )
    cdef Tensor shares = apply2(SHARES, input, None, None)
    if not replacement:  # the first to arrive of exponential clocks with these rates
        return (shares / -uniform_noise(layout.sizes(), FLOAT64, generator).log()).topk(count)[1]
    size = (*tuple(layout.sizes())[:-1], count)
    totals = shares.cumsum(-1)
    noise = uniform_noise(size, FLOAT64, generator)
    return searchsorted(totals / totals[..., -1:], noise, right=True)
