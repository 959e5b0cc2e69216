"""`torch.profiler`, over `autograd.profiler`."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import Any

from pyautograd.autograd import profiler

ProfilerActivity = Enum("ProfilerActivity", ["CPU", "CUDA", "XPU"])


class profile(profiler.profile):
    """Only the CPU has any activity to record."""

    def __init__(self, *, activities: Iterable[Any] | None = None, **options: Any) -> None:
        super().__init__(
            use_cpu=activities is None or ProfilerActivity.CPU in activities, **options
        )

    def events(self) -> Any:
        return self.function_events


NAMES: dict[str, dict[str, Any]] = {
    "profiler": {
        "ProfilerActivity": ProfilerActivity,
        "profile": profile,
        "record_function": profiler.record_function,
    }
}
