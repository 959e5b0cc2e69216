from pyautograd._C.dispatch.op cimport Op


# `gather` under a node name of its own. Apply it to (source, index) with a negative dimension as
# params. The index may lack that dimension, and then the result does too.
cdef Op gather_op(str node_name)
