"""e3nn: spherical harmonics and rotations of them."""

import torch
from e3nn import o3

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal


def harmonics(points: int) -> Step:
    x = normal(points, 3).requires_grad_()

    def step() -> list[torch.Tensor]:
        values = o3.spherical_harmonics([0, 1, 2, 3], x, normalize=True)
        return [values, *torch.autograd.grad(values.sum(), x)]

    return step
