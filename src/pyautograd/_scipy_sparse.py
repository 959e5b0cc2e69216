"""Lets the operators and assignments of SciPy's own sparse matrices take tensors and arrays.

They call `np.asanyarray` on an operand before they would defer to it, and honour neither
`__array_ufunc__` nor `__array_priority__`. So each is wrapped. Other operands pass straight on.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from pyautograd._C.graph.tensor import Handle, Tensor
from pyautograd._on_import import when_imported

_OPERATORS = """
    __add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __matmul__ __rmatmul__ __truediv__
    dot multiply
""".split()
_WRITES = {"__setitem__": 1, "setdiag": 0}  # with the position of the values


class SparseOperand:
    """The base of the sparse matrices whose values are tensors, and of their dense results."""


_OURS = (Tensor, Handle, SparseOperand)


def is_sparse(value: Any) -> bool:
    """Whether `value` is one of SciPy's own sparse matrices or arrays."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def _extended(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(method)
    def operator(self: Any, other: Any) -> Any:
        if not isinstance(other, _OURS):
            return method(self, other)
        matrices = import_module("pyautograd.scipy.sparse._matrix")
        return matrices.operate_for_scipy(method, name, self, other)

    return operator


def _extended_write(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    position = _WRITES[name]

    @functools.wraps(method)
    def write(self: Any, *args: Any, **kwargs: Any) -> Any:
        values = args[position] if args else kwargs.get("values")
        is_listed = type(values) is list and any(isinstance(each, _OURS) for each in values)
        if not (isinstance(values, _OURS) or is_listed):
            return method(self, *args, **kwargs)
        matrices = import_module("pyautograd.scipy.sparse._matrix")
        return matrices.write_for_scipy(method, name, self, *args, **kwargs)

    return write


def _extend(sparse: Any) -> None:
    public = [each for each in vars(sparse).values() if hasattr(each, "tocsr")]
    for cls in {base for each in public for base in getattr(each, "__mro__", ())}:
        for name in vars(cls).keys() & _OPERATORS:
            if cls is not dict:
                setattr(cls, name, _extended(vars(cls)[name], name))
        for name in vars(cls).keys() & _WRITES:
            if cls.__module__.startswith("scipy."):
                setattr(cls, name, _extended_write(vars(cls)[name], name))


def extend_on_import() -> None:
    when_imported("scipy.sparse", _extend)
