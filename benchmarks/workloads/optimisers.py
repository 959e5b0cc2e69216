"""An optimiser's step alone, on gradients that are already there."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import TORCH_API, Library, Step
from benchmarks.workloads import Workload

_OPTIMISERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "sgd": ("SGD", "SGD", {}),
    "momentum": ("SGD with momentum", "SGD", {"momentum": 0.9}),
    "adam": ("Adam", "Adam", {}),
    "adamw": ("AdamW", "AdamW", {}),
    "rmsprop": ("RMSprop", "RMSprop", {}),
}


def _step(kind: str, options: dict[str, Any], lib: Library, count: int) -> Step:
    rng = np.random.default_rng(0)

    def draw() -> Any:  # cloned, so that each library has its own allocator's alignment
        return lib.constant(rng.standard_normal(count, dtype=np.float32)).clone()

    params = [draw().requires_grad_() for _ in range(10)]
    for param in params:
        param.grad = draw()
    optimiser = getattr(lib.ops.optim, kind)(params, lr=1e-3, **options)
    optimiser.step()  # the first step makes the state

    def step() -> list[Any]:
        optimiser.step()
        return params

    return step


STEPS = [
    Workload(
        f"{name}_{label}",
        f"{title}, ten parameters of {{size}} float32 values",
        partial(_step, kind, options),
        size,
        TORCH_API,
    )
    for label, size in [("small", 64), ("large", 10**6)]
    for name, (title, kind, options) in _OPTIMISERS.items()
]
