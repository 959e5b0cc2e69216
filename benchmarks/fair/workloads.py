"""Each model as each contender runs it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import Array, Library, Step
from benchmarks.fair import handwritten, models
from benchmarks.workloads import Workload

OURS = ("pyautograd", "compiled", "scan")
PEERS = ("jax", "jax_tuned", "casadi", "casadi_c")


def _loop(step: Any, carry: Any, rows: np.ndarray) -> Any:
    for row in rows:
        carry = step(carry, row)
    return carry


def _scanning(scan: Any) -> Any:
    return lambda step, carry, rows: scan(lambda c, row: (step(c, row), None), carry, rows)[0]


def _ours(name: str, size: int, contender: str) -> Step:
    import pyautograd.numpy as xp
    from pyautograd import derivatives, func, linalg
    from pyautograd._C.api.ndarray import call_with_tensors

    def bordered(inner: Array) -> Array:
        whole = xp.zeros((inner.shape[0] + 2, inner.shape[1] + 2))
        whole[1:-1, 1:-1] = inner
        return whole

    def solve_lower(factor: Array, vector: Array) -> Array:
        return linalg.solve_triangular(factor, vector[:, None], upper=False)

    dialect = models.Dialect(
        xp,
        _scanning(func.scan) if contender == "scan" else _loop,
        lambda function: function,
        bordered,
        lambda matrix: call_with_tensors(linalg.cholesky, (matrix,), {}),
        lambda factor, vector: call_with_tensors(solve_lower, (factor, xp.asarray(vector)), {}),
    )
    loss, start = getattr(models, name)(dialect, size)
    return partial(derivatives.value_and_grad(loss, compile=contender != "pyautograd"), start)


def _jax(name: str, size: int) -> Step:
    import jax
    import jax.numpy as jnp

    dialect = models.Dialect(
        jnp,
        _scanning(jax.lax.scan),
        jax.vmap,
        partial(jnp.pad, pad_width=1),
        jnp.linalg.cholesky,
        partial(jax.scipy.linalg.solve_triangular, lower=True),
    )
    loss, start = getattr(models, name)(dialect, size)

    @jax.jit
    def joined(theta: Array) -> Array:  # one result is quicker to fetch than two
        value, gradient = jax.value_and_grad(loss)(theta)
        return jnp.append(gradient, value)

    def step() -> Any:
        both = np.asarray(joined(start))
        return both[-1], both[:-1].reshape(start.shape)

    return step


def _build(name: str, library: Library, size: int) -> Step:
    if library.name in OURS:
        return _ours(name, size, library.name)
    if library.name in ("jax", "jax_tuned"):
        return _jax(name, size)
    if library.name == "c":
        return handwritten.rk4(size)
    from benchmarks.fair import symbolic

    return symbolic.value_and_grad(name, size, generates_c=library.name == "casadi_c")


def _workload(name: str, description: str, size: int, without: str) -> Workload:
    runs_on = tuple(each for each in (*OURS, *PEERS, "c") if each not in without.split())
    return Workload(name, description, partial(_build, name), size, runs_on, 5, timed_build=True)


DENSITY = _workload("density", "A log density in {size} parameters", 10, "scan c")
MODELS = [
    _workload("rk4", "RK4, {size} steps, scalar states", 1000, ""),
    _workload("garch", "GARCH, {size} steps", 2000, "c"),
    DENSITY,
    _workload("kalman", "Kalman filter, {size} steps", 500, "c"),
    _workload("wave", "A wave on {size}×{size} cells, 100 steps", 128, "c"),
    # CasADi differentiates a factorisation only as scalars, which are too many for a C compiler.
    _workload("process", "A Gaussian process, {size} points", 100, "scan casadi_c c"),
    _workload("regression", "A hierarchical regression, {size} rows", 1000, "scan c"),
]
