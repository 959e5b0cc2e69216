"""Models that call SciPy: what a derivative costs, in units of what it would replace."""

from __future__ import annotations

import gc
import statistics
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.race import Settings, show_progress
from benchmarks.tables import Table


class Cost(NamedTuple):
    title: str
    derivative: Callable[[], object]
    unit: Callable[[], object]


def robertson(quick: bool) -> Iterator[Cost]:
    import scipy.integrate

    import pyautograd.numpy
    import pyautograd.scipy.integrate
    from pyautograd.derivatives import grad

    times, truth = np.logspace(-2, 0 if quick else 4, 20), np.log([0.04, 3e7, 1e4])
    guess, weights = truth + [0.2, -0.1, 0.1], np.array([[1], [1e4], [1]])

    def species(log_rates: Any, xp: Any, solve_ivp: Any, method: str) -> Any:
        a, b, c = xp.exp(log_rates)

        def slope(t: Any, y: Any) -> Any:
            slow, fast, back = a * y[0], b * y[1] ** 2, c * y[1] * y[2]
            return [back - slow, slow - back - fast, fast]

        return solve_ivp(slope, (0, times[-1]), [1, 0, 0], method, times, rtol=1e-6, atol=1e-10).y

    data = species(truth, np, scipy.integrate.solve_ivp, "LSODA")

    def misfit(*arguments: Any) -> Any:
        return ((weights * (species(*arguments) - data)) ** 2).sum()

    for method in ("Radau", "BDF", "LSODA"):

        def exact(method: str = method) -> Any:
            solve_ivp = pyautograd.scipy.integrate.solve_ivp
            return grad(misfit)(guess, pyautograd.numpy, solve_ivp, method)

        def differences(method: str = method) -> Any:
            rest = np, scipy.integrate.solve_ivp, method
            steps = 1e-2 * np.eye(3)
            return [(misfit(guess + h, *rest) - misfit(guess - h, *rest)) / 2e-2 for h in steps]

        np.testing.assert_allclose(exact(), differences(), rtol=1e-2, atol=1e-4)
        title = f"Gradient of Robertson's fit by {method}, in SciPy's central differences"
        yield Cost(title, exact, differences)


def tridiagonal(quick: bool) -> Iterator[Cost]:
    import pyautograd.numpy
    from pyautograd.derivatives import sparse_jacobian

    u = np.linspace(0, 1, 200 if quick else 20_000)

    def residual(u: Any, xp: Any) -> Any:
        inner = u[:-2] - 2 * u[1:-1] + u[2:] + xp.exp(u[1:-1]) / len(u) ** 2
        return xp.concatenate([u[:1], inner, u[-1:]])

    jacobian = sparse_jacobian(residual)
    np.testing.assert_allclose(jacobian(u, pyautograd.numpy).diagonal(1)[1:], 1)
    yield Cost(
        f"Tridiagonal `sparse_jacobian` of {len(u):,} unknowns, in evaluations by NumPy",
        lambda: jacobian(u, pyautograd.numpy),
        lambda: residual(u, np),
    )


def sparse_pde(quick: bool) -> Iterator[Cost]:
    import scipy.sparse.linalg

    import pyautograd.numpy
    import pyautograd.scipy.sparse
    from pyautograd.derivatives import grad

    def rod(log_k: Any, xp: Any, sparse: Any) -> Any:
        k = xp.exp(log_k)
        stiffness = sparse.diags([-k[1:-1], k[:-1] + k[1:], -k[1:-1]], [-1, 0, 1], format="csc")
        return sparse.linalg.spsolve(stiffness, np.full(len(k) - 1, len(k) ** -2.0))

    def plate(log_k: Any, xp: Any, sparse: Any) -> Any:
        """Each edge of a grid of width 40 adds a 2 x 2 block, and each node a reaction term."""
        nodes = np.arange(len(log_k))
        i, j = np.hstack([nodes[:-1], nodes[:-40]]), np.hstack([nodes[1:], nodes[40:]])
        k = xp.exp(log_k[i] + log_k[j])
        values = xp.concatenate([k, k, -k, -k, np.full(len(nodes), 0.01)])
        places = np.hstack([i, j, i, j, nodes]), np.hstack([i, j, j, i, nodes])
        return sparse.linalg.spsolve(sparse.coo_array((values, places)).tocsc(), np.sin(nodes))

    def misfit(log_k: Any, solve: Any, xp: Any, sparse: Any) -> Any:
        return ((solve(log_k, xp, sparse) - 0.1) ** 2).sum()

    for size in (200,) if quick else (2_000, 20_000):
        for title, solve, count in [
            ("1-d, by diags", rod, size + 1),
            ("2-d, by triplets", plate, size),
        ]:
            log_k = 0.3 * np.cos(np.arange(count))
            exact = partial(grad(misfit), log_k, solve, pyautograd.numpy, pyautograd.scipy.sparse)
            ends = [misfit(log_k + h, solve, np, scipy.sparse) for h in (1e-2, -1e-2)]
            np.testing.assert_allclose(exact().sum(), (ends[0] - ends[1]) / 2e-2, rtol=1e-2)
            yield Cost(
                f"Gradient of a PDE misfit ({title}) on {size:,} unknowns, in forward solves",
                exact,
                partial(solve, log_k, np, scipy.sparse),
            )


MODELS: dict[str, Callable[[bool], Iterator[Cost]]] = {
    "robertson": robertson,
    "sparse_pde": sparse_pde,
    "tridiagonal": tridiagonal,
}


def _seconds(function: Callable[[], object], sample_seconds: float) -> float:
    count = max(1, int(sample_seconds / timeit.timeit(function, gc.enable, number=1)))
    return timeit.timeit(function, gc.enable, number=count) / count


def scipy_suite(settings: Settings) -> Iterator[Table]:
    """Derivatives through SciPy's solvers, and sparse ones, after their first call."""
    table = Table("Models that call SciPy")
    for name, model in MODELS.items():
        if not settings.wants(name):
            continue
        show_progress(name)
        for title, *calls in model(settings.quick):
            rounds = [
                [_seconds(call, settings.sample_seconds) for call in calls]
                for _ in range(settings.rounds)
            ]
            derivative, unit = map(statistics.median, zip(*rounds, strict=True))
            table.put(title, "derivative", derivative, "seconds")
            table.put(title, "unit", unit, "seconds")
            table.put(title, "derivative ÷ unit", derivative / unit, "ratio")
    yield table
