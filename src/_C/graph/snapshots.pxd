from libc.stdint cimport uint32_t

from pyautograd._C.memory.array cimport (
    FOREIGN, KEEPS_SAVES, SAVED, VOLATILE, Array, counter_of, version_of,
)


# Note [Snapshots]
# NumPy code overwrites what it has read, so memory that a `pyautograd.numpy.ndarray` has held
# KEEPS_SAVES: a write preserves what nodes have saved, where a tensor's would make backward fail.
# The flags are on the Array that holds the version counter.
#
#   y = exp(x)     # saves y without a copy, and marks its memory SAVED
#   y[0] = 1       # first write since: copies the memory to its `original`, and marks it VOLATILE
#   z = y[1:] * x  # saves a copy of y[1:], since the memory is VOLATILE
#
# A node that finds the version changed reads the original. So memory is copied whole at most once,
# and every other copy is of what an operator reads anyway. Memory that a real ndarray shares can
# change unseen, so it is VOLATILE from the moment that it is shared.
cdef int make_volatile(Array array) except -1
# A copy to save. Large ones are shared for as long as the values stay the same.
cdef Array snapshot(Array array)
# The values that `array` had at `version`, or None if they were not kept.
cdef Array values_at(Array array, uint32_t version)


cdef inline unsigned int memory_flags(Array array) noexcept:
    return (<Array>counter_of(array)).flags


cdef inline uint32_t mark_saved(Array array) noexcept:
    """Note that a node holds `array`, and return the version that it must find."""
    (<Array>counter_of(array)).flags |= SAVED
    return version_of(array)


cdef inline int keep_saves(Array array) except -1:
    (<Array>counter_of(array)).flags |= KEEPS_SAVES
    if memory_flags(array) & (FOREIGN | VOLATILE) == FOREIGN:
        make_volatile(array)
    return 0


cdef inline int before_write(Array array) except -1:
    if memory_flags(array) & (KEEPS_SAVES | SAVED | VOLATILE) == KEEPS_SAVES | SAVED:
        make_volatile(array)
    return 0
