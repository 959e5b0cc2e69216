"""Calling `Tensor` and its subclasses."""

from cpython.object cimport PyObject, PyTypeObject

from pyautograd._C.dispatch.conform cimport detach
from pyautograd._C.dispatch.restride cimport ALIAS, ViewMap, keep_axes, restride, start_map
from pyautograd._C.graph.tensor cimport Tensor, retyped
from pyautograd._C.memory.dtypes cimport code_of, default_float
from pyautograd._C.memory.typeslots cimport set_constructor
from pyautograd._C.ops.converting cimport from_data
from pyautograd._C.ops.creation cimport as_leaf, filled

from pyautograd._C.dispatch.export import export
from pyautograd._C.memory.layout import Size
from pyautograd._C.memory.placement import check_placement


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
    check_placement(device)
    if len(args) == 1 and isinstance(args[0], Tensor):
        if dtype is not None and (<Tensor>args[0]).array.layout.code != code:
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
