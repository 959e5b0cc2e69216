"""xitorch: implicit gradients of a root, an eigenvalue and an ODE's solution."""

import torch
import xitorch
import xitorch.integrate
import xitorch.linalg
import xitorch.optimize

from benchmarks.contenders import Step
from benchmarks.libraries._data import normal


def implicit(size: int) -> Step:
    matrix = (0.5 / size * normal(size, size)).requires_grad_()

    def step() -> list[torch.Tensor]:
        root = xitorch.optimize.rootfinder(
            lambda y, a: torch.tanh(a @ y + 0.1) + y, torch.zeros(size, 1), (matrix,), f_tol=1e-12
        )
        values, _ = xitorch.linalg.symeig(xitorch.LinearOperator.m(matrix + matrix.T), neig=2)
        path = xitorch.integrate.solve_ivp(
            lambda t, y, a: a @ y, torch.linspace(0, 1, 5), root, (matrix,), method="rk4"
        )
        loss = path.square().sum() + values.sum()
        return [loss, *torch.autograd.grad(loss, matrix)]

    return step
