"""torchode: a batch of ODEs, each with its own step size."""

import torch
import torchode

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal


def batch(outputs: int) -> Step:
    rate = torch.tensor(0.7, requires_grad=True)
    term = torchode.ODETerm(lambda t, y: torch.sin(t)[:, None] - rate * y**3)
    controller = torchode.IntegralController(atol=1e-7, rtol=1e-5, term=term)
    solver = torchode.AutoDiffAdjoint(torchode.Tsit5(term=term), controller)
    problem = torchode.InitialValueProblem(
        y0=normal(3, 2), t_eval=torch.arange(float(outputs)).repeat(3, 1)
    )

    def step() -> list[torch.Tensor]:
        path = solver.solve(problem).ys
        return [path, *torch.autograd.grad(path.square().sum(), rate)]

    return step
