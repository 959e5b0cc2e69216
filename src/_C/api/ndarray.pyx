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

cdef enum:  # how an operand counts in promotion: a dtype code, or one of these
    WEAK_INT = DTYPE_COUNT
    WEAK_FLOAT, WEAK_COMPLEX, KIND_COUNT, OTHER

cdef enum:  # Ufunc.plans, apart from dtype codes
    UNPLANNED = -1
    NO_OPERATOR = -2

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


# Ufuncs and Python's operators

cdef inline Tensor operand(object value, int* kind):
    """The common operands, as tensors. For any other, None and the kind OTHER."""
    cdef Tensor tensor = None
    cdef int overflow = 0
    if type(value) is ndarray:
        kind[0] = (<ndarray>value).tensor.array.layout.dtype_code
        return (<ndarray>value).tensor
    if type(value) is float:
        kind[0] = WEAK_FLOAT
        return number_tensor(value)
    if type(value) is int:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        kind[0] = OTHER if overflow else WEAK_INT
        return None if overflow else number_tensor(value)
    if type(value) is real_ndarray:
        tensor = borrowed(value)
    elif type(value) is float64 or type(value) is bool or type(value) is complex:
        tensor = operand_or_none(value)
    elif isinstance(value, real_ndarray) and hasattr(type(value), "_is_stand_in"):
        tensor = borrowed(value)
    if tensor is None:
        kind[0] = OTHER
    else:
        kind[0] = WEAK_COMPLEX if type(value) is complex else tensor.array.layout.dtype_code
    return tensor


cdef inline bint fits(Tensor number, int code) noexcept:
    """Whether an integer dtype holds this Python int."""
    cdef int64_t value = (<int64_t*>number.array.data)[0]
    cdef int bits = 8 * itemsize_of(code)
    if INT8 <= code <= INT64:
        return value >> (bits - 1) in (0, -1)
    return value >= 0 and value >> 1 >> (bits - 1) == 0


cdef inline Tensor in_dtype(Tensor tensor, int code):
    """A number is left as it is, for an operator takes it in the other operand's dtype."""
    if tensor.array.layout.dtype_code == code or tensor.array.flags & NUMBER:
        return tensor
    return cast(tensor, code)


cdef inline int check_broadcast(Layout first, Layout second) except -1:
    cdef int back
    cdef Py_ssize_t left, right
    for back in range(1, 1 + min(first.ndim, second.ndim) if first is not second else 0):
        left, right = first.shape[first.ndim - back], second.shape[second.ndim - back]
        if left != right and left != 1 and right != 1:
            raise ValueError(
                "operands could not be broadcast together with shapes "
                f"{as_tuple(first.ndim, first.shape)} {as_tuple(second.ndim, second.shape)}"
            )
    return 0


cdef bint is_squaring(object base, object exponent) except -1:
    """Whether NumPy's `**` would call `square`, which has another dtype for booleans."""
    return type(exponent) is int and exponent == 2 and type(base) is ndarray and not is_scalar(base)


@cython.final
cdef class Ufunc:
    """One of NumPy's ufuncs, on arrays. Creating it also routes the real one's calls to it.

    `operators` maps kinds of dtype, such as "fc", to the primitive that computes NumPy's loop for
    operands of one such dtype. Keywords and other dtypes take the slow path.
    """

    cdef void* call  # the vectorcall entry
    cdef readonly object ufunc
    cdef int arity
    cdef tuple operators  # by dtype code
    cdef Op on_doubles  # for float64 operands of one layout, which need no checks
    cdef bint is_power
    cdef bint is_matmul
    cdef signed char plans[KIND_COUNT][KIND_COUNT]  # the loop's dtype, by the operands' kinds

    def __cinit__(self, ufunc, dict operators not None):
        cdef int first, second
        cdef list by_code = [None] * DTYPE_COUNT
        for kinds, op in operators.items():
            for first in range(DTYPE_COUNT):
                if dtype_of(first).numpy.kind in kinds:
                    by_code[first] = <Op?>op
        self.call, self.ufunc, self.operators = <void*>call_ufunc, ufunc, tuple(by_code)
        self.arity = ufunc.nin
        self.is_power, self.is_matmul = ufunc is np.power, ufunc is np.matmul
        if not self.is_power and any([loop.startswith("dd-") for loop in ufunc.types]):
            self.on_doubles = by_code[FLOAT64]
        for first in range(KIND_COUNT):
            for second in range(KIND_COUNT):
                self.plans[first][second] = UNPLANNED
        UFUNCS[ufunc] = self

    def __getattr__(self, name):
        return slow.ufunc_member(self.ufunc, name)

    def __repr__(self):
        return repr(self.ufunc)

    def __reduce__(self):
        return self.ufunc.__name__

    cdef inline int loop_code(self, int first, int second) except -3:
        if first == OTHER or second == OTHER:
            return NO_OPERATOR
        if self.plans[first][second] == UNPLANNED:
            self.plan(first, second)
        return self.plans[first][second]

    cdef int plan(self, int first, int second) except -1:
        kinds = [dtype_of(each).numpy for each in range(DTYPE_COUNT)] + [int, float, complex]
        given = (kinds[first], kinds[second])[:self.arity] + (None,) * self.ufunc.nout
        loop = self.ufunc.resolve_dtypes(given)[:self.arity]
        cdef int code = code_of_numpy(loop[0]) if loop[0] == loop[self.arity - 1] else -1
        if code < 0 or self.operators[code] is None and not (self.is_matmul and code != BOOL):
            code = NO_OPERATOR
        self.plans[first][second] = code
        return 0

    cdef inline object unary(self, object value):
        cdef int kind, code
        cdef Tensor tensor = operand(value, &kind)
        code = self.loop_code(kind, 0)
        if code == NO_OPERATOR or tensor.array.flags & NUMBER:
            if (kind == WEAK_FLOAT or kind == WEAK_INT) and not current().modes:
                result = self.ufunc(value)
                if type(result) is float64:
                    return wrap(new_tensor(copy_as(number_tensor(float(result)).array, FLOAT64)), 1)
                return slow.as_result(result)
            return slow.call_ufunc(self, (value,))
        return computed(apply2(<Op>self.operators[code], in_dtype(tensor, code), None, None))

    cdef inline object binary(self, object left, object right, bint is_operator):
        if type(left) is ndarray and type(right) is ndarray and self.on_doubles is not None and (
            (<ndarray>left).tensor.array.layout is (<ndarray>right).tensor.array.layout
            and (<ndarray>left).tensor.array.layout.dtype_code == FLOAT64
        ):
            return computed(
                apply2(self.on_doubles, (<ndarray>left).tensor, (<ndarray>right).tensor, None)
            )
        return self.promoting(left, right, is_operator)

    cdef object promoting(self, object left, object right, bint is_operator):
        cdef int first_kind, second_kind
        cdef Tensor first = operand(left, &first_kind), second = operand(right, &second_kind)
        cdef int code = self.loop_code(first_kind, second_kind)
        if code == NO_OPERATOR or first.array.flags & second.array.flags & NUMBER or (
            not is_inexact(code) and (
                first_kind == WEAK_INT and not fits(first, code)
                or second_kind == WEAK_INT and not fits(second, code)
            )
        ):
            if is_operator and slow.defers_to(self.ufunc, left, right):
                return NotImplemented
            return slow.call_ufunc(self, (left, right))
        if first_kind != code:
            if first_kind == BOOL and self.is_power and is_operator and is_squaring(left, right):
                return UFUNCS[np.square](left)
            first = in_dtype(first, code)
        if second_kind != code:
            second = in_dtype(second, code)
        if self.is_matmul:
            return computed(product(first, second))
        check_broadcast(first.array.layout, second.array.layout)
        if self.is_power and is_inexact(code):
            return computed(power(first, second))
        return computed(apply2(<Op>self.operators[code], first, second, None))

    cdef object in_place(self, ndarray target, object other):
        if target.is_scalar:
            return self.binary(target, other, True)
        cdef Layout layout = target.tensor.array.layout
        cdef int kind
        cdef Tensor second = operand(other, &kind)
        if (
            self.loop_code(layout.dtype_code, kind) != layout.dtype_code or self.is_power
            or self.is_matmul
            or kind == WEAK_INT
            and not (is_inexact(layout.dtype_code) or fits(second, layout.dtype_code))
            or not broadcasts_to(second.array.layout, layout)
        ):
            return slow.store(target, self.binary(target, other, False), self.ufunc)
        check_target(target, second)
        update(
            <Op>self.operators[layout.dtype_code], target.tensor,
            in_dtype(second, layout.dtype_code)
        )
        return target


cdef Tensor product(Tensor first, Tensor second):
    try:
        return matrix_product(first, second)
    except RuntimeError as error:
        raise ValueError(*error.args) from None


cdef object call_ufunc(Ufunc self, PyObject** args, size_t flagged_count, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count), i
    if keywords == NULL and count == self.arity == 1:
        return self.unary(<object>args[0])
    if keywords == NULL and count == self.arity == 2:
        return self.binary(<object>args[0], <object>args[1], False)
    named = {} if keywords == NULL else {
        name: <object>args[count + i] for i, name in enumerate(<tuple>keywords)
    }
    return slow.call_with_keywords(self.ufunc, [<object>args[i] for i in range(count)], named)


UFUNCS = {}  # ours, by NumPy's
cdef Ufunc ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MATMUL, NEGATIVE
cdef tuple COMPARISONS


def connect(slow_paths):
    """Take the slow paths, and the Ufuncs behind the compiled operators, which must exist."""
    global slow, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MATMUL, NEGATIVE, COMPARISONS
    slow = slow_paths
    ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MATMUL, NEGATIVE = map(UFUNCS.__getitem__, (
        np.add, np.subtract, np.multiply, np.divide, np.power, np.matmul, np.negative
    ))
    COMPARISONS = tuple(map(UFUNCS.__getitem__, (  # in the order of Py_LT to Py_GE
        np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal
    )))


def operate(Ufunc ufunc not None, left, right):
    """A binary operator, which may return NotImplemented."""
    return ufunc.binary(left, right, True)


def operate_in_place(Ufunc ufunc not None, ndarray target not None, other):
    """An augmented assignment."""
    return ufunc.in_place(target, other)


# The commonest calls of functions

cdef Tensor float_tensor(object value, int* code):
    """The tensor of an array of the real float dtype `code`, which the first one sets; or None."""
    if type(value) is not ndarray:
        return None
    cdef int own = (<ndarray>value).tensor.array.layout.dtype_code
    if code[0] < 0 and is_inexact(own) and not is_complex(own):
        code[0] = own
    return (<ndarray>value).tensor if own == code[0] else None


cdef list float_tensors(object items, bint takes_numbers):
    """The tensors of a list of such arrays, among which float64 ones may have numbers; or None."""
    if type(items) is not list and type(items) is not tuple:
        return None
    cdef int code = -1
    cdef Py_ssize_t position
    cdef list tensors = [float_tensor(item, &code) for item in items]
    for position in range(len(tensors)):
        if tensors[position] is None:
            item = items[position]
            if not takes_numbers or code != FLOAT64 or type(item) not in (float, int):
                return None
            tensors[position] = number_tensor(float(item))
    return tensors or None


cdef object stacked_rows(object stack, object rows):
    """The array of a list of equally long lists that `float_tensors` takes, or None."""
    if type(rows) not in (list, tuple) or not rows:
        return None
    cdef list items = []
    for row in rows:
        if type(row) not in (list, tuple) or len(row) != len(rows[0]):
            return None
        items.extend(row)
    items = float_tensors(items, True)
    if items is None or any([(<Tensor>item).array.layout.ndim for item in items]):
        return None
    return wrap(unshared(stack(items).reshape(len(rows), len(rows[0]))), False)


@cython.final
cdef class Shortcut:
    """`general`, a function of arrays, but calls that fit `form` go straight to `operator`.

    `form` has a letter for each argument, of which the first `required` must be given: "a" a float
    array with dimensions, "m" one with at most two, "n" a float array or number, "b" a boolean
    array, "l" a list of float arrays, "e" one that may also hold numbers or rows, "x" an axis,
    which may be a keyword, and "s" a size or a tuple of them. If the operator fails, `general` says
    why.
    """

    cdef void* call  # the vectorcall entry
    cdef object general, operator
    cdef bytes form
    cdef Py_ssize_t required
    cdef bint gives_scalars, takes_axis, takes_rows, takes_only_sizes
    cdef dict __dict__

    def __cinit__(self, general, operator, str form not None, required, gives_scalars):
        self.call, self.general, self.operator = <void*>call_shortcut, general, operator
        self.form, self.required, self.gives_scalars = form.encode(), required, gives_scalars
        self.takes_axis, self.takes_rows = form[1:] == "x", form == "e"
        self.takes_only_sizes = form == "s"

    def __get__(self, instance, owner):
        return self if instance is None else MethodType(self, instance)

    def __repr__(self):
        return repr(self.general)

    def __reduce__(self):
        return self.__name__

    cdef list operands(self, PyObject** args, Py_ssize_t count):
        cdef int code = -1
        cdef char letter
        cdef list operands = PyList_New(count)
        cdef Py_ssize_t position
        for position in range(count):
            value, letter = <object>args[position], (<char*>self.form)[position]
            if letter == c"x" or letter == c"s":
                if type(value) is not int and not (letter == c"s" and type(value) is tuple):
                    return None
            elif letter == c"l" or letter == c"e":
                value = float_tensors(value, letter == c"e")
                code = FLOAT64
            elif letter == c"b":
                value = (<ndarray>value).tensor if type(value) is ndarray else None
                if value is not None and (<Tensor>value).array.layout.dtype_code != BOOL:
                    return None
            elif letter != c"n" or type(value) not in (float, int):
                value = float_tensor(value, &code)
                if value is not None and letter != c"n" and not (
                    0 < (<Tensor>value).array.layout.ndim <= (2 if letter == c"m" else MAX_NESTING)
                ):
                    return None
            if value is None:
                return None
            Py_INCREF(value)
            PyList_SET_ITEM(operands, position, value)
        return operands if code >= 0 or self.takes_only_sizes else None


cdef object call_shortcut(Shortcut self, PyObject** args, size_t flagged_count, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    cdef list operands = None
    if keywords == NULL:
        if self.required <= count <= len(self.form):
            operands = self.operands(args, count)
            if operands is None and self.takes_rows:
                result = stacked_rows(self.operator, <object>args[0])
                if result is not None:
                    return result
    elif count == 1 and self.takes_axis and len(<tuple>keywords) == 1 and (
        <str>(<tuple>keywords)[0] == "axis"
    ):
        operands = self.operands(args, 2)
    if operands is not None:
        try:
            result = PyObject_Vectorcall(
                self.operator, PySequence_Fast_ITEMS(operands), len(operands), NULL
            )
        except (RuntimeError, ValueError, TypeError, IndexError):
            pass
        else:
            if isinstance(result, tuple):
                return tuple.__new__(type(result), [computed(each) for each in result])
            return wrap(result, self.gives_scalars and (<Tensor>result).array.layout.ndim == 0)
    return PyObject_Vectorcall(self.general, args, flagged_count, keywords)


# Indexing

cdef struct KeyTraits:
    bint has_ellipsis
    bint copies  # holds a 0-d array, which indexes as an integer does but never gives a view


cdef inline bint is_basic(object item) noexcept:
    return type(item) is int or type(item) is slice or item is None


cdef object index_of(object item, KeyTraits* traits):
    """One part of a key, as Tensor's indexing must get it to do what NumPy's does."""
    cdef Tensor index = None
    if item is Ellipsis:
        if traits.has_ellipsis:
            raise IndexError("an index can only have a single ellipsis ('...')")
        traits.has_ellipsis = True
        return item
    if isinstance(item, bools):
        return bool(item)
    if type(item) is ndarray:
        index = (<ndarray>item).tensor
    elif isinstance(item, Tensor):
        index = <Tensor>item
    elif type(item) is real_ndarray:
        index = borrowed(item)
    elif PyIndex_Check(item) and not isinstance(item, real_ndarray):
        return PyNumber_Index(item)
    if index is None:
        index = (<ndarray?>slow.as_index(item)).tensor
    traits.copies |= index.array.layout.ndim == 0 and not is_scalar(item)
    return cast(index, INT64) if index.array.layout.dtype_code == UINT8 else index


cdef object tensor_key(object key, KeyTraits* traits):
    traits.has_ellipsis = traits.copies = False
    if not isinstance(key, tuple):
        return key if is_basic(key) else index_of(key, traits)
    for item in key:
        if not is_basic(item):
            break
    else:
        return key
    cdef list items = [item if is_basic(item) else index_of(item, traits) for item in key]
    cdef bint has_array = False, after_advanced = False, advanced
    cdef int runs = 0
    for item in items:
        advanced = not (type(item) is slice or item is None or item is Ellipsis)
        runs += advanced and not after_advanced
        after_advanced = advanced
        has_array |= type(item) is bool or isinstance(item, Tensor) and (
            (<Tensor>item).array.layout.ndim > 0 or (<Tensor>item).array.layout.dtype_code == BOOL
        )
    # NumPy counts integers too among the indices that, if they are apart, go first in the result.
    # A leading True is one more such index, and selects nothing away.
    return (True, *items) if has_array and runs > 1 else tuple(items)


cdef bint holds_tensor(object key) except -1:
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, Tensor):
            return True
    return False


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
