"""torchquad: differentiable integrals over a square."""

import torch
import torchquad

from benchmarks.contenders import Step


def rules(points: int) -> Step:
    width = torch.tensor(0.8, requires_grad=True)
    square = torch.tensor([[0.0, 1.0], [-1.0, 1.0]])

    def bell(x: torch.Tensor) -> torch.Tensor:
        return width * torch.exp(-x.square().sum(1) / width)

    def step() -> list[torch.Tensor]:
        methods = torchquad.Simpson(), torchquad.Boole(), torchquad.GaussLegendre()
        values = torch.stack([rule.integrate(bell, 2, points**2, square) for rule in methods])
        return [values, *torch.autograd.grad(values.sum(), width)]

    return step
