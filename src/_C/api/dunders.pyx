# cython: c_api_binop_methods=True
"""The special methods of a tensor: Python's operators, and NumPy's protocols."""

cimport cython

from pyautograd._C.ops.pointwise import arithmetic, predicates

import numpy as np

from pyautograd._C.api.graft cimport graft
from pyautograd._C.dispatch.apply cimport apply2
from pyautograd._C.dispatch.export cimport Operator
from pyautograd._C.dispatch.inplace cimport update
from pyautograd._C.dispatch.op cimport Op
from pyautograd._C.dispatch.operands cimport as_operand, number_tensor, operand_or_none
from pyautograd._C.graph.tensor cimport Tensor
from pyautograd._C.memory.array cimport NUMBER
from pyautograd._C.memory.dtypes cimport dtype_of, is_inexact
from pyautograd._C.memory.ndarrays cimport is_ndarray
from pyautograd._C.ops.indexing cimport get_item, set_item
from pyautograd._C.ops.matmul cimport matrix_product
from pyautograd._C.ops.pointwise.core cimport power

from pyautograd._C import callbacks
from pyautograd._C.memory.foreign import has_own_protocols, refuse_matrix

cdef Op ADD = arithmetic.ADD, SUB = arithmetic.SUB, RSUB = arithmetic.RSUB, MUL = arithmetic.MUL
cdef Op DIV = arithmetic.DIV, FLOOR_DIVIDE = arithmetic.FLOOR_DIVIDE
cdef Op REMAINDER = arithmetic.REMAINDER, NEG = arithmetic.NEG, ABS = arithmetic.ABS
cdef Op AND = predicates.AND, OR = predicates.OR, XOR = predicates.XOR, NOT = predicates.NOT
cdef Op LEFT_SHIFT = predicates.LEFT_SHIFT, RIGHT_SHIFT = predicates.RIGHT_SHIFT
cdef object ndarray = np.ndarray
# In the order of Py_LT to Py_GE.
cdef tuple COMPARISONS = tuple([getattr(predicates, name) for name in "LT LE EQ NE GT GE".split()])


cdef inline Tensor operand(object value):
    """`value` as a tensor, or None to let it answer for the operator."""
    if type(value) is Tensor:
        return <Tensor>value
    if type(value) is float or type(value) is ndarray or not is_ndarray(value):
        return operand_or_none(value)
    return None if has_own_protocols(type(value)) else operand_or_none(value)


cdef inline Tensor written_operand(object value):
    """As `operand`, but refusing what would answer `x += value` with a new object."""
    cdef Tensor tensor = <Tensor>value if type(value) is Tensor else operand_or_none(value)
    if tensor is None and has_own_protocols(type(value)):
        raise TypeError(
            f"a tensor cannot be changed in place by a {type(value).__name__}, which has its own "
            "rules of arithmetic: write x = x + y for x += y, or pass its plain numbers"
        )
    return tensor


cdef inline int require_elementwise(object value, str symbol) except -1:
    if type(value) is Tensor or type(value) is float:
        return 0
    if type(value) is not ndarray and is_ndarray(value):
        refuse_matrix(value, symbol)
    return 0


cdef inline object combine(Op op, object left, object right):
    if type(left) is Tensor and type(right) is Tensor:
        return apply2(op, <Tensor>left, <Tensor>right, None)
    if type(left) is Tensor and (type(right) is float or type(right) is int):
        return apply2(op, <Tensor>left, number_tensor(right), None)
    return combine_any(op, left, right)


cdef object combine_any(Op op, object left, object right):
    cdef Tensor first = operand(left), second = operand(right)
    if first is None or second is None:
        return NotImplemented
    return apply2(op, first, second, None)


cdef inline object commute(Op op, object left, object right):
    """As in PyTorch, the tensor is the first operand of the node."""
    if type(left) is float or not isinstance(left, Tensor):
        return combine(op, right, left)
    return combine(op, left, right)


cdef object change(Op op, object target, object other):
    cdef Tensor second = written_operand(other)
    return NotImplemented if second is None else update(op, <Tensor>target, second)


@cython.final
cdef class Symbols:
    def __add__(left, right):
        return commute(ADD, left, right)

    def __sub__(left, right):
        return combine(SUB if isinstance(left, Tensor) else RSUB, left, right)

    def __mul__(left, right):
        require_elementwise(left, "*")
        require_elementwise(right, "*")
        return commute(MUL, left, right)

    def __truediv__(left, right):
        return combine(DIV, left, right)

    def __floordiv__(left, right):
        return combine(FLOOR_DIVIDE, left, right)

    def __mod__(left, right):
        return combine(REMAINDER, left, right)

    def __and__(left, right):
        return combine(AND, left, right)

    def __or__(left, right):
        return combine(OR, left, right)

    def __xor__(left, right):
        return combine(XOR, left, right)

    def __lshift__(left, right):
        return combine(LEFT_SHIFT, left, right)

    def __rshift__(left, right):
        return combine(RIGHT_SHIFT, left, right)

    def __pow__(left, right, modulus):
        require_elementwise(left, "**")
        require_elementwise(right, "**")
        cdef Tensor base = operand(left), exponent = operand(right)
        if base is None or exponent is None or modulus is not None:
            return NotImplemented
        return power(base, exponent)

    def __matmul__(left, right):
        cdef Tensor first = operand(left), second = operand(right)
        if first is None or second is None or (first.array.flags | second.array.flags) & NUMBER:
            return NotImplemented
        return matrix_product(first, second)

    def __iadd__(self, other):
        return change(ADD, self, other)

    def __isub__(self, other):
        return change(SUB, self, other)

    def __imul__(self, other):
        require_elementwise(other, "*=")
        return change(MUL, self, other)

    def __itruediv__(self, other):
        return change(DIV, self, other)

    def __ifloordiv__(self, other):
        return change(FLOOR_DIVIDE, self, other)

    def __imod__(self, other):
        return change(REMAINDER, self, other)

    def __iand__(self, other):
        return change(AND, self, other)

    def __ior__(self, other):
        return change(OR, self, other)

    def __ixor__(self, other):
        return change(XOR, self, other)

    def __ilshift__(self, other):
        return change(LEFT_SHIFT, self, other)

    def __irshift__(self, other):
        return change(RIGHT_SHIFT, self, other)

    def __ipow__(self, other):
        require_elementwise(other, "**=")
        return NotImplemented if written_operand(other) is None else (<object>self).pow_(other)

    def __neg__(self):
        return apply2(NEG, <Tensor><void*>self, None, None)

    def __pos__(self):
        return self

    def __abs__(self):
        return apply2(ABS, <Tensor><void*>self, None, None)

    def __invert__(self):
        return apply2(NOT, <Tensor><void*>self, None, None)

    def __richcmp__(self, other, int comparison):
        return combine(<Op>COMPARISONS[comparison], self, other)

    def __hash__(self):
        return <size_t><void*>self

    def __getitem__(self, key):
        return get_item(<Tensor><void*>self, key)

    def __setitem__(self, key, value):
        set_item(<Tensor><void*>self, key, value, False)

    def __delitem__(self, key):
        raise TypeError("Tensor does not support deleting items")

    def __len__(self):
        if (<Tensor><void*>self).array.layout.ndim == 0:
            raise TypeError("len() of a 0-d tensor")
        return (<Tensor><void*>self).array.layout.shape[0]

    def __iter__(self):
        if (<Tensor><void*>self).array.layout.ndim == 0:
            raise TypeError("iteration over a 0-d tensor")
        return iter((<object>self).unbind(0))

    def __contains__(self, element):
        if operand(element) is None:
            raise RuntimeError(f"`in` takes a tensor or a number, not {type(element).__name__}")
        return bool((<object>self == element).sum())

    def __reversed__(self):
        return (<object>self).flip(0) if (<Tensor><void*>self).array.layout.ndim else self


graft(Symbols, Tensor)


class NotCovered(Exception):
    """No operator can serve the call. The argument, if any, says which part of it is why."""


# NumPy's own default for many keywords, which its functions pass on to each other.
cdef object NO_VALUE = vars(np).get("_NoValue", object())

# By the ufunc and then by each operand's `kind_of`: what to call with the operands as they come.
cdef dict plans = {}
cdef dict implementations = {}
cdef bint untracked_gives_ndarrays = False


def give_ndarrays_for_untracked():
    """From here on, let NumPy itself run its functions on tensors that carry no derivative."""
    global untracked_gives_ndarrays
    untracked_gives_ndarrays = True


cdef inline object kind_of(object operand):
    if isinstance(operand, Tensor):
        return dtype_of((<Tensor>operand).array.layout.dtype_code)
    return operand.dtype if type(operand) is ndarray else type(operand)


cdef object plan_for(object ufunc, tuple inputs):
    found = plans.get(ufunc)
    for operand in inputs:
        if type(found) is not dict:
            break
        found = (<dict>found).get(kind_of(operand))
    else:
        if found is not None and type(found) is not dict:
            return found
    found = callbacks.numpy_protocols.plan_ufunc(ufunc, inputs)
    cdef dict table = plans
    key = ufunc
    for operand in inputs:
        table, key = table.setdefault(key, {}), kind_of(operand)
    table[key] = found
    return found


cdef inline object follow(object plan, tuple inputs):
    first = inputs[0]
    # An operator is at its quickest with a tensor in front, which `ndarray * tensor` lacks.
    if len(inputs) == 2 and type(plan) is Operator and not isinstance(first, Tensor):
        if type(first) is ndarray or (<Operator>plan).direct is not None:
            return plan(as_operand(first, "a ufunc"), inputs[1])
    return plan(*inputs)


def settled_dtype(tuple values not None):
    """The one dtype of the tensors among `values`, if no other value could widen it; or None."""
    cdef int code = -1
    cdef bint has_numbers = False
    for value in values:
        if type(value) is float or type(value) is int:
            has_numbers = True
        elif isinstance(value, Tensor) and code in (-1, (<Tensor>value).array.layout.dtype_code):
            code = (<Tensor>value).array.layout.dtype_code
        else:
            return None
    return None if code < 0 or has_numbers and not is_inexact(code) else dtype_of(code)


@cython.final
cdef class Implementation:
    """What serves one of NumPy's functions.

    `routine` takes at most `most` arguments by position, and `keywords` by name, or any if that is
    None. Each of `converters` is a parameter's position and name, and what to pass it through.
    """

    cdef object routine
    cdef Py_ssize_t most
    cdef frozenset keywords
    cdef tuple converters
    cdef Py_ssize_t out_position

    def __cinit__(self, routine, most, keywords, converters, out_position):
        self.routine, self.most, self.converters = routine, most, tuple(converters)
        self.keywords = None if keywords is None else frozenset(keywords)
        self.out_position = out_position

    cdef dict accepted(self, dict given):
        cdef dict named = {}
        for name, value in given.items():
            if value is not NO_VALUE:
                if self.keywords is not None and name not in self.keywords:
                    raise NotCovered(f"the argument {name!r}")
                named[name] = value
        return named

    cpdef object call(self, tuple given, dict named):
        cdef Py_ssize_t count = len(given), position
        if count > self.most:
            raise NotCovered(f"{count} positional arguments")
        cdef list args = list(given)
        out = args[self.out_position] if self.out_position < count else None
        if named:
            named = self.accepted(named)
            out = named.pop("out", out)
        for position, name, convert in self.converters:
            if position < count:
                args[position] = convert(args[position])
            elif named and name in named:
                named[name] = convert(named[name])
        if isinstance(out, Tensor):
            args, named = callbacks.numpy_protocols.apart_from(out, (args, named))
        result = self.routine(*args, **named) if named else self.routine(*args)
        return result if out is None else callbacks.numpy_protocols.store_exactly(out, result)


@cython.final
cdef class Protocols:
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if not kwargs and method == "__call__" and inputs:
            try:
                return follow(plan_for(ufunc, inputs), inputs)
            except NotCovered:
                pass
        return callbacks.numpy_protocols.array_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, func, types, args, kwargs):
        for cls in types:
            if cls is not ndarray and not issubclass(cls, Tensor) and has_own_protocols(cls):
                return NotImplemented
        if untracked_gives_ndarrays:
            call = callbacks.numpy_protocols.call_on_untracked(func, args, kwargs)
            if call is not None:
                return call()
        try:
            found = implementations.get(func)
            if found is None:
                found = implementations[func] = callbacks.numpy_protocols.implementation_of(func)
            return (<Implementation?>found).call(tuple(args), kwargs)
        except NotCovered as error:
            why = error
        return callbacks.numpy_protocols.uncovered_function(func, args, kwargs, why)


graft(Protocols, Tensor)
