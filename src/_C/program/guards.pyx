"""What a recording depends on, and undoing a run that has turned out not to fit it."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize

from numpy import ndarray

from pyautograd._C.graph.history cimport replace_history, requires_grad
from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.state cimport INFERENCE_MODE, ThreadState, current
from pyautograd._C.graph.tensor cimport WRAPPED, Tensor
from pyautograd._C.kernels.copy cimport copy_as, copy_into
from pyautograd._C.memory.array cimport INFERENCE, READ_ONLY, Array, counter_of
from pyautograd._C.memory.dtypes cimport default_float
from pyautograd._C.memory.layout cimport Layout

from pyautograd._C.program.access import is_shareable, share


class GuardFailure(Exception):
    """A run has met another value or shape than the one that Python saw while recording."""


cdef bytes describe_tensors(ThreadState state, tuple tensors):
    cdef Py_ssize_t count = 1
    cdef Tensor tensor
    cdef Layout layout
    cdef int dim
    for each in tensors:
        count += 1 + 2 * (<Tensor?>each).array.layout.ndim
    cdef bytes description = PyBytes_FromStringAndSize(NULL, count * sizeof(Py_ssize_t))
    cdef Py_ssize_t* word = <Py_ssize_t*>PyBytes_AS_STRING(description)
    word[0] = default_float() << 16 | state.modes << 1 | (state.grad_enabled != 0)
    for tensor in tensors:
        layout = tensor.array.layout
        word[1] = layout.ndim << 16 | layout.code << 8 | (
            (tensor.flags & WRAPPED != 0) << 2 | (tensor.array.flags & INFERENCE != 0) << 1
        )
        for dim in range(layout.ndim):
            word[2 + 2 * dim] = layout.shape[dim]
            word[3 + 2 * dim] = layout.strides[dim] if layout.shape[dim] > 1 else 0
        word[1] |= requires_grad(tensor) != 0
        word += 1 + 2 * layout.ndim
    return description


def describe(tuple tensors not None):
    """Their dtypes, shapes, strides and `requires_grad`, and the thread's modes, as a key."""
    return describe_tensors(current(), tensors)


def split_flat(tuple arguments not None):
    """The key and the tensors of a call with a few distinct arrays and simple values, or None."""
    cdef Py_ssize_t index, earlier
    cdef bint only_tensors = True
    if len(arguments) > 32:
        return None
    for index in range(len(arguments)):
        kind = type(arguments[index])
        only_tensors &= kind is Tensor
        for earlier in range(index if kind is Tensor or kind is ndarray else 0):
            if arguments[earlier] is arguments[index]:
                return None
    if only_tensors:
        return describe_tensors(current(), arguments), arguments
    cdef list tensors = [], parts = []
    for argument in arguments:
        kind = type(argument)
        parts.append(kind)
        if kind is Tensor:
            tensors.append(argument)
        elif kind is ndarray and is_shareable(argument):
            tensors.append(share(argument, True))
        elif kind is float:
            parts.append(argument if argument and argument == argument else repr(argument))
        elif kind is int or kind is bool or kind is str or argument is None:
            parts.append(argument)
        else:
            return None
    arguments = tuple(tensors)
    parts.append(describe_tensors(current(), arguments))
    return tuple(parts), arguments


def is_watched():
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
            self.array, self.values = tensor.array, copy_as(tensor.array, tensor.array.layout.code)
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
