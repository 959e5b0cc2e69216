"""Wrap a SciPy routine, the Bessel function J, so that it has derivatives of every order."""

import scipy.special

import pyautograd as torch


class BesselJ(torch.autograd.Function):
    @staticmethod
    def forward(ctx, order, x):
        ctx.order = order
        ctx.save_for_backward(x)
        return torch.as_tensor(scipy.special.jv(order, x.detach().numpy()), dtype=x.dtype)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        # Calling `apply` here, and not SciPy, is what makes this rule differentiable in turn.
        slope = (BesselJ.apply(ctx.order - 1, x) - BesselJ.apply(ctx.order + 1, x)) / 2
        return None, grad * slope


def first_peak(order):
    """Where J has its first maximum, by Newton's method on the slope. `order` is at least 1."""
    x = torch.tensor(order + 1.0, dtype=torch.float64)
    for _ in range(8):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(BesselJ.apply(order, x), x, create_graph=True)
        (curvature,) = torch.autograd.grad(slope, x)
        x = x - slope / curvature
    return x.item()


def main():
    x = torch.linspace(0.5, 10, 5, dtype=torch.float64, requires_grad=True)
    torch.autograd.gradcheck(BesselJ.apply, (1, x))
    torch.autograd.gradgradcheck(BesselJ.apply, (1, x))
    print(f"J1 peaks at {first_peak(1):.10f}; SciPy says {scipy.special.jnp_zeros(1, 1)[0]:.10f}")


if __name__ == "__main__":
    main()
