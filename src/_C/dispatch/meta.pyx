"""Operators on the meta device, where a shape rule stands in for the kernel. See Note [Meta].

    x = empty(8, 3, device="meta")
    x.sum(1)         the rule of "sum" takes the params and x, and gives ((8,), float32)
    x[2:].T          a view only computes an address, so its kernel is its rule

Everything else, from recording to the derivative rules, is what runs on the CPU.
"""

cimport cython

cimport pyautograd._C.memory.layout as layouts
from pyautograd._C.dispatch.op cimport DYNAMIC, RANDOM, VIEW, Op
from pyautograd._C.dispatch.operands cimport read_sizes
from pyautograd._C.graph.state cimport DRY_RUN, ON_META, ThreadState, current, set_on_meta
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport BORROWED, Array, counter_of, meta_array, storage_of
from pyautograd._C.memory.dtypes cimport code_of
from pyautograd._C.memory.layout cimport MAX_DIMS, Layout, dense_layout, dense_like

from pyautograd._C import callbacks
from pyautograd._C.memory import placement


cdef object rule_of(Op op):
    return getattr(op, "shape_rule", None) or callbacks.shape_rules[op]


cdef bint has_meta(object values) except -1:
    for value in values:
        if isinstance(value, Tensor) and (<Tensor>value).array.layout.is_meta:
            return True
    return False


cdef inline bint goes_anywhere(Array array) noexcept:
    """A number, a plain ndarray, and a CPU tensor of no dimensions, even once it is expanded."""
    return array.layout.ndim == 0 or array.flags & BORROWED or storage_of(array).layout.ndim == 0


cdef bint goes_to_meta(ThreadState state, Op op, tuple operands) except -1:
    cdef Array array
    cdef int position
    if op.traits & RANDOM:
        return state.modes & ON_META != 0
    if not has_meta(operands):
        return state.modes & DRY_RUN and not op.traits & DYNAMIC
    for position in range(0 if state.modes & DRY_RUN else len(operands)):
        array = (<Tensor>operands[position]).array
        if not (array.layout.is_meta or goes_anywhere(array) or is_index(op, position)):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {op.name} got one on meta, "
                f"and operand {position}, {array.layout!r}, on the cpu. Move that one with "
                ".to('meta')."
            )
    return True


cdef bint is_index(Op op, int position) except -1:
    """Indices may stay on the CPU."""
    cdef object indices = getattr(rule_of(op), "indices", None)
    return indices is not None and position in indices


cdef object viewed(Op op, tuple arrays, object params):
    """In a dry run, a view of a CPU tensor is still one, unless it would have to be a copy."""
    cdef Array source = arrays[0]
    if source.layout.is_meta:
        return op.kernel_many(arrays, params)
    cdef Array stand_in = meta_array(source.layout)
    found = op.kernel_many((stand_in, *arrays[1:]), params)
    if type(found) is Array and counter_of(<Array>found) != counter_of(stand_in):
        return found
    return op.kernel_many(arrays, params)


cdef Array described(Op op, object result):
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Layout layout
    if isinstance(result, Tensor):
        layout = (<Tensor>result).array.layout
        return meta_array(dense_like(layout, layout.dtype_code))
    if type(result) is not tuple or len(<tuple>result) != 2 or result[1] is None:
        raise TypeError(
            f"the shape rule of {op.name} must return a (shape, dtype) pair, an operand that has "
            f"both, or a list with one of those for each result, but returned {result!r}"
        )
    cdef int ndim = read_sizes((tuple(result[0]),), shape)
    return meta_array(dense_layout(code_of(result[1], -1), ndim, shape))


cdef object meta_results(Op op, tuple operands, object params):
    if op.traits & VIEW:
        return viewed(op, tuple([(<Tensor>each).array for each in operands]), params)
    if op.name == "data" and type(op).__module__.startswith("pyautograd."):
        return op.kernel((<Tensor>operands[0]).array, None, params)  # an alias, although no view
    rule = rule_of(op)
    if rule is None and op.traits & DYNAMIC:
        raise NotImplementedError(
            f"{op.name} cannot take meta tensors: the shape of its result depends on their values, "
            "and they have none. where() and multiplying by a mask keep the shape."
        )
    if rule is None:
        raise NotImplementedError(
            f"{op.name} cannot take meta tensors, since it has no shape rule; run it on the CPU. "
            "A Primitive states its rule in a method shape_rule(params, *operands)."
        )
    results = rule(params, *operands)
    if type(results) is list:
        return tuple([described(op, result) for result in <list>results])
    return described(op, results)


cdef int check_device(Layout given, Layout wanted, str what) except -1:
    if given.is_meta != wanted.is_meta and not current().modes & DRY_RUN:
        raise RuntimeError(
            f"{what} on device {placement.device_for(given.is_meta)}, but expected device "
            f"{placement.device_for(wanted.is_meta)}, that of the value it belongs to"
        )
    return 0


cdef bint enter_device(ThreadState state, bint meta) noexcept:
    if meta:
        layouts.meta_was_used = True
    return set_on_meta(state, meta or state.modes & DRY_RUN)


def make_on_meta(bint meta):
    """Choose whether this thread's factories make meta tensors. Returns whether they did."""
    return enter_device(current(), meta)


def get_default_device():
    """The device on which factories make tensors in this thread, unless they are told another."""
    return placement.device_for(current().modes & ON_META)


def set_default_device(device):
    """Have this thread's factories make tensors on `device`. None is the CPU."""
    make_on_meta(placement.is_meta(device))


@cython.final
cdef class DryRun:
    """Inside its block, operators give meta results on any device, and change no values."""

    cdef unsigned int outside

    def __enter__(self):
        cdef ThreadState state = current()
        layouts.meta_was_used = True
        self.outside = state.modes & (DRY_RUN | ON_META)
        state.modes |= DRY_RUN | ON_META

    def __exit__(self, kind, error, traceback):
        cdef ThreadState state = current()
        state.modes = state.modes & ~(DRY_RUN | ON_META) | self.outside
