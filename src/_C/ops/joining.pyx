"""Joining tensors along a dimension, and cutting them apart. Each is the other's transpose."""

cimport cython

from pyautograd._C.dispatch.apply cimport apply_many
from pyautograd._C.dispatch.conform cimport cast, zeros_for
from pyautograd._C.dispatch.op cimport JOINT, LINEAR, VIEW, Op, OpNode
from pyautograd._C.dispatch.operands cimport as_size, as_tensor_operand, wrap_dim
from pyautograd._C.dispatch.restride cimport select_along, slice_along
from pyautograd._C.graph.node cimport output_layout
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.kernels.copy cimport copy_into
from pyautograd._C.memory.array cimport Array, new_array, view_array
from pyautograd._C.memory.dtypes cimport promote
from pyautograd._C.memory.layout cimport (
    MAX_DIMS, Layout, check_ndim, dense_layout, same_shape, strided_layout,
)

from pyautograd._C.dispatch.export import export


cdef int from_left(Layout layout, object negative_dim) except -1:
    cdef int dim = layout.ndim + <int>negative_dim
    if not 0 <= dim < layout.ndim:
        raise IndexError(f"dimension {negative_dim} is out of range for shape {layout.describe()}")
    return dim


cdef Layout resized(Layout layout, int dim, Py_ssize_t size):
    """`layout` with its strides, but `size` positions along `dim`; for -1, without `dim`."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef int ndim = 0, each
    for each in range(layout.ndim):
        if each != dim or size >= 0:
            shape[ndim] = size if each == dim else layout.shape[each]
            strides[ndim] = layout.strides[each]
            ndim += 1
    return strided_layout(layout.code, ndim, shape, strides)


cdef int copy_part(
    Array whole, Py_ssize_t offset, Layout slot, Array part, Py_ssize_t index
) except -1:
    if not same_shape(slot, part.layout):
        raise RuntimeError(
            f"Sizes of tensors must match to be joined: expected {slot.describe()}, but got "
            f"{part.layout.describe()} for tensor number {index} in the list"
        )
    return copy_into(view_array(whole, whole.data + offset, slot), part)


@cython.final
cdef class Cat(Op):
    """Params: the dimension, as a negative number."""

    cdef object run_many(self, tuple arrays, object params):
        cdef Layout first = (<Array>arrays[0]).layout
        cdef int dim = from_left(first, params), each
        cdef Py_ssize_t shape[MAX_DIMS]
        cdef Py_ssize_t start = 0, index, size
        cdef Array part
        for each in range(first.ndim):
            shape[each] = 0 if each == dim else first.shape[each]
        for part in arrays:
            if part.layout.ndim != first.ndim:
                raise RuntimeError(
                    f"Tensors must have same number of dimensions: got {first.ndim} and "
                    f"{part.layout.ndim}"
                )
            shape[dim] = min(shape[dim] + part.layout.shape[dim], 1LL << 62)
        cdef Array whole = new_array(dense_layout(first.code, first.ndim, shape))
        for index, part in enumerate(arrays):
            size = part.layout.shape[dim]
            slot = resized(whole.layout, dim, size)
            copy_part(whole, start * whole.layout.strides[dim], slot, part, index)
            start += size
        return whole

    cdef tuple pull_all(self, OpNode call, tuple grads, bytes needed):
        cdef Tensor grad = grads[0]
        cdef int dim = from_left(grad.array.layout, call.params), index
        cdef Py_ssize_t start = 0, size
        cdef list pulled = []
        for index in range(len(needed)):
            size = call.input_layout(index).shape[dim]
            pulled.append(slice_along(grad, dim, start, size) if needed[index] else None)
            start += size
        return tuple(pulled)


@cython.final
cdef class Stack(Op):
    """Params: the new dimension, as a negative number."""

    cdef object run_many(self, tuple arrays, object params):
        cdef Layout first = (<Array>arrays[0]).layout
        cdef int dim = first.ndim + 1 + <int>params, each
        cdef Py_ssize_t shape[MAX_DIMS + 1]
        cdef Py_ssize_t index
        check_ndim(first.ndim + 1)
        for each in range(first.ndim + 1):
            shape[each] = len(arrays) if each == dim else first.shape[each - (each > dim >= 0)]
        cdef Array whole = new_array(dense_layout(first.code, first.ndim + 1, shape))
        cdef Layout slot = resized(whole.layout, from_left(whole.layout, params), -1)
        for index in range(len(arrays)):
            copy_part(whole, index * whole.layout.strides[dim], slot, arrays[index], index)
        return whole

    cdef tuple pull_all(self, OpNode call, tuple grads, bytes needed):
        cdef Tensor grad = grads[0]
        cdef int dim = from_left(grad.array.layout, call.params)
        return tuple([
            select_along(grad, dim, index) if needed[index] else None
            for index in range(len(needed))
        ])


cdef tuple filled(OpNode call, tuple grads):
    return tuple([
        zeros_for(output_layout(call, number)) if grad is None else grad
        for number, grad in enumerate(grads)
    ])


@cython.final
cdef class Split(Op):
    """Params: the dimension, as a negative number, and the sizes."""

    cdef object run_many(self, tuple arrays, object params):
        cdef Array whole = arrays[0]
        cdef int dim = from_left(whole.layout, params[0])
        cdef Py_ssize_t start = 0, size
        cdef list parts = []
        if min(params[1], default=0) < 0 or sum(params[1]) != whole.layout.shape[dim]:
            raise RuntimeError(
                f"split sizes {list(params[1])} must not be negative, and must sum to "
                f"{whole.layout.shape[dim]}, the size of dimension {dim}"
            )
        for size in params[1]:
            slot = resized(whole.layout, dim, size)
            parts.append(view_array(whole, whole.data + start * whole.layout.strides[dim], slot))
            start += size
        return tuple(parts)

    cdef tuple pull_all(self, OpNode call, tuple grads, bytes needed):
        return (apply_many(CAT, filled(call, grads), call.params[0]),)


@cython.final
cdef class Unbind(Op):
    """Params: the dimension, as a negative number."""

    cdef object run_many(self, tuple arrays, object params):
        cdef Array whole = arrays[0]
        cdef int dim = from_left(whole.layout, params)
        cdef Layout slot = resized(whole.layout, dim, -1)
        cdef Py_ssize_t index
        cdef list parts = [None] * whole.layout.shape[dim]
        for index in range(len(parts)):
            parts[index] = view_array(whole, whole.data + index * whole.layout.strides[dim], slot)
        return tuple(parts)

    cdef tuple pull_all(self, OpNode call, tuple grads, bytes needed):
        return (apply_many(STACK, filled(call, grads), call.params),)


cdef Op CAT = Cat().define("cat", "CatBackward0", LINEAR | JOINT)
cdef Op STACK = Stack().define("stack", "StackBackward0", LINEAR | JOINT)
cdef Op SPLIT = Split().define("split", "SplitBackward0", VIEW | LINEAR | JOINT)
cdef Op UNBIND = Unbind().define("unbind", "UnbindBackward0", VIEW | LINEAR | JOINT)


cdef tuple promoted(object tensors, str user):
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{user} expected a list of tensors, but got {type(tensors).__name__}")
    cdef tuple parts = tuple([
        each if isinstance(each, Tensor) else as_tensor_operand(each, f"{user}, at position {i},")
        for i, each in enumerate(tensors)
    ])
    cdef Tensor part
    if not parts:
        raise (ValueError if user == "cat" else RuntimeError)(
            f"{user} expects a non-empty list of tensors"
        )
    cdef int code = (<Tensor>parts[0]).array.layout.code
    cdef bint mixed = False
    for part in parts:
        mixed |= part.array.layout.code != code
        code = promote(code, part.array.layout.code)
    return tuple([cast(part, code) for part in parts]) if mixed else parts


cdef inline bint is_placeholder(Tensor tensor) noexcept:
    return tensor.array.layout.ndim == 1 and tensor.array.layout.size == 0


@export(aliases=["concat", "concatenate"])
def cat(tensors, dim=0):
    """Join tensors along an existing dimension. One of shape (0,) fits anywhere."""
    cdef tuple parts = promoted(tensors, "cat")
    cdef Tensor part
    cdef int ndim = 0
    for part in parts:
        if part.array.layout.ndim == 0:
            raise RuntimeError("a zero-dimensional tensor cannot be concatenated; use stack")
        ndim = max(ndim, part.array.layout.ndim)
    if ndim > 1:
        parts = tuple([part for part in parts if not is_placeholder(part)])
    return apply_many(CAT, parts, wrap_dim(dim, ndim) - ndim)


@export()
def stack(tensors, dim=0):
    """Join tensors of one shape along a new dimension."""
    cdef tuple parts = promoted(tensors, "stack")
    cdef int ndim = (<Tensor>parts[0]).array.layout.ndim + 1
    return apply_many(STACK, parts, wrap_dim(dim, ndim) - ndim)


cdef int cut_dim(Layout layout, object dim, str user) except -1:
    if layout.ndim == 0:
        raise (IndexError if user == "unbind" else RuntimeError)(
            f"{user} expects at least a 1-dimensional tensor"
        )
    return wrap_dim(dim, layout.ndim)


@export(method=True)
def unbind(Tensor input not None, dim=0):
    """A view of each position along `dim`."""
    cdef Layout layout = input.array.layout
    return apply_many(UNBIND, (input,), cut_dim(layout, dim, "unbind") - layout.ndim)


@export(method=True)
def split(Tensor tensor not None, split_size_or_sections=None, dim=0, *, split_size=None):
    """Views of consecutive parts: of the given sizes, or of one size except perhaps the last."""
    cdef Layout layout = tensor.array.layout
    cdef int along = cut_dim(layout, dim, "split")
    cdef Py_ssize_t length = layout.shape[along], size
    sizes = split_size_or_sections if split_size is None else split_size
    if isinstance(sizes, (list, tuple)):
        sizes = tuple([as_size(each) for each in sizes])
    else:
        size = as_size(sizes)
        if size < 0 or size == 0 < length:
            raise RuntimeError(f"split needs a positive size for a dimension of size {length}")
        sizes = (0,)
        if length:
            sizes = (size,) * (length // size) + (length % size,) * (length % size > 0)
    return apply_many(SPLIT, (tensor,), (along - layout.ndim, sizes))


@export(method=True)
def chunk(Tensor input not None, chunks, dim=0):
    """Views of at most `chunks` consecutive parts of one size, except perhaps the last."""
    cdef Layout layout = input.array.layout
    cdef Py_ssize_t length = layout.shape[cut_dim(layout, dim, "chunk")], count = as_size(chunks)
    if count < 1:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, but got {count}")
    return split(input, (length - 1) // count + 1 if length else [0] * count, dim)
