"""Timing contenders against each other: first that they agree, then in alternating rounds."""

from __future__ import annotations

import contextlib
import fnmatch
import math
import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.contenders import EAGER
from benchmarks.worker import Bench, Worker
from benchmarks.workloads import Workload

Workers = Mapping[str, Worker]

_MIN_ROUNDS = 3
_SLOW_ROUND_SECONDS = 1.0
# Idle BLAS, OpenMP and XLA threads spin for a while, and would take a core from the next contender.
_SPIN_SECONDS = 0.12


@dataclass(frozen=True)
class Timing:
    """One workload's seconds per call, by contender."""

    workload: Workload
    median: dict[str, float]
    first_call: dict[str, float]


@dataclass(frozen=True)
class Settings:
    """What the command line chose."""

    contenders: Sequence[str]
    patterns: Sequence[str] = ("*",)
    quick: bool = False
    rounds: int = 7
    sample_seconds: float = 0.03

    def wants(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in self.patterns)

    def select(self, workloads: Iterable[Workload]) -> list[Workload]:
        chosen = [w for w in workloads if self.wants(w.name)]
        return [w.resized(w.quick_size) for w in chosen] if self.quick else chosen

    def among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.contenders]


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr)
    elif text:
        print(text, file=sys.stderr)
    sys.stderr.flush()


@contextlib.contextmanager
def started(
    names: Iterable[str], threads: int = 1, environment: Mapping[str, str] = os.environ
) -> Iterator[Workers]:
    """A fresh worker for each contender."""
    with contextlib.ExitStack() as stack:
        workers = {
            name: stack.enter_context(contextlib.closing(Worker(name, threads, environment)))
            for name in names
        }
        for worker in workers.values():
            worker.wait_until_started()
        yield workers


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    """Workers that start inside share one core, where the system can say so. XLA has no setting."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def race(
    settings: Settings,
    workloads: Sequence[Workload],
    names: Iterable[str],
    threads: int = 1,
    environment: Mapping[str, str] = os.environ,
) -> list[Timing]:
    """Time each workload on those of the named contenders that were chosen and can run it."""
    names = [name for name in settings.among(names) if any(name in w.runs_on for w in workloads)]
    timings = []
    with started(names, threads, environment) as workers:
        for count, workload in enumerate(workloads, 1):
            show_progress(f"[{count}/{len(workloads)}] {workload.name}: {workload.title}")
            able = {name: worker for name, worker in workers.items() if name in workload.runs_on}
            if able:
                pause = _SPIN_SECONDS if threads > 1 and not settings.quick else 0
                timings.append(_time(settings, workload, able, pause))
    return timings


def _time(settings: Settings, workload: Workload, workers: Workers, pause: float) -> Timing:
    first_call, results = {}, {}
    for name, worker in workers.items():
        first_call[name], results[name] = worker.ask(Bench.prepare, workload)
    if workload.compared:
        check_agreement(workload.name, results)

    calls = dict.fromkeys(workers, 1)
    samples: dict[str, list[float]] = {name: [] for name in workers}
    for name, worker in workers.items():
        # A first call includes warming up, so a quick step is timed again to size its samples.
        if first_call[name] < settings.sample_seconds or name not in EAGER:
            calls[name] = math.ceil(settings.sample_seconds / worker.ask(Bench.time, 2)) or 1
            if calls[name] > 2:  # two calls of a microsecond are mostly cold caches
                calls[name] = math.ceil(
                    settings.sample_seconds / worker.ask(Bench.time, calls[name])
                )
    for finished in range(1, settings.rounds + 1):
        for name, worker in workers.items():
            time.sleep(pause)
            samples[name].append(worker.ask(Bench.time, calls[name]))
        is_slow = sum(times[-1] for times in samples.values()) > _SLOW_ROUND_SECONDS
        if is_slow and finished >= _MIN_ROUNDS:
            break
    medians = {name: statistics.median(times) for name, times in samples.items()}
    return Timing(workload, medians, first_call)


def check_agreement(workload: str, results: Mapping[str, Sequence[np.ndarray]]) -> None:
    """Refuse to time contenders that compute different things, or nothing finite."""
    reference, expected = next(iter(results.items()))
    for name, actual in results.items():
        problem = _difference(actual, expected)
        if problem:
            raise RuntimeError(f"{workload}: {name} and {reference} disagree: {problem}")


def _difference(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> str | None:
    if len(actual) != len(expected):
        return f"{len(actual)} results against {len(expected)}"
    for position, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return (
                f"result {position} is {ours.dtype} {ours.shape} "
                f"against {theirs.dtype} {theirs.shape}"
            )
        if theirs.dtype.kind not in "fc":
            if not np.array_equal(ours, theirs):
                return f"result {position} has other values"
            continue
        # Relative to the largest element, since a gradient may be tiny throughout.
        tolerance = np.finfo(theirs.dtype).eps ** 0.4 * np.abs(theirs).max(initial=0)
        error = np.abs(ours - theirs).max(initial=0)
        if not error <= tolerance + np.finfo(theirs.dtype).tiny:
            return f"result {position} is off by {error:.3g}, where {tolerance:.3g} is allowed"
    return None
