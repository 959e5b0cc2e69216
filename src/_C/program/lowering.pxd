cimport cython
from libc.stdint cimport uint32_t, uint64_t

from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.kernels.iterate cimport Loop
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.dtypes cimport FLOAT32, FLOAT64
from pyautograd._C.memory.layout cimport Layout
from pyautograd._C.program.native.trace cimport (
    OFFSET_BITS, Address, Bytes, FORMULA_add, Table, Trace,
)


cdef enum:
    SMALL_BYTES = 16384  # up to here any buffer lies in a workspace, even an argument or a result

cdef enum Role:
    TEMPORARY, ARGUMENT, FIXED

cdef enum StepKind:
    MAP      # an inner loop over the shape of the one output
    TOTAL    # the float64 sum of an input that is dense or has one dimension
    PRODUCT  # of two small matrices
    PUT      # into its output, which is also its first input: the values, at the indices
    OFFSETS  # indices as bytes; fails if one is out of range. See Note [Offsets]
    CALL     # an operator's kernel; fails if a result has another layout than it had
    GUARD    # fails unless its two inputs have the same bits
    FUSED    # MAPs and TOTALs that run together, a block at a time
    REGION   # a stretch of the trace; see Note [Elements]


# Note [Buffers]
# Each storage that the operators used is a buffer, and each operand is a place in one: an offset
# and a layout. So a view is only an address, and a write is only a copy to that address.
@cython.final
@cython.no_gc
cdef class Buffer:
    cdef Layout layout      # of the array that fills it
    cdef Py_ssize_t nbytes
    cdef Role role
    cdef Array values       # of a FIXED buffer
    cdef bint in_backward   # where it is first written
    cdef bint exported      # its contents go to the caller
    # While lowering.
    cdef char* origin
    cdef Py_ssize_t contents  # equal for buffers with equal bytes; changes with each write
    cdef bint saved         # the backward rules read it
    cdef Py_ssize_t zeros   # the contents, if any, at which it is all zeros
    cdef tuple scattered    # (contents, the part of the zeros added to, inputs, params, contents)
    cdef tuple set_aside    # (contents, part, a copy of it)
    cdef Py_ssize_t cells     # where its elements' values start in `StepList.cells`,
    cdef Py_ssize_t cells_at  # and the contents at which they were right
    cdef uint32_t number      # in the trace's loads and stores, or 0
    # While optimising.
    cdef Buffer merged      # the buffer that stands in for this one
    cdef bint live
    cdef Py_ssize_t first_use
    cdef Py_ssize_t last_use
    cdef Py_ssize_t last_write
    cdef bint placed
    cdef bint local         # exists only a block at a time, inside a FUSED step
    cdef Address address


@cython.final
@cython.no_gc
cdef class Place:
    cdef Buffer buffer
    cdef Py_ssize_t offset
    cdef Layout layout
    cdef bint is_number


@cython.final
@cython.no_gc
cdef class TraceBuilder:
    cdef Trace trace
    cdef list buffers    # by their numbers
    cdef set operators   # whose loops the trace calls
    cdef uint32_t swept  # dead code has been eliminated from here on

    cdef int check(self) except -1


@cython.final
@cython.no_gc
cdef class Step:
    cdef StepKind kind
    cdef list inputs        # Places
    cdef list outputs
    cdef Loop loop
    cdef int formula        # what the loop computes, if a trace can; see native/formulas.h
    cdef bint is_move       # it copies all of one buffer to all of another
    cdef bint is_indirect   # a gather or a scatter-add; see Note [Offsets]
    cdef bint essential     # it may fail, so it stays even if nothing reads its results
    cdef Op op              # the operator that it was lowered from, if any
    cdef object params
    cdef list members
    cdef TraceBuilder builder
    cdef uint32_t start, stop


cdef Buffer new_buffer(Layout layout, Role role)
cdef Place new_place(Buffer buffer, Py_ssize_t offset, Layout layout)
cdef TraceBuilder new_trace()
cdef Step new_step(StepKind kind, list inputs, list outputs)


cdef inline Place whole(Buffer buffer):
    return new_place(buffer, -buffer.layout.low, buffer.layout)


cdef inline bint is_whole(Place place) noexcept:
    return place.layout.contiguous and place.layout.high == place.buffer.nbytes


cdef inline bint is_float(int code) noexcept:
    return code == FLOAT32 or code == FLOAT64


cdef inline bint is_small(Buffer buffer) noexcept:
    return buffer.nbytes <= SMALL_BYTES


cdef inline bint is_uniform(Layout layout) noexcept:
    """Whether every element is the same one."""
    return layout.high - layout.low == layout.itemsize


cdef inline bint is_flat(Layout layout, Py_ssize_t size) noexcept:
    """Whether one stride takes a loop over `size` elements through it, whatever their shape."""
    return is_uniform(layout) or layout.contiguous and layout.size == size


cdef inline Layout domain_of(Step step):
    """The shape that a MAP or a TOTAL runs over."""
    return (<Place>(step.outputs[0] if step.kind == MAP else step.inputs[0])).layout


cdef inline bint accumulates(Step step) noexcept:
    return step.formula == FORMULA_add and step.inputs[0] is step.outputs[0] and (
        (<Place>step.inputs[1]).buffer is not (<Place>step.outputs[0]).buffer
    )


cdef inline Address address_of(Place place) noexcept:
    return place.buffer.address + place.offset


cdef inline char* locate(char** bases, Address address) noexcept nogil:
    return bases[address >> OFFSET_BITS] + (address & ((1ULL << OFFSET_BITS) - 1))


# The steps so far, and which buffer each storage is.
@cython.final
cdef class StepList:
    cdef list steps
    cdef dict buffers    # by the serial number of the storage
    cdef dict numbers    # by dtype and bytes
    cdef dict subexpressions  # an action and its operands -> (the result's buffer, its contents)
    cdef Py_ssize_t last_contents
    cdef bint in_backward
    cdef Op op           # the operator being lowered
    cdef TraceBuilder builder
    cdef int open_region  # `in_backward` of the last step if it is a REGION, and otherwise -1
    cdef Bytes cells      # a value of the trace for each element of each small array
    cdef Bytes storages   # the small arrays that have only cells
    cdef Bytes storage_numbers  # counted from 1, in pages of consecutive serial numbers
    cdef Table storage_pages    # the number of each page, counted from 1

    cdef bint knows(self, Array array) except -1
    cdef Buffer buffer(self, Layout layout, Role role)
    cdef Place declare(self, Array array, Role role)
    cdef Place temporary(self, Layout dense)
    cdef Place number(self, Array array, int code)
    cdef Place place(self, Array array)
    cdef Step add(self, Step step)
    cdef int map(self, Loop loop, int formula, list inputs, Place out) except -1
    cdef int copy(self, Place source, Place target) except -1
    cdef Place dense_copy(self, Place source, int code)
    cdef Place cast(self, Place source, int code)
    cdef Place export(self, Array array)
    cdef int write(self, Array source, Array target) except -1
    cdef int keep_copy(self, Array source, Array copy) except -1
    cdef int guard(self, Array seen) except -1
    cdef object key(self, object action, list inputs, Layout result)
    cdef bint eliminate_common_subexpression(self, object key, Place out) except -1
    cdef int note_subexpression(self, object key, Place out) except -1


# Add the steps for one call of an operator, given the Arrays that it took and gave.
cdef int lower(StepList ir, Op op, list operands, object params, list results) except -1
# The same for one result and at most two operands; `second` may be None.
cdef int lower_pair(
    StepList ir, Op op, Array first, Array second, object params, Array result
) except -1
# A line of text for each step. `names` collects the buffers: arguments are a0, constants c1, and
# temporaries t2.
cdef list format_steps(list steps, dict names)
