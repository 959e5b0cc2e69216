"""Defining a pointwise operator and its public forms in one step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.kernels.elementwise import activation_loops
from pyautograd._C.ops.pointwise.core import Extended, Pointwise, Rule, zero_like


def flat(v: Tensor) -> Tensor:
    """The rule of a step function."""
    return zero_like(v)


def fused(name: str, formula: Any) -> Rule:
    """The rule with this formula, whose loop is the row `<name>_backward` for stages.h."""
    return Rule(formula, activation_loops(f"{name}_backward"))


def _define(name: str, arity: int, rules: Sequence[Any], how: dict[str, Any]) -> Pointwise:
    return (Extended if "otherwise" in how else Pointwise)(name, arity, rules, **how)


def unary(
    name: str, doc: str, *rules: Any, aliases: Sequence[str] = (), inplace: bool = True, **how: Any
) -> Pointwise:
    """Define and export `name(input)`. `how` goes to `Pointwise`."""
    op = _define(name, 1, rules, how)

    def function(input: Tensor) -> Tensor:
        return op(input)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    export(method=True, inplace=inplace, aliases=aliases, direct=op, arity=1)(function)
    return op


def binary(
    name: str, doc: str, *rules: Any, aliases: Sequence[str] = (), inplace: bool = True, **how: Any
) -> Pointwise:
    """Define and export `name(input, other)`, which broadcasts and promotes."""
    op = _define(name, 2, rules, how)

    def function(input: Tensor | complex, other: Tensor | complex) -> Tensor:
        return op(input, other)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    export(method=True, inplace=inplace, aliases=aliases, direct=op, arity=2)(function)
    return op
