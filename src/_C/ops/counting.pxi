# Counts and positions, each found in a pass over the values. See Note [Eager shortcuts].


cdef inline Array new_indices(Py_ssize_t size):
    return new_array(dense_layout(INT64, 1, &size))


cdef inline int64_t* indices_of(Array array) noexcept:
    return <int64_t*>array.data


cdef inline Array exact_keys(Array values):
    """Real values as dense int64 or float64."""
    return dense_as(values, FLOAT64 if is_inexact(values.layout.dtype_code) else INT64)


cdef inline bint same_keys(Array keys, Py_ssize_t i, Py_ssize_t j, Py_ssize_t width) noexcept:
    cdef Py_ssize_t k
    for k in range(width):
        if (
            (<double*>keys.data)[i * width + k] != (<double*>keys.data)[j * width + k]
            if keys.layout.dtype_code == FLOAT64
            else indices_of(keys)[i * width + k] != indices_of(keys)[j * width + k]
        ):
            return False
    return True


cdef inline bint is_small_int(object value) except -1:
    return type(value) is int and -0x7FFFFFFF < value < 0x7FFFFFFF


def untransformed(*tensors):
    """Whether a shortcut that does not read the values may be taken on these tensors."""
    for tensor in tensors:
        if not is_untransformed(tensor):
            return False
    return True


def readable(*tensors):
    """Whether a shortcut may read the values of these tensors."""
    for tensor in tensors:
        if not is_eager(tensor):
            return False
    return True


def triangle_positions(row, col, offset, bint upper):
    """The rows and the columns of a triangle, stacked."""
    if current().modes or not (is_small_int(row) and is_small_int(col) and is_small_int(offset)):
        return None
    cdef int64_t rows = row, columns = col, shift = offset, i, j, cut, done = 0
    cdef Py_ssize_t shape[2]
    if rows < 0 or columns < 0:
        return None
    shape[0], shape[1] = 2, 0
    for i in range(rows):
        cut = min(max(i + shift + (not upper), 0), columns)
        shape[1] += columns - cut if upper else cut
    cdef Array out = new_array(dense_layout(INT64, 2, shape))
    for i in range(rows):
        cut = min(max(i + shift + (not upper), 0), columns)
        for j in range(cut if upper else 0, columns if upper else cut):
            indices_of(out)[done], indices_of(out)[shape[1] + done] = i, j
            done += 1
    return new_tensor(out)


def count_integers(input, minlength):
    """`bincount` without weights."""
    if not (is_eager(input) and is_small_int(minlength)):
        return None
    cdef Array values = (<Tensor>input).array
    cdef int code = values.layout.dtype_code
    cdef Py_ssize_t size = values.layout.size, length = minlength, i
    cdef int64_t value
    if values.layout.ndim != 1 or not UINT8 <= code <= INT64 or length < 0:
        return None
    if size >= LARGE and not (code == INT64 and values.layout.contiguous):  # not worth a copy
        return None
    values = dense_as(values, INT64)
    for i in range(size):
        value = indices_of(values)[i]
        if not 0 <= value < 0x7FFFFFFF:
            return None
        length = max(length, value + 1)
    cdef Array counts = zero_array(dense_layout(INT64, 1, &length))
    for i in range(size):
        value = indices_of(values)[i]
        if 0 <= value < length:  # another thread may be writing the values
            indices_of(counts)[value] += 1
    return new_tensor(counts)


def find_runs(keys, Tensor order):
    """Of the runs of equal slices `keys[order]`: their first slices, each slice's run, their sizes.

    `order` is a permutation, or None for the order that the slices have.
    """
    if not is_eager(keys) or order is not None and not is_readable(order):
        return None
    cdef Array values = exact_keys((<Tensor>keys).array)
    cdef Py_ssize_t count = values.layout.shape[lane_dim(values.layout, -values.layout.ndim)]
    cdef Py_ssize_t width = values.layout.size // max(count, 1), runs = 0, i, at, last = 0
    cdef Array places = None if order is None else copy_as(order.array, INT64)
    if places is not None and places.layout.size != count:
        return None
    cdef Array inverse = zero_array(dense_layout(INT64, 1, &count))
    for i in range(count):
        at = i if places is None else indices_of(places)[i]
        if not 0 <= at < count:
            return None
        runs += i == 0 or not same_keys(values, at, last, width)
        indices_of(inverse)[at], last = runs - 1, at
    cdef Array sizes = zero_array(dense_layout(INT64, 1, &runs)), firsts = new_indices(runs)
    for i in reversed(range(count)):
        at = indices_of(inverse)[i]
        indices_of(firsts)[at] = i
        indices_of(sizes)[at] += 1
    return new_tensor(firsts), new_tensor(inverse), new_tensor(sizes)


def longest_runs(rows):
    """Where the first of the longest runs of equal values ends, in each row."""
    if not is_eager(rows) or not (<Tensor>rows).array.layout.size:
        return None
    cdef Array values = exact_keys((<Tensor>rows).array)
    cdef Py_ssize_t width = values.layout.shape[lane_dim(values.layout, -1)], row, i, run, longest
    cdef Array ends = zero_array(reduced_layout(values.layout, INT64, 1, 0))
    for row in range(ends.layout.size):
        run = longest = 0
        for i in range(1, width):
            run = run + 1 if same_keys(values, row * width + i, row * width + i - 1, 1) else 0
            if run > longest:
                longest, indices_of(ends)[row] = run, i
    return new_tensor(ends)


def count_in_bins(Tensor input not None, Tensor edges not None, Py_ssize_t bins):
    """The float64 counts between `bins + 1` edges, or in equal bins between two."""
    if not (is_eager(input) and is_readable(edges)) or bins < 1:
        return None
    cdef Array values = dense_as(input.array, FLOAT64), limits = copy_as(edges.array, FLOAT64)
    cdef Py_ssize_t last = limits.layout.size - 1, i, low, high
    cdef double* edge = <double*>limits.data
    cdef double x, share
    if last != 1 and last != bins or last == 1 and not 0 < (edge[1] - edge[0]) * bins < INFINITY:
        return None
    cdef Array counts = zero_array(dense_layout(FLOAT64, 1, &bins))
    for i in range(values.layout.size):
        x, low, high = (<double*>values.data)[i], 0, last
        if not edge[0] <= x <= edge[last]:
            continue
        if last == 1:
            share = (x - edge[0]) * bins / (edge[1] - edge[0])
            low = <Py_ssize_t>min(share, <double>(bins - 1))
        else:
            while high - low > 1:
                if edge[(low + high) // 2] <= x:
                    low = (low + high) // 2
                else:
                    high = (low + high) // 2
        (<double*>counts.data)[low] += 1
    return new_tensor(counts)


def mask_ranks(mask, Py_ssize_t supply):
    """For each element of `mask`, flattened: how many true ones precede it, if it is true."""
    if not is_eager(mask) or supply < 1:
        return None
    cdef Array chosen = dense_as((<Tensor>mask).array, BOOL)
    cdef Array ranks = new_indices(chosen.layout.size)
    cdef Py_ssize_t taken = 0, i
    for i in range(chosen.layout.size):
        indices_of(ranks)[i] = taken if chosen.data[i] else 0
        taken += chosen.data[i] != 0
    return new_tensor(ranks) if taken <= supply else None
