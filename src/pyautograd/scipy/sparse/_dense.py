"""What stands for the `np.matrix` that the `_matrix` classes give, as from `sum(axis=0)`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pyautograd._C.api.ndarray import ndarray
from pyautograd._pytree import map_leaves
from pyautograd._scipy_sparse import SparseOperand
from pyautograd.numpy import asarray
from pyautograd.numpy._dispatch import counterpart

_REDUCTIONS = "sum mean prod max min std var all any".split()
_METHODS = "astype clip conj conjugate copy flatten ravel reshape round squeeze transpose".split()
_OF_THE_ARRAY = "shape ndim size dtype item tolist".split()
_ADVICE = "Pass the matrix through np.asarray first, or use the sparse _array classes."


def _opened(value: Any) -> Any:
    return asarray(value) if isinstance(value, (Matrix, np.matrix)) else value


def _closed(result: Any) -> Any:
    return Matrix(result) if type(result) is ndarray and result.ndim else result


class Matrix(SparseOperand):
    """An array that keeps two dimensions, and whose `*` and `**` are the matrix's."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, array: Any) -> None:
        if array.ndim > 2:
            raise ValueError("shape too large to be a matrix.")
        self.A = array if array.ndim == 2 else array.reshape(1, -1)

    def _as_array(self) -> Any:
        return self.A

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.A, dtype)

    A1 = property(lambda self: self.A.ravel())
    T = property(lambda self: Matrix(self.A.T))

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_ARRAY:
            return getattr(self.A, name)
        if name in _METHODS:
            return lambda *args, **kwargs: Matrix(getattr(self.A, name)(*args, **kwargs))
        if name in _REDUCTIONS:
            return lambda axis=None, *args, **kwargs: _closed(
                getattr(self.A, name)(axis, *args, keepdims=axis is not None, **kwargs)
            )
        raise AttributeError(
            f"An np.matrix that is being differentiated has no {name!r}. {_ADVICE}"
        )

    def __repr__(self) -> str:
        return f"matrix({self.A!r})"

    def __len__(self) -> int:
        return len(self.A)

    def __bool__(self) -> bool:
        return bool(self.A)

    def __getitem__(self, key: Any) -> Any:
        keys = tuple(map(_opened, key if isinstance(key, tuple) else (key,)))
        part = self.A[keys]
        is_column = part.ndim == 1 and len(keys) > 1 and isinstance(keys[1], (int, np.integer))
        return _closed(part[:, None] if is_column else part)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.A[_opened(key)] = _opened(value)

    def dot(self, other: Any) -> Any:
        return _closed(self.A.dot(_opened(other)))

    def __mul__(self, other: Any) -> Any:
        if hasattr(other, "tocsr"):
            return other.__rmul__(self)
        other = asarray(other)
        return self.dot(other[None] if other.ndim == 1 else other)

    def __rmul__(self, other: Any) -> Any:
        return _closed(asarray(other).dot(self.A))

    def __pow__(self, n: int) -> Matrix:
        return Matrix(counterpart(np.linalg.matrix_power)(self.A, n))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # NumPy makes the same call for `x * matrix`, a product, and for `np.multiply(x, matrix)`.
        if ufunc is np.multiply and not isinstance(inputs[0], Matrix) and np.ndim(inputs[0]):
            raise TypeError(f"An array times an np.matrix is ambiguous here. {_ADVICE}")
        if method != "__call__" or "out" in kwargs:
            raise TypeError(f"{ufunc.__name__} takes no np.matrix in this form. {_ADVICE}")
        return _closed(counterpart(ufunc)(*map(_opened, inputs), **kwargs))

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func.__name__ in _REDUCTIONS and args[0] is self:
            return getattr(self, func.__name__)(*args[1:], **kwargs)
        args, kwargs = map_leaves(_opened, (args, kwargs))
        result = counterpart(func)(*args, **kwargs)
        is_2d = getattr(result, "ndim", 0) == 2 and func not in (np.where, np.diag, np.outer)
        return _closed(result) if is_2d or func in (np.dot, np.squeeze, np.reshape) else result


def _operator(apply: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Matrix, *other: Any) -> Any:
        operands = [self.A, *map(_opened, other)]
        result = apply(*operands[:: -1 if reflected else 1])
        return result if isinstance(result, Matrix) else _closed(result)

    return method


for _name in "add sub truediv matmul neg abs lt le gt ge eq ne iadd isub itruediv".split():
    setattr(Matrix, f"__{_name}__", _operator(getattr(operator, _name)))
for _name in "add sub truediv matmul".split():
    setattr(Matrix, f"__r{_name}__", _operator(getattr(operator, _name), reflected=True))
