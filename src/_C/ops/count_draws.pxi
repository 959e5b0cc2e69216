# A few Poisson or binomial counts, from the C functions that NumPy's generators call.
# They are those that `draw` in _ops/sampling.py gives. See Note [Eager shortcuts].

cdef extern from "pyautograd/_C/kernels/seeded_stream.h":
    const bint HAS_SEEDED_STREAM
    ctypedef struct SeededStream:
        pass
    void* start_stream(SeededStream* stream, uint64_t seed)

ctypedef int64_t (*PoissonSampler)(void* bits, double rate) noexcept
ctypedef int64_t (*BinomialSampler)(void* bits, double prob, int64_t trials, void* memo) noexcept

cdef double MOST_COUNT = 9.223372006484771e18  # NumPy's largest rate
cdef dict samplers = {}  # addresses by name; 0 if NumPy does not export one


cdef size_t sampler_named(str name) except? 0:
    if name not in samplers:
        import ctypes

        try:
            function = getattr(ctypes.CDLL(np.random._generator.__file__), f"random_{name}")
            samplers[name] = ctypes.cast(function, ctypes.c_void_p).value
        except (AttributeError, OSError):
            samplers[name] = 0
    return samplers[name]


@cython.final
cdef class Counts(Sample):
    """Operands: the rates, or the trials and their probabilities. Params: the seed."""

    cdef Array kernel(self, Array first, Array second, object params):
        cdef size_t sampler = sampler_named("poisson" if second is None else "binomial")
        if not (sampler and (second is None or same_shape(first.layout, second.layout))):
            raise RuntimeError(f"{self.name} cannot draw from these operands")
        cdef Array sizes = dense_as(first, FLOAT64)
        cdef Array probs = None if second is None else dense_as(second, FLOAT64)
        cdef Array out = new_array(dense_like(first.layout, INT64))
        cdef int64_t* counts = <int64_t*>out.data
        cdef SeededStream stream
        cdef void* bits = start_stream(&stream, params)
        cdef double memo[64]  # more than NumPy's `binomial_t`, which is empty when zero
        cdef double size, prob
        cdef Py_ssize_t i
        memset(memo, 0, sizeof(memo))
        for i in range(out.layout.size):
            size = (<double*>sizes.data)[i]
            prob = 0 if probs is None else (<double*>probs.data)[i]
            if not (0 <= size <= MOST_COUNT and 0 <= prob <= 1):
                raise ValueError
            if probs is None:
                counts[i] = (<PoissonSampler>sampler)(bits, size)
            elif size == <int64_t>size:
                counts[i] = (<BinomialSampler>sampler)(bits, prob, <int64_t>size, memo)
            else:
                raise ValueError
        return cast_array(out, (first if second is None else second).layout.dtype_code)


cdef Op COUNTS = Counts().define("seeded_counts", "SeededDrawBackward0", 0)


cdef inline bint is_few_reals(Tensor tensor) except -1:
    cdef Layout layout = tensor.array.layout
    return is_eager(tensor) and category(layout.dtype_code) == 2 and layout.size < LARGE


def few_counts(Tensor sizes not None, Tensor probs, generator):
    """Poisson counts, or binomial ones given `probs`. A bad parameter raises ValueError."""
    cdef Tensor last = sizes if probs is None else probs
    if not (
        HAS_SEEDED_STREAM and is_few_reals(sizes) and is_few_reals(last)
        and same_shape(sizes.array.layout, last.array.layout)
        and sampler_named("poisson" if probs is None else "binomial")
    ):
        return None
    cdef Tensor seed = draw(INTEGERS, (), INT64, generator, (0, 0x4000000000000000))
    return apply2(COUNTS, sizes, probs, (<int64_t*>seed.array.data)[0])
