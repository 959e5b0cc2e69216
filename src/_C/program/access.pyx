"""What recording and replaying a graph need from the core."""

from libc.string cimport memcmp

from pyautograd._C.dispatch.apply cimport apply_many, created, settled
from pyautograd._C.dispatch.op cimport CONSTANT, DYNAMIC, RANDOM, VIEW, Op
from pyautograd._C.dispatch.writing cimport overwrite
from pyautograd._C.function.pynode cimport _FunctionBase
from pyautograd._C.graph.state cimport ThreadState, current
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as, number_array
from pyautograd._C.memory.array cimport (
    BORROWED, FOREIGN, NUMBER, Array, counter_of, storage_of, view_array, within_storage,
)
from pyautograd._C.memory.dtypes cimport code_of_numpy, dtype_of
from pyautograd._C.memory.layout cimport Layout, same_type
from pyautograd._C.memory.ndarrays cimport is_ndarray, share_ndarray

globals().update({"CONSTANT": CONSTANT, "DYNAMIC": DYNAMIC, "RANDOM": RANDOM, "VIEW": VIEW})


def apply(Op op not None, tuple operands not None, params):
    """Call an operator through dispatch."""
    for operand in operands:
        if not isinstance(operand, Tensor):
            raise TypeError(f"{op.name} expected a tensor, but got {type(operand).__name__}")
    return apply_many(op, operands, params)


def write(Tensor target not None, Tensor source not None, bint adopt):
    """Copy `source` into `target` through dispatch. See `overwrite` for `adopt`."""
    overwrite(target, source, adopt)


def without_ended_levels(Tensor tensor not None):
    """`tensor` without the wrappers of transforms that have ended."""
    return settled(tensor)


def describe(Tensor tensor not None):
    """Its shape, dtype, `requires_grad`, Layout, storage's serial number, and offset in bytes."""
    cdef Array array = tensor.array, storage = storage_of(array)
    return (
        array.layout.sizes(), dtype_of(array.layout.code), tensor.flags & REQUIRES_GRAD != 0,
        array.layout, storage.stamp >> 32, array.data - storage.data,
    )


def next_serial():
    """Serial numbers, which wrap at 2**32, are given to array headers in order of creation."""
    return number_array(0).stamp >> 32


def header_serial(Tensor tensor not None):
    """The serial number of the tensor's own array header."""
    return tensor.array.stamp >> 32


def is_number(Tensor tensor not None):
    """Whether it stands for a Python number."""
    return tensor.array.flags & NUMBER != 0


def is_borrowed(Tensor tensor not None):
    """Whether it stands for a plain ndarray operand."""
    return tensor.array.flags & BORROWED != 0


def foreign_owner(Tensor tensor not None):
    """The ndarray that lends its memory, or None if the memory is ours."""
    cdef Array storage = storage_of(tensor.array)
    return storage.owner if storage.flags & FOREIGN else None


def snapshot(Tensor tensor not None):
    """A dense copy without history, unseen by observers."""
    return new_tensor(copy_as(tensor.array, tensor.array.layout.code))


def fresh_copy(Tensor tensor not None):
    """A dense copy, as a factory would return it."""
    return created(copy_as(tensor.array, tensor.array.layout.code), None)


def same_values(Tensor first not None, Tensor second not None):
    """Whether the two have one shape and dtype, and the same bits in every element."""
    cdef Array left = first.array, right = second.array
    if not same_type(left.layout, right.layout):
        return False
    if not left.layout.contiguous:
        left = copy_as(left, left.layout.code)
    if not right.layout.contiguous:
        right = copy_as(right, right.layout.code)
    return memcmp(left.data, right.data, left.layout.size * left.layout.itemsize) == 0


def is_shareable(ndarray):
    """Whether a tensor can be made over the memory of `ndarray`."""
    dtype = ndarray.dtype
    return dtype.isnative and code_of_numpy(dtype) >= 0 and not hasattr(ndarray, "mask")


def share(ndarray, bint borrowed):
    """A tensor over `ndarray`, as a plain operand or as from `from_numpy`, unseen by observers."""
    if not is_ndarray(ndarray):
        raise TypeError(f"expected an ndarray, but got {type(ndarray).__name__}")
    return new_tensor(share_ndarray(ndarray, BORROWED if borrowed else 0))


def alias(Tensor tensor not None):
    """Another tensor over the same array, without history, unseen by observers."""
    return new_tensor(tensor.array)


def view_at(Layout layout not None, Py_ssize_t offset, bint borrowed, Tensor source not None):
    """The view that starts `offset` bytes into `source`, as `share` would give it."""
    if not within_storage(source.array, offset, layout):
        raise RuntimeError("this view reaches beyond the memory of its source")
    cdef Array array = view_array(source.array, source.array.data + offset, layout)
    if not borrowed:
        array.flags &= ~BORROWED
    return new_tensor(array)


def dtype_code(Tensor tensor not None):
    """The params of a cast to this tensor's dtype."""
    return tensor.array.layout.code


def keywords_of(ctx):
    """The names of the last arguments of a Function's call, if they go by keyword."""
    return (<_FunctionBase>ctx).keywords if isinstance(ctx, _FunctionBase) else None


def doomed_operands(Op op not None, tuple operands not None):
    """The positions of the operands that `op` may save and its result is about to overwrite."""
    cdef ThreadState state = current()
    if state.doomed == NULL or not op.saves[0] | op.saves[1] | op.saves[2]:
        return ()
    return tuple([
        position for position, operand in enumerate(operands)
        if counter_of((<Tensor?>operand).array) == state.doomed
    ])
