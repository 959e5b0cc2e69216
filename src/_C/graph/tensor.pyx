"""The fields of a tensor."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject

from pyautograd._C.graph.state cimport Level
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.typeslots cimport allow_attributes, seal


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
@cython.trashcan(True)
cdef class TensorExtras:
    pass


assert (<PyTypeObject*>Tensor).tp_basicsize == sizeof(TensorFields)
install_life_cycle(Tensor)
(<PyTypeObject*>Tensor).tp_name = "pyautograd.Tensor"
allow_attributes(Tensor)
seal(Tensor)
seal(Dual)
seal(TensorExtras)


cdef Tensor new_tensor(Array array):
    return <Tensor>allocate_tensor(<PyTypeObject*>Tensor, array)


cdef Tensor new_tensor_of(type cls, Array array):
    if not issubclass(cls, Tensor):
        raise TypeError(f"{cls.__name__} is not a subclass of Tensor")
    return <Tensor>allocate_tensor(<PyTypeObject*>cls, array)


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
