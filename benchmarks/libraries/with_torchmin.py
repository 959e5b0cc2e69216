"""pytorch-minimize: Rosenbrock's valley by four methods."""

import torch
import torchmin

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal


def valley(x: torch.Tensor) -> torch.Tensor:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def minimize(iterations: int) -> Step:
    start, methods = 0.5 * normal(6), ("bfgs", "l-bfgs", "newton-cg", "trust-exact")
    return lambda: [torchmin.minimize(valley, start, m, max_iter=iterations).x for m in methods]
