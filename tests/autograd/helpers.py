"""Small pieces that several of these test files use."""

import gc
from contextlib import contextmanager

import pyautograd as torch


def leaf(*values):
    return torch.tensor(values or (0.5, -1.0, 2.0), dtype=torch.float64, requires_grad=True)


@contextmanager
def collector_off():
    """Inside, an object dies only if no reference cycle holds it."""
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return 2 * x * grad


class FailsInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        raise KeyError("no gradient today")
