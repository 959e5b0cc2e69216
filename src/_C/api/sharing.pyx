"""Which tensors share memory, for the tools that must know."""

from cpython.object cimport PyObject

import gc

import numpy as np

from pyautograd._C.graph.history cimport link_view
from pyautograd._C.graph.state cimport current
from pyautograd._C.graph.tensor cimport FUNCTION_VIEW, Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.memory.array cimport (
    INHERITED, OWNS_DATA, Array, overlaps, storage_of, view_array, within_storage,
)
from pyautograd._C.memory.ndarrays cimport is_ndarray, share_ndarray, to_ndarray
from pyautograd._C.memory.typeslots cimport reference_count


def storage_key(Tensor tensor not None):
    """A number that a tensor has in common with its views, `detach()` and `.data`."""
    return storage_of(tensor.array).stamp >> 32


def snapshot(Tensor tensor not None):
    """A copy of a plain tensor's values, unseen by modes, transforms and observers."""
    return new_tensor(copy_as(tensor.array, tensor.array.layout.code))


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
