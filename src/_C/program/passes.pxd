# Take the steps of the forward and of the backward, and give better ones. Afterwards the buffers
# know their uses, counted over both lists, and `exports` point to the buffers that remain.
cdef tuple optimise(list forward, list backward, list exports)
