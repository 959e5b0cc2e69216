"""A tensor as Python sees it: its constructor, its shape and values, and its place in the graph."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject

from warnings import warn
from weakref import ref

import numpy as np

from pyautograd._C.api.graft cimport graft
from pyautograd._C.dispatch.apply cimport apply2, unwrap_dead
from pyautograd._C.dispatch.inplace cimport swap_array
from pyautograd._C.dispatch.levels cimport bare, is_differentiated
from pyautograd._C.dispatch.meta cimport check_device
from pyautograd._C.dispatch.op cimport CONSTANT, Op
from pyautograd._C.dispatch.operands cimport wrap_dim
from pyautograd._C.dispatch.sum_cast cimport detach
from pyautograd._C.dispatch.view_map cimport (
    ALIAS, PERMUTE, ViewMap, keep_axes, restride, start_map, swap_dims,
)
from pyautograd._C.graph.history cimport base_of, requires_grad, unlink_view
from pyautograd._C.graph.hooks cimport HookDict, add_hook
from pyautograd._C.graph.node cimport NodeExtras, node_extras
from pyautograd._C.graph.saved cimport make_volatile, memory_flags
from pyautograd._C.graph.state cimport DRY_RUN, INFERENCE_MODE, OBSERVED, ThreadState, current
from pyautograd._C.graph.tensor cimport (
    LEAF_VIEW, PLAIN_VIEW, REQUIRES_GRAD, RETAINS_GRAD, VIEW_KIND, WRAPPED, Tensor, TensorExtras,
    retyped, tensor_extras,
)
from pyautograd._C.kernels.copy cimport read_element
from pyautograd._C.memory.array cimport (
    INFERENCE, INHERITED, KEEPS_SAVES, Array, storage_of, uncounted_alias, version_of,
)
from pyautograd._C.memory.cpython cimport set_constructor
from pyautograd._C.memory.dtypes cimport (
    category, code_of, default_float, dtype_of, is_complex, is_inexact,
)
from pyautograd._C.memory.layout cimport Layout, same_layout, same_shape, same_type
from pyautograd._C.memory.ndarrays cimport to_ndarray
from pyautograd._C.ops.creation cimport as_leaf, filled, from_data
from pyautograd._C.ops.pointwise.core cimport conjugate

from pyautograd._C import callbacks
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.observer import tell_access
from pyautograd._C.memory import placement
from pyautograd._C.memory.layout import Size
from pyautograd._C.ops import views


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
        tensor = bare(unwrap_dead(tensor), how)
    if state.modes & OBSERVED:
        for observer in state.observers:
            observer.read(tensor, how)
    return tensor.array


cdef object only_element(Tensor tensor, str how):
    cdef Array array = readable(tensor, how)
    if array.layout.is_meta:
        raise RuntimeError(
            f"Tensor.item() cannot be called on meta tensors, which have no values, and {how}() "
            "needs one. Use a tensor on the CPU, or where() in place of a branch."
        )
    if array.layout.size != 1:
        raise (RuntimeError if how in ("item", "bool") else ValueError)(
            f"{how}() needs a tensor with one element: one with {array.layout.size} elements is "
            "ambiguous, and cannot be converted to a Python scalar"
        )
    return read_element(array.data, array.layout.dtype_code)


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
    cdef Array array = readable(tensor, "numpy")
    if array.layout.is_meta:
        raise TypeError(
            "can't convert meta device type tensor to numpy: it has a shape and a dtype, but no "
            "values. Use a tensor on the CPU."
        )
    if memory_flags(array) & KEEPS_SAVES:
        make_volatile(array)
    return to_ndarray(array, True)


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
        return dtype_of(layout_of(self).dtype_code)

    @property
    def device(self):
        """The CPU, or the meta device."""
        return placement.META if layout_of(self).is_meta else placement.CPU

    @property
    def layout(self):
        """`strided`, as for every tensor."""
        return placement.strided

    @property
    def is_cpu(self):
        """Whether it has values."""
        return not layout_of(self).is_meta

    @property
    def is_meta(self):
        """Whether it has a shape and a dtype, but no memory."""
        return layout_of(self).is_meta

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
        return views.real(self)

    @real.setter
    def real(self, value):
        views.real(self).copy_(value)

    @property
    def imag(self):
        """The imaginary part of a complex tensor, as a view."""
        return views.imag(self)

    @imag.setter
    def imag(self, value):
        views.imag(self).copy_(value)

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
        cdef Layout layout = layout_of(self)
        return <size_t>this(self).array.data if layout.size and not layout.is_meta else 0

    def is_contiguous(self, memory_format=None):
        """Whether the elements lie in order with no gaps."""
        if memory_format is not None:
            placement.check_placement(memory_format=memory_format)
        return layout_of(self).contiguous != 0

    def is_floating_point(self):
        """Whether the dtype is a real floating one."""
        return category(layout_of(self).dtype_code) == 2

    def is_complex(self):
        """Whether the dtype is complex."""
        return is_complex(layout_of(self).dtype_code) != 0

    def is_inference(self):
        """Whether it was made under `inference_mode`."""
        return this(self).array.flags & INFERENCE != 0

    def cpu(self):
        """This tensor, unless it is on the meta device and has no values to bring."""
        return (<object>self).to(placement.CPU) if layout_of(self).is_meta else self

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
                f"{dtype_of(layout_of(self).dtype_code).label} tensor of shape "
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
        if layout_of(self).is_meta:
            raise BufferError("a meta tensor has no memory that DLPack could share")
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
        cdef Py_ssize_t size = layout.itemsize if layout.size and not layout.is_meta else 0
        cdef int dim
        for dim in range(layout.ndim):
            if layout.strides[dim]:
                size *= layout.shape[dim]
        return object.__sizeof__(self) + size

    def __repr__(self):
        return callbacks.tensor_repr(self)

    def __format__(self, spec):
        if layout_of(self).ndim == 0 and (
            spec or this(self).inner is None and not layout_of(self).is_meta
        ):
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
        if is_inexact(layout_of(self).dtype_code) or layout_of(self).size != 1:
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(only_element(this(self), "index"))


graft(Data, Tensor)
Tensor.__array_priority__ = 1000

include "tensor_history.pxi"


@export(function=False, method=True)
def as_subclass(Tensor input not None, cls):
    """A view of this tensor that is an instance of `cls`."""
    cdef ViewMap view
    start_map(&view, input.array.layout)
    keep_axes(&view, 0, view.source_ndim)
    return retyped(cls, restride(ALIAS, input, &view))


def construct(cls, dtype, tuple args not None, device=None):
    """`cls(*sizes)`, uninitialised; `cls(data)`, a copy; or `cls(tensor)`, a view."""
    cdef int code = code_of(dtype, default_float())
    if device is not None:
        with placement.device(device):
            return construct(cls, dtype, args)
    if len(args) == 1 and isinstance(args[0], Tensor):
        if dtype is not None and (<Tensor>args[0]).array.layout.dtype_code != code:
            raise TypeError(f"expected a tensor of {dtype}, but got one of {args[0].dtype}")
        return as_subclass(args[0], cls)
    if len(args) == 1 and not isinstance(args[0], (int, Size)):
        if isinstance(args[0], (float, complex)):
            raise TypeError(f"data must be a sequence (got {type(args[0]).__name__})")
        return retyped(cls, from_data(args[0], code))
    return retyped(cls, filled(args or (0,), None, code))


cdef object new_instance(PyTypeObject* cls, PyObject* args, PyObject* keywords):
    return construct(<object>cls, None, <tuple>args, **({} if keywords == NULL else <dict>keywords))


def make_subclass(cls, Tensor data not None, require_grad=False):
    """A leaf of class `cls` over the memory of `data`."""
    return as_leaf(retyped(cls, detach(data)), require_grad)


set_constructor(Tensor, <void*>new_instance)
Tensor._make_subclass = staticmethod(make_subclass)
