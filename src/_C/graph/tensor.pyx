# distutils: extra_compile_args = -DCYTHON_USE_TYPE_SPECS=1
"""The fields of a tensor. It is a heap type, since users may assign any attribute of the class."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject

from pyautograd._C.graph.state cimport Level
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.cpython cimport allow_attributes, instance_size, seal
from pyautograd._C.memory.objects cimport join_slab

from pyautograd._C.memory.array import SLAB


cdef extern from "pyautograd/_C/graph/tensor.h":
    ctypedef struct TensorFields:
        pass
    object allocate_tensor(PyTypeObject* cls, object array)
    void install_life_cycle(object cls)


cdef class Tensor:
    """A multi-dimensional array that can record how it was computed."""


@cython.final
cdef class Dual:
    def __dealloc__(self):
        leave_ring(self)


@cython.final
cdef class TensorExtras:
    pass


cdef class Handle:
    """The base of `pyautograd.numpy.ndarray`. See Note [Two dialects]."""

    @property
    def _is_scalar(self):
        return self.is_scalar != 0


cdef bint holds_handle(object value, int depth) except -1:
    if depth and (isinstance(value, (list, tuple)) or type(value) is dict):
        for item in (<dict>value).values() if type(value) is dict else value:
            if type(item) is not Tensor and holds_handle(item, depth - 1):
                return True
    return is_handle(value)


cdef object tensors_in(object value, int depth):
    if is_handle(value) or not holds_handle(value, depth):
        return tensor_in(value)
    if type(value) is dict:
        return {key: tensors_in(item, depth - 1) for key, item in (<dict>value).items()}
    items = [tensors_in(item, depth - 1) for item in value]
    if isinstance(value, list):
        return items
    return value._make(items) if hasattr(value, "_make") else tuple(items)


def has_handles(value):
    """Whether `value` is an array, or holds one in lists, tuples and dicts."""
    return holds_handle(value, 32) != 0


def open_handles(value):
    """`value`, with the tensor of each array in its place, also in lists, tuples and dicts."""
    return tensors_in(value, 32)


assert instance_size(Tensor) == sizeof(TensorFields)
join_slab(SLAB)
install_life_cycle(Tensor)
allow_attributes(Tensor)
setattr(Tensor, "__module__", "pyautograd")
seal(Tensor)
seal(Dual)
seal(Handle)
seal(TensorExtras)


cdef Tensor new_tensor(Array array):
    return <Tensor>allocate_tensor(<PyTypeObject*>Tensor, array)


def _disabled_torch_function_impl(*args, **kwargs):
    """As a subclass's `__torch_function__`, it makes operators return plain tensors."""
    return NotImplemented


cdef Tensor retyped(object cls, Tensor fresh):
    """A tensor that nobody else holds, as an instance of `cls`."""
    if cls is type(fresh):
        return fresh
    if not (isinstance(cls, type) and issubclass(cls, Tensor)):
        raise TypeError(f"expected a subclass of Tensor, but got {cls!r}")
    protocol = getattr(cls, "__torch_function__", None)
    if protocol is not None and protocol is not _disabled_torch_function_impl:
        raise TypeError(f"{cls.__name__} defines __torch_function__, which is not supported")
    if hasattr(cls, "__torch_dispatch__"):
        raise TypeError(f"{cls.__name__} defines __torch_dispatch__, which is not supported")
    cdef Tensor tensor = <Tensor>allocate_tensor(<PyTypeObject*>cls, fresh.array)
    tensor.inner, tensor.level, tensor.base = fresh.inner, fresh.level, fresh.base
    tensor.node, tensor.output_nr, tensor.extras = fresh.node, fresh.output_nr, fresh.extras
    tensor.epoch, tensor.flags = fresh.epoch, fresh.flags & ~KEEPS_CLASS
    if protocol is None and cls is not Tensor:
        tensor.flags |= KEEPS_CLASS
    return tensor


cdef Tensor new_wrapper(Level level, Tensor inner, Array array):
    cdef Tensor wrapper = new_tensor(array)
    wrapper.inner, wrapper.level, wrapper.flags = inner, level, WRAPPED
    return wrapper


cdef TensorExtras tensor_extras(Tensor tensor):
    cdef TensorExtras extras
    if tensor.extras is None:
        extras = TensorExtras.__new__(TensorExtras)
        if tensor.extras is None:  # allocating may have let another thread in
            tensor.extras = extras
    return tensor.extras


cdef Dual new_dual(Tensor tangent, Dual neighbour):
    """A tangent in the ring and the session of `neighbour`, or in a ring of its own."""
    cdef Dual dual = Dual.__new__(Dual)
    dual.tangent = tangent
    dual.previous = dual.following = <PyObject*>dual
    if neighbour is not None:
        dual.session = neighbour.session
        dual.previous, dual.following = <PyObject*>neighbour, neighbour.following
        (<Dual>neighbour.following).previous = <PyObject*>dual
        neighbour.following = <PyObject*>dual
    return dual


cdef void leave_ring(Dual dual) noexcept:
    if dual.previous != NULL:
        (<Dual>dual.previous).following = dual.following
        (<Dual>dual.following).previous = dual.previous
        dual.previous = dual.following = <PyObject*>dual
