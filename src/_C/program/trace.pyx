"""Collecting the steps of a program. See Note [Buffers]."""

cimport cython
from libc.string cimport memcmp

from pyautograd._C.kernels.copy cimport cast_loop, copy_as
from pyautograd._C.kernels.iterate cimport Loop
from pyautograd._C.memory.array cimport NUMBER, UNALIGNED, Array, storage_of, view_array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64
from pyautograd._C.memory.layout cimport Layout, dense_layout, dense_like, same_layout
from pyautograd._C.program.steps cimport (
    DIRECT_COPY, FIXED, MAP, NOT_DIRECT, TEMPORARY, Buffer, Place, Role, Step, is_small, is_whole,
    new_buffer, new_place, new_step, whole,
)

from pyautograd._C.program.steps import NotLowered


cdef inline object serial_of(Array array):
    return storage_of(array).stamp >> 32


cdef Place fixed(Trace trace, Array values):
    cdef Buffer buffer = trace.buffer(values.layout, FIXED)
    buffer.values = values
    return whole(buffer)


cdef Buffer constant(Trace trace, Array storage):
    """Memory that a factory or a rule filled. It may yet be written, so each run has a copy."""
    cdef Layout layout = storage.layout
    if not layout.contiguous or storage.flags & UNALIGNED:
        raise NotLowered("a constant is not dense")
    cdef Place target = trace.declare(storage, TEMPORARY)
    cdef Array first
    if layout.size > 1 and memcmp(
        storage.data, storage.data + layout.itemsize, layout.high - layout.itemsize
    ) == 0:
        first = view_array(storage, storage.data, dense_layout(layout.code, 0, NULL))
        trace.copy(trace.number(first, layout.code), target)
        if not any(first.data[:layout.itemsize]):
            target.buffer.zeros = target.buffer.contents
    else:
        trace.copy(fixed(trace, copy_as(storage, layout.code)), target)
    return target.buffer


@cython.final
cdef class Trace:
    def __cinit__(self):
        self.steps, self.buffers, self.numbers, self.computed = [], {}, {}, {}

    cdef bint knows(self, Array array) except -1:
        return serial_of(array) in self.buffers

    cdef Buffer buffer(self, Layout layout, Role role):
        cdef Buffer buffer = new_buffer(layout, role)
        self.last_contents += 1
        buffer.contents, buffer.in_backward = self.last_contents, self.in_backward
        return buffer

    cdef Place declare(self, Array array, Role role):
        """Give the memory of `array` a new buffer."""
        cdef Buffer buffer = self.buffer(array.layout, role)
        buffer.origin = array.data + array.layout.low
        self.buffers[serial_of(array)] = buffer
        return whole(buffer)

    cdef Place temporary(self, Layout dense):
        return whole(self.buffer(dense, TEMPORARY))

    cdef Place number(self, Array array, int code):
        """The one element of `array`, as a constant of this dtype."""
        array = copy_as(array, code)
        key = code, array.data[:array.layout.itemsize]
        cdef Place place = self.numbers.get(key)
        if place is None:
            place = self.numbers[key] = fixed(self, array)
        return whole(place.buffer)

    cdef Place place(self, Array array):
        cdef Place place, part
        if array.flags & NUMBER:
            place = self.number(array, array.layout.code)
            place.is_number = True
            return place
        if array.flags & UNALIGNED:
            raise NotLowered("an operand is not aligned")
        cdef Buffer buffer = self.buffers.get(serial_of(array))
        if buffer is None:
            buffer = constant(self, storage_of(array))
        buffer.saved |= self.in_backward
        place = new_place(buffer, array.data - buffer.origin, array.layout)
        if buffer.set_aside is not None and buffer.set_aside[0] == buffer.contents:
            part = buffer.set_aside[1]
            if part.offset == place.offset and same_layout(part.layout, place.layout):
                return buffer.set_aside[2]
        return place

    cdef Step add(self, Step step):
        cdef Place out
        for out in step.outputs:
            if out.buffer.role != TEMPORARY or out.buffer.in_backward != self.in_backward:
                raise NotLowered("it writes to memory that is not its own")
            self.last_contents += 1
            out.buffer.contents = self.last_contents
        self.steps.append(step)
        return step

    cdef int map(self, Loop loop, int direct, list inputs, Place out) except -1:
        cdef Step step = self.add(new_step(MAP, inputs, [out]))
        cdef int code = out.layout.code
        step.loop = loop
        step.direct = direct if code == FLOAT32 or code == FLOAT64 else NOT_DIRECT
        return 0

    cdef int copy(self, Place source, Place target) except -1:
        """Broadcast and cast as needed."""
        if source.buffer is target.buffer:
            if source.offset == target.offset and same_layout(source.layout, target.layout):
                return 0
            source = self.dense_copy(source, source.layout.code)
        if source.buffer.role == FIXED and source.layout.ndim == 0:
            source = self.cast(source, target.layout.code)
        cdef bint plain = source.layout.code == target.layout.code
        self.map(
            cast_loop(source.layout.code, target.layout.code),
            DIRECT_COPY if plain else NOT_DIRECT, [source], target,
        )
        if plain and is_whole(source) and is_whole(target) and (
            source.layout.size == target.layout.size
        ):
            (<Step>self.steps[-1]).is_move = True
            target.buffer.contents = source.buffer.contents
        return 0

    cdef Place dense_copy(self, Place source, int code):
        """A copy that nothing will write to."""
        cdef Place out = self.temporary(dense_like(source.layout, code))
        key = self.key("copy", [source], out.layout)
        if not self.reuse(key, out):
            self.copy(source, out)
            self.remember(key, out)
        return out

    cdef Place cast(self, Place source, int code):
        if source.layout.code == code:
            return source
        if source.buffer.role == FIXED and source.buffer.layout.ndim == 0:
            return self.number(source.buffer.values, code)
        return self.dense_copy(source, code)

    cdef Place export(self, Array array):
        """A copy for the caller."""
        cdef Place out = self.temporary(dense_like(array.layout, array.layout.code))
        self.copy(self.place(array), out)
        out.buffer.exported = True
        return out

    cdef object key(self, object action, list inputs, Layout result):
        cdef list parts = [action, result]
        cdef Place place
        for place in inputs:
            parts += (place.buffer.contents, place.offset, place.layout, place.is_number)
        return tuple(parts)

    cdef bint reuse(self, object key, Place out) except -1:
        """Fill `out` from an earlier result of the same computation, if there is one."""
        cdef tuple found = self.computed.get(key)
        if found is None:
            return False
        cdef Buffer buffer = found[0]
        if buffer.contents != found[1] or not (
            is_small(buffer) or buffer.in_backward == self.in_backward  # keeping it would cost more
        ):
            return False
        self.copy(whole(buffer), out)
        return True

    cdef int remember(self, object key, Place out) except -1:
        self.computed[key] = out.buffer, out.buffer.contents
        return 0
