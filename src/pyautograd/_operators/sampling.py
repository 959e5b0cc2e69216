"""Random operators.

Only `_Draw` touches a generator. Distributions with tensors as parameters transform its noise, so
vmap's randomness modes and capture have one primitive to know.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import (
    as_created,
    as_ints,
    as_number,
    as_operand,
    require_floating,
    require_ndim,
    unpacked,
)
from pyautograd._operators.searching import count_below
from pyautograd.random import Generator, default_generator

_Size = int | Sequence[int]


class _Draw(Primitive):
    """Takes no operands. Its params are `(shape, dtype, generator, *the distribution's own)`."""

    random = True
    differentiable = False

    def kernel(self, params: Any) -> np.ndarray:
        shape, dtype, generator, *bounds = params
        return np.asarray(self.sample(generator._stream, shape, dtype.numpy, *bounds))

    def sample(self, stream: Any, shape: tuple[int, ...], dtype: np.dtype, *bounds: int) -> Any:
        raise NotImplementedError

    def draw(self, size: Any, dtype: Any, generator: Generator | None, *bounds: int) -> Tensor:
        shape = as_ints(size)
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >> 59:
            raise RuntimeError(f"{self.name} cannot make a tensor of shape {shape}.")
        if not isinstance(dtype, pa.dtype):
            raise TypeError(f"{self.name} expected a dtype, but got {dtype!r}.")
        if generator is None:
            generator = default_generator
        elif not isinstance(generator, Generator):
            raise TypeError(f"{self.name} expected a Generator, but got {generator!r}.")
        return self(params=(shape, dtype, generator, *bounds))


class _Uniform(_Draw):
    name = "rand"

    def sample(self, stream: Any, shape: tuple[int, ...], dtype: np.dtype, *bounds: int) -> Any:
        if dtype.kind == "c":
            return stream.random((*shape, 2), np.finfo(dtype).dtype).view(dtype)[..., 0]
        if dtype == np.float16:  # Rounding a wider number could give 1.
            return (stream.integers(2048, size=shape) / 2048).astype(dtype)
        return stream.random(shape, dtype)


class _Normal(_Draw):
    name = "randn"

    def sample(self, stream: Any, shape: tuple[int, ...], dtype: np.dtype, *bounds: int) -> Any:
        if dtype.kind == "c":
            parts = stream.standard_normal((*shape, 2), np.finfo(dtype).dtype)
            return parts.view(dtype)[..., 0] * dtype.type(math.sqrt(0.5))
        if dtype == np.float16:
            return stream.standard_normal(shape).astype(dtype)
        return stream.standard_normal(shape, dtype)


class _Integers(_Draw):
    name = "randint"

    def sample(self, stream: Any, shape: tuple[int, ...], dtype: np.dtype, *bounds: int) -> Any:
        return stream.integers(*bounds, size=shape).astype(dtype, copy=False)


class _Permutation(_Draw):
    name = "randperm"

    def sample(self, stream: Any, shape: tuple[int, ...], dtype: np.dtype, *bounds: int) -> Any:
        ordered = np.broadcast_to(np.arange(shape[-1], dtype=np.int64), shape)
        return stream.permuted(ordered, axis=-1).astype(dtype, order="C", copy=False)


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


class _Multinomial(Primitive):
    name = "multinomial"
    differentiable = False

    def kernel(self, params: tuple[int, bool], weights: Any, noise: Any) -> np.ndarray:
        count, replacement = params
        weights = weights.astype(np.float64)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any(-1).all()):
            raise RuntimeError(
                "multinomial needs finite weights that are not negative, and not all zero."
            )
        weights /= weights.max(-1, keepdims=True)
        if not replacement:  # The first to arrive of exponential clocks with these rates.
            return np.argsort(-np.log1p(-noise) / weights, -1)[..., :count].astype(np.int64)
        totals = weights.cumsum(-1)
        return count_below(totals / totals[..., -1:], noise, or_equal=True)


UNIFORM, NORMAL, INTEGERS, PERMUTATION = _Uniform(), _Normal(), _Integers(), _Permutation()
SCALED_NORMAL, BERNOULLI, MULTINOMIAL = _ScaledNormal(), _Bernoulli(), _Multinomial()


def _draw_inexact(draw: _Draw, size: Any, dtype: Any, generator: Generator | None) -> Tensor:
    dtype = pa.get_default_dtype() if dtype is None else dtype
    if isinstance(dtype, pa.dtype) and not (dtype.is_floating_point or dtype.is_complex):
        raise NotImplementedError(f"{draw.name} needs a floating or complex dtype, not {dtype}.")
    return draw.draw(size, dtype, generator)


def _size_of(name: str, sizes: tuple[Any, ...], size: Any) -> Any:
    if bool(sizes) == (size is not None):
        raise TypeError(f"{name} needs the size once: as integers, a sequence or size=.")
    return unpacked(sizes) if sizes else size


@export()
def rand(
    *sizes: _Size,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: pa.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Values drawn uniformly from [0, 1)."""
    drawn = _draw_inexact(UNIFORM, _size_of("rand", sizes, size), dtype, generator)
    return as_created(drawn, device, requires_grad)


@export()
def randn(
    *sizes: _Size,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: pa.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Values drawn from the normal distribution with mean 0 and variance 1."""
    drawn = _draw_inexact(NORMAL, _size_of("randn", sizes, size), dtype, generator)
    return as_created(drawn, device, requires_grad)


@export()
def rand_like(input: Tensor, *, dtype: pa.dtype | None = None, **options: Any) -> Tensor:
    """`rand` with the shape and dtype of `input`."""
    return rand(input.shape, dtype=dtype or input.dtype, **options)


@export()
def randn_like(input: Tensor, *, dtype: pa.dtype | None = None, **options: Any) -> Tensor:
    """`randn` with the shape and dtype of `input`."""
    return randn(input.shape, dtype=dtype or input.dtype, **options)


def _exact_range(dtype: pa.dtype) -> tuple[int, int]:
    """The least integer, and one more than the greatest, of the run that `dtype` holds exactly."""
    if dtype.numpy.kind in "fc":
        limit = 2 ** (np.finfo(dtype.numpy).nmant + 1)
        return -limit, limit + 1
    return (0, 2) if dtype is pa.bool else (pa.iinfo(dtype).min, pa.iinfo(dtype).max + 1)


def _check_range(name: str, low: int, high: int, dtype: pa.dtype) -> None:
    least, end = _exact_range(dtype)
    if low < least or high > end:
        raise RuntimeError(f"{name}: {dtype} cannot hold every integer in [{low}, {high}).")


@export()
def randint(
    low: Any = None,
    high: Any = None,
    size: Any = None,
    *,
    generator: Generator | None = None,
    dtype: pa.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`randint([low,] high, size)`: integers drawn uniformly from [low, high)."""
    if size is None:
        low, high, size = None, low, high
    elif high is None:
        low, high = None, low
    if high is None or not isinstance(size, (list, tuple)):
        raise TypeError("randint takes ([low,] high, size), where size is a sequence.")
    low, high = operator.index(0 if low is None else low), operator.index(high)
    if low >= high:
        raise RuntimeError(f"randint needs low < high, but got {low} and {high}.")
    dtype = dtype or pa.int64
    _check_range("randint", low, high, dtype)
    return as_created(INTEGERS.draw(size, dtype, generator, low, high), device, requires_grad)


@export()
def randint_like(
    input: Tensor, low: Any = None, high: Any = None, *, dtype: Any = None, **options: Any
) -> Tensor:
    """`randint_like(input, [low,] high)`: `randint` with the shape and dtype of `input`."""
    return randint(low, high, input.shape, dtype=dtype or input.dtype, **options)


@export()
def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: pa.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """The integers from 0 to `n - 1` in a random order."""
    n, dtype = operator.index(n), dtype or pa.int64
    _check_range("randperm", 0, n, dtype)
    return as_created(PERMUTATION.draw(n, dtype, generator), device, requires_grad)


@export()
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: pa.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal values: one for each mean and std if either is a tensor, or else of shape `size`.

    The gradients of `mean` and `std` are zero. Write `mean + std * randn_like(mean)` to
    differentiate through a sample.
    """
    given = [as_operand(x, "normal") for x in (mean, std) if isinstance(x, (Tensor, np.ndarray))]
    if bool(given) == (size is not None):
        raise TypeError("normal takes a tensor as mean or std, or else two numbers and a size.")
    if given:
        size, dtype = pa.broadcast_shapes(*(x.shape for x in given)), dtype or given[0].dtype
    elif not as_number(std, "normal") >= 0:
        raise RuntimeError(f"normal needs a std that is not negative, but got {std}.")
    noise = _draw_inexact(NORMAL, size, dtype, generator)
    if given:
        mean = pa.as_tensor(mean, dtype=noise.dtype)
        drawn = SCALED_NORMAL.of(mean, pa.as_tensor(std, dtype=noise.real.dtype), noise)
    else:
        drawn = noise * std + as_number(mean, "normal")
    return as_created(drawn, device, requires_grad)


@export(method=True)
def bernoulli(
    input: Tensor, p: Tensor | float | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Ones with the probabilities in `input`, or with probability `p`, and zeros otherwise."""
    chance = input if p is None else p
    if not isinstance(chance, Tensor):
        chance = pa.tensor(chance, dtype=pa.float64)
    require_floating("bernoulli", chance)
    noise = UNIFORM.draw(input.shape, pa.float64, generator)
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
    if count <= 0 or (count > input.shape[-1] and not replacement):
        raise RuntimeError(
            f"multinomial cannot draw {count} samples from {input.shape[-1]} weights "
            f"with replacement={replacement}."
        )
    shape = (*input.shape[:-1], count) if replacement else input.shape
    noise = UNIFORM.draw(shape, pa.float64, generator)
    return MULTINOMIAL(input, noise, params=(count, bool(replacement)))


def _interval(name: str, low: Any, high: Any, keywords: dict[str, Any]) -> tuple[Any, Any]:
    """PyTorch calls the ends `from` and `to`, and `from` cannot be a parameter's name."""
    low = keywords.pop("from", low)
    if keywords:
        raise TypeError(f"{name} got an unexpected keyword argument {next(iter(keywords))!r}.")
    return low, high


@export(function=False, method=True)
def uniform_(
    input: Tensor,
    low: float = 0.0,
    to: float = 1.0,
    *,
    generator: Generator | None = None,
    **keywords: float,
) -> Tensor:
    """Fill with values drawn uniformly from [from, to)."""
    low, high = (as_number(end, "uniform_") for end in _interval("uniform_", low, to, keywords))
    if not 0 <= high - low < math.inf:
        raise RuntimeError(f"uniform_ needs a finite interval, but got [{low}, {high}).")
    noise = _draw_inexact(UNIFORM, input.shape, input.dtype, generator)
    return input.copy_(noise * (high - low) + (complex(low, low) if noise.is_complex() else low))


@export(function=False, method=True)
def normal_(
    input: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with normal values."""
    mean, std = as_number(mean, "normal_"), as_number(std, "normal_")
    return input.copy_(normal(mean, std, input.shape, dtype=input.dtype, generator=generator))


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
    return input.copy_((-UNIFORM.draw(input.shape, pa.float64, generator)).log1p() / -lambd)


@export(function=False, method=True)
def random_(
    input: Tensor,
    low: int | None = None,
    to: int | None = None,
    *,
    generator: Generator | None = None,
    **keywords: int,
) -> Tensor:
    """`random_([from,] [to])`: fill with integers drawn uniformly from [from, to)."""
    if to is None:
        low, to = None, low
    low, high = _interval("random_", low, to, keywords)
    high = _exact_range(input.dtype)[1] if high is None else high
    return input.copy_(randint_like(input, low, high, generator=generator))
