"""Differentiate SciPy's adaptive ODE solver by the adjoint method.

No step of the solver is recorded. For y' = f(t, y, p), backward integrates the adjoint
a' = -a df/dy from the end to the start, and collects the integral of a df/dp on the way.
"""

import numpy as np
from scipy.integrate import solve_ivp

import pyautograd as torch
from pyautograd.autograd.function import once_differentiable


def integrate(derivative, span, start):
    solution = solve_ivp(
        derivative, span, start, method="DOP853", rtol=1e-10, atol=1e-12, dense_output=True
    )
    if not solution.success:
        raise RuntimeError(solution.message)
    return solution


class Solve(torch.autograd.Function):
    """The state at time `end` of y' = field(t, y, parameters), from `start` at time 0."""

    @staticmethod
    def forward(ctx, field, end, start, parameters):
        def derivative(t, y):
            return field(t, torch.tensor(y), parameters).numpy()

        solution = integrate(derivative, (0, end), start.detach().numpy())
        # Interpolating the path is stable where integrating the state backwards would not be.
        ctx.field, ctx.end, ctx.path = field, end, solution.sol
        ctx.save_for_backward(parameters)
        return torch.tensor(solution.y[:, -1])

    @staticmethod
    @once_differentiable
    def backward(ctx, grad):
        parameters = ctx.saved_tensors[0].detach().requires_grad_()
        size = len(grad)

        def derivative(t, adjoints):
            y = torch.tensor(ctx.path(t), requires_grad=True)
            with torch.enable_grad():
                slope = ctx.field(t, y, parameters)
            pulled = torch.autograd.grad(
                slope, (y, parameters), torch.tensor(adjoints[:size]), materialize_grads=True
            )
            return -torch.cat(pulled).numpy()

        at_end = np.concatenate([grad.detach().numpy(), np.zeros(len(parameters))])
        at_start = torch.tensor(integrate(derivative, (ctx.end, 0), at_end).y[:, -1])
        return None, None, at_start[:size], at_start[size:]


def pendulum(t, state, parameters):
    (angle, speed), (stiffness, damping) = state, parameters
    return torch.stack([speed, -stiffness * angle.sin() - damping * speed])


def main():
    start = torch.tensor([1.0, 0.0], dtype=torch.float64, requires_grad=True)
    parameters = torch.tensor([9.81, 0.3], dtype=torch.float64, requires_grad=True)
    torch.autograd.gradcheck(Solve.apply, (pendulum, 2.0, start, parameters), eps=1e-4)

    angle = Solve.apply(pendulum, 2.0, start, parameters)[0]
    angle.backward()
    print(f"angle after 2 s: {angle.item():.6f}")
    print("its gradient in the starting angle and speed:", start.grad.numpy().round(6))
    print("its gradient in the stiffness and damping:   ", parameters.grad.numpy().round(6))


if __name__ == "__main__":
    main()
