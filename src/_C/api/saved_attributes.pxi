# The `_saved_*` attributes of built-in nodes, under PyTorch's names.

# The names of operands, by operator, where they are not "self", "other", "input2" and so on.
cdef object OPERAND_NAMES = OperatorTable({
    "bmm": ("self", "mat2"),
    "clamp_max": ("self", "max"),
    "clamp_min": ("self", "min"),
    "dot": ("self", "tensor"),
    "gather": ("self", "index"),
    "linalg.solve": ("A", "B"),
    "linalg.solve_factored": ("A", "B", "LU", "pivots"),
    "linalg.solve_factored_vector": ("A", "B", "LU", "pivots"),
    "linalg.solve_vector": ("A", "B"),
    "mm": ("self", "mat2"),
    "mv": ("self", "vec"),
    "pow": ("self", "exponent"),
    "scatter": ("self", "index", "src"),
    "scatter_add": ("self", "index", "src"),
    "where": ("condition", "self", "other"),
}, ("self", "other"))
# Where the operands that are indices start. They show together, as one tuple.
cdef object FIRST_INDEX = OperatorTable({"index": 1, "index_put": 2})
cdef object DIMS_ADDED = OperatorTable({"cat": 0, "stack": 1})
cdef dict FIXED_EXPONENTS = {op: exponent for exponent, op in power.BY_EXPONENT.items()}


cdef dict places_of(OpNode node):
    """For each tensor that the operator may save: its operand's index, or -1 - its result's."""
    cdef dict places = {}
    if node.op is None:
        return places
    cdef int reads = node.op.saves[0] | node.op.saves[1] | node.op.saves[2], index
    cdef int end = FIRST_INDEX[node.op] or node.edge_count
    cdef tuple names = OPERAND_NAMES[node.op]
    for index in range(end):
        if reads & 1 << min(index, 2):
            places[names[index] if index < len(names) else f"input{index}"] = index
    if FIRST_INDEX[node.op]:
        places["indices"] = range(end, node.edge_count)
    for index in range(output_count(node) if reads & RESULT else 0):
        places["result" if output_count(node) == 1 else f"result{index}"] = -1 - index
    return places


cdef dict settings_of(OpNode node):
    """What it holds that is not a tensor."""
    if node.op is None or node.first is None:
        return {}
    sizes = tuple(node.input_layout(0).sizes())
    if DIMS_ADDED[node.op] is not None:
        return {"dim": node.params + len(sizes) + DIMS_ADDED[node.op]}
    exponent = node.params if node.op is power.POW_NUMBER else FIXED_EXPONENTS.get(node.op)
    if exponent is not None:
        return {"exponent": exponent, "self_sym_sizes": sizes}
    return {"self_sym_sizes": sizes}


cdef SavedVariable slot_at(OpNode node, int place):
    cdef SavedVariable saved = node.saved_variable(max(place, -1))
    return node.saved_result[-1 - place] if place < -1 and saved is not None else saved


cdef object value_at(OpNode node, place, bint raw):
    if isinstance(place, range):
        return tuple([value_at(node, each, raw) for each in place])
    if is_released(node):
        refuse_released(node)
    cdef SavedVariable saved = slot_at(node, place)
    return saved if raw or saved is None else saved.load(current(), node)


@cython.binding(True)
def saved_attribute(OpNode node not None, str name not None):
    """The `__getattr__` of built-in nodes. A tensor that no gradient needs shows as None."""
    prefix, _, key = name.partition("_saved_")
    if prefix == "" and key in settings_of(node):
        return settings_of(node)[key]
    if prefix in ("", "_raw") and key in places_of(node):
        return value_at(node, places_of(node)[key], prefix == "_raw")
    raise AttributeError(f"'{type(node).__name__}' object has no attribute '{name}'")


@cython.binding(True)
def attribute_names(OpNode node not None):
    """The `__dir__` of built-in nodes."""
    cdef dict settings = settings_of(node)
    tensors = [key for key in places_of(node) if key not in settings]
    return [
        *object.__dir__(node), *[f"_saved_{key}" for key in (*settings, *tensors)],
        *[f"_raw_saved_{key}" for key in tensors],
    ]


def saved_layouts(Node node not None):
    """What a built-in node holds for backward, as {name: Layout}, without unpacking it."""
    cdef dict found = {}
    cdef SavedVariable saved
    for name, places in places_of(node).items() if isinstance(node, OpNode) else ():
        several = isinstance(places, range)
        for number, place in enumerate(places if several else (places,)):
            saved = slot_at(node, place)
            if saved is not None and not saved.released:
                found[f"{name}[{number}]" if several else name] = saved.layout
    return found
