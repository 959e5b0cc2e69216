from pyautograd._C.kernels.iterate cimport Loop
from pyautograd._C.memory.array cimport Array
from pyautograd._C.memory.layout cimport Layout


cdef Loop cast_loop(int source, int target) noexcept nogil
cdef void cast_element(char* source, int source_code, char* target, int target_code) noexcept nogil
cdef int copy_into(Array target, Array source) except -1
cdef Array copy_as(Array source, int code)
cdef Array zero_array(Layout dense)
cdef int fill_zero(Array target) except -1
cdef Array number_array(object number)
cdef object read_element(char* data, int code)


cdef inline Array cast_array(Array source, int code):
    return source if source.layout.dtype_code == code else copy_as(source, code)
