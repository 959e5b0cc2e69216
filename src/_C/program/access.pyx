"""What recording, guarding and replaying a graph need from the core."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.dict cimport PyDict_GetItemWithError, PyDict_Next
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.weakref cimport PyWeakref_NewRef
from libc.stdint cimport uint32_t
from libc.string cimport memcmp, memset

from numpy import generic as numpy_scalar
from numpy import ndarray as ndarray_type

from pyautograd._C.dispatch.apply cimport apply_many, as_results, created, unwrap_dead
from pyautograd._C.dispatch.inplace cimport overwrite
from pyautograd._C.dispatch.op cimport CONSTANT, DYNAMIC, RANDOM, VIEW, Op
from pyautograd._C.function.pynode cimport _FunctionBase
from pyautograd._C.graph.history cimport replace_history, requires_grad
from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.saved cimport SavedVariable, memory_flags
from pyautograd._C.graph.state cimport INFERENCE_MODE, OBSERVED, SAVE_HOOKS, ThreadState, current
from pyautograd._C.graph.tensor cimport REQUIRES_GRAD, WRAPPED, Tensor, new_tensor
from pyautograd._C.kernels.copy cimport copy_as, copy_into, number_array
from pyautograd._C.memory.array cimport (
    BORROWED, FOREIGN, INFERENCE, KEEPS_SAVES, NUMBER, READ_ONLY, VOLATILE, Array, counter_of,
    storage_of, view_array, within_storage,
)
from pyautograd._C.memory.dtypes cimport code_of_numpy, default_float, dtype_of
from pyautograd._C.memory.layout cimport Layout, refuse_meta, same_type
from pyautograd._C.memory.ndarrays cimport is_ndarray, share_ndarray

include "tape.pxi"

globals().update({"CONSTANT": CONSTANT, "DYNAMIC": DYNAMIC, "RANDOM": RANDOM})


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
    return unwrap_dead(tensor)


def describe(Tensor tensor not None):
    """Its shape, dtype, `requires_grad`, Layout, storage's serial number, and offset in bytes."""
    cdef Array array = tensor.array, storage = storage_of(array)
    return (
        array.layout.sizes(), dtype_of(array.layout.dtype_code), tensor.flags & REQUIRES_GRAD != 0,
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


def is_dense(Layout layout not None):
    """Whether the elements lie in C order, without gaps."""
    return layout.contiguous


def foreign_owner(Tensor tensor not None):
    """The ndarray that lends its memory, or None if the memory is ours."""
    cdef Array storage = storage_of(tensor.array)
    return storage.owner if storage.flags & FOREIGN else None


def snapshot(Tensor tensor not None):
    """A dense copy without history, unseen by observers."""
    return new_tensor(copy_as(tensor.array, tensor.array.layout.dtype_code))


def fresh_copy(Tensor tensor not None):
    """A dense copy, as a factory would return it."""
    return created(copy_as(tensor.array, tensor.array.layout.dtype_code), None)


def same_values(Tensor first not None, Tensor second not None):
    """Whether the two have one shape and dtype, and the same bits in every element."""
    cdef Array left = first.array, right = second.array
    if not same_type(left.layout, right.layout):
        return False
    if left.layout.is_meta:
        refuse_meta()
    if not left.layout.contiguous:
        left = copy_as(left, left.layout.dtype_code)
    if not right.layout.contiguous:
        right = copy_as(right, right.layout.dtype_code)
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
    return tensor.array.layout.dtype_code


def keywords_of(ctx):
    """The names of the last arguments of a Function's call, if they go by keyword."""
    return (<_FunctionBase>ctx).keywords if isinstance(ctx, _FunctionBase) else None


def doomed_operands(Op op not None, tuple operands not None):
    """The positions of the operands that `op` may save and its result is about to overwrite."""
    cdef ThreadState state = current()
    if state.inplace_target == NULL or not op.saves[0] | op.saves[1] | op.saves[2]:
        return ()
    return tuple([
        position for position, operand in enumerate(operands)
        if counter_of((<Tensor?>operand).array) == state.inplace_target
    ])


class GuardFailure(Exception):
    """A run has met another value or shape than the one that Python saw while recording."""


cdef inline Py_ssize_t word_for_modes(ThreadState state) noexcept:
    return default_float() << 16 | state.modes << 1 | (state.grad_enabled != 0)


cdef inline Py_ssize_t word_for(Tensor tensor) except -1:
    cdef bint needs_grad = requires_grad(tensor) != 0
    cdef Layout layout = tensor.array.layout
    return layout.ndim << 16 | layout.dtype_code << 8 | needs_grad | (
        (tensor.flags & WRAPPED != 0) << 2 | (tensor.array.flags & INFERENCE != 0) << 1
        | layout.is_meta << 3
    )


cdef inline Py_ssize_t stride_along(Layout layout, int dim) noexcept:
    return layout.strides[dim] if layout.shape[dim] > 1 else 0


cdef bytes signature_in(ThreadState state, tuple tensors):
    cdef Py_ssize_t count = 1
    cdef Tensor tensor
    cdef Layout layout
    cdef int dim
    for each in tensors:
        count += 1 + 2 * (<Tensor?>each).array.layout.ndim
    cdef bytes description = PyBytes_FromStringAndSize(NULL, count * sizeof(Py_ssize_t))
    cdef Py_ssize_t* word = <Py_ssize_t*>PyBytes_AS_STRING(description)
    word[0] = word_for_modes(state)
    for tensor in tensors:
        layout = tensor.array.layout
        for dim in range(layout.ndim):
            word[2 + 2 * dim], word[3 + 2 * dim] = layout.shape[dim], stride_along(layout, dim)
        word[1] = word_for(tensor)
        word += 1 + 2 * layout.ndim
    return description


cdef bint has_signature(ThreadState state, tuple tensors, bytes signature) except -1:
    """`signature` must be that of as many tensors."""
    cdef const Py_ssize_t* word = <Py_ssize_t*>PyBytes_AS_STRING(signature)
    cdef Tensor tensor
    cdef Layout layout
    cdef int dim
    if word[0] != word_for_modes(state):
        return False
    for tensor in tensors:
        if word[1] != word_for(tensor):
            return False
        layout = tensor.array.layout
        for dim in range(layout.ndim):
            if word[2] != layout.shape[dim] or word[3] != stride_along(layout, dim):
                return False
            word += 2
        word += 1
    return True


def signature_of(tuple tensors not None):
    """Their dtypes, shapes, strides and `requires_grad`, and the thread's modes, as a key."""
    return signature_in(current(), tensors)


def split_flat(tuple arguments not None):
    """The key and the tensors of a call with a few distinct arrays and simple values, or None."""
    cdef Py_ssize_t index, earlier
    cdef bint only_tensors = True
    if len(arguments) > 32:
        return None
    for index in range(len(arguments)):
        kind = type(arguments[index])
        only_tensors &= kind is Tensor
        for earlier in range(index if kind is Tensor or kind is ndarray_type else 0):
            if arguments[earlier] is arguments[index]:
                return None
    if only_tensors:
        return signature_in(current(), arguments), arguments
    cdef list tensors = [], parts = []
    for argument in arguments:
        kind = type(argument)
        parts.append(kind)
        if kind is Tensor:
            tensors.append(argument)
        elif kind is ndarray_type and is_shareable(argument):
            tensors.append(share(argument, True))
        elif kind is float:
            parts.append(argument if argument and argument == argument else repr(argument))
        elif kind is int or kind is bool or kind is str or argument is None:
            parts.append(argument)
        else:
            return None
    arguments = tuple(tensors)
    parts.append(signature_in(current(), arguments))
    return tuple(parts), arguments


def has_active_modes():
    """Whether a transform, forward-mode AD, an observer or saved-tensor hooks are in effect."""
    return current().modes & ~INFERENCE_MODE != 0


@cython.final
cdef class Checkpoint:
    """The history of a tensor and, if it is `written`, its values and version."""

    cdef Tensor tensor
    cdef Checkpoint base
    cdef Node node
    cdef int output_nr
    cdef unsigned int epoch
    cdef unsigned int flags
    cdef object hooks
    cdef Array array
    cdef Array values
    cdef object stamp

    def __cinit__(self, Tensor tensor not None, bint written):
        self.tensor, self.node, self.output_nr = tensor, tensor.node, tensor.output_nr
        self.epoch, self.flags = tensor.epoch, tensor.flags
        self.hooks = None if tensor.extras is None else tensor.extras.hooks
        if tensor.base is not None:
            self.base = Checkpoint(tensor.base, False)
        if written:
            self.array, self.values = tensor.array, copy_as(
                tensor.array, tensor.array.layout.dtype_code
            )
            self.stamp = (<Array>counter_of(tensor.array)).stamp

    def restore(self):
        cdef Tensor tensor = self.tensor
        if self.base is not None:
            self.base.restore()
        if tensor.node is not self.node and self.node is not None:
            replace_history(tensor, self.node, self.output_nr)  # which moves `retain_grad` back
        tensor.node, tensor.output_nr = self.node, self.output_nr
        tensor.epoch, tensor.flags = self.epoch, self.flags
        if tensor.extras is not None:
            tensor.extras.hooks = self.hooks
        if self.values is not None and not self.array.flags & READ_ONLY:
            copy_into(self.array, self.values)
            (<Array>counter_of(self.array)).stamp = self.stamp


include "state_guards.pxi"
include "call_monitor.pxi"
