# Convolution is linear in its images and in its filters. So the outputs, the images' gradient and
# the filters' gradient are each computed from the other two, and are each other's derivatives.

cdef extern from "pyautograd/_C/kernels/convolution.h" nogil:
    ctypedef struct Slide:
        Py_ssize_t inputs, outputs, taps, stride, dilation, before
    ctypedef struct Planes:
        char* data
        Py_ssize_t steps[4]
    ctypedef struct Convolution:
        Planes source "in"
        Planes out
        Slide slides[2]
        Py_ssize_t images, groups, channels, filters, chunks
        char* weights
        double* totals
        int is_double, out_of_memory

    void plan_convolution(Convolution* job)
    void pack_weights(const Convolution* job, const char* weights)
    ChunkFunction convolution_loop(bint is_double)

cdef enum:  # the roles
    IMAGES, FILTERS, OUTPUTS

CONVOLVES_DIRECTLY = convolution_loop(False) != NULL


cdef int describe_planes(Planes* planes, object ndarray) except -1:
    cdef Array array = share_ndarray(ndarray, 0)
    cdef int dim
    planes.data = array.data
    for dim in range(4):
        planes.steps[dim] = array.layout.strides[dim] // array.layout.itemsize
    return 0


cdef int slide_over(images, filters, outputs, list moves, bint finds_filters) except -1:
    """Write `outputs`, or else `filters`. `moves` has two of (stride, dilation, padding)."""
    cdef Convolution job
    cdef int dim
    describe_planes(&job.source, images)
    describe_planes(&job.out, outputs)
    job.images, job.channels = len(images), filters.shape[1]
    job.groups = images.shape[1] // job.channels
    job.filters, job.is_double = len(filters) // job.groups, images.itemsize == 8
    for dim in range(2):
        stride, dilation, before = moves[dim]
        job.slides[dim] = Slide(
            images.shape[2 + dim], outputs.shape[2 + dim], filters.shape[2 + dim], stride, dilation,
            before,
        )
    cdef Array weights = dense(share_ndarray(filters, 0))
    cdef Array packed = None if finds_filters else new_array(weights.layout), totals
    job.weights = NULL if finds_filters else packed.data
    plan_convolution(&job)
    cdef Py_ssize_t shape[2]
    if finds_filters:
        shape[0], shape[1] = job.chunks, weights.layout.size
        totals = zero_array(dense_layout(FLOAT64, 2, shape))
        job.totals = <double*>totals.data
    else:
        pack_weights(&job, weights.data)
    with nogil:
        run_chunks(convolution_loop(job.is_double), &job, job.chunks)
    if job.out_of_memory:
        raise MemoryError("there is no memory left for a convolution's tiles")
    if finds_filters:
        filters[...] = to_ndarray(totals, False).sum(0).reshape(filters.shape)
    return 0


cdef int pull_images(images, filters, outputs, list moves) except -1:
    """Each phase of the stride convolves `outputs` by the taps that reach it, reversed."""
    count, channels, *taps = filters.shape
    groups = images.shape[1] // channels
    turned = filters.reshape(groups, -1, channels, *taps).swapaxes(1, 2)
    turned = turned.reshape(groups * channels, count // groups, *taps)
    phases = [[], []]
    for dim, (stride, dilation, before) in enumerate(moves):
        common = gcd(stride, dilation)
        for phase in range(min(stride, images.shape[2 + dim])):
            used = [i for i in range(taps[dim]) if (phase + before - i * dilation) % stride == 0]
            if used:
                move = 1, dilation // common, (used[-1] * dilation - phase - before) // stride
                chosen = slice(used[-1], None, -(stride // common))
                phases[dim].append((slice(phase, None, stride), chosen, move))
    if len(phases[0]) * len(phases[1]) < moves[0][0] * moves[1][0]:
        images[...] = 0
    for rows, down, vertical in phases[0]:
        for columns, across, horizontal in phases[1]:
            part = images[..., rows, columns]
            slide_over(outputs, turned[..., down, across], part, [vertical, horizontal], False)
    return 0


def tap_slices(tuple slides):
    """For each tap that meets the image: its index, and the slices of the images and outputs."""
    found = [[], []]
    for dim, (inputs, outputs, taps, stride, dilation, before) in enumerate(slides):
        for tap in range(taps):
            start = tap * dilation - before
            low, high = max(-(start // stride), 0), min(-((start - inputs) // stride), outputs)
            if low < high:
                read = slice(start + low * stride, start + (high - 1) * stride + 1, stride)
                found[dim].append((tap, read, slice(low, high)))
    return [
        [(..., *pair) for pair in zip(down, across)] for down in found[0] for across in found[1]
    ]


cdef int by_taps(list parts, int wanted, tuple slides) except -1:
    """The slow way, which multiplies no infinity by the zeros around a tile."""
    images, filters, outputs = parts
    groups = images.shape[1] // filters.shape[1]
    grouped = [
        images.reshape(len(images), groups, -1, *images.shape[2:]),
        filters.reshape(groups, -1, *filters.shape[1:]),
        outputs.reshape(len(outputs), groups, -1, *outputs.shape[2:]),
    ]
    labels = ["ngchw", "gfc", "ngfhw"]
    result = labels.pop(wanted)
    parts[wanted][...] = 0
    for tap, read, written in tap_slices(slides):
        views = [grouped[IMAGES][read], grouped[FILTERS][tap], grouped[OUTPUTS][written]]
        target = views.pop(wanted)
        target += np.einsum(f"{labels[0]},{labels[1]}->{result}", *views)
    return 0


cdef int convolve_into(list parts, int wanted, tuple slides) except -1:
    images, filters, outputs = parts
    moves = [slide[3:] for slide in slides]
    if not CONVOLVES_DIRECTLY or wanted == IMAGES and not np.isfinite(filters).all():
        return by_taps(parts, wanted, slides)
    if wanted == IMAGES:
        return pull_images(images, filters, outputs, moves)
    slide_over(images, filters, outputs, moves, wanted == FILTERS)
    if wanted == FILTERS and not np.isfinite(filters).all() and not np.isfinite(images).all():
        by_taps(parts, wanted, slides)
    return 0


@cython.final
cdef class Convolve(Op):
    """Params: the role of the result, the shapes of the three roles, and two `Slide`s as tuples.

    The operands have the other two roles, in order.
    """

    cdef Array kernel(self, Array first, Array second, object params):
        wanted, shapes, slides = params
        cdef int code = first.layout.dtype_code
        arrays = [to_ndarray(first, False), to_ndarray(<Array?>second, False)]
        batch = arrays[0].shape[:-4]
        if code != FLOAT32 and code != FLOAT64 or second.layout.dtype_code != code or (
            [array.shape for array in arrays]
            != [batch + shape for role, shape in enumerate(shapes) if role != wanted]
        ):
            raise RuntimeError(f"a convolution cannot take {first.layout!r} and {second.layout!r}")
        cdef Py_ssize_t sizes[MAX_DIMS]
        cdef int ndim = read_sizes(batch + shapes[wanted], sizes)
        cdef Array out = new_array(dense_layout(code, ndim, sizes))
        arrays.insert(wanted, to_ndarray(out, True))
        with np.errstate(all="ignore"):
            for index in np.ndindex(*batch):
                convolve_into([array[index] for array in arrays], wanted, slides)
        return out

    cdef Tensor vjp(self, OpNode call, Tensor grad, int index):
        cdef int made = call.params[0], wanted = index + (index >= made)
        cdef Tensor other = call.input(1 - index)
        if made > IMAGES + FILTERS + OUTPUTS - made - wanted:
            grad, other = other, grad
        return apply2(self, grad, other, (wanted, *call.params[1:]))

    cdef Tensor jvp(self, OpNode call, Tensor tangent, int index):
        if index == 0:
            return apply2(self, tangent, call.input(1), call.params)
        return apply2(self, call.input(0), tangent, call.params)


cdef Op CONVOLVE = Convolve().define("convolution", "ConvolutionBackward0", 0)
CONVOLVE.saves[0], CONVOLVE.saves[1] = SECOND, FIRST


def convolve(Tensor images not None, Tensor filters not None, tuple rows, tuple columns):
    """Cross-correlate a batch. `rows` and `columns` are (outputs, stride, dilation, padding)."""
    sizes, taps = tuple(images.shape), tuple(filters.shape)
    if (
        len(sizes) != 4 or len(taps) != 4 or min(*sizes, *taps, *rows[:3], *columns[:3]) < 1
        or sizes[1] % taps[1] or taps[0] % (sizes[1] // taps[1])
        or max(*map(abs, rows), *map(abs, columns)) >= 1 << 30
    ):
        raise RuntimeError(f"cannot slide filters of shape {taps} over images of shape {sizes}")
    slides = tuple([
        (sizes[dim], outputs, taps[dim], stride, dilation, before)
        for dim, (outputs, stride, dilation, before) in [(2, rows), (3, columns)]
    ])
    shapes = sizes, taps, (sizes[0], taps[0], rows[0], columns[0])
    return apply2(CONVOLVE, images, filters, (OUTPUTS, shapes, slides))
