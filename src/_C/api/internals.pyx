"""What the Python layer needs from the core beyond the public members of tensors."""

from cpython.object cimport PyObject

import gc

import numpy as np

from pyautograd._C.dispatch.apply cimport unwrap_dead
from pyautograd._C.dispatch.forward_ad cimport attach_tangent, tangent_of
from pyautograd._C.dispatch.inplace cimport raise_version
from pyautograd._C.dispatch.view_map cimport ALIAS, ViewMap, keep_axes, restride, start_map
from pyautograd._C.graph.history cimport gradient_node, link_view, requires_grad
from pyautograd._C.graph.state cimport (
    GradModes, ThreadState, current, propagates_tangents, restore_grad_modes, set_grad_modes,
)
from pyautograd._C.graph.tensor cimport FUNCTION_VIEW, NO_TANGENT, Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.memory.array cimport (
    INHERITED, NUMBER, OWNS_DATA, Array, counter_of, meta_array, overlaps, storage_of, version_of,
    view_array, within_storage,
)
from pyautograd._C.memory.cpython cimport reference_count
from pyautograd._C.memory.layout cimport same_type
from pyautograd._C.memory.ndarrays cimport is_ndarray, share_ndarray, to_ndarray


cdef extern from "pyautograd/_C/api/module_members.h":
    int pag_read_members_directly(object cls, object tables) except -1


def read_members_directly(cls, tuple tables not None):
    """Have instances of a class look in these dicts of theirs before they call `__getattr__`."""
    if not isinstance(cls, type):
        raise TypeError(f"expected a class, but got {type(cls).__name__}")
    pag_read_members_directly(cls, tables)


def raw_ndarray(Tensor tensor not None):
    """The memory under all wrappers, batches in front, unseen by checks and observers."""
    while tensor.inner is not None:
        tensor = tensor.inner
    return to_ndarray(tensor.array, True)


def wrapper_of(Tensor tensor not None):
    """The (level, inner tensor) of a transform's wrapper, or None for a plain tensor."""
    return None if tensor.inner is None else (tensor.level, tensor.inner)


def gradient_edge(Tensor tensor not None):
    """The (node, gradient number) to which its gradient goes, or None if it requires none."""
    while not requires_grad(tensor):
        if tensor.inner is None:
            return None
        tensor = tensor.inner
    return gradient_node(tensor).exposed(), tensor.output_nr


def counter_key(Tensor tensor not None):
    """A number that tensors have in common exactly if they share a version counter."""
    return (<Array>counter_of(tensor.array)).stamp >> 32


def increment_version(Tensor tensor not None):
    """Tell autograd that the memory has changed."""
    raise_version(current(), tensor)


cdef Tensor alias_without_tangent(ThreadState state, Tensor tensor):
    cdef ViewMap view
    cdef GradModes before
    start_map(&view, tensor.array.layout)
    keep_axes(&view, 0, view.source_ndim)
    if state.level is not None:
        return restride(ALIAS, tensor, &view)  # the levels below must still see theirs
    before = set_grad_modes(state, state.grad_enabled, False)
    try:
        return restride(ALIAS, tensor, &view)
    finally:
        restore_grad_modes(state, before)


def with_tangent(Tensor primal not None, Tensor tangent not None):
    """A view of `primal` with this tangent, at the innermost level."""
    cdef ThreadState state = current()
    primal, tangent = unwrap_dead(primal), unwrap_dead(tangent)
    if not same_type(primal.array.layout, tangent.array.layout):
        raise RuntimeError("with_tangent needs a tangent from fitted_tangent")
    for name, tensor in (("primal", primal), ("tangent", tangent)):
        if (<Tensor>tensor).level is state.level and tangent_of(state, tensor) is not None:
            raise RuntimeError(
                f"the {name} given to make_dual has a forward gradient at the same level"
            )
    if state.level is not None:
        tangent = state.level.unwrap(tangent)
        if primal.level is not state.level:
            primal = state.level.wrap(primal)
    cdef Tensor dual = alias_without_tangent(state, primal)
    attach_tangent(state, dual, tangent, None)
    return dual


def split_tangent(Tensor tensor not None):
    """`tensor` without its tangent at the innermost level, and that tangent or None."""
    cdef ThreadState state = current()
    tensor = unwrap_dead(tensor)
    cdef Tensor tangent = None, primal
    if tensor.level is state.level and propagates_tangents(state):
        tangent = tangent_of(state, tensor)
    if tangent is None:
        return tensor, None
    if state.level is not None:
        return tensor.inner, tangent
    primal = alias_without_tangent(state, tensor)
    primal.flags |= NO_TANGENT
    return primal, tangent


def version(Tensor tensor not None):
    """The count of in-place changes, which unlike `_version` an inference tensor also gives."""
    return version_of(tensor.array)


def call_outside_levels(function):
    """`function()`, as if no transform, dual level or inference mode were in progress."""
    cdef ThreadState state = current()
    outside = state.level, state.dual, state.inference, state.forward_enabled, state.hooks_refusal
    state.level = state.dual = state.hooks_refusal = None
    state.inference, state.forward_enabled = False, True
    state.update_modes()
    try:
        return function()
    finally:
        state.level, state.dual, state.inference, state.forward_enabled = outside[:4]
        state.hooks_refusal = outside[4]
        state.update_modes()


def storage_key(Tensor tensor not None):
    """A number that a tensor has in common with its views, `detach()` and `.data`."""
    return storage_of(tensor.array).stamp >> 32


def storage_bytes(Tensor tensor not None):
    """The size of all the memory that it keeps alive. A Python number has none."""
    cdef Array storage = storage_of(tensor.array)
    return 0 if storage.flags & NUMBER else storage.layout.high - storage.layout.low


def snapshot(Tensor tensor not None):
    """A copy of a plain tensor's values, unseen by modes, transforms and observers."""
    if tensor.array.layout.is_meta:
        return new_tensor(meta_array(tensor.array.layout))
    return new_tensor(copy_as(tensor.array, tensor.array.layout.dtype_code))


def view_over(Tensor tensor not None, ndarray):
    """`ndarray` as a Function's view of `tensor`, or None if it lies outside that memory."""
    if not is_ndarray(ndarray):
        return None
    cdef Array given = share_ndarray(ndarray, 0)
    if not within_storage(tensor.array, given.data - tensor.array.data, given.layout):
        return None
    cdef Array array = view_array(tensor.array, given.data, given.layout)
    array.flags |= given.flags & INHERITED
    cdef Tensor view = new_tensor(array)
    link_view(current(), view, tensor, FUNCTION_VIEW)
    return view


cdef bint finds_sharer(Tensor tensor) except -1:
    cdef Array other
    for each in gc.get_objects():
        if each is not tensor and isinstance(each, Tensor):
            other = (<Tensor>each).array
            if overlaps(other, tensor.array) and np.shares_memory(
                to_ndarray(other, False), to_ndarray(tensor.array, False)
            ):
                return True
    return False


def is_shared(Tensor tensor not None):
    """Whether another live tensor has any of these elements.

    The caller holds one ndarray over the tensor. If anything else refers to its memory, this
    searches the whole heap.
    """
    if tensor.array.flags & OWNS_DATA and reference_count(<PyObject*>tensor.array) == 2:
        return False
    if not finds_sharer(tensor):
        return False
    gc.collect()  # so that the answer does not depend on when the collector last ran
    return finds_sharer(tensor)


include "pytrees.pxi"
