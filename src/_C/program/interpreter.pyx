"""Running the instructions of a program, which assembler.pxi makes from its steps."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset

import os

from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.kernels.indexing cimport put_into
from pyautograd._C.kernels.iterate cimport (
    ANY_ORDER, LARGE, ONE_THREAD, Loop, Walk, add_strided, run_chunks, run_walk, start_walk,
)
from pyautograd._C.kernels.reductions cimport sum_loop
from pyautograd._C.memory.array cimport (
    NUMBER, Array, foreign_array, new_array, overlaps, view_array,
)
from pyautograd._C.memory.cpython cimport seal
from pyautograd._C.memory.dtypes cimport BOOL, FLOAT64, UINT8
from pyautograd._C.memory.layout cimport Layout, dense_layout, same_layout
from pyautograd._C.program.lowering cimport (
    CALL, FIXED, FUSED, GUARD, MAP, OFFSETS, PRODUCT, PUT, REGION, SMALL_BYTES, TEMPORARY, TOTAL,
    Buffer, Place, Step, TraceBuilder, accumulates, address_of, domain_of, is_flat, is_small,
    is_uniform, locate, new_trace,
)
from pyautograd._C.program.native cimport trace as native
from pyautograd._C.program.native.trace cimport (
    BACKWARD_SLOT, CONSTANTS_SLOT, FINISHED, FIRST_FREE_SLOT, FORWARD_SLOT, GUARD_FAILED,
    NEEDS_REPLAY, OFFSET_BITS, Address, Ref,
)

from pyautograd._C.program.lowering import NotLowered


cdef extern from "pyautograd/_C/program/interpreter.h":
    enum:
        DIRECT_COPY, DIRECT_OPERATIONS
        SCALARS, VECTORS, VECTOR_SCALAR, SCALAR_VECTOR, NESTED
        RUN_LOOP, NESTED_LOOP, RUN_TOTAL, PRODUCT_F32, PRODUCT_F64
        RUN_REGION, FIND_OFFSETS, ALLOCATE, RELEASE, RUN_STEP, RUN_FUSED, CHECK_SIGNALS, STOP

    ctypedef struct Instruction:
        uint32_t opcode
        uint32_t detail
        Address at[4]

    ctypedef struct Geometry:
        Loop loop
        Py_ssize_t count
        Py_ssize_t shape[3]
        Py_ssize_t strides[3][4]

    int DIRECT(int operation, int form, bint wide)
    const Instruction* interpret(const Instruction* first, char** bases, const Geometry* geometries)


cdef extern from "pyautograd/_C/program/indexed.h":
    bint find_offsets_of(
        const int64_t* indices, uint64_t* offsets, Py_ssize_t count, uint64_t size, uint64_t wrap,
        uint64_t stride,
    )


include "native/backend.pxi"
include "fusion.pxi"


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


cdef inline int store(list slots, char** bases, Place place, Array array) except -1:
    """Make `array`, which has the layout of `place`, the contents of its buffer."""
    if not is_small(place.buffer):
        return put(slots, bases, place.buffer.address, array)
    memcpy(locate(bases, place.buffer.address), array.data + array.layout.low, place.buffer.nbytes)
    return 0


cdef Array take_result(list slots, char** bases, Place place):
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
    returned = (<Op>step.op).kernel_many(operands, step.params)
    cdef tuple results = returned if type(returned) is tuple else (returned,)
    cdef Py_ssize_t index
    cdef Array result
    if len(results) != len(step.outputs):
        return False
    for index in range(len(results)):
        result = <Array?>results[index]
        for operand in operands:
            if overlaps(result, <Array>operand):  # whose memory will be used again
                result = copy_as(result, result.layout.dtype_code)
        if not same_layout(result.layout, (<Place>step.outputs[index]).layout):
            return False
        store(slots, bases, <Place>step.outputs[index], result)
    return True


cdef bint guard_holds(Step step, list slots, char** bases) except -1:
    cdef Place seen = step.inputs[0], expected = step.inputs[1]
    cdef char* data = locate(bases, address_of(seen))
    cdef Array dense
    if not seen.layout.contiguous:
        dense = copy_as(array_at(slots, seen), seen.layout.dtype_code)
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


cdef int run_instructions(Code code, list slots, char** bases) except -1:
    cdef const Instruction* at = <const Instruction*>PyBytes_AS_STRING(code.instructions)
    cdef const Geometry* geometries = <const Geometry*>PyBytes_AS_STRING(code.geometries)
    cdef const Geometry* geometry
    cdef int status
    while True:
        if at.opcode < RUN_REGION:
            at = interpret(at, bases, geometries)
        if at.opcode == STOP:
            return FINISHED
        if at.opcode == RUN_REGION:
            status = code.executable.run(at.at[0], bases, 0)
            if status != FINISHED:
                return status
        elif at.opcode == FIND_OFFSETS:
            geometry = geometries + at.detail
            if not find_offsets_of(
                <int64_t*>locate(bases, at.at[0]), <uint64_t*>locate(bases, at.at[1]),
                geometry.count, geometry.shape[0], geometry.shape[1], geometry.shape[2],
            ):
                return NEEDS_REPLAY
        elif at.opcode == ALLOCATE:
            put(slots, bases, at.at[0], new_array(<Layout>code.objects[at.detail]))
        elif at.opcode == RELEASE:
            put(slots, bases, at.at[0], None)
        else:
            PyErr_CheckSignals()
            if at.opcode == RUN_FUSED:
                (<Fusion>code.objects[at.detail]).run(bases)
            elif at.opcode == RUN_STEP and not run_step(
                <Step>code.objects[at.detail], slots, bases
            ):
                return GUARD_FAILED
        at += 1


cdef char** new_bases(list slots) except NULL:
    cdef char** bases = <char**>PyMem_Malloc(len(slots) * sizeof(char*))
    cdef Array array
    cdef Py_ssize_t index
    if bases == NULL:
        raise MemoryError()
    for index in range(len(slots)):
        array = <Array>slots[index]
        bases[index] = NULL if array is None else array.data + array.layout.low
    return bases


@cython.final
@cython.no_gc
cdef class Frame:
    def __dealloc__(self):
        PyMem_Free(self.bases)


seal(Frame)


cdef Frame new_frame(list slots, Code forward, Code backward):
    cdef Frame frame = Frame.__new__(Frame)
    frame.slots = slots[:]
    frame.slots[FORWARD_SLOT] = new_array(forward.workspace)
    frame.slots[BACKWARD_SLOT] = new_array(backward.workspace)
    frame.bases = new_bases(frame.slots)
    return frame


@cython.final
cdef class Code:
    cdef Py_ssize_t length(self):
        return len(self.instructions) // sizeof(Instruction) - 1

    cdef object run(self, list slots, list arguments):
        cdef Py_ssize_t index
        cdef Place place
        cdef int status
        slots[self.workspace_slot] = new_array(self.workspace)
        cdef char** bases = new_bases(slots)
        try:
            for index, place in enumerate(self.arguments):
                if place is not None:
                    store(slots, bases, place, <Array>arguments[index])
            status = run_instructions(self, slots, bases)
            if status != FINISHED:
                return None if status == GUARD_FAILED else False
            return [
                None if place is None else take_result(slots, bases, place)
                for place in self.results
            ]
        finally:
            PyMem_Free(bases)

    cdef int take_arguments(self, Frame frame, char** arguments) except -1:
        cdef const Port* port = <const Port*>PyBytes_AS_STRING(self.ports)
        cdef Py_ssize_t index
        for index in range(len(self.arguments)):
            if port.is_lent:
                layout = (<Place>self.arguments[index]).layout
                lent = foreign_array(frame.slots[CONSTANTS_SLOT], arguments[index], layout, 0)
                put(frame.slots, frame.bases, port.address, lent)
            elif port.nbytes:
                copy_bytes(
                    locate(frame.bases, port.address), arguments[index] + port.low, port.nbytes
                )
            port += 1
        return 0

    cdef int run_in(self, Frame frame) except -1:
        return run_instructions(self, frame.slots, frame.bases)

    cdef int run_raw(self, Frame frame, char** arguments, char** results) except -1:
        cdef const Port* port = <const Port*>PyBytes_AS_STRING(self.ports) + len(self.arguments)
        cdef Py_ssize_t index
        self.take_arguments(frame, arguments)
        cdef int status = self.run_in(frame)
        for index in range(len(self.results) if status == FINISHED else 0):
            if port.nbytes and results[index] != NULL:
                copy_bytes(results[index], locate(frame.bases, port.address), port.nbytes)
            port += 1
        return status


seal(Code)


cdef Code new_code():
    return Code.__new__(Code)


include "assembler.pxi"
