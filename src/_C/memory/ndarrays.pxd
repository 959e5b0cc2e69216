from pyautograd._C.memory.array cimport Array


cdef bint is_ndarray(object value) noexcept
cdef object to_ndarray(Array array, bint writable)
cdef Array share_ndarray(object ndarray, unsigned int flags)
cdef object shareable(object ndarray)
