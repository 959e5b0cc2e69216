"""Shape, strides and dtype, shared between arrays. See Note [Shared layouts]."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

from math import prod
from operator import index

from pyautograd._C.memory.cpython cimport seal
from pyautograd._C.memory.dtypes cimport dtype_of, itemsize_of


cdef enum:
    CACHE_SLOTS = 4096

# Leaves room to add a few extents and offsets without overflow.
cdef double MAX_BYTES = 2.0 ** (8 * sizeof(Py_ssize_t) - 4)
cdef PyObject* strided_cache[CACHE_SLOTS]
cdef PyObject* dense_cache[CACHE_SLOTS]
cdef PyObject* meta_cache[CACHE_SLOTS]
cdef object tuple_item = tuple.__getitem__


with cython.binding(True):
    class Size(tuple):
        """The shape of a tensor: a tuple of ints."""

        __slots__ = ()
        __module__ = "pyautograd"

        def __new__(cls, sizes=()):
            return tuple.__new__(cls, [index(size) for size in sizes])

        def numel(self):
            """The number of elements in a tensor of this shape."""
            return prod(self)

        def __getitem__(self, key):
            item = tuple_item(self, key)
            return tuple.__new__(Size, item) if type(key) is slice else item

        def __add__(self, other):
            return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

        def __radd__(self, other):
            return Size((*other, *self)) if isinstance(other, tuple) else NotImplemented

        def __mul__(self, count):
            return Size(tuple(self) * count)

        def __repr__(self):
            return f"pyautograd.Size({list(self)})"


@cython.final
@cython.no_gc
cdef class Layout:
    """The shape, strides and dtype of an array."""

    def __dealloc__(self):
        PyMem_Free(self.shape)

    cdef object sizes(self):
        if self.cached_size is None:
            self.cached_size = tuple.__new__(Size, as_tuple(self.ndim, self.shape))
        return self.cached_size

    cdef str describe(self):
        return str(list(self.sizes()))

    @property
    def shape(self):
        return self.sizes()

    @property
    def dtype(self):
        return dtype_of(self.dtype_code)

    @property
    def byte_strides(self):
        return as_tuple(self.ndim, self.strides)

    def __repr__(self):
        place = " on meta" if self.is_meta else ""
        return f"<{dtype_of(self.dtype_code).label}{self.describe()}{place}>"


seal(Layout)


cdef tuple as_tuple(int count, const Py_ssize_t* values):
    return tuple([values[i] for i in range(count)])


cdef int check_ndim(Py_ssize_t ndim) except -1:
    if ndim > MAX_DIMS:
        raise RuntimeError(f"a tensor has at most {<int>MAX_DIMS} dimensions, but got {ndim}")
    return 0


cdef int check_shape(int code, int ndim, const Py_ssize_t* shape) except -1:
    cdef double total = itemsize_of(code)
    cdef int dim
    check_ndim(ndim)
    for dim in range(ndim):
        if shape[dim] < 0:
            raise RuntimeError(f"shape {list(as_tuple(ndim, shape))} has a negative dimension")
        total *= max(shape[dim], 1)
    if total > MAX_BYTES:
        raise RuntimeError(f"shape {list(as_tuple(ndim, shape))} is too large: its size overflows")
    return 0


cdef bint may_overlap(Layout layout) noexcept:
    """False if each stride steps over everything that the smaller strides reach."""
    cdef Py_ssize_t reach, stride, other_stride
    cdef int dim, other
    for dim in range(layout.ndim):
        if layout.shape[dim] < 2:
            continue
        stride = abs(layout.strides[dim])
        reach = layout.itemsize
        for other in range(layout.ndim):
            other_stride = abs(layout.strides[other])
            if other != dim and other_stride <= stride:
                reach += other_stride * (layout.shape[other] - 1)
        if stride < reach:
            return True
    return False


cdef Layout build(int code, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides):
    cdef Layout layout = Layout.__new__(Layout)
    cdef double extent = 0
    cdef int dim
    layout.shape = <Py_ssize_t*>PyMem_Malloc((2 * ndim + 1) * sizeof(Py_ssize_t))
    if layout.shape == NULL:
        raise MemoryError()
    layout.strides = layout.shape + ndim
    layout.ndim, layout.dtype_code, layout.itemsize = ndim, code, itemsize_of(code)
    layout.size, layout.contiguous, layout.high = 1, True, layout.itemsize
    for dim in reversed(range(ndim)):
        layout.shape[dim], layout.strides[dim] = shape[dim], strides[dim]
        if shape[dim] != 1 and strides[dim] != layout.size * layout.itemsize:
            layout.contiguous = False
        layout.size *= shape[dim]
        extent += abs(<double>strides[dim]) * max(shape[dim] - 1, 0)
        if extent > MAX_BYTES:
            raise RuntimeError("these strides are too large: the tensor's extent overflows")
        if strides[dim] < 0:
            layout.low += strides[dim] * (shape[dim] - 1)
        else:
            layout.high += strides[dim] * (shape[dim] - 1)
    if layout.size == 0:
        layout.contiguous, layout.low, layout.high = True, 0, 0
    layout.may_overlap = not layout.contiguous and may_overlap(layout)
    return layout


cdef inline size_t mix(size_t seed, int count, const Py_ssize_t* values) noexcept:
    cdef int i
    for i in range(count):
        seed = (seed + <size_t>values[i] + 1) * <size_t>0x9E3779B97F4A7C15ULL
        seed ^= seed >> 29
    return seed


cdef inline bint equal(int count, const Py_ssize_t* first, const Py_ssize_t* second) noexcept:
    cdef int i
    for i in range(count):
        if first[i] != second[i]:
            return False
    return True


cdef inline bint has_shape(PyObject* cached, int code, int ndim, const Py_ssize_t* shape) noexcept:
    return (
        cached != NULL and (<Layout>cached).dtype_code == code and (<Layout>cached).ndim == ndim
        and equal(ndim, (<Layout>cached).shape, shape)
    )


cdef Layout remember(PyObject** slot, Layout layout):
    cdef PyObject* evicted = slot[0]
    Py_INCREF(layout)
    slot[0] = <PyObject*>layout
    Py_XDECREF(evicted)
    return layout


cdef Layout dense_layout(int code, int ndim, const Py_ssize_t* shape):
    cdef PyObject** slot = &dense_cache[mix(code * 977, ndim, shape) % CACHE_SLOTS]
    if has_shape(slot[0], code, ndim, shape):
        return <Layout>slot[0]
    check_shape(code, ndim, shape)
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Py_ssize_t stride = itemsize_of(code)
    cdef int dim
    for dim in reversed(range(ndim)):
        strides[dim] = stride
        stride *= max(shape[dim], 1)
    return remember(slot, build(code, ndim, shape, strides))


cdef Layout strided_layout(int code, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides):
    cdef size_t key = mix(mix(code * 977, ndim, shape), ndim, strides)
    cdef PyObject** slot = &strided_cache[key % CACHE_SLOTS]
    if has_shape(slot[0], code, ndim, shape) and equal(ndim, (<Layout>slot[0]).strides, strides):
        return <Layout>slot[0]
    cdef Layout dense = dense_layout(code, ndim, shape)
    if equal(ndim, dense.strides, strides):
        return remember(slot, dense)
    cdef Layout layout = build(code, ndim, shape, strides)
    layout.dense = dense
    return remember(slot, layout)


cdef Layout layout_on(Layout source, bint meta):
    """The same shape, strides and dtype, on the meta device or on the CPU."""
    global meta_was_used
    if not meta:
        return source.on_cpu if source.is_meta else source
    if source.is_meta:
        return source
    cdef Py_ssize_t address = <Py_ssize_t><PyObject*>source
    cdef PyObject** slot = &meta_cache[mix(0, 1, &address) % CACHE_SLOTS]
    if slot[0] != NULL and (<Layout>slot[0]).on_cpu is source:
        return <Layout>slot[0]
    cdef Layout layout = build(source.dtype_code, source.ndim, source.shape, source.strides)
    layout.is_meta, layout.on_cpu, meta_was_used = True, source, True
    if source.dense is not None:
        layout.dense = layout_on(source.dense, True)
    return remember(slot, layout)


cdef int refuse_meta() except -1:
    raise NotImplementedError(
        "Cannot copy out of meta tensor; no data! It has a shape and a dtype, but this needs its "
        "values. Use a tensor on the CPU; empty_like(tensor, device='cpu') and Module.to_empty "
        "give uninitialised ones."
    )


cdef Layout broadcast_layout(int code, Layout first, Layout second):
    """The dense layout of the shape to which both broadcast."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t left, right
    cdef int ndim = max(first.ndim, second.ndim), back
    for back in range(1, ndim + 1):
        left = first.shape[first.ndim - back] if back <= first.ndim else 1
        right = second.shape[second.ndim - back] if back <= second.ndim else 1
        if left != right and left != 1 and right != 1:
            raise RuntimeError(
                f"shapes {first.describe()} and {second.describe()} do not broadcast: "
                f"size {left} must match size {right} at dimension {ndim - back}, or one be 1"
            )
        shape[ndim - back] = right if left == 1 else left
    return dense_layout(code, ndim, shape)


cdef bint broadcasts_to(Layout source, Layout target) noexcept:
    cdef int extra = target.ndim - source.ndim, dim
    if extra < 0:
        return False
    for dim in range(source.ndim):
        if source.shape[dim] != 1 and source.shape[dim] != target.shape[extra + dim]:
            return False
    return True


cdef Layout reshaped_layout(Layout source, int ndim, const Py_ssize_t* shape):
    """The same elements in a shape of the same size, or None if no strides can give that."""
    if source.contiguous:
        return dense_layout(source.dtype_code, ndim, shape)
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Py_ssize_t stride = source.itemsize, available = 1
    cdef int old = source.ndim - 1, dim
    for dim in reversed(range(ndim)):
        # `available` elements lie `stride` apart; join source dimensions until they divide.
        while available % shape[dim] != 0:
            if source.shape[old] != 1:
                if available == 1:
                    stride = source.strides[old]
                elif source.strides[old] != stride * available:
                    return None
                available *= source.shape[old]
            old -= 1
        strides[dim] = stride
        stride *= shape[dim]
        available //= shape[dim]
    return strided_layout(source.dtype_code, ndim, shape, strides)
