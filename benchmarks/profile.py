"""Repeat one workload in this process, for a profiler to watch.

perf record -g python -m benchmarks.profile kalman
"""

import argparse
import time

from benchmarks.contenders import EVERYONE
from benchmarks.worker import Bench
from benchmarks.workloads import (
    Workload,
    clustering,
    functions,
    large,
    operators,
    scaling,
    small,
    transforms,
)


def _by_name() -> dict[str, Workload]:
    found = [with_backward for _, with_backward in operators.sweep()]
    for module in (scaling, clustering, functions, large, small, transforms):
        for value in vars(module).values():
            found += value if isinstance(value, list) else [value]
    return {workload.name: workload for workload in found if isinstance(workload, Workload)}


def main() -> None:
    workloads = _by_name()
    parser = argparse.ArgumentParser("python -m benchmarks.profile", description=__doc__)
    parser.add_argument("workload", choices=workloads, metavar="WORKLOAD", help="or an operator")
    parser.add_argument("--contender", choices=EVERYONE, default="pyautograd")
    parser.add_argument("--size", type=int, help="steps or elements, in place of the usual number")
    parser.add_argument("--seconds", type=float, default=3.0)
    options = parser.parse_args()

    workload = workloads[options.workload]
    if options.contender not in workload.runs_on:
        parser.error(f"{workload.name} runs only on {', '.join(workload.runs_on)}")
    workload = workload.resized(options.size or workload.size)
    bench = Bench(options.contender)
    bench.prepare(workload)
    times, deadline = [bench.time(1)], time.perf_counter() + options.seconds
    while time.perf_counter() < deadline:
        times.append(bench.time(1))
    print(f"{workload.title}: best of {len(times):,} calls, {min(times) * 1e6:,.1f} µs")


if __name__ == "__main__":
    main()
