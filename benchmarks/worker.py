"""One contender in a process of its own.

Apart, no library pays for another's imports, heap or thread pools, and each is measured as its
users would meet it.
"""

from __future__ import annotations

import multiprocessing
import os
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import contenders
from benchmarks.workloads import Workload, small

PROCESS_STATUS = Path("/proc/self/status")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Bench:
    """What a worker can be asked to do. One instance lives in the worker's process."""

    def __init__(self, name: str) -> None:
        self.library = contenders.load(name)
        self.step: contenders.Step = list

    def prepare(self, workload: Workload) -> tuple[float, list[np.ndarray]]:
        """Set a workload up. Gives the time of the first call, and results to compare."""
        self.step = list  # so that freeing the last workload is not timed
        start = time.perf_counter()
        self.step = workload.build(self.library, workload.size)
        if not workload.timed_build:
            start = time.perf_counter()
        results = self.step()
        if self.library.name in ("compiled", "scan"):  # one call records, and the next compiles
            results = self.step()
        first_call = time.perf_counter() - start
        return first_call, [self.library.to_numpy(result) for result in results]

    def time(self, calls: int) -> float:
        """Seconds per call, with the collector on."""
        step, start = self.step, time.perf_counter()
        for _ in range(calls):
            step()
        return (time.perf_counter() - start) / calls

    def peak_bytes(self, workload: Workload) -> int:
        """How far three steps raise the resident set. Only a fresh worker can tell."""
        workload.build(self.library, workload.quick_size)()  # loads what is imported on first use
        before = _resident_bytes("VmRSS")
        self.step = workload.build(self.library, workload.size)
        self.time(3)
        return _resident_bytes("VmHWM") - before

    def bytes_per_operator(self, steps: int) -> float:
        """What a live graph adds to the resident set. Only a fresh worker can tell."""
        small.chain(self.library, 1)()
        leaves = [self.library.constant(x).requires_grad_() for x in small.chain_inputs()]
        before = _resident_bytes("VmRSS")
        graph = small.chain_loss(self.library, steps)(*leaves)
        after = _resident_bytes("VmRSS")
        del graph
        return (after - before) / (3 * steps)


def _resident_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", PROCESS_STATUS.read_text())
    return 1024 * int(kibibytes)


_bench: Bench


def _start(name: str) -> None:
    global _bench
    _bench = Bench(name)


def _serve(method: Callable[..., Any], *arguments: Any) -> Any:
    return method(_bench, *arguments)


class Worker:
    """A handle on such a process."""

    def __init__(self, name: str, threads: int, environment: Mapping[str, str]) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        # Thread pools read these when their library loads, so the process must start with them.
        variables = {**environment, **dict.fromkeys(_THREAD_VARIABLES, str(threads))}
        with mock.patch.dict(os.environ, variables, clear=True):
            self._started = self._pool.submit(_start, name)

    def wait_until_started(self) -> None:
        self._started.result()

    def ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of `Bench` in the worker."""
        return self._pool.submit(_serve, method, *arguments).result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
