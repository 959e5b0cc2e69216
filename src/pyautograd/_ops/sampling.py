"""Random operators that are composed, or whose parameters are tensors.

One with tensor parameters draws a seed with `randint`, the one step that `vmap` and `compile` see
as random, and hands it to a deterministic primitive that runs NumPy's sampler.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.dispatch.primitive import INPUTS, RESULT, Primitive
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.ops.random import few_counts, sample_slope

_per_thread = threading.local()


def _stream(seed: int) -> Any:
    """This thread's NumPy generator, restarted. Making a new one takes ten times as long."""
    if not hasattr(_per_thread, "stream"):
        _per_thread.stream = np.random.Generator(np.random.PCG64(0))
        _per_thread.start = _per_thread.stream.bit_generator.state
    _per_thread.start["state"]["state"] = seed << 64 | seed
    _per_thread.stream.bit_generator.state = _per_thread.start
    return _per_thread.stream


def _whole(counts: np.ndarray) -> np.ndarray:
    whole = counts.astype(np.int64)
    if (whole != counts).any():
        raise ValueError
    return whole


def _multinomial(stream: Any, count: np.ndarray, weights: np.ndarray) -> Any:
    return stream.multinomial(_whole(count[..., 0]), weights / weights.sum(-1, keepdims=True))


def _dirichlet(stream: Any, alpha: np.ndarray) -> Any:
    least = alpha.min(initial=1)
    if least < 0:
        raise ValueError
    if least > 0.1:
        weights = stream.standard_gamma(alpha)
    else:  # Every weight might underflow, so draw their logarithms.
        logs = np.log(stream.standard_gamma(alpha + 1))
        logs -= stream.standard_exponential(alpha.shape) / alpha
        weights = np.exp(logs - logs.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


_TRIALS = "whole counts from 0 to 9e18, and probabilities from 0 to 1"
_NOT_NEGATIVE = "concentrations that are not negative"
# Each sampler, and what it raises a ValueError for lack of.
_SAMPLERS: dict[str, tuple[Callable[..., Any], str]] = {
    "poisson": (lambda stream, rate: stream.poisson(rate), "rates from 0 to 9e18"),
    "binomial": (lambda stream, count, prob: stream.binomial(_whole(count), prob), _TRIALS),
    "multinomial": (_multinomial, _TRIALS),
    "von_mises": (lambda stream, kappa: stream.vonmises(0.0, kappa), _NOT_NEGATIVE),
    "gamma": (lambda stream, shape: stream.standard_gamma(shape), _NOT_NEGATIVE),
    "dirichlet": (_dirichlet, _NOT_NEGATIVE),
}


def _refusal(sampler: str) -> RuntimeError:
    return RuntimeError(f"Drawing from a {sampler} distribution needs {_SAMPLERS[sampler][1]}.")


class _Seeded(Primitive):
    """Params: a sampler's name. Operands: the seed, then the parameters, all of one shape.

    As for `bernoulli`, its derivatives are zero.
    """

    name = "seeded_draw"

    def shape_rule(self, params: str, *inputs: Tensor) -> Tensor:
        return inputs[-1]

    def kernel(self, params: str, seed: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        sampler, wide = _SAMPLERS[params][0], [x.astype(np.float64) for x in inputs]
        drawn = np.empty(inputs[-1].shape, inputs[-1].dtype)
        try:
            # vmap adds leading dimensions to every operand, and repeats a seed to share the noise.
            if seed.size == 1 or 0 < seed.size == np.unique(seed).size:
                drawn[...] = sampler(_stream(seed.item(0)), *wide)
            else:
                for index in np.ndindex(seed.shape):
                    drawn[index] = sampler(_stream(seed.item(index)), *(x[index] for x in wide))
        except ValueError:
            raise _refusal(params) from None
        return drawn

    def vjp(self, call: Any, grad: Tensor) -> Any:
        zeros = pa.zeros_like(grad)
        return (None, zeros, zeros) if call.params == "binomial" else (None, zeros)

    def jvp(self, call: Any, *tangents: Any) -> Tensor:
        return pa.zeros(call.shape(1), dtype=call.dtype(1))


class _StandardGamma(_Seeded):
    name = "_standard_gamma"
    saves = INPUTS | RESULT

    def kernel(self, params: str, seed: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        drawn = super().kernel(params, seed, *inputs)
        return np.maximum(drawn, np.finfo(drawn.dtype).tiny, out=drawn)  # zero has no logarithm

    def vjp(self, call: Any, grad: Tensor) -> Any:
        return None, self.jvp(call, None, grad)

    def jvp(self, call: Any, *tangents: Any) -> Tensor:
        return tangents[1] * sample_slope(call.input(1), call.result(), False)


class _Dirichlet(_StandardGamma):
    """A coordinate moves with its concentration as its beta marginal does. The rest rescale."""

    name = "_sample_dirichlet"

    def kernel(self, params: str, seed: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        drawn = super().kernel(params, seed, *inputs)
        return np.minimum(drawn, 1 - np.finfo(drawn.dtype).epsneg, out=drawn)

    def vjp(self, call: Any, grad: Tensor) -> Any:
        x = call.result()
        return None, sample_slope(call.input(1), x, True) * (grad - (grad * x).sum(-1, True))

    def jvp(self, call: Any, *tangents: Any) -> Tensor:
        x = call.result()
        moves = sample_slope(call.input(1), x, True) * tangents[1]
        return moves - x * moves.sum(-1, True)


_SEEDED, _STANDARD_GAMMA, _DIRICHLET = _Seeded(), _StandardGamma(), _Dirichlet()


def _require_floating(user: str, *tensors: Tensor) -> None:
    for tensor in tensors:
        if not tensor.is_floating_point():
            raise NotImplementedError(f"{user} needs a floating dtype, not {tensor.dtype}")


def draw(sampler: str, *parameters: Tensor, generator: Any = None, op: Any = _SEEDED) -> Tensor:
    """A sample of the parameters' common shape, from the sampler of this name."""
    _require_floating(f"Drawing from a {sampler} distribution", *parameters)
    operands = pa.broadcast_tensors(*parameters) if len(parameters) > 1 else parameters
    return op(pa.randint(2**62, (), generator=generator), *operands, params=sampler)


@export()
def poisson(input: Tensor, generator: Any = None) -> Tensor:
    """Counts drawn from Poisson distributions with these rates."""
    try:
        counts = few_counts(input, None, generator)
    except ValueError:
        raise _refusal("poisson") from None
    return draw("poisson", input, generator=generator) if counts is None else counts


@export()
def binomial(count: Tensor, prob: Tensor, generator: Any = None) -> Tensor:
    """The number of successes in `count` trials, each of probability `prob`."""
    try:
        counts = few_counts(count, prob, generator)
    except ValueError:
        raise _refusal("binomial") from None
    return draw("binomial", count, prob, generator=generator) if counts is None else counts


@export()
def _standard_gamma(input: Tensor, generator: Any = None) -> Tensor:
    """Gamma variates of these shapes and scale 1, differentiated at a fixed quantile."""
    return draw("gamma", input, generator=generator, op=_STANDARD_GAMMA)


@export()
def _sample_dirichlet(input: Tensor, generator: Any = None) -> Tensor:
    """Dirichlet variates along the last dimension, differentiated at fixed marginal quantiles."""
    if not input.ndim:
        raise RuntimeError("_sample_dirichlet needs concentrations of at least one dimension")
    return draw("dirichlet", input, generator=generator, op=_DIRICHLET)


def _uniform(like: Tensor, generator: Any) -> Tensor:
    return pa.rand(like.shape, dtype=pa.float64, generator=generator)


@export(function=False, method=True)
def cauchy_(
    input: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Any = None
) -> Tensor:
    """Fill with values from a Cauchy distribution."""
    _require_floating("cauchy_", input)
    if not sigma > 0:
        raise RuntimeError(f"cauchy_ needs sigma > 0, but got {sigma}")
    above, below = pa.randn((2, *input.shape), dtype=pa.float64, generator=generator)
    return input.copy_(above / below * sigma + median)


@export(function=False, method=True)
def log_normal_(
    input: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Any = None
) -> Tensor:
    """Fill with values whose logarithms are normal, with this mean and standard deviation."""
    _require_floating("log_normal_", input)
    if not std > 0:
        raise RuntimeError(f"log_normal_ needs std > 0, but got {std}")
    noise = pa.randn(input.shape, dtype=pa.float64, generator=generator)
    return input.copy_((noise * std + mean).exp())


@export(function=False, method=True)
def geometric_(input: Tensor, p: float, *, generator: Any = None) -> Tensor:
    """Fill with the numbers of trials, each of probability `p`, up to the first success."""
    if input.is_complex():
        raise NotImplementedError(f"geometric_ is not defined for {input.dtype}")
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_ needs 0 < p < 1, but got {p}")
    return input.copy_(((-_uniform(input, generator)).log1p() / math.log1p(-p)).floor() + 1)
