"""The tails of the gamma and beta distributions, to any order in their shape parameters.

In `u = log(x)` or `u = logit(x)` each density `f` is a log-concave exponential family. A derivative
of a tail's mass `P` in the shapes, over `P`, is the mean over that tail of the same derivative of
`f`, over `f`. That is a polynomial in the sufficient statistics, and the tanh-sinh rule integrates
it at a fixed cost. Nothing underflows, since only ratios and logarithms are formed. The smaller
tail is integrated, and the larger follows from it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd._densities import continuous
from pyautograd._densities.elementary import log_beta, softplus
from pyautograd._special.rules import by_rows, elementwise, scipy_special

Orders = tuple[int, ...]  # how many times each shape is differentiated

_T = np.arange(-88, 89) / 28
LOG_NODES = -np.log1p(np.exp(-np.pi * np.sinh(_T)))
NODES = np.exp(LOG_NODES)  # the tanh-sinh rule on [0, 1]
WEIGHTS = np.pi / 28 * np.cosh(_T) * NODES * NODES[::-1]
_DEPTH = 50.0  # the integral ends where the log density has fallen by this much
_TINY = 1e-250  # SciPy's value of a smaller mass may have lost digits to underflow
_GRID = np.arange(1.0, 17)


def _raised(orders: Orders, position: int, step: int = 1) -> Orders:
    return tuple(n + step * (i == position) for i, n in enumerate(orders))


def _polygamma(n: int, x: Any) -> Any:
    if isinstance(x, Tensor):
        return x.polygamma(n) if n else x.digamma()
    return scipy_special().polygamma(n, x) if n else scipy_special().digamma(x)


class ExponentialFamily:
    """Methods take the shapes and then `u`, as float64 tensors unless they say ndarrays."""

    def __init__(self, name: str, count: int) -> None:
        self._none = (0,) * count
        # Its params are `(upper, orders)`. It is log(P) for no orders, and else the ratio.
        self._operator = elementwise(name, count + 1, self._values, self._partial)

    def log_density(self, *inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def statistics(self, u: Any) -> Sequence[Any]:
        """What multiplies each shape in the log density. Also for ndarrays."""
        raise NotImplementedError

    def normalizer(self, orders: Orders, *shapes: Any) -> Any:
        """A derivative of the logarithm of the normalizing constant. Also for ndarrays."""
        raise NotImplementedError

    def masses(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Below and above, by SciPy."""
        raise NotImplementedError

    def height(self, *inputs: np.ndarray) -> np.ndarray:
        """The log density, for ndarrays."""
        raise NotImplementedError

    def rise(self, step: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        """How much higher the log density is at `u + step`."""
        raise NotImplementedError

    def log_mass(self, upper: bool, *inputs: Tensor) -> Tensor:
        return self._operator(*inputs, params=(upper, self._none))

    def log_slope(self, upper: bool, position: int, *inputs: Tensor) -> Tensor:
        """The derivative of `log_mass` in a shape."""
        return self._operator(*inputs, params=(upper, _raised(self._none, position)))

    def quantile_slope(self, upper: bool, position: int, *inputs: Tensor) -> Tensor:
        """The derivative in a shape of the `u` that keeps the mass fixed."""
        by_u = self._hazard(upper, self.log_mass(upper, *inputs), inputs)
        return -self.log_slope(upper, position, *inputs) / by_u

    def _hazard(self, upper: bool, log_mass: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        size = (self.log_density(*inputs) - log_mass).exp()
        return -size if upper else size

    def _polynomial(self, orders: Orders, statistics: Sequence[Any], shapes: Sequence[Any]) -> Any:
        """A derivative of the density over the density: Leibniz's rule on `f' = f * log(f)'`."""
        if not any(orders):
            return 1
        position = next(i for i, n in enumerate(orders) if n)
        rest, total = _raised(orders, position, -1), 0
        for taken in itertools.product(*(range(n + 1) for n in rest)):
            factor = -self.normalizer(_raised(taken, position), *shapes)
            if not any(taken):
                factor = factor + statistics[position]
            left = tuple(n - k for n, k in zip(rest, taken, strict=True))
            ways = math.prod(map(math.comb, rest, taken))
            total = total + ways * factor * self._polynomial(left, statistics, shapes)
        return total

    def _partial(
        self, params: tuple[bool, Orders], position: int, y: Tensor, *inputs: Tensor
    ) -> Any:
        (upper, orders), (*shapes, u) = params, inputs
        if position < len(shapes):
            raised = self._operator(*inputs, params=(upper, _raised(orders, position)))
            return raised - y * self.log_slope(upper, position, *inputs) if any(orders) else raised
        if not any(orders):
            return self._hazard(upper, y, inputs)
        at_end = self._polynomial(orders, self.statistics(u), shapes)
        return self._hazard(upper, self.log_mass(upper, *inputs), inputs) * (at_end - y)

    def _rule(self, sign: np.ndarray, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steps from `u` to the nodes in one direction, and the weights times `f / f(u)`."""
        log_length, width = np.full(sign.shape, -720.0), 48.0
        for _ in range(4):  # each round narrows the bracket of the end sixteenfold
            steps = sign * np.exp(log_length + width * _GRID)
            log_length += width * (self.rise(steps, *inputs) > -_DEPTH).sum(axis=1, keepdims=True)
            width /= len(_GRID)
        length = np.exp(log_length + width * len(_GRID))
        steps = sign * length * NODES
        return steps, length * WEIGHTS * np.exp(self.rise(steps, *inputs))

    def _log_integral(self, params: None, sign: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        return self.height(*inputs) + np.log(self._rule(sign, *inputs)[1].sum(1, keepdims=True))

    def _mean(self, orders: Orders, sign: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        steps, weights = self._rule(sign, *inputs)
        values = self._polynomial(orders, self.statistics(inputs[-1] + steps), inputs[:-1])
        return (weights * values).sum(axis=1) / weights.sum(axis=1)

    def _values(self, params: tuple[bool, Orders], *given: np.ndarray) -> np.ndarray:
        (upper, orders), inputs = params, [x.ravel() for x in given]
        below, above = self.masses(*inputs)
        small, sign = np.minimum(below, above), np.where(above < below, 1.0, -1.0)
        is_small = (above < below) == upper
        if any(orders):
            factor = np.where(is_small, 1.0, -small / (1 - small))
            result = factor * by_rows(self._mean)(orders, sign, *inputs)
        else:
            result = np.where(is_small, np.log(small), np.log1p(-small))
            far = is_small & (small < _TINY) & np.isfinite(inputs[-1])
            result[far] = by_rows(self._log_integral)(None, *(x[far] for x in (sign, *inputs)))
        return result.reshape(given[0].shape)


class _Gamma(ExponentialFamily):
    def log_density(self, *inputs: Tensor) -> Tensor:
        return continuous.log_gamma(inputs[1], inputs[0])

    def statistics(self, u: Any) -> Sequence[Any]:
        return [u]

    def normalizer(self, orders: Orders, *shapes: Any) -> Any:
        return _polygamma(orders[0] - 1, shapes[0])

    def masses(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (a, u), special = inputs, scipy_special()
        # Where exp(u) underflows, a small shape still leaves mass below it.
        log_below, x = a * u - special.gammaln(a + 1), np.exp(u)
        return (
            np.where(u < -700, np.exp(log_below), special.gammainc(a, x)),
            np.where(u < -700, -np.expm1(log_below), special.gammaincc(a, x)),
        )

    def height(self, *inputs: np.ndarray) -> np.ndarray:
        a, u = inputs
        return a * u - np.exp(u) - scipy_special().gammaln(a)

    def rise(self, step: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        a, u = inputs
        return a * step - np.exp(u) * np.expm1(step)


class _Beta(ExponentialFamily):
    def log_density(self, *inputs: Tensor) -> Tensor:
        a, b, u = inputs
        return -a * softplus(-u) - b * softplus(u) - log_beta(a, b)

    def statistics(self, u: Any) -> Sequence[Any]:
        if isinstance(u, Tensor):
            return -softplus(-u), -softplus(u)
        shared = np.log1p(np.exp(-abs(u)))
        return np.minimum(u, 0) - shared, np.minimum(-u, 0) - shared

    def normalizer(self, orders: Orders, *shapes: Any) -> Any:
        (a, b), n = shapes, sum(orders) - 1
        joint = _polygamma(n, a + b)
        return -joint if all(orders) else _polygamma(n, a if orders[0] else b) - joint

    def masses(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (a, b, u), special = inputs, scipy_special()
        # Of x and 1 - x, only the smaller is exact.
        mirrored = np.where(u < 0, a, b), np.where(u < 0, b, a), special.expit(-abs(u))
        near, far = special.betainc(*mirrored), special.betaincc(*mirrored)
        return np.where(u < 0, near, far), np.where(u < 0, far, near)

    def height(self, *inputs: np.ndarray) -> np.ndarray:
        a, b, u = inputs
        left, right = self.statistics(u)
        return a * left + b * right - scipy_special().betaln(a, b)

    def rise(self, step: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        a, b, u = inputs
        start, end = self.statistics(u), self.statistics(u + step)
        return a * (end[0] - start[0]) + b * (end[1] - start[1])


GAMMA, BETA = _Gamma("gamma_tail", 1), _Beta("beta_tail", 2)
