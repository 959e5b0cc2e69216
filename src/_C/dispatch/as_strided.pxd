from pyautograd._C.dispatch.op cimport Op, OpNode
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport Layout


# Note [Windows]
# A window is a view described by addresses: the params (frame, view, offset) say that if a tensor
# were laid out as the Layout `frame`, its view would have the Layout `view` and start `offset`
# bytes in. That describes any chain of views from its two ends alone, even across dtypes.
cdef tuple window_params(Array frame, Array view)
cdef Array window_array(Array source, tuple params)
cdef tuple window_written(OpNode write)
cdef Op window_op()
cdef Op window_write_op()
cdef Op named_window(str name, str node_name)


cdef inline bint stays_inside(tuple params) except -1:
    """Whether the frame is dense, and the window lies within it."""
    cdef Layout frame = params[0], view = params[1]
    cdef Py_ssize_t offset = params[2]
    return frame.contiguous and 0 <= offset + view.low and offset + view.high <= frame.high
