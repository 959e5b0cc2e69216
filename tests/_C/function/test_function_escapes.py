"""A backward that left the tensor world cannot vanish from a second derivative."""

import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyautograd as torch
from pyautograd import func
from pyautograd.autograd import forward_ad, functional
from pyautograd.optimize import Objective
from pyautograd.utils.checkpoint import checkpoint


def function_with(forward, rule):
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return forward(x)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)

        @staticmethod
        def backward(ctx, grad):
            return rule(grad, *ctx.saved_tensors)

        @staticmethod
        def jvp(ctx, tangent):
            return rule(tangent, *ctx.saved_tensors)

    return Custom.apply


def by_rows(f, x):
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(f(x), x, create_graph=True)
    return torch.stack([torch.autograd.grad(each, x, retain_graph=True)[0] for each in slope])


def forward_over_reverse(f, x):
    def column(tangent):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x.clone().requires_grad_(), tangent)
            return forward_ad.unpack_dual(torch.autograd.grad(f(dual), dual)[0]).tangent

    return torch.stack([column(row) for row in torch.eye(len(x), dtype=x.dtype)])


HESSIANS = {
    "autograd": by_rows,
    "checkpoint": lambda f, x: by_rows(lambda v: checkpoint(f, v, use_reentrant=False), x),
    "functional": functional.hessian,
    "vectorized": lambda f, x: functional.hessian(f, x, vectorize=True),
    "func": lambda f, x: func.jacrev(func.grad(f))(x),
    "func-forward": lambda f, x: torch.stack(
        [func.jvp(func.grad(f), (x,), (row,))[1] for row in torch.eye(len(x), dtype=x.dtype)]
    ),
    "dual": forward_over_reverse,
    "Objective": lambda f, x: Objective(f).hess(x.numpy()),
}


def unrecorded(grad, x):
    with torch.no_grad():
        return grad * x.exp()


def through_data(grad, x):
    result = grad.clone()
    result.data.mul_(x.detach().exp())
    return result


LOSSY = {
    "numpy": lambda g, x: torch.from_numpy(g.detach().numpy() * np.exp(x.detach().numpy())),
    "input-only": lambda g, x: g * torch.from_numpy(np.exp(x.numpy(force=True))),
    "detach": lambda g, x: g * x.detach().exp(),
    "partly": lambda g, x: g * (x / 2).exp() * (x / 2).exp().detach(),
    "data": lambda g, x: g * x.data.exp(),
    "item": lambda g, x: g * torch.tensor([math.exp(v.item()) for v in x], dtype=x.dtype),
    "tolist": lambda g, x: g * torch.tensor(x.tolist(), dtype=x.dtype).exp(),
    "no_grad": unrecorded,
    "write-through-data": through_data,
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("route", HESSIANS)
@pytest.mark.parametrize("rule", LOSSY.values(), ids=LOSSY)
def test_a_lost_term_is_an_error(rule, route, dtype):
    exp, x = function_with(torch.exp, rule), torch.tensor([0.0, 1.0], dtype=dtype)

    def loss(v):
        return exp(v).sum() + (v**2).sum()

    if rule is unrecorded and route in ("dual", "func-forward"):  # Tangents pass through no_grad.
        assert_allclose(HESSIANS[route](loss, x), np.diag([3, 2 + math.e]), 1e-6)
        return
    with pytest.raises(RuntimeError, match=r"Custom.backward cannot be diff.*escapes.py\", line"):
        HESSIANS[route](loss, x)


@pytest.mark.parametrize("rule", LOSSY.values(), ids=LOSSY)
def test_its_first_derivative_still_works(rule):
    exp, x = function_with(torch.exp, rule), torch.tensor([0.0, 1.0], requires_grad=True)
    (recorded,) = torch.autograd.grad(exp(x).sum(), x, create_graph=True)
    for slope in (recorded, func.grad(lambda v: exp(v).sum())(x.detach())):
        assert_allclose(slope.detach(), [1, math.e], 1e-6)


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, x: (g * x.exp()).detach_(),
        lambda g, x: g * torch.inference_mode()(torch.exp)(x).clone(),
    ],
    ids=["detach_", "inference_mode"],
)
def test_the_rarer_ways_out_are_errors_too(rule):
    exp = function_with(torch.exp, rule)
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        functional.hessian(lambda v: exp(v).sum(), torch.zeros(2))


def test_a_product_that_differentiates_only_the_gradient_works():
    exp, x = function_with(torch.exp, LOSSY["detach"]), torch.tensor([0.0, 1.0])
    assert_allclose(functional.jvp(exp, x, torch.ones(2))[1], [1, math.e], 1e-6)


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, x: torch.from_numpy(2 * g.detach().numpy()),
        lambda g, x: 2 * copy.copy(g),
    ],
)
def test_a_linear_backward_loses_the_gradients_history(rule):
    double = function_with(lambda x: 2 * x, rule)
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        functional.hessian(lambda v: double(v).square().sum(), torch.zeros(2))


def test_values_kept_on_the_ctx_for_numpy_are_not_taken_for_constants():
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.result = np.exp(x.numpy())
            return torch.tensor(ctx.result)

        @staticmethod
        def backward(ctx, grad):
            return torch.from_numpy(grad.detach().numpy() * ctx.result)

    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        functional.hessian(lambda v: Exp.apply(v).sum(), torch.zeros(2))


def mask_under_no_grad(grad, x):
    with torch.no_grad():
        mask = x.clamp(min=0).sign()
    return grad * mask


numpy_product = function_with(
    lambda x: torch.from_numpy(x.detach().numpy() ** 2), lambda g, x: 2 * g * x
)
WHOLE = {
    "zero": (torch.round, lambda g, x: torch.zeros_like(x.detach()), torch.round),
    "constant": (torch.clone, lambda g, x: g * torch.ones_like(x.data), torch.clone),
    "mask": (torch.relu, lambda g, x: g * (x.detach() > 0), torch.relu),
    "no_grad-mask": (torch.relu, mask_under_no_grad, torch.relu),
    "numpy-mask": (
        torch.relu,
        lambda g, x: g * torch.from_numpy((x.detach().numpy() > 0).astype(float)),
        torch.relu,
    ),
    "sign": (torch.abs, lambda g, x: g * x.detach().sign(), torch.abs),
    "logs": (torch.exp, lambda g, x: [x.norm().item(), g * x.exp()][1], torch.exp),
    "applies-a-function": (lambda x: x**3, lambda g, x: 3 * g * numpy_product(x), lambda x: x**3),
    "shift": (
        torch.exp,
        lambda g, x: g * (x - x.detach().max()).exp() * x.detach().max().exp(),
        torch.exp,
    ),
}


@pytest.mark.parametrize("route", HESSIANS)
@pytest.mark.parametrize(("forward", "rule", "reference"), WHOLE.values(), ids=WHOLE)
def test_a_backward_that_loses_nothing_works(forward, rule, reference, route):
    custom, x = function_with(forward, rule), torch.tensor([-1.0, 0.0, 2.0], dtype=torch.float64)
    expected = functional.hessian(lambda v: (reference(v) * v).square().sum(), x)
    assert_allclose(HESSIANS[route](lambda v: (custom(v) * v).square().sum(), x), expected)


@pytest.mark.parametrize(
    "module", ["pyautograd", "pyautograd_extras", "lab.pyautograd.rules", "torch.ours", None]
)
def test_a_backward_is_audited_whatever_its_module_is_called(module):
    exp = function_with(torch.exp, unrecorded)
    exp.__self__.__module__ = module
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        by_rows(lambda x: exp(x).square().sum(), torch.ones(2))
