"""A tensor's shape and values, as Python sees them."""

cimport cython

from warnings import warn

import numpy as np

from pyautograd._C.api.graft cimport graft
from pyautograd._C.dispatch.apply cimport settled
from pyautograd._C.dispatch.levels cimport bare, is_differentiated
from pyautograd._C.dispatch.operands cimport wrap_dim
from pyautograd._C.dispatch.restride cimport (
    PERMUTE, ViewMap, keep_axes, restride, start_map, swap_dims,
)
from pyautograd._C.graph.state cimport OBSERVED, ThreadState, current
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport read_element
from pyautograd._C.memory.array cimport INFERENCE, Array, storage_of
from pyautograd._C.memory.dtypes cimport category, dtype_of, is_complex, is_inexact
from pyautograd._C.memory.layout cimport Layout
from pyautograd._C.memory.ndarrays cimport to_ndarray
from pyautograd._C.ops.pointwise cimport conjugate

from pyautograd._C import callbacks
from pyautograd._C.memory import placement
from pyautograd._C.ops import reshaping


cdef inline Tensor this(object self):
    return <Tensor>self


cdef inline Layout layout_of(object self):
    return (<Tensor>self).array.layout


cdef Array readable(Tensor tensor, str how):
    cdef ThreadState state = current()
    if state.modes & OBSERVED:
        for observer in state.observers:
            if observer.intercepts:
                (tensor,) = observer.intercept(how, (tensor,))
    if tensor.inner is not None:
        tensor = bare(settled(tensor), how)
    if state.modes & OBSERVED:
        for observer in state.observers:
            observer.read(tensor, how)
    return tensor.array


cdef object only_element(Tensor tensor, str how):
    cdef Array array = readable(tensor, how)
    if array.layout.size != 1:
        raise (RuntimeError if how in ("item", "bool") else ValueError)(
            f"{how}() needs a tensor with one element: one with {array.layout.size} elements is "
            "ambiguous, and cannot be converted to a Python scalar"
        )
    return read_element(array.data, array.layout.code)


cdef object only_number(Tensor tensor, str how):
    number = only_element(tensor, how)
    if is_differentiated(tensor):
        conversions = callbacks.conversions.get()
        if conversions is not None:
            return only_element(conversions.note(tensor, how), how)
        warn(
            "Converting a tensor with requires_grad=True or a tangent to a scalar drops its "
            "gradient. Use tensor operators, or say so with item() or detach().", UserWarning,
        )
    return number


cdef object real_part(object number):
    if type(number) is complex and number.imag:
        raise RuntimeError(f"{number} cannot be converted to a real number")
    return number.real


cdef object ndarray_of(Tensor tensor, bint force):
    if not force and is_differentiated(tensor):
        raise RuntimeError(
            "Can't call numpy() on Tensor that requires grad or has a tangent, since the gradient "
            "would be lost. Use tensor.detach().numpy() instead."
        )
    return to_ndarray(readable(tensor, "numpy"), True)


cdef Tensor matrices_transposed(Tensor tensor):
    cdef int ndim = tensor.array.layout.ndim
    if ndim == 1:
        raise RuntimeError("mT and mH are only supported on matrices or batches of matrices")
    return swap_dims(tensor, max(ndim - 2, 0), max(ndim - 1, 0))


@cython.final
cdef class Data:
    @property
    def shape(self):
        """The size of each dimension."""
        return layout_of(self).sizes()

    @property
    def ndim(self):
        """The number of dimensions."""
        return layout_of(self).ndim

    @property
    def dtype(self):
        """The type of the elements."""
        return dtype_of(layout_of(self).code)

    @property
    def device(self):
        """The CPU."""
        return placement.CPU

    @property
    def layout(self):
        """`strided`, as for every tensor."""
        return placement.strided

    @property
    def is_cpu(self):
        """True, as for every tensor."""
        return True

    @property
    def is_cuda(self):
        """False, as for every tensor."""
        return False

    @property
    def is_sparse(self):
        """False, as for every tensor."""
        return False

    @property
    def itemsize(self):
        """The bytes in an element."""
        return layout_of(self).itemsize

    @property
    def nbytes(self):
        """The bytes in all elements."""
        return layout_of(self).size * layout_of(self).itemsize

    @property
    def T(self):
        """A view with the dimensions reversed."""
        cdef ViewMap view
        cdef int dim
        start_map(&view, layout_of(self))
        for dim in reversed(range(view.source_ndim)):
            keep_axes(&view, dim, dim + 1)
        return restride(PERMUTE, this(self), &view)

    @property
    def H(self):
        """The conjugate transpose of a matrix."""
        if layout_of(self).ndim > 2:
            raise RuntimeError("H is only supported on matrices; use mH for a batch")
        return conjugate(matrices_transposed(this(self)))

    @property
    def mT(self):
        """A view with the last two dimensions exchanged."""
        return matrices_transposed(this(self))

    @property
    def mH(self):
        """The conjugate of `mT`."""
        return conjugate(matrices_transposed(this(self)))

    @property
    def real(self):
        """The real part, as a view."""
        return reshaping.real(self)

    @real.setter
    def real(self, value):
        reshaping.real(self).copy_(value)

    @property
    def imag(self):
        """The imaginary part of a complex tensor, as a view."""
        return reshaping.imag(self)

    @imag.setter
    def imag(self, value):
        reshaping.imag(self).copy_(value)

    def size(self, dim=None):
        """The shape, or the size of one dimension."""
        cdef Layout layout = layout_of(self)
        if dim is None:
            return layout.sizes()
        if layout.ndim == 0:
            raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
        return layout.shape[wrap_dim(dim, layout.ndim)]

    def stride(self, dim=None):
        """How many elements apart neighbours lie along each dimension, or along one."""
        cdef Layout layout = layout_of(self)
        strides = tuple([layout.strides[each] // layout.itemsize for each in range(layout.ndim)])
        return strides if dim is None else strides[wrap_dim(dim, layout.ndim)]

    def dim(self):
        """The number of dimensions."""
        return layout_of(self).ndim

    def ndimension(self):
        """The number of dimensions."""
        return layout_of(self).ndim

    def numel(self):
        """The number of elements."""
        return layout_of(self).size

    def nelement(self):
        """The number of elements."""
        return layout_of(self).size

    def element_size(self):
        """The bytes in an element."""
        return layout_of(self).itemsize

    def storage_offset(self):
        """How many elements into the underlying memory the first one lies."""
        cdef Array array = this(self).array, storage = storage_of(array)
        return (array.data - storage.data - storage.layout.low) // array.layout.itemsize

    def data_ptr(self):
        """The address of the first element."""
        return <size_t>this(self).array.data if layout_of(self).size else 0

    def is_contiguous(self, memory_format=None):
        """Whether the elements lie in order with no gaps."""
        if memory_format is not None:
            placement.check_placement(memory_format=memory_format)
        return layout_of(self).contiguous != 0

    def is_floating_point(self):
        """Whether the dtype is a real floating one."""
        return category(layout_of(self).code) == 2

    def is_complex(self):
        """Whether the dtype is complex."""
        return is_complex(layout_of(self).code) != 0

    def is_inference(self):
        """Whether it was made under `inference_mode`."""
        return this(self).array.flags & INFERENCE != 0

    def cpu(self):
        """This tensor."""
        return self

    def cuda(self, *args, **kwargs):
        """Raises: pyautograd runs on the CPU only."""
        placement.device("cuda")

    def item(self):
        """The only element, as a Python number."""
        return only_element(this(self), "item")

    def tolist(self):
        """The elements, as nested lists of Python numbers."""
        return to_ndarray(readable(this(self), "tolist"), False).tolist()

    def numpy(self, *, bint force=False):
        """An ndarray over the same memory. With `force`, even if that drops a gradient."""
        return ndarray_of(this(self), force)

    def __array__(self, dtype=None, copy=None):
        if is_differentiated(this(self)):
            raise RuntimeError(
                "Can't call numpy() on Tensor that requires grad or has a tangent: a "
                f"{dtype_of(layout_of(self).code).label} tensor of shape "
                f"{tuple(layout_of(self).sizes())} was being converted to an ndarray, which cannot "
                "carry its gradient. np.array, np.asarray, writing into an ndarray, and most of "
                "SciPy and pandas convert their arguments. To keep the gradient, join tensors with "
                "np.stack([a, b]) or np.array([a, b], like=a), write into np.zeros(n, like=a), "
                "and use a function that takes tensors or wrap this one in a pyautograd.Function. "
                "Only a value that is meant as a constant should go through detach()."
            )
        array = ndarray_of(this(self), True)
        if dtype is None or np.dtype(dtype) == array.dtype:
            return array.copy() if copy else array
        if copy is False:
            raise ValueError(
                f"a {array.dtype} tensor cannot become {np.dtype(dtype)} without a copy"
            )
        return array.astype(dtype)

    def __dlpack__(self, **options):
        return callbacks.exchange.to_dlpack(self, **options)

    def __dlpack_device__(self):
        return 1, 0  # the CPU

    def __reduce_ex__(self, protocol):
        return callbacks.exchange.reduce_tensor(self, protocol)

    def __copy__(self):
        return callbacks.exchange.copy_tensor(self)

    def __deepcopy__(self, memo):
        return callbacks.exchange.deepcopy_tensor(self, memo)

    def __sizeof__(self):
        # With the elements, since Dask and others budget memory by `sys.getsizeof`.
        cdef Layout layout = layout_of(self)
        cdef Py_ssize_t size = layout.itemsize if layout.size else 0
        cdef int dim
        for dim in range(layout.ndim):
            if layout.strides[dim]:
                size *= layout.shape[dim]
        return object.__sizeof__(self) + size

    def __repr__(self):
        return callbacks.tensor_repr(self)

    def __format__(self, spec):
        if layout_of(self).ndim == 0 and (spec or this(self).inner is None):
            return format(only_element(this(self), "format"), spec)
        return object.__format__(self, spec)

    def __bool__(self):
        return bool(only_element(this(self), "bool"))

    def __float__(self):
        return float(real_part(only_number(this(self), "float")))

    def __complex__(self):
        return complex(only_number(this(self), "complex"))

    def __int__(self):
        return int(real_part(only_element(this(self), "int")))

    def __index__(self):
        if is_inexact(layout_of(self).code) or layout_of(self).size != 1:
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(only_element(this(self), "index"))


graft(Data, Tensor)
Tensor.__array_priority__ = 1000
