"""torchcde: a neural controlled differential equation on a cubic spline."""

import torch
import torchcde

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal, redrawn


class Field(torch.nn.Linear):
    def forward(self, t: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        return super().forward(z).tanh().view(-1, 3, 2)


def spline(knots: int) -> Step:
    field = redrawn(Field(3, 6))

    def step() -> list[torch.Tensor]:
        control = torchcde.CubicSpline(torchcde.natural_cubic_coeffs(normal(4, knots, 2)))
        options = {"method": "rk4", "options": {"step_size": 0.5}}
        path = torchcde.cdeint(control, field, normal(4, 3), control.interval, **options)
        return [path, *torch.autograd.grad(path.square().sum(), list(field.parameters()))]

    return step
