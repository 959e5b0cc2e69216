# Where the maximum of each sliding window lies, for max pooling.


# Where each window's taps lie along one dimension, without those in the padding.
cdef struct Taps:
    Py_ssize_t count  # of windows
    Py_ssize_t dilation
    int64_t* bounds   # for each window, its first tap and a position past its last


cdef Array locate_taps(tuple slide, Py_ssize_t size, Taps* taps):
    """Fill in `taps`, and return what owns its memory."""
    cdef int start, stride, count, span, dilation
    start, stride, count, span, dilation = slide
    cdef Py_ssize_t length = 2 * <Py_ssize_t>count, window
    if count < 1 or dilation < 1:
        raise RuntimeError(f"max_pool2d cannot slide a window as {slide}")
    cdef Array bounds = new_array(dense_layout(INT64, 1, &length))
    cdef int64_t first, stop
    taps.count, taps.dilation, taps.bounds = count, dilation, <int64_t*>bounds.data
    for window in range(count):
        first = start + <int64_t>window * stride
        stop = min(first + span, size)
        if first < 0:
            first += (dilation - 1 - first) // dilation * dilation
        if first >= stop:
            raise RuntimeError(
                "max_pool2d has a window that covers only padding; lower the dilation."
            )
        taps.bounds[2 * window], taps.bounds[2 * window + 1] = first, stop
    return bounds


ctypedef fused Real:
    float
    double
    int64_t


cdef void find_maxima(
    Real* image, Py_ssize_t width, Taps* rows, Taps* columns, int64_t* winners
) noexcept nogil:
    cdef Py_ssize_t i, j, row, column, winner
    cdef Real best, value
    cdef bint wins
    for i in range(rows.count):
        for j in range(columns.count):
            row = rows.bounds[2 * i]
            winner = row * width + columns.bounds[2 * j]
            best = image[winner]
            while row < rows.bounds[2 * i + 1]:
                column = columns.bounds[2 * j]
                while column < columns.bounds[2 * j + 1]:
                    value = image[row * width + column]
                    wins = (value > best) | (value != value)
                    winner += wins * (row * width + column - winner)  # a branch would mispredict
                    best = image[winner]
                    column += columns.dilation
                row += rows.dilation
            winners[i * columns.count + j] = winner


cdef Array window_argmax_array(Array source, tuple slides):
    cdef int ndim = source.layout.ndim, dim
    if ndim < 2:
        raise RuntimeError("max_pool2d needs images of two dimensions")
    cdef Py_ssize_t height = source.layout.shape[ndim - 2], width = source.layout.shape[ndim - 1]
    cdef Taps rows, columns
    bounds = locate_taps(slides[0], height, &rows), locate_taps(slides[1], width, &columns)
    cdef Py_ssize_t shape[MAX_DIMS]
    for dim in range(ndim - 2):
        shape[dim] = source.layout.shape[dim]
    shape[ndim - 2], shape[ndim - 1] = rows.count, columns.count
    cdef Array result = new_array(dense_layout(INT64, ndim, shape))

    cdef int code = source.layout.dtype_code
    cdef bint is_uint64 = code == UINT64
    cdef Py_ssize_t i
    code = INT64 if code < FLOAT16 else FLOAT32 if code < FLOAT64 else FLOAT64
    if (
        code != source.layout.dtype_code or not source.layout.contiguous
        or source.flags & UNALIGNED
    ):
        source = copy_as(source, code)
    if is_uint64:  # with the top bit flipped, the signed copies are in the same order
        for i in range(source.layout.size):
            (<int64_t*>source.data)[i] ^= INT64_MIN
    if source.layout.size < LARGE:
        search_images(source, width, height * width, &rows, &columns, result)
    else:
        with nogil:
            search_images(source, width, height * width, &rows, &columns, result)
    del bounds
    return result


cdef void search_images(
    Array images, Py_ssize_t width, Py_ssize_t area, Taps* rows, Taps* columns, Array result
) noexcept nogil:
    cdef Py_ssize_t number
    cdef int64_t* winners
    for number in range(images.layout.size // area):
        winners = <int64_t*>result.data + number * rows.count * columns.count
        if images.layout.dtype_code == FLOAT32:
            find_maxima(<float*>images.data + number * area, width, rows, columns, winners)
        elif images.layout.dtype_code == FLOAT64:
            find_maxima(<double*>images.data + number * area, width, rows, columns, winners)
        else:
            find_maxima(<int64_t*>images.data + number * area, width, rows, columns, winners)
