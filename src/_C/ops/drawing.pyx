"""The operators that draw from a generator. Every other random operator transforms their noise."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, M_SQRT1_2
from libc.stdint cimport int64_t

from operator import index

import numpy as np

from pyautograd._C.dispatch.apply cimport apply_many
from pyautograd._C.dispatch.op cimport CONSTANT, RANDOM, Op
from pyautograd._C.dispatch.operands cimport as_size, read_sizes
from pyautograd._C.dispatch.writing cimport overwrite
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport cast_array
from pyautograd._C.kernels.elementwise cimport Elementwise
from pyautograd._C.kernels.iterate cimport LARGE, Loop, LoopFunction
from pyautograd._C.kernels.lanes cimport lane_dim
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport (
    BOOL, DTYPE_COUNT, FLOAT32, FLOAT64, INT64, code_of, default_float, dtype_of, is_complex,
    is_inexact, real_code,
)
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, as_tuple, dense_layout, dense_like
from pyautograd._C.memory.ndarrays cimport to_ndarray
from pyautograd._C.ops.creation cimport as_leaf, check_options, one_size

from pyautograd._C import callbacks
from pyautograd._C.dispatch.export import export


cdef extern from "pyautograd/_C/kernels/draws.h" nogil:
    ctypedef struct Source:
        void* bits
        Loop log, sin, cos
        int64_t least, greatest
        Py_ssize_t row

    LoopFunction uniform_f16, uniform_f32, uniform_f64, normal_f32, normal_f64
    LoopFunction integers_i64, permutations_i64

cdef Elementwise LOG = Elementwise("log"), SIN = Elementwise("sin"), COS = Elementwise("cos")


cdef class Draw(Op):
    """Takes no operands. Params: the shape, the dtype, the generator, and any bounds."""

    cdef Array sample(self, Layout layout, tuple params):
        raise NotImplementedError

    cdef object run_many(self, tuple arrays, object params):
        cdef Py_ssize_t shape[MAX_DIMS]
        cdef int ndim = read_sizes(params[0], shape)
        cdef Layout layout = dense_layout(code_of(params[1], -1), ndim, shape)
        return cast_array(self.sample(layout, params), layout.code)


cdef Array filled(Layout layout, int code, LoopFunction loop, Source* source, object generator):
    """A new array of this dtype, each of whose real numbers comes from `loop`."""
    cdef Array out = new_array(dense_like(layout, code))
    cdef Py_ssize_t count = layout.size << is_complex(code)
    bits = generator._stream.bit_generator
    source.bits = PyCapsule_GetPointer(bits.capsule, "BitGenerator")
    with bits.lock:
        if count < LARGE:
            loop(&out.data, &count, NULL, source)
        else:
            with nogil:
                loop(&out.data, &count, NULL, source)
    return out


@cython.final
cdef class Uniform(Draw):
    cdef Array sample(self, Layout layout, tuple params):
        cdef int part = real_code(layout.code)
        cdef Source source
        cdef LoopFunction loop = (
            uniform_f64 if part == FLOAT64 else uniform_f32 if part == FLOAT32 else uniform_f16
        )
        return filled(layout, max(layout.code, FLOAT32), loop, &source, params[2])


@cython.final
cdef class Normal(Draw):
    cdef Array sample(self, Layout layout, tuple params):
        cdef int code = max(layout.code, FLOAT32), part = real_code(code)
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
    cdef int code = code_of(dtype, input.array.layout.code)
    return as_leaf(uniform_noise(input.array.layout.sizes(), code, generator), requires_grad)


@export(tensors=1)
def randn_like(
    Tensor input not None, *, generator=None, dtype=None, layout=None, device=None,
    requires_grad=False, pin_memory=False, memory_format=None,
):
    """`randn` with the shape and dtype of `input`."""
    check_options(device, layout, pin_memory, memory_format)
    cdef int code = code_of(dtype, input.array.layout.code)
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
    low, high = index(low), index(high)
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
    cdef int code = code_of(dtype, input.array.layout.code)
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
        to = EXACT_RANGES[layout.code][1]
    low = lower_end(low, keywords, "random_")
    overwrite(input, integers(low, to, layout.sizes(), layout.code, generator), False)
    return input


@export(function=False, method=True)
def uniform_(Tensor input not None, low=0.0, double to=1.0, *, generator=None, **keywords):
    """Fill with values drawn uniformly from [from, to)."""
    cdef Layout layout = input.array.layout
    cdef double start = lower_end(low, keywords, "uniform_")
    if not 0 <= to - start < INFINITY:
        raise RuntimeError(f"uniform_ needs a finite interval, but got [{start}, {to})")
    cdef Tensor noise = uniform_noise(layout.sizes(), layout.code, generator)
    shift = complex(start, start) if is_complex(layout.code) else <object>start
    overwrite(input, noise * (to - start) + shift, False)
    return input
