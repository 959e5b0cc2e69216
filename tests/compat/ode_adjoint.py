"""Prints, as JSON, what torchdiffeq computes on whichever library `torch` is.

Run with the argument "pyautograd" to have that stand in.
"""

import json
import sys

if sys.argv[1:] == ["pyautograd"]:
    import pyautograd.compat

    pyautograd.compat.install_as_torch()

import torch
import torchdiffeq

MATRIX = [[-0.1, 2.0], [-2.0, -0.1]]
START = [1.0, 0.5]
TIMES = [0.0, 0.4, 1.0]


class Spiral(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix = torch.nn.Parameter(torch.tensor(MATRIX, dtype=torch.float64))

    def forward(self, t, y):
        return y**3 @ self.matrix


def solve(odeint, **options):
    field = Spiral()
    start = torch.tensor(START, dtype=torch.float64, requires_grad=True)
    times = torch.tensor(TIMES, dtype=torch.float64, requires_grad=True)
    path = odeint(field, start, times, **options)
    path.square().sum().backward()
    results = (path, start.grad, field.matrix.grad, times.grad[1:])
    return [number for result in results for number in result.flatten().tolist()]


adjoint = torchdiffeq.odeint_adjoint
results = {
    "adjoint dopri5": solve(adjoint),
    "adjoint seminorm": solve(adjoint, adjoint_options={"norm": "seminorm"}),
    "adjoint rk4": solve(adjoint, method="rk4", options={"step_size": 0.02}),
    "direct dopri5": solve(torchdiffeq.odeint),
}
print(json.dumps({"library": torch.Size.__module__.partition(".")[0], "results": results}))
