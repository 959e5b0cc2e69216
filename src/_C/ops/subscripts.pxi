# `tensor[key]` and assignment to it. A key becomes a view, and then `take` or `put` on that view.


cdef struct Plan:
    ViewMap view
    ViewName name
    int indexed[MAX_DIMS]  # the dimensions of the view that tensors index
    int count


cdef inline bint is_mask(Tensor index) noexcept:
    return index.array.layout.dtype_code == BOOL or index.array.layout.dtype_code == UINT8


cdef bint is_batched(Tensor tensor) noexcept:
    while tensor.inner is not None:
        if tensor.level.batches:
            return True
        tensor = tensor.inner
    return False


cdef object normalised(object item):
    """Any other index as an int, a bool or a tensor."""
    cdef Tensor index
    item = tensor_in(item)
    if isinstance(item, (bool, np.bool_)):
        return bool(item)
    if isinstance(item, Tensor) or is_ndarray(item):
        if is_ndarray(item) and item.dtype.kind == "u" and item.dtype.itemsize > 1:
            if exceeds_int64(item):
                raise IndexError("an index of 2**63 or more is out of bounds")
            item = item.astype(np.int64, casting="same_kind")
        index = operand_or_none(item)
    elif PyIndex_Check(item):
        return PyNumber_AsSsize_t(item, IndexError)
    elif isinstance(item, (list, tuple, range)):
        check_operand(item, takes_matrix=True)
        values = np.array(item)
        if values.dtype.kind not in "biuf":
            raise IndexError(f"a list index must hold integers or bools, but got {item!r}")
        if values.dtype.kind == "u":
            return normalised(values)
        index = new_tensor(share_ndarray(values if values.size else values.astype(np.int64), 0))
    else:
        raise IndexError(
            "only integers, slices, ..., None, and integer or bool tensors, arrays and lists are "
            f"valid indices, but got {type(item).__name__}"
        )
    if is_inexact(index.array.layout.dtype_code):
        raise IndexError(
            "tensors used as indices must be integer or bool tensors, but got "
            f"{dtype_of(index.array.layout.dtype_code)}"
        )
    if index.array.layout.dtype_code == UINT8:
        warn(
            "indexing with dtype uint8 is now deprecated: it is read as a mask, where NumPy reads "
            "positions. Use bool for a mask, or int64 for positions.", UserWarning,
        )
    if index.array.layout.ndim == 0 and not (is_batched(index) or index.array.layout.is_meta):
        return bool(index) if is_mask(index) else index.__index__()
    return index


cdef inline bint is_basic(object item) noexcept:
    return type(item) is int or type(item) is slice or item is None or item is Ellipsis


cdef inline int dims_used(object item) noexcept:
    if isinstance(item, Tensor):
        return (<Tensor>item).array.layout.ndim if is_mask(<Tensor>item) else 1
    return type(item) is int or type(item) is slice


cdef Py_ssize_t position(object item, Py_ssize_t size, int dim) except -1:
    cdef Py_ssize_t index = PyNumber_AsSsize_t(item, IndexError)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {size}")
    return index + size if index < 0 else index


cdef inline int add_indexed(Plan* plan, Py_ssize_t size, int dim) except -1:
    add_axis(&plan.view, size, dim, dim >= 0)
    plan.indexed[plan.count] = plan.view.ndim - 1
    plan.count += 1
    return 0


cdef list make_plan(Plan* plan, Layout layout, object key):
    """Fill in the view, and return the tensor indices and masks, or None if there are none."""
    cdef tuple items = tuple(key) if isinstance(key, tuple) else (key,)
    cdef list advanced = None
    cdef int used = 0, dim = 0, skipped, each
    cdef Py_ssize_t start, stop, step, length
    cdef Layout mask
    for item in items:
        if not is_basic(item):
            items = tuple([item if is_basic(item) else normalised(item) for item in items])
            break
    for item in items:
        used += dims_used(item)
        if used > layout.ndim:
            raise IndexError(f"too many indices for a tensor of dimension {layout.ndim}")
    skipped = layout.ndim - used
    start_map(&plan.view, layout)
    plan.name, plan.count = ALIAS, 0
    for item in items:
        if dim + dims_used(item) > layout.ndim:
            raise IndexError("an index changed shape while it was being read")
        if type(item) is int:
            plan.view.start[dim], plan.name = position(item, layout.shape[dim], dim), SELECT
            dim += 1
        elif type(item) is slice:
            PySlice_GetIndicesEx(item, layout.shape[dim], &start, &stop, &step, &length)
            add_axis(&plan.view, length, dim, step if length > 1 else 1)
            plan.view.start[dim] = start if length else 0
            if length != layout.shape[dim] or step != 1 or len(items) == 1:
                plan.name = SLICE
            dim += 1
        elif item is None:
            add_axis(&plan.view, 1, -1, 0)
            plan.name = UNSQUEEZE if plan.name == ALIAS or plan.name == UNSQUEEZE else SLICE
        elif item is Ellipsis:
            keep_axes(&plan.view, dim, min(dim + skipped, layout.ndim))
            dim, skipped = min(dim + skipped, layout.ndim), 0
        else:
            if advanced is None:
                advanced = []
            if type(item) is bool:
                item = new_tensor(share_ndarray(np.array([item]), 0))
                add_indexed(plan, 1, -1)
                plan.name = SLICE
            elif not is_mask(<Tensor>item):
                add_indexed(plan, layout.shape[dim], dim)
                dim += 1
            else:
                mask = (<Tensor>item).array.layout
                for each in range(mask.ndim):
                    if mask.shape[each] != layout.shape[dim]:
                        raise IndexError(
                            f"the shape of the mask {mask.describe()} at index {each} does not "
                            f"match the indexed tensor {layout.describe()} at index {dim}"
                        )
                    add_indexed(plan, layout.shape[dim], dim)
                    dim += 1
                if mask.ndim == 0:
                    item = insert_dims(item, 0, 1, 1)
                    add_indexed(plan, 1, -1)
                    plan.name = SLICE
            advanced.append(item)
    keep_axes(&plan.view, dim, layout.ndim)
    if plan.count and plan.indexed[plan.count - 1] - plan.indexed[0] >= plan.count:
        gather_in_front(plan)
    return advanced


cdef void gather_in_front(Plan* plan) noexcept:
    """Indexed dimensions that are not neighbours go first, as in NumPy."""
    cdef Axis moved
    cdef int i, dim
    for i in range(plan.count):
        moved = plan.view.axes[plan.indexed[i]]
        for dim in range(plan.indexed[i], i, -1):
            plan.view.axes[dim] = plan.view.axes[dim - 1]
        plan.view.axes[i], plan.indexed[i] = moved, i
    plan.name = SLICE


cdef tuple positions_of(list advanced):
    cdef list indices = []
    cdef Tensor index
    for index in advanced:
        if is_mask(index):
            indices.extend(true_positions(index))
        else:
            indices.append(index)
    return tuple(indices)


cdef Tensor get_item(Tensor tensor, object key):
    cdef Layout layout = tensor.array.layout
    if type(key) is int and layout.ndim:
        return select_along(tensor, 0, position(key, layout.shape[0], 0))
    cdef Plan plan
    cdef list advanced = make_plan(&plan, layout, key)
    if advanced is None or plan.name != ALIAS:
        tensor = restride(plan.name, tensor, &plan.view)
    if advanced is None:
        return tensor
    cdef int before = plan.indexed[0]
    return take(tensor, positions_of(advanced), before, plan.view.ndim - before - plan.count)


cdef inline Tensor view_to_write(Tensor tensor, Plan* plan):
    """The view, without a history if it can be: overwriting it needs only that of its base."""
    cdef ThreadState state = current()
    if state.modes or tensor.flags & WRAPPED:
        return restride(plan.name, tensor, &plan.view)
    cdef Tensor view = new_tensor(restride_array(tensor.array, pack_map(&plan.view)))
    link_view(state, view, tensor, PLAIN_VIEW)
    return view


cdef inline Tensor without_leading_ones(Tensor values, int ndim):
    while values.array.layout.ndim > ndim and values.array.layout.shape[0] == 1:
        values = select_along(values, 0, 0)
    return values


cdef inline Tensor values_to_write(Tensor tensor, object value, str user):
    cdef Tensor values = as_operand(value, user)
    cdef int code = tensor.array.layout.dtype_code
    if is_complex(values.array.layout.dtype_code) and not is_complex(code):
        raise RuntimeError(f"complex values cannot be written into a {dtype_of(code)} tensor")
    return values


cdef int set_item(Tensor tensor, object key, object value, bint accumulate) except -1:
    cdef Tensor values = values_to_write(tensor, value, "item assignment"), index
    cdef Plan plan
    cdef list advanced = make_plan(&plan, tensor.array.layout, key)
    cdef int code = tensor.array.layout.dtype_code, ndim = 0
    if advanced is None:
        values = without_leading_ones(values, plan.view.ndim)
        if accumulate:
            values = restride(plan.name, tensor, &plan.view) + values
        return overwrite(view_to_write(tensor, &plan), values, False)

    if plan.name != ALIAS:
        tensor = restride(plan.name, tensor, &plan.view)
    cdef int before = plan.indexed[0], after = plan.view.ndim - before - plan.count
    index = advanced[0]
    if len(advanced) == 1 and is_mask(index) and values.array.layout.ndim == 0 and not accumulate:
        # No shape depends on the mask this way, so it can be batched and traced.
        if tensor.array.layout.is_meta and not current().modes & DRY_RUN:
            index = index.to(tensor.device)
        if after:
            index = insert_dims(index, plan.count, after, 1)
        return overwrite(tensor, choose(index, cast(values, code), tensor), True)
    cdef tuple indices = positions_of(advanced)
    cdef unsigned int memory = 0
    for index in indices:
        ndim = max(ndim, index.array.layout.ndim)
        memory |= UNALIGNED if index.flags & WRAPPED else index.array.flags
    values = without_leading_ones(values, before + ndim + after)
    if memory & UNALIGNED or not claim_for_writing(tensor, values):
        return overwrite(tensor, put(tensor, values, indices, before, after, accumulate), True)
    put_into(
        tensor.array, values.array, tuple([index.array for index in indices]), before, after,
        accumulate,
    )
    bump_version(tensor.array)
    return 0


cdef tuple as_key(object indices):
    if not isinstance(indices, (tuple, list)):
        raise TypeError(f"index_put expected a tuple of tensors, but got {type(indices).__name__}")
    return tuple([slice(None) if index is None else index for index in indices])


@export(method=True)
def index_put_(Tensor input not None, indices, values, bint accumulate=False):
    """`input[indices] = values`, or `+=` with every repeat counted."""
    set_item(input, as_key(indices), values, accumulate)
    return input


@export(method=True)
def index_put(Tensor input not None, indices, values, bint accumulate=False):
    """A copy of `input` with `values` written, or added, at `indices`."""
    cdef Plan plan
    cdef list advanced = make_plan(&plan, input.array.layout, as_key(indices))
    cdef Tensor addend = values_to_write(input, values, "index_put")
    if advanced is None or plan.name != ALIAS:
        input = clone(input)
        set_item(input, as_key(indices), addend, accumulate)
        return input
    cdef int before = plan.indexed[0], after = plan.view.ndim - before - plan.count
    return put(input, addend, positions_of(advanced), before, after, accumulate)
