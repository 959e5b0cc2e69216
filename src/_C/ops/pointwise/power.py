"""The operators behind `pow`, and their derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.kernels.elementwise import Elementwise
from pyautograd._C.ops.pointwise.arithmetic import RECIPROCAL, RSQRT, SQRT, SQUARE
from pyautograd._C.ops.pointwise.core import Pointwise, Rule, select, set_power_operators
from pyautograd._C.ops.pointwise.forms import flat


def _check_exponent(exponent: np.ndarray) -> None:
    if (exponent < 0).any():
        raise RuntimeError("Integers to negative integer powers are not allowed; use a float base")


def _by_base(v: Tensor, x: Tensor, y: Tensor) -> Tensor:
    # 0 ** 0 is flat in the base, though 0 ** -1 is infinite.
    return v * (y * select((x == 0) & (y == 0), 1, x) ** (y - 1))


def _by_exponent(v: Tensor, x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    flat_here = (x == 0) & (y.real >= 0)
    return v * (out * select(flat_here, 1, x).log())


def _by_base_of_number(v: Tensor, x: Tensor, p: complex) -> Tensor:
    return flat(v) if p == 0 else v * (p * x ** (p - 1.0))


def _like(op: Pointwise, rule: Any) -> Pointwise:
    """`op` as a power, which saves its base and so lets its result be changed in place."""
    return Pointwise(op.name, 1, [rule], loops=op.loops, node="PowBackward0")


_POWER: dict[str, Any] = {"loops": "power", "accepts": "ifc", "integer_check": _check_exponent}
POW = Pointwise("pow", 2, [_by_base, _by_exponent], node="PowBackward1", **_POWER)
POW_NUMBER = Pointwise("pow", 2, [_by_base_of_number, flat], **_POWER)
_CUBE_RULE = Rule(lambda v, x: v * (3 * x**2), Elementwise("cube_backward"))
BY_EXPONENT = {
    2: SQUARE,
    3: Pointwise("cube", 1, [_CUBE_RULE], node="PowBackward0"),
    0.5: _like(SQRT, lambda v, x: v * (0.5 * x**-0.5)),
    -0.5: _like(RSQRT, lambda v, x: v * (-0.5 * x**-1.5)),
    -1: _like(RECIPROCAL, lambda v, x: -v / x / x),
}
set_power_operators(POW, POW_NUMBER, BY_EXPONENT)
