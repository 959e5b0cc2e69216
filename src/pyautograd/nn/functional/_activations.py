"""Elementwise nonlinearities, and softmax."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import pyautograd
from pyautograd import Tensor, where
from pyautograd._C.dispatch.export import export
from pyautograd._C.ops.pointwise.precision import widened
from pyautograd._C.ops.pointwise.slopes import DAMPED
from pyautograd.nn.functional import _fused
from pyautograd.nn.functional._operands import floating, operand, setting


def _evaluate(op: Callable[..., Tensor], input: Tensor, inplace: bool, *settings: float) -> Tensor:
    # The operator saves its argument for backward, so that must not be the one overwritten.
    return input.copy_(op(input.clone(), *settings)) if inplace else op(input, *settings)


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
    slope = setting("leaky_relu", "negative_slope", negative_slope)
    return _evaluate(_fused.LEAKY_RELU, floating("leaky_relu", input), inplace, slope)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """Apply `leaky_relu` in place."""
    return leaky_relu(input, negative_slope, inplace=True)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return `input` where it is positive, and `alpha * (exp(input) - 1)` elsewhere."""
    return _evaluate(_fused.ELU, floating("elu", input), inplace, setting("elu", "alpha", alpha))


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """Apply `elu` in place."""
    return elu(input, alpha, inplace=True)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return `input` where it is positive, and `alpha * (exp(input / alpha) - 1)` elsewhere."""
    if not (alpha := setting("celu", "alpha", alpha)):
        raise RuntimeError("celu cannot divide by an alpha of zero.")

    def formula(x: Tensor) -> Tensor:
        return where(x > 0, x, (x.clamp(max=0) / alpha).expm1() * alpha)

    input = floating("celu", input)
    return elu(input, 1.0, inplace) if alpha == 1 else _evaluate(formula, input, inplace)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return the scaled `elu` that keeps a mean of zero and a variance of one."""
    alpha, scale = 1.6732632423543772, 1.0507009873554805
    return _evaluate(lambda x: elu(x, alpha) * scale, floating("selu", input), inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `input * tanh(softplus(input))`."""
    return _evaluate(lambda x: DAMPED(x, softplus(x).tanh()), floating("mish", input), inplace)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Return `input` clamped to the bounds. Unlike that of `clamp`, the slope at one is zero."""
    low, high = setting("hardtanh", "min_val", min_val), setting("hardtanh", "max_val", max_val)
    if low > high:
        raise ValueError(f"hardtanh needs min_val <= max_val, but got {low} and {high}.")

    def formula(x: Tensor) -> Tensor:
        return where(x >= high, high, where(x <= low, low, x))

    return _evaluate(formula, floating("hardtanh", input), inplace)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `hardtanh(input, 0, 6)`."""
    return hardtanh(input, 0.0, 6.0, inplace)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Move each value towards zero by `lambd`, but not past it."""
    input, lambd = floating("softshrink", input), setting("softshrink", "lambd", lambd)
    if lambd < 0:
        raise RuntimeError(f"softshrink needs a lambd that is not negative, but got {lambd}.")
    return input - input.clamp(-lambd, lambd)


def softsign(input: Tensor) -> Tensor:
    """Return `input / (1 + abs(input))`."""
    input = operand("softsign", input)
    return input / (input.abs() + 1)


def tanhshrink(input: Tensor) -> Tensor:
    """Return `input - tanh(input)`."""
    input = operand("tanhshrink", input)
    return input - input.tanh()


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Return `input` times the normal distribution function, or its "tanh" approximation."""
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu takes approximate='none' or 'tanh', not {approximate!r}.")
    input = floating("gelu", input)
    return (_fused.GELU if approximate == "none" else _fused.TANH_GELU)(input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `input * sigmoid(input)`."""
    input = operand("silu", input)
    op = (lambda z: z * z.sigmoid()) if input.is_complex() else _fused.SILU
    return _evaluate(op, input, inplace)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """Return the first half along `dim`, times the sigmoid of the second."""
    input = floating("glu", input)
    if not input.ndim or input.size(dim) % 2:
        raise RuntimeError(f"glu cannot halve dim {dim} of shape {tuple(input.shape)}.")
    values, gates = widened(input).tensor_split(2, dim)
    return (values * gates.sigmoid()).to(input.dtype)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return `log(1 + exp(beta * input)) / beta`, or `input` where `beta * input > threshold`."""
    input = floating("softplus", input)
    beta, threshold = setting("softplus", "beta", beta), setting("softplus", "threshold", threshold)
    if beta == 1:
        return _fused.SOFTPLUS(input, threshold)
    return (_fused.SOFTPLUS(widened(input) * beta, threshold) / beta).to(input.dtype)


def logsigmoid(input: Tensor) -> Tensor:
    """Return `log(sigmoid(input))` without underflow."""
    return _fused.LOG_SIGMOID(operand("logsigmoid", input))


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


def softmin(
    input: Tensor,
    dim: int | None = None,
    _stacklevel: int = 3,
    dtype: pyautograd.dtype | None = None,
) -> Tensor:
    """Return `softmax(-input)`."""
    dim = _softmax_dim("softmin", input, dim, _stacklevel)
    return pyautograd.softmax(-operand("softmin", input), dim, dtype=dtype)
