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


include "numpy_protocols.pxi"
