"""Filling tensors with initial values, in place and without recording."""

from __future__ import annotations

import math

import pyautograd
from pyautograd import Generator, Tensor, no_grad

__all__ = """
    calculate_gain constant_ dirac_ eye_ kaiming_normal_ kaiming_uniform_ normal_ ones_ orthogonal_
    sparse_ trunc_normal_ uniform_ xavier_normal_ xavier_uniform_ zeros_
""".split()

_LINEAR = "linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d sigmoid"
_GAINS = {**dict.fromkeys(_LINEAR.split(), 1), "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights that keeps a signal's variance. `param` is a leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"There is no gain for {nonlinearity!r}; use one of {', '.join(_GAINS)}.")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"Fans need two dimensions or more, but got shape {tuple(tensor.shape)}.")
    taps = math.prod(tensor.shape[2:])
    return tensor.shape[1] * taps, tensor.shape[0] * taps


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs a matrix, but got shape {tuple(tensor.shape)}.")
    return tensor.copy_(pyautograd.eye(*tensor.shape, device=tensor.device))


@no_grad()
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly from [a, b)."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from a normal distribution."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that lies in [a, b]."""
    low, high = (math.erf((end - mean) / (std * math.sqrt(2))) for end in (a, b))
    if not high - low > 1e-12:
        raise ValueError(f"[{a}, {b}] holds next to none of a normal of mean {mean} and std {std}.")
    shares = pyautograd.empty_like(tensor, dtype=pyautograd.float64)
    draws = shares.uniform_(low, high, generator=generator).erfinv() * (std * math.sqrt(2)) + mean
    return tensor.copy_(draws.clamp(a, b))


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f'mode must be "fan_in" or "fan_out", but got {mode!r}.')
    fan = _calculate_fan_in_and_fan_out(tensor)[mode == "fan_out"]
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly, with variance `2 * gain**2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw normally, with variance `2 * gain**2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw uniformly, with variance `calculate_gain(nonlinearity, a)**2 / fan`."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw normally, with variance `calculate_gain(nonlinearity, a)**2 / fan`."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Draw a matrix with orthonormal rows or columns. Later dimensions count as columns."""
    columns, rows = _calculate_fan_in_and_fan_out(tensor)[0], len(tensor)
    shape = max(rows, columns), min(rows, columns)
    q, r = pyautograd.linalg.qr(
        pyautograd.randn(shape, dtype=pyautograd.float64, device=tensor.device, generator=generator)
    )
    q = q * r.diagonal().sign()  # without which the draw would not be uniform
    return tensor.copy_(gain * (q.T if rows < columns else q).reshape(tensor.shape))


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's kernel so that it passes on as many channels as it can."""
    if tensor.ndim not in (3, 4, 5) or len(tensor) % groups:
        raise ValueError(f"Shape {tuple(tensor.shape)} is no kernel of {groups} groups.")
    centres = tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
    centres.unflatten(0, (groups, -1)).diagonal(0, 1, 2).fill_(1)
    return tensor


@no_grad()
def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Draw a matrix normally, but with zeros in that share of each column, rounded up."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_ needs a matrix, but got shape {tuple(tensor.shape)}.")
    order = pyautograd.rand(tensor.shape, device=tensor.device, generator=generator).argsort(0)
    dropped = order < math.ceil(sparsity * len(tensor))
    return normal_(tensor, 0.0, std, generator).masked_fill_(dropped, 0)
