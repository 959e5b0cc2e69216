"""Running the instructions of a flat program."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcmp, memcpy

from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, ONE_THREAD, Walk, add_strided, run_walk, start_walk,
)
from pyautograd._C.kernels.select cimport put_into
from pyautograd._C.memory.array cimport NUMBER, Array, new_array, view_array
from pyautograd._C.memory.layout cimport Layout, same_layout
from pyautograd._C.memory.typeslots cimport seal
from pyautograd._C.program.fusion cimport Fusion
from pyautograd._C.program.steps cimport (
    ALLOCATE, CALL, GUARD, OFFSET_BITS, PUT, RELEASE, RUN_FUSED, STOP, Address, Geometry,
    Instruction, Place, Step, address_of, is_small, locate,
)


cdef extern from "pyautograd/_C/program/interpreter.h":
    const Instruction* interpret(const Instruction* first, char** bases, const Geometry* geometries)


cdef inline int put(list slots, char** bases, Address address, Array array) except -1:
    slots[address >> OFFSET_BITS] = array
    bases[address >> OFFSET_BITS] = NULL if array is None else array.data + array.layout.low
    return 0


cdef Array array_at(list slots, Place place):
    cdef Address address = address_of(place)
    cdef Array owner = <Array?>slots[address >> OFFSET_BITS]
    cdef char* data = owner.data + owner.layout.low + (address & ((1ULL << OFFSET_BITS) - 1))
    cdef Array array = view_array(owner, data, place.layout)
    if place.is_number:
        array.flags |= NUMBER
    return array


cdef inline int bring_in(list slots, char** bases, Place place, Array array) except -1:
    """Make `array`, which has the layout of `place`, the contents of its buffer."""
    if not is_small(place.buffer):
        return put(slots, bases, place.buffer.address, array)
    memcpy(locate(bases, place.buffer.address), array.data + array.layout.low, place.buffer.nbytes)
    return 0


cdef Array hand_out(list slots, char** bases, Place place):
    cdef Array array
    if is_small(place.buffer):
        array = new_array(place.layout)
        memcpy(array.data, locate(bases, address_of(place)), place.buffer.nbytes)
        return array
    array = <Array?>slots[place.buffer.address >> OFFSET_BITS]
    if not same_layout(array.layout, place.layout):
        array = array_at(slots, place)
    put(slots, bases, place.buffer.address, None)
    return array


cdef bint call_kernel(Step step, list slots, char** bases) except -1:
    cdef tuple operands = tuple([array_at(slots, place) for place in step.inputs])
    returned = (<Op>step.op).run_many(operands, step.params)
    cdef tuple results = returned if type(returned) is tuple else (returned,)
    cdef Py_ssize_t index
    if len(results) != len(step.outputs):
        return False
    for index in range(len(results)):
        if not same_layout((<Array?>results[index]).layout, (<Place>step.outputs[index]).layout):
            return False
        bring_in(slots, bases, <Place>step.outputs[index], <Array>results[index])
    return True


cdef bint guard_holds(Step step, list slots, char** bases) except -1:
    cdef Place seen = step.inputs[0], expected = step.inputs[1]
    cdef char* data = locate(bases, address_of(seen))
    cdef Array dense
    if not seen.layout.contiguous:
        dense = copy_as(array_at(slots, seen), seen.layout.code)
        data = dense.data
    return memcmp(data, locate(bases, address_of(expected)), expected.buffer.nbytes) == 0


cdef bint run_step(Step step, list slots, char** bases) except -1:
    if step.kind == CALL:
        return call_kernel(step, slots, bases)
    if step.kind == GUARD:
        return guard_holds(step, slots, bases)
    cdef Place out = step.outputs[0], place
    if step.kind == PUT:
        before, after, accumulate = step.params
        indices = tuple([array_at(slots, place) for place in step.inputs[2:]])
        values = array_at(slots, step.inputs[1])
        put_into(array_at(slots, out), values, indices, before, after, accumulate)
        return True
    cdef Walk walk
    start_walk(&walk, out.layout)
    for place in step.inputs:
        add_strided(&walk, locate(bases, address_of(place)), place.layout)
    add_strided(&walk, locate(bases, address_of(out)), out.layout)
    run_walk(&walk, step.loop, ONE_THREAD if out.layout.may_overlap else ANY_ORDER)
    return True


cdef bint run_instructions(Code code, list slots, char** bases) except -1:
    cdef const Instruction* at = <const Instruction*>PyBytes_AS_STRING(code.instructions)
    cdef const Geometry* geometries = <const Geometry*>PyBytes_AS_STRING(code.geometries)
    while True:
        at = interpret(at, bases, geometries)
        if at.opcode == STOP:
            return True
        if at.opcode == ALLOCATE:
            PyErr_CheckSignals()
            put(slots, bases, at.at[0], new_array(<Layout>code.objects[at.detail]))
        elif at.opcode == RELEASE:
            put(slots, bases, at.at[0], None)
        elif at.opcode == RUN_FUSED:
            (<Fusion>code.objects[at.detail]).run(bases)
        elif not run_step(<Step>code.objects[at.detail], slots, bases):
            return False
        at += 1


@cython.final
cdef class Code:
    cdef Py_ssize_t length(self):
        return len(self.instructions) // sizeof(Instruction) - 1

    cdef list run(self, list slots, list arguments):
        cdef Py_ssize_t index
        cdef Place place
        slots[self.workspace_slot] = new_array(self.workspace)
        cdef char** bases = <char**>PyMem_Malloc(len(slots) * sizeof(char*))
        if bases == NULL:
            raise MemoryError()
        try:
            for index in range(len(slots)):
                put(slots, bases, <Address>index << OFFSET_BITS, <Array>slots[index])
            for index, place in enumerate(self.arguments):
                if place is not None:
                    bring_in(slots, bases, place, <Array>arguments[index])
            if not run_instructions(self, slots, bases):
                return None
            return [
                None if place is None else hand_out(slots, bases, place) for place in self.results
            ]
        finally:
            PyMem_Free(bases)


seal(Code)


cdef Code new_code():
    return Code.__new__(Code)
