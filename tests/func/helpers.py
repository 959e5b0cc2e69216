"""Inputs, custom Functions and references that the tests of this folder share."""

import numpy as np

import pyautograd
from pyautograd.autograd import Function


def sample(*shape, seed=0, dtype=pyautograd.float64, requires_grad=False):
    """Return a tensor whose values, or both their parts, lie between 0.5 and 1.5."""
    real, imaginary = np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, (2, *shape))
    values = real + 1j * imaginary if dtype.is_complex else real
    return pyautograd.tensor(np.asarray(values), dtype=dtype, requires_grad=requires_grad)


def scalar(value, requires_grad=False):
    return pyautograd.tensor(value, dtype=pyautograd.float64, requires_grad=requires_grad)


def loop(func, *batches):
    """Do what vmap does, one example at a time."""
    return pyautograd.stack([func(*example) for example in zip(*batches, strict=True)])


def numerical_jacobian(func, x, eps=1e-6):
    columns = []
    for unit in np.eye(x.numel()):
        step = pyautograd.tensor(eps * unit).reshape(x.shape)
        columns.append((func(x + step) - func(x - step)) / (2 * eps))
    return pyautograd.stack(columns, -1).reshape(columns[0].shape + x.shape)


class Cube(Function):
    """Written in tensor operators, with a generated vmap rule."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return x * x * x

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return 3 * x * x * grad

    @staticmethod
    def jvp(ctx, tangent):
        (x,) = ctx.saved_tensors
        return 3 * x * x * tangent


class NumpyExp(Function):
    """Computed by NumPy, with its own vmap rule, and differentiated through its output."""

    @staticmethod
    def forward(x):
        return pyautograd.tensor(np.asarray(np.exp(x.numpy())))

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output)
        ctx.save_for_forward(output)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]

    @staticmethod
    def jvp(ctx, tangent):
        return tangent * ctx.saved_tensors[0]

    @staticmethod
    def vmap(info, in_dims, x):
        return NumpyExp.apply(x), in_dims[0]


class CtxSquare(Function):
    """Takes ctx in forward, and applies another such Function in its rules."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return CtxProduct.apply(2 * ctx.saved_tensors[0], grad)

    @staticmethod
    def jvp(ctx, tangent):
        return CtxProduct.apply(2 * ctx.saved_tensors[0], tangent)


class CtxProduct(Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        ctx.save_for_forward(a, b)
        return a * b

    @staticmethod
    def backward(ctx, grad):
        a, b = ctx.saved_tensors
        return grad * b, grad * a

    @staticmethod
    def jvp(ctx, tangent_a, tangent_b):
        a, b = ctx.saved_tensors
        return tangent_a * b + tangent_b * a


class ScaleInPlace(Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x, factor):
        return x.mul_(factor)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.factor = inputs[1]
        ctx.mark_dirty(inputs[0])

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.factor, None

    @staticmethod
    def jvp(ctx, tangent, _):
        return tangent.mul_(ctx.factor)
