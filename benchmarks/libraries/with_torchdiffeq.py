"""torchdiffeq: the gradient of an ODE's solution by the adjoint method."""

import torch
from torchdiffeq import odeint_adjoint

from benchmarks.contenders import Step


def adjoint(outputs: int) -> Step:
    times = 0.5 * torch.arange(outputs)
    start = torch.tensor([1.0, 0.0], requires_grad=True)
    matrix = torch.tensor([[-0.1, 2.0], [-2.0, -0.1]], requires_grad=True)

    def step() -> list[torch.Tensor]:
        path = odeint_adjoint(lambda t, y: y**3 @ matrix, start, times, adjoint_params=(matrix,))
        loss = (path * path).sum()
        return [loss, *torch.autograd.grad(loss, (start, matrix))]

    return step
