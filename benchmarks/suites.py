"""The suites: which workloads run on which contenders, and the tables that they make."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from benchmarks import libraries
from benchmarks.contenders import EAGER, EVERYONE, MODULES, NUMPY_DIALECT, TAPES, TITLES, TORCH_API
from benchmarks.fair import workloads as fair
from benchmarks.race import Settings, on_one_core, race, show_progress, started
from benchmarks.scipy_models import scipy_suite
from benchmarks.tables import Table, comparison, medians, ratio_column, speed_ups
from benchmarks.worker import PROCESS_STATUS, Bench
from benchmarks.workloads import (
    Workload,
    clustering,
    functions,
    kernels,
    large,
    operators,
    optimisers,
    scaling,
    small,
    transforms,
)

Suite = Callable[[Settings], Iterator[Table]]

_OVER_TORCH = [("torch", "pyautograd")]
_OVER_ALL = [*_OVER_TORCH, ("baseline", "pyautograd"), ("hips", "pyautograd")]
_COMPILERS = ("compiled", "jax")
_THREADS = [(1, "1 thread"), (2, "2 threads")]
_BLAS_PINS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def small_suite(settings: Settings) -> Iterator[Table]:
    """Many operators on a few values, run eagerly."""
    workloads = settings.select([*small.COMPILABLE, functions.CTX_STYLE, *small.EAGER_ONLY])
    table = speed_ups("Small tensors", race(settings, workloads, EAGER), _OVER_ALL)
    table.add_geometric_mean()
    yield table


def numpy_suite(settings: Settings) -> Iterator[Table]:
    """The small workloads in the NumPy dialect, beside Tensors and HIPS autograd."""
    workloads = [w for w in [*small.COMPILABLE, *small.EAGER_ONLY] if "arrays" in w.runs_on]
    timings = race(settings, settings.select(workloads), ("pyautograd", *NUMPY_DIALECT, "hips"))
    ratios = [(name, "pyautograd") for name in NUMPY_DIALECT] + [("hips", "derivatives")]
    table = comparison("The NumPy dialect", medians(timings), ratios)
    table.add_geometric_mean()
    yield table


def functions_suite(settings: Settings) -> Iterator[Table]:
    """Custom Functions in both Python styles, and in Cython."""
    workloads = settings.select(
        [functions.CTX_STYLE, functions.SETUP_CONTEXT_STYLE, functions.IN_CYTHON]
    )
    yield speed_ups("Custom Functions", race(settings, workloads, TORCH_API), _OVER_TORCH)


def graph_suite(settings: Settings) -> Iterator[Table]:
    """A long graph with the collector on."""
    timings = race(settings, settings.select([small.LONG_CHAIN]), EAGER)
    yield speed_ups("A long graph, with the collector on", timings, _OVER_ALL)


def compiled_suite(settings: Settings) -> Iterator[Table]:
    """`compile` and `jax.jit` beside eager execution, with the time of the first call."""
    ratios = [("torch", name) for name in _COMPILERS] + [("pyautograd", "compiled")]
    first_calls = []
    for title, workloads in [("small", small.COMPILABLE), ("large", [large.EXPRESSION])]:
        timings = race(settings, settings.select(workloads), (*TORCH_API, *_COMPILERS))
        table = speed_ups(f"Compiled, {title} tensors", timings, ratios)
        table.add_geometric_mean()
        yield table
        first_calls += [
            (t.workload.title, {name: t.first_call[name] for name in settings.among(_COMPILERS)})
            for t in timings
        ]
    yield comparison(
        "The first call (for compile, the first two)", first_calls, [("jax", "compiled")]
    )


def fair_suite(settings: Settings) -> Iterator[Table]:
    """`compile` beside JAX and CasADi at their best, from ndarray to ndarray on one core."""
    names = (*fair.OURS, *fair.PEERS, "c")
    chosen = settings.select(fair.MODELS)
    if not chosen:
        return
    # It takes the imports and the start of each library, which belong to no workload.
    warm_up = replace(fair.DENSITY, size=4, runs_on=names[:-1])
    with on_one_core():
        timings = race(settings, [warm_up, *chosen], names)
    timings = [timing for timing in timings if timing.workload is not warm_up]
    steady = comparison("Models, each call", medians(timings), [])
    first = comparison(
        "Models, the first result (for compile, the first two)",
        [(t.workload.title, t.first_call) for t in timings],
        [("jax", "scan")],
    )
    for timing in timings:
        title, median = timing.workload.title, timing.median
        peers = [median[name] for name in fair.PEERS if name in median]
        for name in [name for name in ("compiled", "scan") if name in median]:
            if peers:
                steady.put(title, f"best peer ÷ {TITLES[name]}", min(peers) / median[name], "ratio")
            if "pyautograd" in median:
                calls = timing.first_call[name] / median["pyautograd"]
                first.put(title, f"{TITLES[name]}, in eager calls", calls, "ratio")
    for table in (steady, first):
        table.add_geometric_mean()
        yield table


def transforms_suite(settings: Settings) -> Iterator[Table]:
    """Per-sample gradients, a Jacobian and a Hessian through `func`."""
    timings = race(settings, settings.select(transforms.TRANSFORMS), TORCH_API)
    yield speed_ups("Transforms", timings, _OVER_TORCH)


def large_suite(settings: Settings) -> Iterator[Table]:
    """A float32 net and an elementwise expression, with one thread and with two."""
    timings = []
    for threads, note in _THREADS:
        workloads = [_noted(w, note) for w in settings.select([large.NET, large.EXPRESSION])]
        timings += race(settings, workloads, TORCH_API, threads)
    yield speed_ups("Large tensors", timings, _OVER_TORCH)


def models_suite(settings: Settings) -> Iterator[Table]:
    """A Gaussian mixture written in several ways, k-means, and a loss of special functions."""
    workloads = [*clustering.MIXTURES, clustering.K_MEANS, large.SPECIAL_FUNCTIONS]
    timings = race(settings, settings.select(workloads), TORCH_API)
    yield speed_ups("Models on large tensors", timings, _OVER_TORCH)


def kernels_suite(settings: Settings) -> Iterator[Table]:
    """Each operator alone on a million values, the worst ratio to PyTorch first."""
    brief = replace(settings, sample_seconds=settings.sample_seconds / 3)
    table = Table("Each operator on a million values, PyTorch ÷ pyautograd", heading="Call")
    for timing in race(brief, settings.select(kernels.sweep()), TORCH_API):
        label, column, median = f"`{timing.workload.name}`", timing.workload.title, timing.median
        if len(median) == 1:
            table.put(label, column, min(median.values()), "seconds")
        else:
            table.put(label, column, median["torch"] / median["pyautograd"], "ratio")
    table.rows = dict(sorted(table.rows.items(), key=lambda item: min(item[1].values())))
    table.add_geometric_mean()
    yield table


def optimisers_suite(settings: Settings) -> Iterator[Table]:
    """One step of each optimiser, on ten small parameters and on ten large ones."""
    timings = race(settings, settings.select(optimisers.STEPS), TORCH_API)
    yield comparison("One step of an optimiser", medians(timings), _OVER_TORCH)


def blas_suite(settings: Settings) -> Iterator[Table]:
    """Matrix products with and without OPENBLAS_CORETYPE, where that is set."""
    if "OPENBLAS_CORETYPE" not in os.environ:
        return
    unpinned = {name: value for name, value in os.environ.items() if name not in _BLAS_PINS}
    product = replace(large.MATRIX_PRODUCT, description="Product of 1,000×1,000", size=10**6)
    timings = []
    for pin, environment in [(os.environ["OPENBLAS_CORETYPE"], os.environ), ("unset", unpinned)]:
        for threads, note in _THREADS:
            chosen = [_noted(w, f"{note}, {pin}") for w in settings.select([large.NET, product])]
            timings += race(replace(settings, rounds=3), chosen, TORCH_API, threads, environment)
    yield comparison("Matrix products by OPENBLAS_CORETYPE", medians(timings), _OVER_TORCH)


def _noted(workload: Workload, note: str) -> Workload:
    return replace(workload, description=f"{workload.description}, {note}")


def memory_suite(settings: Settings) -> Iterator[Table]:
    """Bytes per recorded operator, peak memory, and what checkpointing saves (Linux only)."""
    if not PROCESS_STATUS.exists():
        return

    def in_fresh_workers(names: tuple[str, ...], *request: Any) -> dict[str, float]:
        with started(settings.among(names)) as workers:
            return {name: worker.ask(*request) for name, worker in workers.items()}

    rows = []
    if settings.wants(small.CHAIN.name):
        steps = 1000 if settings.quick else 100_000
        figures = in_fresh_workers(TAPES, Bench.bytes_per_operator, steps)
        rows.append(("Per recorded operator on 8 float64 values", figures))
    for workload in settings.select([large.NET, large.EXPRESSION, *large.SIMULATIONS]):
        show_progress(f"{workload.name}: peak memory")
        rows.append((workload.title, in_fresh_workers(TORCH_API, Bench.peak_bytes, workload)))
    yield comparison("Memory above what the import takes", rows, _OVER_TORCH, "bytes")


def scaling_suite(settings: Settings) -> Iterator[Table]:
    """What ten times the work costs."""
    table = Table("Ten times the work")
    ours = ("pyautograd",)
    workloads = [
        sized
        for w in settings.select(scaling.SCALING)
        # PyTorch's reads and writes are quadratic, so it sits out the largest size.
        for sized in (w, w.resized(10 * w.size), replace(w, size=100 * w.size, runs_on=ours))
    ]
    for label, same in groupby(race(settings, workloads, TORCH_API), lambda t: t.workload.title):
        timings = list(same)
        base = timings[0]
        for name, seconds in base.median.items():
            table.put(label, f"{TITLES[name]}, n = {base.workload.size:,}", seconds, "seconds")
        for step, (less, more) in zip(["10n ÷ n", "100n ÷ 10n"], pairwise(timings), strict=False):
            for name, seconds in more.median.items():
                table.put(label, f"{TITLES[name]}, {step}", seconds / less.median[name], "ratio")
    yield table


def sizes_suite(settings: Settings) -> Iterator[Table]:
    """The elementwise chain and a matrix product, from 1 to 10,000,000 elements."""
    sizes = [10**power for power in range(3 if settings.quick else 8)]
    brief = replace(settings, rounds=min(settings.rounds, 3))
    for workload in settings.select([large.WIDE_CHAIN, large.MATRIX_PRODUCT]):
        timings = race(brief, [workload.resized(size) for size in sizes], EVERYONE)
        rows = [(f"{t.workload.size:,}", t.median) for t in timings]
        table = comparison(workload.title, rows, _OVER_TORCH)
        yield replace(table, heading="Elements", plot="sizes")


def operators_suite(settings: Settings) -> Iterator[Table]:
    """Every operator on a few values, the worst ratio to PyTorch first."""
    workloads = settings.select(workload for pair in operators.sweep() for workload in pair)
    brief = replace(settings, sample_seconds=settings.sample_seconds / 20)
    timings = race(brief, workloads, TORCH_API)
    rows = [
        (t.workload.title, {name: seconds / t.workload.size for name, seconds in t.median.items()})
        for t in timings
    ]
    table = comparison("Each operator, forward and backward", rows[1::2], _OVER_TORCH)
    ratio = ratio_column("torch", "pyautograd")
    if ratio in table.units:
        for label, forward in rows[::2]:
            table.put(label, "forward alone", forward["torch"] / forward["pyautograd"], "ratio")
        table.rows = dict(sorted(table.rows.items(), key=lambda item: item[1][ratio]))
    table.add_geometric_mean()
    yield replace(table, heading="Call")


def libraries_suite(settings: Settings) -> Iterator[Table]:
    """Those of other projects' PyTorch libraries that are installed, unmodified."""
    programs = settings.select(libraries.installed())
    yield speed_ups("PyTorch's libraries", race(settings, programs, TORCH_API), _OVER_TORCH)


def import_suite(settings: Settings) -> Iterator[Table]:
    """The time to import NumPy, and what each library adds to it."""
    table = Table("Import, in a fresh interpreter", heading="Statement")
    # An installed package has its bytecode, so a checkout must be allowed to cache its own.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    for name in settings.among([*TORCH_API, "hips", "jax"]):
        module = MODULES[name]
        program = (
            "from time import perf_counter as now; start = now(); import numpy; middle = now(); "
            f"import {module}; print(middle - start, now() - middle)"
        )
        show_progress(f"import {module}")
        command = [sys.executable, "-c", program]
        runs = [
            subprocess.check_output(command, env=environment, text=True).split()
            for _ in range(min(settings.rounds, 3))
        ]
        for column, times in zip(["NumPy", "added to it"], zip(*runs, strict=True), strict=True):
            table.put(f"`import {module}`", column, statistics.median(map(float, times)), "seconds")
    yield table


SUITES: dict[str, Suite] = {
    "small": small_suite,
    "numpy": numpy_suite,
    "functions": functions_suite,
    "graph": graph_suite,
    "compiled": compiled_suite,
    "fair": fair_suite,
    "transforms": transforms_suite,
    "scipy": scipy_suite,
    "large": large_suite,
    "models": models_suite,
    "kernels": kernels_suite,
    "optimisers": optimisers_suite,
    "memory": memory_suite,
    "blas": blas_suite,
    "scaling": scaling_suite,
    "sizes": sizes_suite,
    "operators": operators_suite,
    "libraries": libraries_suite,
    "import": import_suite,
}
DEFAULT_SUITES = [
    "small",
    "numpy",
    "functions",
    "graph",
    "compiled",
    "transforms",
    "scipy",
    "large",
    "memory",
]
