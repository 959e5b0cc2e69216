from pyautograd._C.program.execute cimport Code


# Fill in the two Codes, whose arguments and results are set, and return the slots with which a
# run starts. The steps come from `optimise`.
cdef list assemble(list forward_steps, Code forward, list backward_steps, Code backward)
