cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF
from libc.stdint cimport uint64_t

from pyautograd._C.graph.state cimport GradModes, ThreadState
from pyautograd._C.graph.tensor cimport Tensor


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


cdef inline void arrive(Schedule schedule, int index) noexcept:
    schedule.entries[index].pending -= 1
    if schedule.entries[index].pending == 0:
        schedule.push(index)


@cython.final
cdef class GraphTask:
    cdef Schedule schedule
    cdef PyObject** buffers          # owned; the gradients that have arrived so far, or NULL
    cdef Py_ssize_t buffer_count
    cdef dict owned                  # buffer number -> gradient; see Note [Owned gradients]
    cdef list seeds                  # (node index, gradient number, gradient)
    cdef dict wanted                 # node index -> [(gradient number, position in `captured`)]
    cdef readonly list captured
    cdef readonly list callbacks
    cdef readonly long id
    cdef readonly int depth          # how many passes it runs inside
    cdef readonly bint keep_graph
    cdef readonly bint create_graph
    cdef readonly bint has_inputs
    cdef public bint cancelled
    cdef readonly GraphTask outer
    cdef dict indices                # id(node) -> index, made on first use
    cdef bint running
    # The thread while this is its task, and what to restore afterwards.
    cdef ThreadState state
    cdef object outer_node
    cdef GradModes outer_switches
    cdef bint outer_inference
    cdef PyObject* outer_target
    cdef object __weakref__


cdef int check_not_cancelled(GraphTask task) except -1
cdef int plant_seeds(GraphTask task, ThreadState state) except -1
cdef Py_ssize_t evaluate(GraphTask task, ThreadState state, int index) except -1


cdef inline PyObject** buffer_of(GraphTask task, int index, int number) noexcept:
    return task.buffers + task.schedule.entries[index].first_buffer + number


cdef inline void store(PyObject** buffer, Tensor grad) noexcept:
    cdef PyObject* old = buffer[0]
    Py_INCREF(grad)
    buffer[0] = <PyObject*>grad
    Py_XDECREF(old)


cdef inline Tensor take(PyObject** buffer):
    if buffer[0] == NULL:
        return None
    cdef Tensor grad = <Tensor>buffer[0]
    buffer[0] = NULL
    Py_DECREF(grad)
    return grad


cdef inline bint is_quiet(ThreadState state) noexcept:
    """Whether nothing records or observes, so that kernels may be run directly."""
    return not (state.modes or state.grad_enabled)
