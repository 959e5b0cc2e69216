"""The pointwise operators behind the activations and losses, each with its rules."""

from __future__ import annotations

import math
from typing import Any

from pyautograd import Tensor, where
from pyautograd._C.ops.pointwise.core import Pointwise
from pyautograd._C.ops.pointwise.forms import flat, fused
from pyautograd._C.ops.pointwise.slopes import GAUSSIAN
from pyautograd._C.ops.pointwise.slopes import real_operator as _operator


def _plain(name: str, rule: Any) -> Pointwise:
    return _operator(name, fused(name, rule))


def _with_setting(name: str, rule_of_slope: Any) -> Pointwise:
    """Define a function of a tensor and a number, whose derivative is a second such operator."""
    slope = _operator(f"{name}_slope", rule_of_slope, flat)
    return _operator(name, fused(name, lambda v, x, y: v * slope(x, y)), flat)


def _bounded(x: Tensor) -> Tensor:
    """`x` as the factor of a tail that is zero beyond the bounds, where infinity would give NaN."""
    return x.clamp(-1e3, 1e3)


def _silu_rule(v: Tensor, x: Tensor) -> Tensor:
    return v * (x.sigmoid() * (1 + _bounded(x) * (-x).sigmoid()))


def _gelu_rule(v: Tensor, x: Tensor) -> Tensor:
    scaled = _bounded(x) * -math.sqrt(0.5)
    return v * (scaled.erfc() * 0.5 - scaled * GAUSSIAN(scaled) / math.sqrt(math.pi))


def _tanh_gelu_rule(v: Tensor, x: Tensor) -> Tensor:
    # (1 + tanh(u)) / 2 is sigmoid(2u). It has saturated at the bounds, which keep the cube finite.
    x, scale = x.clamp(-30.0, 30.0), math.sqrt(8 / math.pi)
    gate = x * (x.square() * 0.044715 + 1) * scale
    bend = x * (x.square() * (3 * 0.044715) + 1) * scale
    return v * (gate.sigmoid() * (1 + bend * (-gate).sigmoid()))


TANH_GELU = _plain("tanh_gelu", _tanh_gelu_rule)
SILU = _plain("silu", _silu_rule)
GELU = _plain("gelu", _gelu_rule)
LOG_SIGMOID = _plain("log_sigmoid", lambda v, x: v * (-x).sigmoid())
SOFTPLUS = _with_setting("softplus", lambda v, x, y, out: v * where(x > y, 0, out * (-x).sigmoid()))
ELU = _with_setting("elu", lambda v, x, out: v * where(x > 0, 0, out))
LEAKY_RELU = _with_setting("leaky_relu", flat)
HUBER = _with_setting("huber_loss", lambda v, x, y: where(x.abs() < y, v, 0))
CROSS_ENTROPY_OF_LOGIT = _operator(
    "binary_cross_entropy_with_logits",
    # `sigmoid(x) - y` would cancel for a confident, right prediction.
    fused(
        "binary_cross_entropy_with_logits",
        lambda v, x, y: v * ((1 - y) * x.sigmoid() - y * (-x).sigmoid()),
    ),
    lambda v, x: v * -x,
)
