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
from pyautograd._ops._quantile_slopes import beta_slope, by_columns, gamma_slope

_MOST_COUNTS = 9e18  # NumPy counts in int64
_per_thread = threading.local()


def _stream(seed: int) -> Any:
    """This thread's NumPy generator, restarted. Making a new one takes ten times as long."""
    if not hasattr(_per_thread, "stream"):
        _per_thread.stream = np.random.Generator(np.random.PCG64(0))
        _per_thread.start = _per_thread.stream.bit_generator.state
    _per_thread.start["state"]["state"] = seed << 64 | seed
    _per_thread.stream.bit_generator.state = _per_thread.start
    return _per_thread.stream


def _require_up_to(values: np.ndarray, most: float, what: str) -> None:
    if values.size and not 0 <= values.min() <= values.max() <= most:
        wrong = values[~((values >= 0) & (values <= most))][0]
        raise RuntimeError(f"{what} must be between 0 and {most:g}, but one is {wrong}")


def _whole(counts: np.ndarray, user: str) -> np.ndarray:
    _require_up_to(counts, _MOST_COUNTS, f"The counts of {user}")
    if (counts % 1).any():
        raise RuntimeError(f"The counts of {user} must be whole numbers")
    return counts.astype(np.int64)


def _poisson(stream: Any, rate: np.ndarray) -> Any:
    _require_up_to(rate, _MOST_COUNTS, "The rates of poisson")
    return stream.poisson(rate)


def _binomial(stream: Any, count: np.ndarray, prob: np.ndarray) -> Any:
    _require_up_to(prob, 1, "The probabilities of binomial")
    return stream.binomial(_whole(count, "binomial"), prob)


def _multinomial(stream: Any, count: np.ndarray, weights: np.ndarray) -> Any:
    probs = weights / weights.sum(-1, keepdims=True)
    _require_up_to(probs, 1, "The probabilities of a multinomial distribution")
    return stream.multinomial(_whole(count[..., 0], "a multinomial distribution"), probs)


def _von_mises(stream: Any, concentration: np.ndarray) -> Any:
    _require_up_to(concentration, 1e300, "The concentrations of a von Mises distribution")
    return stream.vonmises(0.0, concentration)


def _gamma(stream: Any, shape: np.ndarray) -> Any:
    _require_up_to(shape, 1e300, "The concentrations of a gamma distribution")
    return stream.standard_gamma(shape)


def _dirichlet(stream: Any, alpha: np.ndarray) -> Any:
    _require_up_to(alpha, 1e300, "The concentrations of a Dirichlet distribution")
    if alpha.min(initial=1) > 0.1:
        weights = stream.standard_gamma(alpha)
    else:  # Every weight might underflow, so draw their logarithms.
        logs = np.log(stream.standard_gamma(alpha + 1))
        logs -= stream.standard_exponential(alpha.shape) / alpha
        weights = np.exp(logs - logs.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


_SAMPLERS: dict[str, Callable[..., Any]] = {
    "poisson": _poisson,
    "binomial": _binomial,
    "multinomial": _multinomial,
    "von_mises": _von_mises,
    "gamma": _gamma,
    "dirichlet": _dirichlet,
}


class _Seeded(Primitive):
    """Params: a sampler's name. Operands: the seed, then the parameters, all of one shape.

    As for `bernoulli`, its derivatives are zero.
    """

    name = "seeded_draw"

    def kernel(self, params: str, seed: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        sampler, wide = _SAMPLERS[params], [x.astype(np.float64) for x in inputs]
        drawn = np.empty(inputs[-1].shape, inputs[-1].dtype)
        # vmap adds leading dimensions to every operand, and repeats a seed to share the noise.
        if seed.size == 1 or 0 < seed.size == np.unique(seed).size:
            drawn[...] = sampler(_stream(seed.item(0)), *wide)
        else:
            for index in np.ndindex(seed.shape):
                drawn[index] = sampler(_stream(seed.item(index)), *(x[index] for x in wide))
        return drawn

    def vjp(self, call: Any, grad: Tensor) -> Any:
        zeros = pa.zeros_like(grad)
        return (None, zeros, zeros) if call.params == "binomial" else (None, zeros)

    def jvp(self, call: Any, *tangents: Any) -> Tensor:
        return pa.zeros(call.shape(1), dtype=call.dtype(1))


class _Slope(Primitive):
    """The derivative of a sample, its last operand, in its concentration. Params: as `_Seeded`."""

    name = "sample_slope"

    def kernel(self, params: str, a: np.ndarray, mean_log: np.ndarray, x: np.ndarray) -> np.ndarray:
        if params == "gamma":
            return by_columns(gamma_slope, a, mean_log, x).astype(x.dtype)
        return by_columns(beta_slope, a, _others(a), mean_log, x, _others(x)).astype(x.dtype)

    def vjp(self, call: Any, *derivatives: Any) -> Any:
        raise NotImplementedError(
            "A gamma, beta or Dirichlet sample has no second derivative in its concentration."
        )

    jvp = vjp


def _others(values: np.ndarray) -> np.ndarray:
    """The sum of the other elements in each one's row, with no cancellation."""
    sums = np.zeros(values.shape)
    sums[..., 1:] = values[..., :-1].cumsum(-1, np.float64)
    sums[..., :-1] += values[..., :0:-1].cumsum(-1, np.float64)[..., ::-1]
    return sums


class _StandardGamma(_Seeded):
    name = "_standard_gamma"
    saves = INPUTS | RESULT

    def kernel(self, params: str, seed: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        drawn = super().kernel(params, seed, *inputs)
        return np.maximum(drawn, np.finfo(drawn.dtype).tiny, out=drawn)  # zero has no logarithm

    def vjp(self, call: Any, grad: Tensor) -> Any:
        return None, self.jvp(call, None, grad)

    def jvp(self, call: Any, *tangents: Any) -> Tensor:
        a = call.input(1)
        return tangents[1] * _SLOPE(a, a.double().digamma(), call.result(), params="gamma")


class _Dirichlet(_StandardGamma):
    """A coordinate moves with its concentration as its beta marginal does. The rest rescale."""

    name = "_sample_dirichlet"

    def kernel(self, params: str, seed: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        drawn = super().kernel(params, seed, *inputs)
        return np.minimum(drawn, 1 - np.finfo(drawn.dtype).epsneg, out=drawn)

    def _slopes(self, call: Any) -> Tensor:
        alpha = call.input(1).double()
        mean_log = alpha.digamma() - alpha.sum(-1, True).digamma()
        return _SLOPE(alpha, mean_log, call.result(), params="dirichlet")

    def vjp(self, call: Any, grad: Tensor) -> Any:
        return None, self._slopes(call) * (grad - (grad * call.result()).sum(-1, True))

    def jvp(self, call: Any, *tangents: Any) -> Tensor:
        moves = self._slopes(call) * tangents[1]
        return moves - call.result() * moves.sum(-1, True)


_SEEDED, _SLOPE, _STANDARD_GAMMA, _DIRICHLET = _Seeded(), _Slope(), _StandardGamma(), _Dirichlet()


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
    return draw("poisson", input, generator=generator)


@export()
def binomial(count: Tensor, prob: Tensor, generator: Any = None) -> Tensor:
    """The number of successes in `count` trials, each of probability `prob`."""
    return draw("binomial", count, prob, generator=generator)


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
    return input.copy_(((_uniform(input, generator) - 0.5) * math.pi).tan() * sigma + median)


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
