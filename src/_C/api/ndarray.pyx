# distutils: extra_compile_args = -DCYTHON_USE_TYPE_SPECS=1
# cython: c_api_binop_methods=True
"""The hot paths of `pyautograd.numpy.ndarray`. See Note [Two dialects].

`pyautograd.numpy` imports this module, gives it the slow paths, and attaches the other members.
"""

cimport cython
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_Index
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t, uint32_t

import gc
from types import MethodType

import numpy as np

from pyautograd._C.dispatch.apply cimport apply2, unwrap_dead
from pyautograd._C.dispatch.inplace cimport overwrite, update
from pyautograd._C.dispatch.levels cimport bare, is_differentiated
from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.dispatch.operands cimport number_tensor, operand_or_none
from pyautograd._C.dispatch.sum_cast cimport cast, clone, sum_over
from pyautograd._C.dispatch.view_map cimport swap_dims
from pyautograd._C.graph.history cimport unlink_view
from pyautograd._C.graph.saved cimport keep_saves, make_volatile, memory_flags
from pyautograd._C.graph.state cimport OBSERVED, ThreadState, current, recording
from pyautograd._C.graph.tensor cimport (
    FUNCTION_VIEW, PLAIN_VIEW, REQUIRES_GRAD, SIBLING_VIEW, VIEW_KIND, WRAPPED, Handle, Tensor,
    new_tensor, tensor_in, tensors_in,
)
from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.memory.array cimport (
    BORROWED, EXPORTED, FOREIGN, NUMBER, READ_ONLY, VOLATILE, Array, counter_of, storage_of,
    view_array,
)
from pyautograd._C.memory.cpython cimport (
    act_as_function, allow_attributes, instance_size, reference_count, seal,
)
from pyautograd._C.memory.dtypes cimport (
    BOOL, DTYPE_COUNT, FLOAT64, INT64, INT8, UINT8, code_of_numpy, dtype_of, is_complex,
    is_inexact, itemsize_of,
)
from pyautograd._C.memory.layout cimport Layout, as_tuple, broadcasts_to
from pyautograd._C.memory.ndarrays cimport share_ndarray, to_ndarray
from pyautograd._C.ops.indexing cimport get_item, set_item
from pyautograd._C.ops.matmul cimport matrix_product
from pyautograd._C.ops.pointwise.core cimport power

from pyautograd._C.engine.task import survey
from pyautograd._C.function.apply import apply_function


cdef extern from "pyautograd/_C/api/ndarray.h":
    ctypedef struct HandleFields:
        pass
    object allocate_handle(object tensor, bint is_scalar)
    void install_handle_slots(object cls, void* exporter, void* constructor)
    void never_bind(object cls)

cdef extern from "Python.h":
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* keywords)

cdef enum:
    MAX_NESTING = 32
    LARGE_TARGET = 4096  # elements; below this, a recorded write may as well copy its target

cdef object real_ndarray = np.ndarray, float64 = np.float64, bools = (bool, np.bool_)
cdef object slow = None  # the module `pyautograd.numpy._slow_paths`


# Arrays and their tensors

cdef inline object wrap(Tensor tensor, bint is_scalar):
    keep_saves(tensor.array)
    return allocate_handle(tensor, is_scalar)


cdef inline object computed(Tensor tensor):
    """As in NumPy, a computed result of no dimensions is a scalar."""
    return wrap(tensor, tensor.array.layout.ndim == 0)


def array_of(Tensor tensor not None, bint scalar=False):
    """An array with the memory and the history of `tensor`, or a scalar if that is 0-d."""
    if tensor.flags & VIEW_KIND == SIBLING_VIEW:  # a write to one of several views is legal
        tensor.flags = tensor.flags & ~VIEW_KIND | PLAIN_VIEW
    return wrap(tensor, scalar and tensor.array.layout.ndim == 0)


def tensor_of(ndarray array not None):
    """The tensor that has the memory and the history of `array`."""
    return array.tensor


def rebind(ndarray array not None, ndarray other not None):
    """Make `array` stand for the memory and the history of `other`."""
    array.tensor = other.tensor


def is_writeable(ndarray array not None):
    return not (array.is_scalar or array.tensor.array.flags & READ_ONLY)


def forbid_writes(ndarray array not None):
    array.tensor.array.flags |= READ_ONLY


def is_scalar(value):
    """Whether `value` is an array that stands for one of NumPy's scalars."""
    return type(value) is ndarray and (<ndarray>value).is_scalar != 0


def has_derivative(value):
    """Whether `value` is an array or a tensor that is being differentiated."""
    value = tensor_in(value)
    return isinstance(value, Tensor) and is_differentiated(<Tensor>value) != 0


def is_followed(ndarray array not None):
    """`has_derivative`, but false for a value that has outlived its derivative. It may be slow."""
    cdef ThreadState state = current()
    if not is_differentiated(array.tensor):
        return False
    return state.modes != 0 or state.task is not None or survey([unwrap_dead(array.tensor)])[0]


cdef int find_arrays(object value, list found, int depth) except -1:
    if type(value) is ndarray:
        found.append(value)
    elif depth and (isinstance(value, (list, tuple)) or type(value) is dict):
        for item in (<dict>value).values() if type(value) is dict else value:
            find_arrays(item, found, depth - 1)
    return 0


cdef object arrays_for(object result, list given):
    """What a routine returned for the tensors of the arrays `given`, with arrays for tensors."""
    if not isinstance(result, Tensor):
        if not isinstance(result, (list, tuple)):
            return result
        items = [arrays_for(item, given) for item in result]
        if isinstance(result, list):
            return items
        return result._make(items) if hasattr(result, "_make") else tuple(items)
    cdef Tensor tensor = <Tensor>result
    cdef ndarray array, viewed = None
    for array in given:
        if array.tensor is tensor:
            return array
        if counter_of(array.tensor.array) == counter_of(tensor.array):
            viewed = array
    # A write must neither reach a scalar, nor bypass the backward of a Function.
    if tensor.flags & VIEW_KIND == FUNCTION_VIEW or viewed is not None and viewed.is_scalar:
        tensor, viewed = clone(tensor), None
    return array_of(tensor, viewed is None)


def call_with_tensors(routine, tuple args not None, dict kwargs=None):
    """Call a routine that is written for tensors on arrays, and return arrays.

    Arrays are also found in lists, tuples and dicts. A result that is an argument is that same
    array, a view is a view, and any other result of no dimensions is a scalar.
    """
    cdef list given = []
    find_arrays(args, given, MAX_NESTING)
    args = tensors_in(args, MAX_NESTING)
    try:
        if kwargs:
            find_arrays(kwargs, given, MAX_NESTING)
            result = routine(*args, **tensors_in(kwargs, MAX_NESTING))
        else:
            result = routine(*args)
    except RuntimeError as error:
        slow.raise_as_numpy(error)
    return arrays_for(result, given)


def apply_to_arrays(cls, tuple args not None, tuple keywords):
    """Apply a Function, which sees tensors. It gives arrays unless an argument is a Tensor."""
    cdef list given = []
    find_arrays(args, given, 1)
    result = apply_function(cls, tensors_in(args, 1), keywords)
    for arg in args:
        if isinstance(arg, Tensor):
            return result
    return arrays_for(result, given)


# Real ndarrays

cdef Array readable(Tensor tensor, str how):
    cdef ThreadState state = current()
    tensor = bare(unwrap_dead(tensor), "numpy" if how in (None, "values") else how)
    for observer in state.observers if state.modes & OBSERVED and how is not None else ():
        observer.read(tensor, how)
    return tensor.array


def values_of(ndarray array not None, str how="numpy"):
    """A read-only ndarray of the values, whether or not they have a derivative. Do not keep it.

    Observers hear `how`. With None they hear nothing, so only the layout may be looked at.
    """
    return to_ndarray(readable(array.tensor, how), False)


cdef object exported(ndarray array):
    """A real ndarray that shares the memory, and that may be kept and written to."""
    if is_followed(array):
        slow.refuse_conversion("Conversion to a real ndarray, or assignment into one,")
    cdef Array values = readable(array.tensor, "numpy")
    if array.is_scalar:
        return to_ndarray(copy_as(values, values.layout.dtype_code), True)
    make_volatile(values)
    values = view_array(values, values.data, values.layout)
    values.flags |= EXPORTED
    (<Array>values.owner).exports += 1
    return to_ndarray(values, True)


cdef bint is_shared(Array array) except -1:
    """Whether a real ndarray that the program can reach has the same memory."""
    cdef Array storage = storage_of(array)
    cdef PyObject* owner = <PyObject*>storage.owner
    if not storage.flags & FOREIGN:
        return (<Array>counter_of(array)).exports > 0
    while reference_count(owner) == 1 and isinstance(<object>owner, real_ndarray):
        base = (<object>owner).base
        if base is None:
            return False
        owner, base = <PyObject*>base, None  # the view keeps it alive
    return True


cdef inline int check_target(ndarray target, Tensor source) except -1:
    cdef Array array = target.tensor.array
    if target.is_scalar:
        raise TypeError("a scalar does not support item assignment; np.array(x) makes it an array")
    if array.flags & READ_ONLY:
        raise ValueError("assignment destination is read-only")
    if memory_flags(array) & VOLATILE and is_shared(array) and is_differentiated(source):
        gc.collect()  # the real ndarray may be garbage, as after a plot
        if is_shared(array):
            slow.refuse_shared_target()
    cdef Tensor whole = target.tensor if target.tensor.base is None else target.tensor.base
    if whole.flags & REQUIRES_GRAD and whole.node is None and recording(current()) and (
        whole.level is None or whole.level.active
    ):
        slow.refuse_leaf_target()
    return 0


def assign(ndarray target not None, ndarray source not None):
    """`target[...] = source`, casting unsafely."""
    check_target(target, source.tensor)
    try:
        overwrite(target.tensor, source.tensor, False)
    except RuntimeError as error:
        slow.raise_as_numpy(error)
    return target


cdef inline Tensor borrowed(object values):
    """A real ndarray as an operand, or None if tensors cannot share it."""
    if code_of_numpy(values.dtype) < 0:
        return None
    return new_tensor(share_ndarray(values, BORROWED | VOLATILE))


include "ndarray_ufuncs.pxi"
include "ndarray_shortcuts.pxi"
include "ndarray_keys.pxi"


# The class

cdef inline Tensor unshared(Tensor view):
    """A copy of a view that has just been taken, under that view's own node if it can be."""
    if current().modes or view.flags & WRAPPED:
        return clone(view)
    view.array = copy_as(view.array, view.array.layout.dtype_code)
    unlink_view(view)
    return view


cdef object summed(Tensor tensor, object axis, object keepdims, bint average):
    """The common sums and means, or None."""
    cdef Layout layout = tensor.array.layout
    cdef uint32_t reduced = (1ULL << layout.ndim) - 1
    if not (is_inexact(layout.dtype_code) and type(keepdims) is bool and layout.size):
        return None
    if axis is not None:
        if type(axis) is not int or not -layout.ndim <= axis < layout.ndim:
            return None
        reduced = 1U << <int>(~axis % layout.ndim)  # the last axis is the lowest bit
    return computed(sum_over(tensor, reduced, 0 if keepdims else reduced, average))


cdef dict with_keepdims(dict kwargs, object keepdims):
    return kwargs if keepdims is False else {**kwargs, "keepdims": keepdims}


@cython.final
cdef class ndarray(Handle):
    """An array with NumPy's meaning, through which derivatives pass."""

    cdef object __weakref__

    @property
    def shape(self):
        """The size of each dimension."""
        return as_tuple(self.tensor.array.layout.ndim, self.tensor.array.layout.shape)

    @shape.setter
    def shape(self, sizes):
        rebind(self, slow.with_shape(self, sizes))

    @property
    def strides(self):
        """How many bytes apart neighbours lie along each dimension."""
        return as_tuple(self.tensor.array.layout.ndim, self.tensor.array.layout.strides)

    @property
    def ndim(self):
        """The number of dimensions."""
        return self.tensor.array.layout.ndim

    @property
    def size(self):
        """The number of elements."""
        return self.tensor.array.layout.size

    @property
    def dtype(self):
        """The type of the elements."""
        return dtype_of(self.tensor.array.layout.dtype_code).numpy

    @property
    def T(self):
        """A view with the axes reversed."""
        if self.tensor.array.layout.ndim == 2:
            return wrap(swap_dims(self.tensor, 0, 1), False)
        return self if self.is_scalar else wrap(self.tensor.T, False)

    def sum(self, axis=None, *args, keepdims=False, **kwargs):
        """The sum of the elements, as `numpy.sum` has it."""
        total = None if args or kwargs else summed(self.tensor, axis, keepdims, False)
        if total is not None:
            return total
        return slow.sum(self, axis, *args, **with_keepdims(kwargs, keepdims))

    def mean(self, axis=None, *args, keepdims=False, **kwargs):
        """The mean of the elements, as `numpy.mean` has it."""
        total = None if args or kwargs else summed(self.tensor, axis, keepdims, True)
        if total is not None:
            return total
        return np.mean(self, axis, *args, **with_keepdims(kwargs, keepdims))

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        ours = UFUNCS.get(ufunc)
        if ours is None or kwargs or method != "__call__":
            return slow.array_ufunc(ufunc, method, inputs, kwargs)
        if len(inputs) == 1:
            return (<Ufunc?>ours).unary(inputs[0])
        return (<Ufunc?>ours).binary(inputs[0], inputs[1], False)

    def __len__(self):
        if self.tensor.array.layout.ndim == 0:
            raise TypeError("len() of unsized object")
        return self.tensor.array.layout.shape[0]

    def __getitem__(self, key):
        cdef KeyTraits traits
        cdef Tensor part = get_item(self.tensor, tensor_key(key, &traits))
        cdef bint is_element = part.array.layout.ndim == 0 and not traits.has_ellipsis
        if (is_element or traits.copies or self.is_scalar) and (
            counter_of(part.array) == counter_of(self.tensor.array)
        ):
            part = unshared(part)
        return wrap(part, is_element)

    def __setitem__(self, key, value):
        if self.is_scalar and type(key) is ndarray:
            rebind(self, slow.with_masked_write(self, key, value))
            return
        cdef KeyTraits traits
        cdef int kind, code = self.tensor.array.layout.dtype_code
        cdef Tensor values = operand(value, &kind)
        if kind != code and (
            kind == OTHER or not is_inexact(code)
            or is_complex(values.array.layout.dtype_code) and not is_complex(code)
        ):
            values = (<ndarray?>slow.as_assigned(value, dtype_of(code).numpy)).tensor
        check_target(self, values)
        key = tensor_key(key, &traits)
        try:
            if not (
                self.tensor.array.layout.size >= LARGE_TARGET and holds_tensor(key)
                and slow.write_few(self.tensor, key, values)
            ):
                set_item(self.tensor, key, values, False)
        except RuntimeError as error:
            slow.raise_as_numpy(error)

    def __delitem__(self, key):
        raise ValueError("cannot delete array elements")

    def __add__(left, right):
        return ADD.binary(left, right, True)

    def __sub__(left, right):
        return SUBTRACT.binary(left, right, True)

    def __mul__(left, right):
        return MULTIPLY.binary(left, right, True)

    def __truediv__(left, right):
        return DIVIDE.binary(left, right, True)

    def __pow__(left, right, modulus):
        return POWER.binary(left, right, True) if modulus is None else NotImplemented

    def __matmul__(left, right):
        return MATMUL.binary(left, right, True)

    def __iadd__(self, other):
        return ADD.in_place(self, other)

    def __isub__(self, other):
        return SUBTRACT.in_place(self, other)

    def __imul__(self, other):
        return MULTIPLY.in_place(self, other)

    def __itruediv__(self, other):
        return DIVIDE.in_place(self, other)

    def __neg__(self):
        return NEGATIVE.unary(self)

    def __richcmp__(self, other, int comparison):
        return (<Ufunc>COMPARISONS[comparison]).binary(self, other, True)


cdef object construct(object cls, tuple args, PyObject* keywords):
    return slow.construct(args, {} if keywords == NULL else <object>keywords)


assert instance_size(ndarray) == sizeof(HandleFields)
allow_attributes(ndarray)
setattr(ndarray, "__module__", "pyautograd.numpy")
seal(ndarray)
install_handle_slots(ndarray, <void*>exported, <void*>construct)

cdef Ufunc example = Ufunc(np.add, {})
act_as_function(Ufunc, example, &example.call)
never_bind(Ufunc)
allow_attributes(Ufunc)
setattr(Ufunc, "__module__", "pyautograd.numpy")
example = None
cdef Shortcut shortcut = Shortcut(None, None, "", 0, False)
act_as_function(Shortcut, shortcut, &shortcut.call)
shortcut = None
UFUNCS.clear()
