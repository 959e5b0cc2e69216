cimport cython
from cpython.object cimport PyObject, PyTypeObject

from pyautograd._C.graph.node cimport Node
from pyautograd._C.graph.state cimport Level
from pyautograd._C.memory.array cimport OWNS_DATA, READ_ONLY, UNALIGNED, Array
from pyautograd._C.memory.cpython cimport reference_count


cdef enum:  # Tensor.flags
    REQUIRES_GRAD = 1
    WRAPPED = 2  # belongs to a transform; see Note [Levels]
    RETAINS_GRAD = 4
    # How a view came about. Only a plain view's history can be rewritten; see Note [Views].
    VIEW_KIND = 7 << 3
    PLAIN_VIEW = 1 << 3
    NO_GRAD_VIEW = 2 << 3
    INFERENCE_VIEW = 3 << 3
    SIBLING_VIEW = 4 << 3
    FUNCTION_VIEW = 5 << 3
    LEAF_VIEW = 6 << 3
    NO_TANGENT = 64  # a view that does not share its base's tangent
    KEEPS_CLASS = 128  # of a subclass that operators pass on to their results


cdef class TensorExtras


# The order of the fields is repeated in tensor.h. The Python methods are in api/.
cdef class Tensor:
    cdef Array array        # never None; under vmap, the first example, for its shape and dtype
    cdef Tensor inner       # what a wrapper wraps
    cdef Level level
    cdef Node node
    cdef Tensor base        # the tensor whose memory a view shares, which is never a view
    cdef TensorExtras extras
    cdef PyObject* attributes
    cdef PyObject* weak_references
    cdef int output_nr
    cdef unsigned int epoch  # counts rewrites of a base's history; a view has the last it saw
    cdef unsigned int flags
    cdef bint in_slab       # its class cannot say, since `__class__` may be assigned


# A tangent. Those of a `dual_level` form a ring, so that leaving the level can drop them all.
@cython.final
cdef class Dual:
    cdef Tensor tangent
    cdef Level session      # the `dual_level`; None for a transform's wrapper
    cdef Tensor root        # the tensor of whose tangent this is a view, if any
    cdef size_t serial      # changes when a root's tangent is replaced; a view has the last it saw
    cdef PyObject* previous
    cdef PyObject* following


@cython.final
cdef class TensorExtras:
    cdef Tensor grad
    cdef object accumulator  # a weak reference to the leaf's AccumulateGrad
    cdef object hooks
    cdef object post_hooks
    cdef Dual dual


# Note [Two dialects]
# A `pyautograd.numpy.ndarray` is a handle: NumPy's face on a Tensor, which has the memory and the
# history. A handle is opened wherever it enters an operator, a Function or a transform, so rules,
# kernels, levels and observers only ever meet Tensors, and only the dialect's own entry points put
# a handle on a result. Converting either way records nothing. See also Note [Snapshots].
cdef class Handle:
    cdef Tensor tensor
    cdef bint is_scalar  # stands for one of NumPy's scalars, so its values never change


cdef inline bint is_handle(object value) noexcept:
    return (<PyObject*>value).ob_type.tp_base == <PyTypeObject*>Handle


cdef inline object tensor_in(object value):
    """The tensor of a handle, and anything else as it is."""
    return (<Handle>value).tensor if is_handle(value) else value


# Handles are looked for in lists, tuples and dicts too, to a limited `depth`.
cdef bint holds_handle(object value, int depth) except -1
cdef object tensors_in(object value, int depth)
cdef Tensor new_tensor(Array array)
cdef Tensor retyped(object cls, Tensor fresh)
cdef Tensor new_wrapper(Level level, Tensor inner, Array array)
cdef TensorExtras tensor_extras(Tensor tensor)
cdef Dual new_dual(Tensor tangent, Dual neighbour)
cdef void leave_ring(Dual dual) noexcept


cdef inline bint is_private(PyObject* tensor) noexcept:
    """Whether the caller's one reference is the only way to reach this dense, writable memory."""
    return (
        reference_count(tensor) == 1 and (<Tensor>tensor).flags == 0
        and reference_count(<PyObject*>(<Tensor>tensor).array) == 1
        and (<Tensor>tensor).array.flags & (OWNS_DATA | READ_ONLY | UNALIGNED) == OWNS_DATA
        and (<Tensor>tensor).array.layout.contiguous
        and (<Tensor>tensor).extras is None and (<Tensor>tensor).weak_references == NULL
    )
