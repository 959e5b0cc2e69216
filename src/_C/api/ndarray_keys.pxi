# NumPy's indices, as the keys that select the same elements of a Tensor.


cdef struct KeyTraits:
    bint has_ellipsis
    bint copies  # holds a 0-d array, which indexes as an integer does but never gives a view


cdef inline bint is_basic(object item) noexcept:
    return type(item) is int or type(item) is slice or item is None


cdef object index_of(object item, KeyTraits* traits):
    """One part of a key, as Tensor's indexing must get it to do what NumPy's does."""
    cdef Tensor index = None
    if item is Ellipsis:
        if traits.has_ellipsis:
            raise IndexError("an index can only have a single ellipsis ('...')")
        traits.has_ellipsis = True
        return item
    if isinstance(item, bools):
        return bool(item)
    if type(item) is ndarray:
        index = (<ndarray>item).tensor
    elif isinstance(item, Tensor):
        index = <Tensor>item
    elif type(item) is real_ndarray:
        index = borrowed(item)
    elif PyIndex_Check(item) and not isinstance(item, real_ndarray):
        return PyNumber_Index(item)
    if index is None:
        index = (<ndarray?>slow.as_index(item)).tensor
    traits.copies |= index.array.layout.ndim == 0 and not is_scalar(item)
    return cast(index, INT64) if index.array.layout.dtype_code == UINT8 else index


cdef object tensor_key(object key, KeyTraits* traits):
    traits.has_ellipsis = traits.copies = False
    if not isinstance(key, tuple):
        return key if is_basic(key) else index_of(key, traits)
    for item in key:
        if not is_basic(item):
            break
    else:
        return key
    cdef list items = [item if is_basic(item) else index_of(item, traits) for item in key]
    cdef bint has_array = False, after_advanced = False, advanced
    cdef int runs = 0
    for item in items:
        advanced = not (type(item) is slice or item is None or item is Ellipsis)
        runs += advanced and not after_advanced
        after_advanced = advanced
        has_array |= type(item) is bool or isinstance(item, Tensor) and (
            (<Tensor>item).array.layout.ndim > 0 or (<Tensor>item).array.layout.dtype_code == BOOL
        )
    # NumPy counts integers too among the indices that, if they are apart, go first in the result.
    # A leading True is one more such index, and selects nothing away.
    return (True, *items) if has_array and runs > 1 else tuple(items)


cdef bint holds_tensor(object key) except -1:
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, Tensor):
            return True
    return False
