"""The derivatives of the compositions that have a loop for large tensors. See Note [One pass]."""

from __future__ import annotations

from typing import Any

from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.kernels.elementwise import activation_loops
from pyautograd._C.ops.pointwise.core import define_one_pass, select

_FIRST, _SECOND, _THIRD = 1, 2, 4


def _unchanged(v: Tensor, settings: Any) -> Tensor:
    return v


def _scaled(v: Tensor, settings: Any) -> Tensor:
    return v if settings[0] == 1 else v * settings[0]


def _by_factor(v: Tensor, settings: Any, other: Tensor) -> Tensor:
    return _scaled(v * other, settings)


define_one_pass("add_scaled", "AddBackward0", (_unchanged, _scaled), (0, 0))
define_one_pass("step_toward", "LerpBackward0", (lambda v, s: v * (1 - s[0]), _scaled), (0, 0))
define_one_pass("frac", "FracBackward0", (_unchanged,), (0,))
define_one_pass(
    "addcmul", "AddcmulBackward0", (_unchanged, _by_factor, _by_factor), (0, _THIRD, _SECOND)
)
define_one_pass(
    "addcdiv",
    "AddcdivBackward0",
    (
        _unchanged,
        lambda v, s, z: _scaled(v / z, s),
        lambda v, s, y, z: -v * (_scaled(y, s) / z) / z,
    ),
    (0, _THIRD, _SECOND | _THIRD),
)
define_one_pass(
    "clamp",
    "ClampBackward1",
    (lambda v, s, x: select((x >= s[0]) & (x <= s[1]), v, 0),),
    (_FIRST,),
    activation_loops("clamp_backward"),
)
define_one_pass(
    "make_finite", "NanToNumBackward0", (lambda v, s, x: select(x.isfinite(), v, 0),), (_FIRST,)
)
