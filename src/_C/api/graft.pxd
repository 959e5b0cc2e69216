cdef int graft(type donor, type cls) except -1
