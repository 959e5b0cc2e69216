cimport cython
from libc.stdint cimport uint64_t


cdef enum:  # Entry.role
    RUNS = 1
    CAPTURED = 2  # its gradients were asked for


cdef struct Entry:
    Py_ssize_t first_edge    # in `targets`
    Py_ssize_t first_buffer  # the gradients of all nodes are numbered in one sequence
    int pending              # edges into it whose nodes have yet to run
    int role                 # zero if the pass does not need it


cdef struct Ready:
    uint64_t sequence_nr
    int index


# The part of a graph that one backward pass covers, and the order in which its nodes may run.
#
# Note [Planning]
# A running pass keeps all its state here, so passes in other threads can share the graph. Only
# `plan` writes to nodes: it notes each one's index in `Node.slot`, in place of a hash table. It
# runs no Python code, so no other thread can come between, and nothing reads a slot afterwards.
@cython.final
cdef class Schedule:
    cdef list nodes
    cdef Entry* entries
    cdef int* targets  # for each edge, the index of its node, or -1 if that is not needed
    cdef Py_ssize_t buffer_count
    # The ready nodes. Most come in ascending order, and those need only a stack.
    cdef Ready* heap
    cdef Ready* stack  # its top; it grows down from the end of the heap's memory
    cdef int heap_count
    cdef int ready_count

    cdef void push(self, int index) noexcept
    cdef int pop(self) noexcept


# Edges are tuples that start with a node. `indices` receives that of each root and input, or -1.
cdef Schedule plan(list roots, list inputs, bint accumulate, list indices)


cdef inline void arrive(Schedule schedule, int index) noexcept:
    schedule.entries[index].pending -= 1
    if schedule.entries[index].pending == 0:
        schedule.push(index)
