"""The form of a program between tracing and assembly. See Note [Buffers]."""

cimport cython

from pyautograd._C.memory.layout cimport Layout
from pyautograd._C.memory.typeslots cimport seal


class NotLowered(Exception):
    """These operators cannot become a flat program, and must go through dispatch."""


@cython.final
@cython.no_gc
cdef class Buffer:
    pass


@cython.final
@cython.no_gc
cdef class Place:
    pass


@cython.final
@cython.no_gc
cdef class Step:
    pass


seal(Buffer)
seal(Place)
seal(Step)


cdef Buffer new_buffer(Layout layout, Role role):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.layout, buffer.role = layout, role
    buffer.nbytes = layout.high - layout.low if layout.size else 0
    return buffer


cdef Place new_place(Buffer buffer, Py_ssize_t offset, Layout layout):
    if layout.size == 0:
        offset = 0
    elif offset + layout.low < 0 or offset + layout.high > buffer.nbytes:
        raise NotLowered("a view reaches beyond its source")
    cdef Place place = Place.__new__(Place)
    place.buffer, place.offset, place.layout = buffer, offset, layout
    return place


cdef Step new_step(StepKind kind, list inputs, list outputs):
    cdef Step step = Step.__new__(Step)
    step.kind, step.inputs, step.outputs, step.direct = kind, inputs, outputs, NOT_DIRECT
    return step
