"""The operators that draw from a generator, and the distributions that transform their noise.

Kernels check the parameters, so that the checks also run when batched or compiled.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, M_SQRT1_2
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from operator import index as as_index

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2, apply_many
from pyautograd._C.dispatch.eager cimport dense_as, is_eager, is_readable
from pyautograd._C.dispatch.inplace cimport overwrite
from pyautograd._C.dispatch.op cimport BROADCASTS, CONSTANT, RANDOM, Op, OpNode
from pyautograd._C.dispatch.operands cimport as_operand, as_size, read_sizes
from pyautograd._C.dispatch.sum_cast cimport cast, zeros_for
from pyautograd._C.graph.state cimport current
from pyautograd._C.graph.tensor cimport Tensor, new_tensor
from pyautograd._C.kernels.copy cimport cast_array, copy_as
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport LARGE, Loop, LoopFunction, lane_dim
from pyautograd._C.memory.array cimport NUMBER, Array, new_array
from pyautograd._C.memory.dtypes cimport (
    BOOL, DTYPE_COUNT, FLOAT32, FLOAT64, INT64, category, code_of, default_float, dtype_of,
    is_complex, is_inexact, real_code,
)
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, as_tuple, broadcast_layout, broadcasts_to, dense_layout, dense_like,
    same_shape,
)
from pyautograd._C.memory.ndarrays cimport to_ndarray
from pyautograd._C.ops.creation cimport as_leaf, check_options, one_size

from pyautograd._C import callbacks
from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.sorting import searchsorted


cdef extern from "pyautograd/_C/kernels/draws.h" nogil:
    ctypedef struct Source:
        void* bits
        Loop log, sin, cos
        int64_t least, greatest
        Py_ssize_t row

    LoopFunction uniform_f16, uniform_f32, uniform_f64, normal_f32, normal_f64
    LoopFunction integers_i64, permutations_i64

cdef extern from "pyautograd/_C/kernels/quantile_slopes.h" nogil:
    void gamma_slopes(double* a, double* x, double* out, Py_ssize_t count, double tolerance)
    void dirichlet_slopes(double* a, double* x, double* out, Py_ssize_t width, double tolerance)

cdef Elementwise LOG = Elementwise("log"), SIN = Elementwise("sin"), COS = Elementwise("cos")


cdef class Draw(Op):
    """Takes no operands. Params: the shape, the dtype, the generator, and any bounds."""

    cdef Array sample(self, Layout layout, tuple params):
        raise NotImplementedError

    cdef object kernel_many(self, tuple arrays, object params):
        cdef Py_ssize_t shape[MAX_DIMS]
        cdef int ndim = read_sizes(params[0], shape)
        cdef Layout layout = dense_layout(code_of(params[1], -1), ndim, shape)
        return cast_array(self.sample(layout, params), layout.dtype_code)


@cython.final
@cython.internal
cdef class Bits:
    """What a draw needs of one of NumPy's generators."""

    cdef object stream, acquire, release
    cdef void* pointer

    def __cinit__(self, stream):
        bits = stream.bit_generator
        self.stream, self.acquire, self.release = stream, bits.lock.acquire, bits.lock.release
        self.pointer = PyCapsule_GetPointer(bits.capsule, "BitGenerator")


cdef Bits recent_bits = None


cdef Array filled(Layout layout, int code, LoopFunction loop, Source* source, object generator):
    """A new array of this dtype, each of whose real numbers comes from `loop`."""
    global recent_bits
    cdef Array out = new_array(dense_like(layout, code))
    cdef Py_ssize_t count = layout.size << is_complex(code)
    stream = generator._stream
    cdef Bits bits = recent_bits
    if bits is None or bits.stream is not stream:
        bits = recent_bits = Bits(stream)
    source.bits = bits.pointer
    bits.acquire()
    if count < LARGE:
        loop(&out.data, &count, NULL, source)
    else:
        with nogil:
            loop(&out.data, &count, NULL, source)
    bits.release()
    return out


@cython.final
cdef class Uniform(Draw):
    cdef Array sample(self, Layout layout, tuple params):
        cdef int part = real_code(layout.dtype_code)
        cdef Source source
        cdef LoopFunction loop = (
            uniform_f64 if part == FLOAT64 else uniform_f32 if part == FLOAT32 else uniform_f16
        )
        return filled(layout, max(layout.dtype_code, FLOAT32), loop, &source, params[2])


@cython.final
cdef class Normal(Draw):
    cdef Array sample(self, Layout layout, tuple params):
        cdef int code = max(layout.dtype_code, FLOAT32), part = real_code(code)
        cdef Source source
        source.log, source.sin, source.cos = LOG.loops[part], SIN.loops[part], COS.loops[part]
        cdef LoopFunction loop = normal_f64 if part == FLOAT64 else normal_f32
        cdef Array out = filled(layout, code, loop, &source, params[2])
        if is_complex(code):
            to_ndarray(out, True).__imul__(M_SQRT1_2)
        return out


@cython.final
cdef class Integers(Draw):
    cdef Array sample(self, Layout layout, tuple params):
        cdef Source source
        source.least, source.greatest = params[3], params[4] - 1
        return filled(layout, INT64, integers_i64, &source, params[2])


@cython.final
cdef class Permutation(Draw):
    cdef Array sample(self, Layout layout, tuple params):
        cdef Source source
        source.row = layout.shape[lane_dim(layout, -1)]
        return filled(layout, INT64, permutations_i64, &source, params[2])


cdef Op UNIFORM = Uniform().define("rand", "", RANDOM | CONSTANT)
cdef Op NORMAL = Normal().define("randn", "", RANDOM | CONSTANT)
cdef Op INTEGERS = Integers().define("randint", "", RANDOM | CONSTANT)
cdef Op PERMUTATION = Permutation().define("randperm", "", RANDOM | CONSTANT)


cdef Tensor draw(Op op, object size, int code, object generator, tuple bounds):
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int ndim = read_sizes(size, shape)
    if generator is None:
        generator = callbacks.random.default_generator
    elif not isinstance(generator, callbacks.random.Generator):
        raise TypeError(f"{op.name} expected a Generator, but got {type(generator).__name__}")
    cdef Array values
    if not current().modes:  # See Note [Eager shortcuts].
        params = (None, None, generator) + bounds
        values = (<Draw>op).sample(dense_layout(code, ndim, shape), params)
        return new_tensor(cast_array(values, code))
    return apply_many(op, (), (as_tuple(ndim, shape), dtype_of(code), generator) + bounds)


cdef Tensor draw_inexact(Op op, object size, int code, object generator):
    if not is_inexact(code):
        raise NotImplementedError(
            f"{op.name} needs a floating or complex dtype, not {dtype_of(code)}"
        )
    return draw(op, size, code, generator, ())


cdef Tensor uniform_noise(object size, int code, object generator):
    return draw_inexact(UNIFORM, size, code, generator)


cdef Tensor normal_noise(object size, int code, object generator):
    return draw_inexact(NORMAL, size, code, generator)


@export()
def rand(
    *sizes, size=None, generator=None, dtype=None, layout=None, device=None, requires_grad=False,
    pin_memory=False,
):
    """Values drawn uniformly from [0, 1)."""
    check_options(device, layout, pin_memory, None)
    cdef int code = code_of(dtype, default_float())
    return as_leaf(uniform_noise(one_size(sizes, size), code, generator), requires_grad)


@export()
def randn(
    *sizes, size=None, generator=None, dtype=None, layout=None, device=None, requires_grad=False,
    pin_memory=False,
):
    """Values drawn from the normal distribution with mean 0 and variance 1."""
    check_options(device, layout, pin_memory, None)
    cdef int code = code_of(dtype, default_float())
    return as_leaf(normal_noise(one_size(sizes, size), code, generator), requires_grad)


@export(tensors=1)
def rand_like(
    Tensor input not None, *, generator=None, dtype=None, layout=None, device=None,
    requires_grad=False, pin_memory=False, memory_format=None,
):
    """`rand` with the shape and dtype of `input`."""
    check_options(device, layout, pin_memory, memory_format)
    cdef int code = code_of(dtype, input.array.layout.dtype_code)
    return as_leaf(uniform_noise(input.array.layout.sizes(), code, generator), requires_grad)


@export(tensors=1)
def randn_like(
    Tensor input not None, *, generator=None, dtype=None, layout=None, device=None,
    requires_grad=False, pin_memory=False, memory_format=None,
):
    """`randn` with the shape and dtype of `input`."""
    check_options(device, layout, pin_memory, memory_format)
    cdef int code = code_of(dtype, input.array.layout.dtype_code)
    return as_leaf(normal_noise(input.array.layout.sizes(), code, generator), requires_grad)


cdef tuple exact_range(int code):
    """The least integer, and one more than the greatest, of the run that a dtype holds exactly."""
    numpy_dtype = dtype_of(code).numpy
    if is_inexact(code):
        limit = 2 ** (np.finfo(numpy_dtype).nmant + 1)
        return -limit, limit + 1
    return (0, 2) if code == BOOL else (np.iinfo(numpy_dtype).min, np.iinfo(numpy_dtype).max + 1)


cdef list EXACT_RANGES = [exact_range(code) for code in range(DTYPE_COUNT)]


cdef int check_range(object low, object high, int code, str user) except -1:
    if is_complex(code):
        raise NotImplementedError(f"{user} is not defined for {dtype_of(code)}")
    if low < EXACT_RANGES[code][0] or high > EXACT_RANGES[code][1]:
        raise RuntimeError(f"{user}: {dtype_of(code)} cannot hold every integer in [{low}, {high})")
    return 0


cdef Tensor integers(object low, object high, object size, int code, object generator):
    """Without `high`, `low` stands for it."""
    if low is None or high is None:
        low, high = 0, low if high is None else high
    low, high = as_index(low), as_index(high)
    if low >= high:
        raise RuntimeError(f"random integers need low < high, but got {low} and {high}")
    check_range(low, high, code, "randint")
    return draw(INTEGERS, size, code, generator, (low, high))


@export()
def randint(
    low=None, high=None, size=None, *, generator=None, dtype=None, layout=None, device=None,
    requires_grad=False, pin_memory=False,
):
    """`randint([low,] high, size)`: integers drawn uniformly from [low, high)."""
    check_options(device, layout, pin_memory, None)
    if size is None:
        high, size = None, high
    if not isinstance(size, (list, tuple)):
        raise TypeError("randint takes ([low,] high, size), where size is a sequence")
    return as_leaf(integers(low, high, size, code_of(dtype, INT64), generator), requires_grad)


@export(tensors=1)
def randint_like(
    Tensor input not None, low=None, high=None, *, generator=None, dtype=None, layout=None,
    device=None, requires_grad=False, pin_memory=False, memory_format=None,
):
    """`randint_like(input, [low,] high)`: `randint` with the shape and dtype of `input`."""
    check_options(device, layout, pin_memory, memory_format)
    cdef int code = code_of(dtype, input.array.layout.dtype_code)
    return as_leaf(integers(low, high, input.array.layout.sizes(), code, generator), requires_grad)


@export()
def randperm(
    n, *, generator=None, dtype=None, layout=None, device=None, requires_grad=False,
    pin_memory=False,
):
    """The integers from 0 to `n - 1` in a random order."""
    check_options(device, layout, pin_memory, None)
    cdef int code = code_of(dtype, INT64)
    check_range(0, as_size(n), code, "randperm")
    return as_leaf(draw(PERMUTATION, n, code, generator, ()), requires_grad)


cdef object lower_end(object low, dict keywords, str user):
    """PyTorch calls the ends `from` and `to`, and `from` cannot be a parameter's name."""
    low = keywords.pop("from", low)
    if keywords:
        raise TypeError(f"{user} got an unexpected keyword argument {next(iter(keywords))!r}")
    return low


@export(function=False, method=True)
def random_(Tensor input not None, low=None, to=None, *, generator=None, **keywords):
    """`random_([from,] [to])`: fill with integers drawn uniformly from [from, to)."""
    cdef Layout layout = input.array.layout
    if to is None and (low is None or keywords):
        to = EXACT_RANGES[layout.dtype_code][1]
    low = lower_end(low, keywords, "random_")
    overwrite(input, integers(low, to, layout.sizes(), layout.dtype_code, generator), False)
    return input


@export(function=False, method=True)
def uniform_(Tensor input not None, low=0.0, double to=1.0, *, generator=None, **keywords):
    """Fill with values drawn uniformly from [from, to)."""
    cdef Layout layout = input.array.layout
    cdef double start = lower_end(low, keywords, "uniform_")
    if not 0 <= to - start < INFINITY:
        raise RuntimeError(f"uniform_ needs a finite interval, but got [{start}, {to})")
    cdef Tensor noise = uniform_noise(layout.sizes(), layout.dtype_code, generator)
    shift = complex(start, start) if is_complex(layout.dtype_code) else <object>start
    overwrite(input, noise * (to - start) + shift, False)
    return input


cdef Elementwise ADD = Elementwise("add"), MULTIPLY = Elementwise("multiply")
cdef Elementwise LESS = Elementwise("less")


cdef int check_up_to(Array values, double most, str need) except -1:
    cdef Array wide = dense_as(values, FLOAT64)
    cdef Py_ssize_t i
    for i in range(wide.layout.size):
        if not 0 <= (<double*>wide.data)[i] <= most:
            raise RuntimeError(f"{need}, but got {(<double*>wide.data)[i]}")
    return 0


cdef class Sample(Op):
    """Its operands are the parameters and the noise. As in PyTorch, its derivatives are zero."""

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        return zeros_for(call.input_layout(index))

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        return zeros_for(tangent.array.layout)


@cython.final
cdef class ScaledNormal(Sample):
    cdef object kernel_many(self, tuple arrays, object params):
        cdef Array mean, std, noise
        mean, std, noise = arrays
        check_up_to(std, INFINITY, "normal needs a std that is not negative")
        return ADD.compute(
            noise.layout.dtype_code, MULTIPLY.compute(noise.layout.dtype_code, noise, std), mean
        )


@cython.final
cdef class Bernoulli(Sample):
    cdef Array kernel(self, Array first, Array second, object params):
        check_up_to(first, 1, "bernoulli needs probabilities between 0 and 1")
        return cast_array(LESS.compute(FLOAT64, <Array?>second, first), first.layout.dtype_code)


@cython.final
cdef class Shares(Op):
    """Each row of weights over its largest, in float64, so that no total overflows."""

    cdef Array kernel(self, Array first, Array second, object params):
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


@cython.final
cdef class SampleSlope(Op):
    """Operands: concentrations, and samples of that shape. Params: whether they are Dirichlet."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef Array a = copy_as(first, FLOAT64), x = copy_as(<Array?>second, FLOAT64)
        if not same_shape(a.layout, x.layout):
            raise RuntimeError("sample_slope needs concentrations and samples of one shape")
        cdef Array out = new_array(x.layout)
        cdef Py_ssize_t size = x.layout.size, row
        cdef Py_ssize_t width = x.layout.shape[lane_dim(x.layout, -1)] if params else 0
        cdef double tolerance = 1e-14 if second.layout.dtype_code == FLOAT64 else 1e-7
        with nogil:
            if not width:
                gamma_slopes(<double*>a.data, <double*>x.data, <double*>out.data, size, tolerance)
            for row in range(size // width if width else 0):
                dirichlet_slopes(
                    <double*>a.data + row * width, <double*>x.data + row * width,
                    <double*>out.data + row * width, width, tolerance,
                )
        return cast_array(out, second.layout.dtype_code)

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        raise NotImplementedError(
            "A gamma, beta or Dirichlet sample has no second derivative in its concentration."
        )

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        return self.vjp(call, tangent, index)


cdef Op SAMPLE_SLOPE = SampleSlope().define("sample_slope", "SampleSlopeBackward0", 0)
cdef Op SCALED_NORMAL = ScaledNormal().define("normal", "NormalBackward0", BROADCASTS)
cdef Op BERNOULLI = Bernoulli().define("bernoulli", "BernoulliBackward0", BROADCASTS)
cdef Op SHARES = Shares().define("multinomial_shares", "", CONSTANT)


def sample_slope(Tensor concentration not None, Tensor sample not None, bint is_dirichlet):
    """How each element of a sample moves with its concentration; see `quantile_slopes.h`."""
    return apply2(SAMPLE_SLOPE, concentration, sample, is_dirichlet)


cdef int require_floating(Layout layout, str user) except -1:
    if category(layout.dtype_code) != 2:
        raise NotImplementedError(
            f"{user} needs a floating dtype, not {dtype_of(layout.dtype_code)}"
        )
    return 0


cdef Tensor scaled_normal(Tensor mean, Tensor std, object size, int code, object generator):
    if (
        is_complex(std.array.layout.dtype_code)
        or is_complex(mean.array.layout.dtype_code) > is_complex(code)
    ):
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
    cdef int code = code_of(
        dtype, default_float() if model.flags & NUMBER else model.layout.dtype_code
    )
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
    overwrite(
        input, scaled_normal(centre, width, layout.sizes(), layout.dtype_code, generator), False
    )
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
    return cast(apply2(BERNOULLI, chance, noise, None), layout.dtype_code)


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


cdef Array drawn_categories(Array shares, Array noise):
    """The places of the noise among each row's running totals, which overwrite its shares."""
    cdef Array out = new_array(dense_like(noise.layout, INT64))
    cdef Py_ssize_t width = shares.layout.shape[shares.layout.ndim - 1], row, i, low, high
    cdef Py_ssize_t count = noise.layout.shape[noise.layout.ndim - 1]
    cdef double* totals
    for row in range(shares.layout.size // width):
        totals = <double*>shares.data + row * width
        for i in range(1, width):
            totals[i] += totals[i - 1]
        for i in range(width):
            totals[i] /= totals[width - 1]
        for i in range(row * count, (row + 1) * count):
            low, high = 0, width - 1
            while low < high:
                if totals[(low + high) // 2] <= (<double*>noise.data)[i]:
                    low = (low + high) // 2 + 1
                else:
                    high = (low + high) // 2
            (<int64_t*>out.data)[i] = low
    return out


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
    size = [layout.shape[0], count] if layout.ndim == 2 else [count]
    cdef Tensor noise = uniform_noise(size, FLOAT64, generator)
    if is_eager(shares) and is_readable(noise):
        return new_tensor(drawn_categories(shares.array, noise.array))
    totals = shares.cumsum(-1)
    return searchsorted(totals / totals[..., -1:], noise, right=True)


include "count_draws.pxi"
