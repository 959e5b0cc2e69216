"""The translations of the built-in operators, and what they are told of a call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

import pyautograd
from pyautograd._compiler.ir import Operation, Value
from pyautograd._compiler.params import named_params
from pyautograd.onnx._terms import Builder, working_dtype

# `rule(call, *terms)` gives a term, or a list of them. It gets each operand in its working dtype,
# and its results are cast to the node's. Like kernels, rules carry leading dimensions through.
Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}
# The operators whose rules make no use of sizes, so that values may decide those.
ANY_SIZE = {"complex", "view_as_real", "view_as_complex"}
_R = TypeVar("_R", bound=Rule)


def rule(names: str, any_size: bool = False) -> Callable[[_R], _R]:
    def register(translate: _R) -> _R:
        RULES.update(dict.fromkeys(names.split(), translate))
        ANY_SIZE.update(names.split() if any_size else ())
        return translate

    return register


def _example(value: Value) -> Any:
    if value.origin == "number":
        return value.tensor
    return pyautograd.empty((0,) if value.shape else (), dtype=value.dtype)


@dataclass(frozen=True)
class OpCall:
    """One node of the trace, as its rule sees it."""

    builder: Builder
    node: Operation

    @property
    def name(self) -> str:
        return self.node.subject.name

    @cached_property
    def params(self) -> SimpleNamespace:
        return SimpleNamespace(**named_params(self.node))

    @property
    def ndim(self) -> int:
        """That of the first operand."""
        return len(self.shape())

    def shape(self, operand: int = 0) -> tuple[int, ...]:
        return tuple(self.node.inputs[operand].shape)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return tuple(self.node.outputs[0].shape)

    @property
    def result_dtype(self) -> np.dtype:
        """For a complex result, that of its parts."""
        dtype = self.node.outputs[0].dtype.numpy
        return np.finfo(dtype).dtype if dtype.kind == "c" else dtype

    @property
    def working_dtype(self) -> np.dtype:
        return working_dtype(self.result_dtype)

    def promoted(self) -> np.dtype:
        """The dtype in which an elementwise operator meets its operands."""
        first, last = self.node.inputs[0], self.node.inputs[-1]
        if self.result_dtype.kind != "b":
            return self.result_dtype
        return pyautograd.result_type(_example(first), _example(last)).numpy
