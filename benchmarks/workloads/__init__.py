"""The programs that are measured. Each is written once, and runs on every library that can."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks.contenders import EVERYONE, NUMPY_DIALECT, Library, Step


@dataclass(frozen=True)
class Workload:
    """`build(library, size)` sets up the inputs and gives the step to time."""

    name: str
    description: str  # may mention {size}
    build: Callable[[Library, int], Step]
    size: int
    runs_on: tuple[str, ...] = EVERYONE + NUMPY_DIALECT
    quick_size: int = 3
    compared: bool = True  # false where results are random, or PyTorch is known to be wrong
    timed_build: bool = False  # whether `build` counts toward the first call

    @property
    def title(self) -> str:
        return self.description.format(size=f"{self.size:,}")

    def resized(self, size: int) -> Workload:
        return replace(self, size=size)
