"""Elementwise nonlinearities, and softmax."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable

import pyautograd
from pyautograd import Tensor, where
from pyautograd._C.dispatch.export import export
from pyautograd.nn.functional._operands import floating, operand, widened


def _evaluate(formula: Callable[[Tensor], Tensor], input: Tensor, inplace: bool = False) -> Tensor:
    if inplace:
        # The formula saves its argument for backward, so it must not be the one overwritten.
        return input.copy_(formula(widened(input).clone()))
    return formula(widened(input)).to(input.dtype)


def log1p_exp(input: Tensor) -> Tensor:
    """Return `log(1 + exp(input))`, exact in both tails and smooth at zero."""
    return input.logaddexp(pyautograd.zeros((), dtype=input.dtype))


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `max(input, 0)`."""
    return operand("relu", input).relu_() if inplace else pyautograd.relu(input)


def relu_(input: Tensor) -> Tensor:
    """Apply `relu` in place."""
    return relu(input, inplace=True)


def sigmoid(input: Tensor) -> Tensor:
    """Return `1 / (1 + exp(-input))`."""
    return pyautograd.sigmoid(input)


def tanh(input: Tensor) -> Tensor:
    """Return the hyperbolic tangent."""
    return pyautograd.tanh(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Return `input` where it is positive, and `negative_slope * input` elsewhere."""
    input = floating("leaky_relu", input)
    return _evaluate(lambda x: where(x > 0, x, x * negative_slope), input, inplace)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """Apply `leaky_relu` in place."""
    return leaky_relu(input, negative_slope, inplace=True)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return `input` where it is positive, and `alpha * (exp(input) - 1)` elsewhere."""

    def formula(x: Tensor) -> Tensor:
        positive = x > 0
        return where(positive, x, where(positive, 0.0, x).expm1() * alpha)

    return _evaluate(formula, floating("elu", input), inplace)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """Apply `elu` in place."""
    return elu(input, alpha, inplace=True)


def _exact_gelu(x: Tensor) -> Tensor:
    return x * ((x * -math.sqrt(0.5)).erfc() * 0.5)


def _tanh_gelu(x: Tensor) -> Tensor:
    # (1 + tanh(u)) / 2 is sigmoid(2u). It has saturated at the bounds, which keep the cube finite.
    bounded = x.clamp(-30.0, 30.0)
    return x * (bounded * (bounded.square() * 0.044715 + 1) * math.sqrt(8 / math.pi)).sigmoid()


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Return `input` times the normal distribution function, or its "tanh" approximation."""
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu takes approximate='none' or 'tanh', not {approximate!r}.")
    return _evaluate(_tanh_gelu if approximate == "tanh" else _exact_gelu, floating("gelu", input))


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `input * sigmoid(input)`."""
    input = operand("silu", input)
    if not input.is_complex():
        floating("silu", input)
    return _evaluate(lambda x: x * x.sigmoid(), input, inplace)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return `log(1 + exp(beta * input)) / beta`, or `input` where `beta * input > threshold`."""

    def formula(x: Tensor) -> Tensor:
        scaled = x * beta
        return where(scaled > threshold, x, log1p_exp(scaled) / beta)

    return _evaluate(formula, floating("softplus", input))


def logsigmoid(input: Tensor) -> Tensor:
    """Return `log(sigmoid(input))` without underflow."""
    return _evaluate(lambda x: -log1p_exp(-x), floating("logsigmoid", input))


def _softmax_dim(function: str, input: Tensor, dim: int | None, stacklevel: int) -> int:
    if dim is not None:
        return dim
    dim = 0 if operand(function, input).ndim in (0, 1, 3) else 1
    warnings.warn(f"{function} was given no dim and guessed dim={dim}.", stacklevel=stacklevel)
    return dim


@export(function=False)
def softmax(
    input: Tensor,
    dim: int | None = None,
    _stacklevel: int = 3,
    dtype: pyautograd.dtype | None = None,
) -> Tensor:
    """Return `exp(input)`, scaled to sum to one along `dim`."""
    return pyautograd.softmax(input, _softmax_dim("softmax", input, dim, _stacklevel), dtype=dtype)


@export(function=False)
def log_softmax(
    input: Tensor,
    dim: int | None = None,
    _stacklevel: int = 3,
    dtype: pyautograd.dtype | None = None,
) -> Tensor:
    """Return the logarithm of `softmax`, without underflow."""
    dim = _softmax_dim("log_softmax", input, dim, _stacklevel)
    return pyautograd.log_softmax(input, dim, dtype=dtype)
