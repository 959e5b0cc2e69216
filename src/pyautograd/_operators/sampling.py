"""Distributions that transform the noise of `rand` and `randn`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.memory.placement import check_placement
from pyautograd._operators._arguments import (
    as_operand,
    require_floating,
    require_ndim,
)
from pyautograd.random import Generator

_ARRAYS = (Tensor, np.ndarray)


class _Sample(Primitive):
    """Turns noise into a sample. As in PyTorch, the parameters get a gradient of zero."""

    def vjp(self, call: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return (pa.zeros_like(grad),) * call.params

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        return pa.zeros_like(next(tangent for tangent in tangents if tangent is not None))

    def of(self, *operands: Tensor) -> Tensor:
        return self(*pa.broadcast_tensors(*operands), params=len(operands))


class _ScaledNormal(_Sample):
    name = "normal"
    node_name = "NormalBackward0"

    def kernel(self, params: int, mean: Any, std: Any, noise: Any) -> np.ndarray:
        if not (std >= 0).all():
            raise RuntimeError("normal needs a std that is not negative.")
        return np.asarray(mean + std * noise, noise.dtype)


class _Bernoulli(_Sample):
    name = "bernoulli"
    node_name = "BernoulliBackward0"

    def kernel(self, params: int, chance: Any, noise: Any) -> np.ndarray:
        if not ((chance >= 0) & (chance <= 1)).all():
            raise RuntimeError("bernoulli needs probabilities between 0 and 1.")
        return np.asarray(noise < chance, chance.dtype)


class _Shares(Primitive):
    """Each row of weights over its largest, in float64."""

    name = "multinomial_shares"
    differentiable = False

    def kernel(self, params: None, weights: np.ndarray) -> np.ndarray:
        shares = weights / weights.max(-1, keepdims=True, initial=0).astype(np.float64)
        if not shares.min(initial=0) >= 0:
            raise RuntimeError(
                "multinomial needs finite weights that are not negative, and not all zero."
            )
        return shares


SCALED_NORMAL, BERNOULLI, SHARES = _ScaledNormal(), _Bernoulli(), _Shares()


@export()
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: pa.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Normal values: one for each mean and std if either is a tensor, or else of shape `size`.

    The gradients of `mean` and `std` are zero. Write `mean + std * randn_like(mean)` to
    differentiate through a sample.
    """
    check_placement(device, layout, pin_memory)
    given = [as_operand(x, "normal") for x in (mean, std) if isinstance(x, _ARRAYS)]
    if bool(given) == (size is not None):
        raise TypeError("normal takes a tensor as mean or std, or else two numbers and a size.")
    if size is not None:
        if not std >= 0:
            raise RuntimeError(f"normal needs a std that is not negative, but got {std}.")
        drawn = pa.randn(size, dtype=dtype, generator=generator) * std + mean
    else:
        size = pa.broadcast_tensors(*given)[0].shape
        noise = pa.randn(size, dtype=dtype or given[0].dtype, generator=generator)
        mean = pa.as_tensor(mean, dtype=noise.dtype)
        drawn = SCALED_NORMAL.of(mean, pa.as_tensor(std, dtype=noise.real.dtype), noise)
    return drawn if requires_grad is False else drawn.requires_grad_(requires_grad)


@export(method=True)
def bernoulli(
    input: Tensor, p: Tensor | float | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Ones with the probabilities in `input`, or with probability `p`, and zeros otherwise."""
    chance = input if p is None else p
    if not isinstance(chance, Tensor):
        chance = pa.tensor(chance, dtype=pa.float64)
    require_floating("bernoulli", chance)
    noise = pa.rand(input.shape, dtype=pa.float64, generator=generator)
    return BERNOULLI.of(chance.expand(input.shape), noise).to(input.dtype)


@export(method=True)
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Indices drawn from each row in proportion to its weights."""
    require_ndim("multinomial", input, 1, 2)
    require_floating("multinomial", input)
    count = operator.index(num_samples)
    if count <= 0 or input.shape[-1] < (1 if replacement else count):
        raise RuntimeError(
            f"multinomial cannot draw {count} samples from {input.shape[-1]} weights "
            f"with replacement={replacement}."
        )
    shape = (*input.shape[:-1], count) if replacement else input.shape
    noise = pa.rand(shape, dtype=pa.float64, generator=generator)
    shares = SHARES(input)
    if not replacement:  # The first to arrive of exponential clocks with these rates.
        return (shares / -noise.log()).topk(count).indices
    totals = shares.cumsum(-1)
    return pa.searchsorted(totals / totals[..., -1:], noise, right=True)


@export(function=False, method=True)
def bernoulli_(
    input: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None
) -> Tensor:
    """Fill with ones with probability `p`, and zeros otherwise."""
    return input.copy_(bernoulli(input, p, generator=generator))


@export(function=False, method=True)
def exponential_(
    input: Tensor, lambd: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with values from the exponential distribution of rate `lambd`."""
    require_floating("exponential_", input)
    if not lambd > 0:
        raise RuntimeError(f"exponential_ needs a positive rate, but got {lambd}.")
    return input.copy_(
        (-pa.rand(input.shape, dtype=pa.float64, generator=generator)).log1p() / -lambd
    )
