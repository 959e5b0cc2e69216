"""The baseline's operators.

Each takes tensors or bare arrays. So one rule serves an ordinary backward pass, which runs on
arrays at NumPy's speed, and a recorded one, which runs on tensors.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.baseline.tape import Node, Variable

Rule = Callable[..., Any]  # (gradient, result, *arguments) -> the gradient of one argument


class _Call(Node):
    __slots__ = ("arguments", "result", "rules")
    arguments: Sequence[Any]
    result: Any
    rules: Sequence[Rule]

    def pull(self, grad: Any, wrap: type[Variable], create_graph: bool) -> Sequence[Any]:
        result, arguments = self.result, self.arguments
        if create_graph:
            result = wrap(result, self)
            arguments = [
                wrap(value, parent) if parent else value
                for value, parent in zip(arguments, self.parents, strict=True)
            ]
        return [
            parent and self.rules[position](grad, result, *arguments)
            for position, parent in enumerate(self.parents)
        ]


def _primitive(kernel: Callable[..., Any], *rules: Rule) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        values, parents, has_tensor = [], [], False
        for argument in arguments:
            if type(argument) is Tensor:
                has_tensor = True
                values.append(argument.data)
                parents.append(argument.node)
            else:
                values.append(argument)
                parents.append(None)
        result = kernel(*values)
        if not any(parents):
            return Tensor(result) if has_tensor else result
        node = _Call(parents, result.shape)
        node.rules, node.arguments, node.result = rules, values, result
        return Tensor(result, node)

    return call


def _replaced(array: Any, index: Any, value: Any) -> Any:
    array = array.copy()
    array[index] = value
    return array


def _sum_rule(g: Any, y: Any, x: Any, axis: Any = None) -> Any:
    if axis is not None:
        axes = np.arange(len(x.shape))[np.atleast_1d(axis)]
        g = g.reshape([1 if i in axes else size for i, size in enumerate(x.shape)])
    return _broadcast_to(g, x.shape)


def _matmul_left_rule(g: Any, y: Any, a: Any, b: Any) -> Any:
    return g @ b.T if len(b.shape) == 2 else g[..., None] * b


def _matmul_right_rule(g: Any, y: Any, a: Any, b: Any) -> Any:
    if len(a.shape) == 2:
        return a.T @ g
    return a[:, None] * g if len(b.shape) == 2 else a * g


_add = _primitive(operator.add, lambda g, y, a, b: g, lambda g, y, a, b: g)
_sub = _primitive(operator.sub, lambda g, y, a, b: g, lambda g, y, a, b: -g)
_mul = _primitive(operator.mul, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)
_div = _primitive(operator.truediv, lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b)
_pow = _primitive(operator.pow, lambda g, y, x, power: g * power * x ** (power - 1))
_neg = _primitive(operator.neg, lambda g, y, x: -g)
sin = _primitive(np.sin, lambda g, y, x: g * cos(x))
cos = _primitive(np.cos, lambda g, y, x: -g * sin(x))
exp = _primitive(np.exp, lambda g, y, x: g * y)
sqrt = _primitive(np.sqrt, lambda g, y, x: 0.5 * g / y)
tanh = _primitive(np.tanh, lambda g, y, x: g * (1 - y * y))

_sum = _primitive(lambda x, axis=None: x.sum(axis), _sum_rule)
_broadcast_to = _primitive(np.broadcast_to, lambda g, y, x, shape: g)
_reshape = _primitive(lambda x, shape: x.reshape(shape), lambda g, y, x, shape: g.reshape(x.shape))
_transpose = _primitive(lambda x: x.T, lambda g, y, x: g.T)
_getitem = _primitive(operator.getitem, lambda g, y, x, i: _put(np.zeros(x.shape), i, g))
_put = _primitive(
    _replaced,
    lambda g, y, x, i, value: _put(g, i, 0),
    lambda g, y, x, i, value: None,
    lambda g, y, x, i, value: g[i],
)

_matmul = _primitive(operator.matmul, _matmul_left_rule, _matmul_right_rule)
_inv = _primitive(np.linalg.inv, lambda g, y, a: -y.T @ g @ y.T)
_solve = _primitive(
    np.linalg.solve,
    lambda g, y, a, b: _matmul_left_rule(-_solve(a.T, g), b, a, y),
    lambda g, y, a, b: _solve(a.T, g),
)
_logabsdet = _primitive(lambda a: np.linalg.slogdet(a)[1], lambda g, y, a: g * _inv(a).T)
linalg = SimpleNamespace(solve=_solve, slogdet=lambda a: (None, _logabsdet(a)))


class Tensor(Variable):
    """An array that records the operators applied to it. It takes basic indices only."""

    __slots__ = ()
    __array_ufunc__ = None  # so that `array * tensor` comes to __rmul__

    __add__ = __radd__ = _add
    __mul__ = __rmul__ = _mul
    __sub__ = _sub
    __truediv__ = _div
    __pow__ = _pow
    __neg__ = _neg
    __matmul__ = _matmul
    __getitem__ = _getitem
    sum = _sum
    reshape = _reshape
    T = property(_transpose)

    def __rsub__(self, other: Any) -> Tensor:
        return _sub(other, self)

    def __rtruediv__(self, other: Any) -> Tensor:
        return _div(other, self)

    def __rmatmul__(self, other: Any) -> Tensor:
        return _matmul(other, self)

    def __setitem__(self, index: Any, value: Any) -> None:
        # Writing to a copy leaves the arrays that earlier nodes saved as they were.
        updated = _put(self, index, value)
        self.data, self.node = updated.data, updated.node

    def clone(self) -> Tensor:
        return Tensor(self.data, self.node)


from_numpy = Tensor
