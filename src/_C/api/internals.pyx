"""What the Python layer needs to know about tensors beyond their public members."""

from pyautograd._C.dispatch.apply cimport settled
from pyautograd._C.dispatch.forward cimport attach_tangent, tangent_of
from pyautograd._C.dispatch.restride cimport ALIAS, ViewMap, keep_axes, restride, start_map
from pyautograd._C.dispatch.writing cimport raise_version
from pyautograd._C.graph.history cimport gradient_node, requires_grad
from pyautograd._C.graph.state cimport Switches, ThreadState, current, pushing, switch, switch_back
from pyautograd._C.graph.tensor cimport NO_TANGENT, Tensor
from pyautograd._C.memory.array cimport Array, counter_of, version_of
from pyautograd._C.memory.layout cimport same_type
from pyautograd._C.memory.ndarrays cimport to_ndarray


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
    cdef Switches before
    start_map(&view, tensor.array.layout)
    keep_axes(&view, 0, view.source_ndim)
    if state.level is not None:
        return restride(ALIAS, tensor, &view)  # the levels below must still see theirs
    before = switch(state, state.grad_enabled, False)
    try:
        return restride(ALIAS, tensor, &view)
    finally:
        switch_back(state, before)


def with_tangent(Tensor primal not None, Tensor tangent not None):
    """A view of `primal` with this tangent, at the innermost level."""
    cdef ThreadState state = current()
    primal, tangent = settled(primal), settled(tangent)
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
    tensor = settled(tensor)
    cdef Tensor tangent = None, primal
    if tensor.level is state.level and pushing(state):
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
