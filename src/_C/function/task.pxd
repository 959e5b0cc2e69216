cimport cython
from cpython.object cimport PyObject

from pyautograd._C.function.schedule cimport Schedule
from pyautograd._C.graph.state cimport Switches, ThreadState


@cython.final
cdef class GraphTask:
    cdef Schedule schedule
    cdef PyObject** buffers          # owned; the gradients that have arrived so far, or NULL
    cdef Py_ssize_t buffer_count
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
    cdef Switches outer_switches
    cdef bint outer_inference
    cdef PyObject* outer_doomed
    cdef object __weakref__
