"""Seven models in NumPy's words. Each builder gives a loss and the point at which to take it.

`dialect.fold` is a Python loop, `func.scan` or `lax.scan`, and `dialect.rows` is broadcasting or
`jax.vmap`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.contenders import Array, Loss

Model = tuple[Loss, np.ndarray]
TIME_STEP = 0.01
GROUPS = 20
SENSOR = np.eye(2, 4)
TRANSITION = 0.95 * np.eye(4) + 0.1 * np.eye(4, k=2)


@dataclass(frozen=True)
class Dialect:
    np: Any
    fold: Callable[[Callable[[Any, Any], Any], Any, np.ndarray], Any]  # (step, carry, rows)
    rows: Callable[[Loss], Loss]
    bordered: Callable[[Array], Array]  # a matrix inside a border of zeros
    cholesky: Callable[[Array], Array]
    solve_lower: Callable[[Array, Array], Array]


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape)


def rk4_data(steps: int) -> tuple[np.ndarray, np.ndarray]:
    return 2 + 0.1 * normal(steps), np.array([1.1, 0.4, 0.1, 0.4, 5.0, 2.0])


def rk4_step(rates: Any, carry: Any, seen: Any) -> Any:
    """One step of Lotka and Volterra's equations, and its squared error."""
    (a, b, c, d), (x, y, total), h = rates, carry, TIME_STEP

    def slope(x: Any, y: Any) -> Any:
        return a * x - b * x * y, c * x * y - d * y

    x1, y1 = slope(x, y)
    x2, y2 = slope(x + h / 2 * x1, y + h / 2 * y1)
    x3, y3 = slope(x + h / 2 * x2, y + h / 2 * y2)
    x4, y4 = slope(x + h * x3, y + h * y3)
    x = x + h / 6 * (x1 + 2 * x2 + 2 * x3 + x4)
    y = y + h / 6 * (y1 + 2 * y2 + 2 * y3 + y4)
    return x, y, total + (x - seen) ** 2


def rk4(dialect: Dialect, steps: int) -> Model:
    seen, start = rk4_data(steps)

    def loss(theta: Array) -> Array:
        *rates, x, y = theta
        return dialect.fold(lambda c, s: rk4_step(rates, c, s), (x, y, 0.0 * x), seen)[2]

    return loss, start


def garch_data(steps: int) -> tuple[np.ndarray, np.ndarray]:
    return normal(steps), np.array([0.05, 0.1, 0.1, 0.8])


def garch_step(log: Loss, parameters: Any, carry: Any, seen: Any) -> Any:
    (mean, omega, alpha, beta), (variance, total) = parameters, carry
    shock = (seen - mean) ** 2
    return omega + alpha * shock + beta * variance, total + 0.5 * (log(variance) + shock / variance)


def garch(dialect: Dialect, steps: int) -> Model:
    seen, start = garch_data(steps)

    def loss(theta: Array) -> Array:
        parameters = _, omega, alpha, beta = tuple(theta)
        carry = omega / (1 - alpha - beta), 0.0 * omega
        return dialect.fold(lambda c, s: garch_step(dialect.np.log, parameters, c, s), carry, seen)[
            1
        ]

    return loss, start


def density_data(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return 10 * normal(count - 2), np.linspace(9, 18, count - 2), 0.5 * normal(count)


def density(dialect: Dialect, count: int) -> Model:
    """A non-centred model of the effects in several schools, with a half-Cauchy scale."""
    xp, (effects, errors, start) = dialect.np, density_data(count)

    def loss(theta: Array) -> Array:
        mean, log_scale, offsets = theta[0], theta[1], theta[2:]
        scale = xp.exp(log_scale)
        prior = 0.5 * (mean / 5) ** 2 + xp.log(1 + (scale / 5) ** 2) - log_scale
        misfit = (mean + scale * offsets - effects) / errors
        return prior + 0.5 * xp.sum(offsets**2) + 0.5 * xp.sum(misfit**2)

    return loss, start


def kalman_data(steps: int) -> tuple[np.ndarray, np.ndarray]:
    return normal(steps, 2).cumsum(0), np.append(TRANSITION, [-2.0, -0.5])


def kalman(dialect: Dialect, steps: int) -> Model:
    xp, (seen, start) = dialect.np, kalman_data(steps)
    eye4, eye2 = np.eye(4), np.eye(2)

    def loss(theta: Array) -> Array:
        transition = theta[:16].reshape(4, 4)
        process, noise = xp.exp(theta[16]) * eye4, xp.exp(theta[17]) * eye2

        def step(carry: Any, observation: Array) -> Any:
            mean, covariance, total = carry
            mean = transition @ mean
            covariance = transition @ covariance @ transition.T + process
            residual = observation - SENSOR @ mean
            cross = SENSOR @ covariance
            spread = cross @ SENSOR.T + noise
            # In closed form, since a call of LAPACK in each step would cost JAX most of its time.
            determinant = spread[0, 0] * spread[1, 1] - spread[0, 1] * spread[1, 0]
            inverse = ((spread[0, 0] + spread[1, 1]) * eye2 - spread) / determinant
            gain = covariance @ SENSOR.T @ inverse
            total = total + 0.5 * (residual @ inverse @ residual + xp.log(determinant))
            return mean + gain @ residual, covariance - gain @ cross, total

        return dialect.fold(step, (xp.zeros(4), xp.asarray(eye4), 0.0 * theta[0]), seen)[2]

    return loss, start


def wave_data(cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bump = np.exp(-(np.linspace(-6, 6, cells - 2) ** 2))
    forcing = 0.01 * np.sin(0.3 * np.arange(100 if cells > 10 else 3))
    return np.outer(bump, bump), forcing, 0.2 + 0.01 * normal(cells - 2, cells - 2)


def wave(dialect: Dialect, cells: int) -> Model:
    pulse, forcing, start = wave_data(cells)

    def loss(stiffness: Array) -> Array:
        def step(carry: Any, force: Array) -> Any:
            before, now = carry
            u = dialect.bordered(now)
            laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * now
            return now, 2 * now - before + stiffness * laplacian + force

        first = dialect.np.asarray(pulse)
        return dialect.np.sum(dialect.fold(step, (first, first), forcing)[1] ** 2)

    return loss, start


def process_data(points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x = np.linspace(0, 10, points)
    return (x[:, None] - x) ** 2, np.sin(x) + 0.1 * normal(points), np.array([0.1, 0.2, -2.0])


def process(dialect: Dialect, points: int) -> Model:
    xp, (distances, seen, start) = dialect.np, process_data(points)
    identity = np.eye(points)

    def loss(theta: Array) -> Array:
        height, rate, noise = xp.exp(theta)
        factor = dialect.cholesky(height * xp.exp(-0.5 * rate * distances) + noise * identity)
        white = dialect.solve_lower(factor, seen)
        return 0.5 * xp.sum(white**2) + xp.sum(xp.log(factor.reshape(-1)[:: points + 1]))

    return loss, start


def regression_data(rows: int) -> tuple[np.ndarray, ...]:
    group = np.random.default_rng(1).integers(GROUPS, size=rows)
    x, noise = normal(2, rows)
    return group, x, 0.1 * group + 0.5 * x + noise, 0.3 * normal(2 * GROUPS + 3)


def regression(dialect: Dialect, rows: int) -> Model:
    """An intercept and a slope for each group, drawn from one normal distribution."""
    xp, (group, x, y, start) = dialect.np, regression_data(rows)

    def loss(theta: Array) -> Array:
        mean, log_spread, log_noise, effects = theta[0], theta[1], theta[2], theta[3:]
        intercepts, slopes, precision = effects[:GROUPS], effects[GROUPS:], xp.exp(-log_noise)

        def misfit(group: Array, x: Array, y: Array) -> Array:
            return ((y - intercepts[group] - slopes[group] * x) * precision) ** 2

        prior = xp.sum(((effects - mean) * xp.exp(-log_spread)) ** 2)
        squares = prior + xp.sum(dialect.rows(misfit)(group, x, y))
        return 0.5 * squares + 2 * GROUPS * log_spread + rows * log_noise

    return loss, start
