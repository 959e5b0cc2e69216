from pyautograd._C.dispatch.op cimport Op, OpNode
from pyautograd._C.memory.array cimport Array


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
