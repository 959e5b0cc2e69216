"""How many threads the pool starts with."""

from __future__ import annotations

import math
import os

# The files that hold a quota and its period, in version 2 of cgroups and in version 1.
_UNIFIED = ("cpu.max",)
_LEGACY = ("cpu.cfs_quota_us", "cpu.cfs_period_us")


def _read(*path: str) -> str:
    try:
        with open(os.path.join(*path), errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


def cpu_quota(membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> float:
    """The CPUs' worth of time that this process's cgroups allow it, or infinity."""
    least = math.inf
    for line in _read(membership).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # An ancestor's quota binds too, and a container sees its own group as the root.
        groups = [name for name in path.split("/") if name]
        for depth in range(len(groups) + 1):
            folder = os.path.join(mount, "cpu" if controllers else "", *groups[:depth])
            files = _LEGACY if controllers else _UNIFIED
            words = " ".join(_read(folder, name) for name in files).split()
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                least = min(least, int(words[0]) / int(words[1]))
    return least


def initial_threads() -> int:
    """What `OMP_NUM_THREADS` asks for, or else the CPUs that this process may use."""
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cpus or 1, cpu_quota()))
