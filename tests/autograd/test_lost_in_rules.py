"""Values that leave the graph in a jvp, through a Parameter, or only to cancel each other."""

import math
import random

import numpy as np
import pytest

import pyautograd as pa
from pyautograd import func
from pyautograd.autograd import forward_ad
from pyautograd.autograd.functional import hessian
from pyautograd.optimize import Objective

X = pa.tensor([0.5, 2.0], dtype=pa.float64)


def sine(slope):
    class Sine(pa.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(x):
            return x.sin()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)

        @staticmethod
        def backward(ctx, v):
            return v * slope(*ctx.saved_tensors)

        jvp = backward

    return Sine.apply


def tangent(f, x):
    return func.jvp(f, (x,), (pa.ones_like(x),))[1]


def dual_then_backward(f):
    x = X.clone().requires_grad_()
    with forward_ad.dual_level():
        pushed = forward_ad.unpack_dual(f(forward_ad.make_dual(x, pa.ones_like(x)))).tangent
    return pa.autograd.grad(pushed.sum(), x)[0]


OF_A_TANGENT = [
    dual_then_backward,
    lambda f: func.grad(lambda x: tangent(f, x).sum())(X),
    lambda f: tangent(lambda x: tangent(f, x), X),
]


@pytest.mark.parametrize("second", OF_A_TANGENT)
def test_a_jvp_that_left_the_graph_cannot_be_differentiated(second):
    f = sine(lambda x: pa.from_numpy(np.cos(x.detach().numpy())))
    assert pa.allclose(tangent(f, X), X.cos())
    with pytest.raises(RuntimeError, match=r"Sine\.jvp cannot be differentiated.*np\.cos"):
        second(f)


@pytest.mark.parametrize("second", OF_A_TANGENT)
def test_a_jvp_may_detach_a_mask(second):
    assert pa.allclose(second(sine(lambda x: x.cos() * (x.detach() > 0))), -X.sin())


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_parameter_made_in_backward_has_left_the_graph(requires_grad):
    f = sine(lambda x: pa.nn.Parameter(x, requires_grad).cos())
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        hessian(lambda x: f(x).square().sum(), X)


def test_a_converted_shift_that_cancels_loses_nothing():
    objective = Objective(lambda x: (x - float(x.max())).exp().sum().log() + float(x.max()))
    np.testing.assert_allclose(objective.jac(X.numpy()), X.softmax(0).numpy())


@pytest.mark.parametrize("point", [[0, 0], [1, 1], [1e-9, 1e-9]])
def test_conversions_that_are_merely_equal_do_not_cancel(point):
    with pytest.raises(RuntimeError, match="would lack a term"):
        Objective(lambda x: math.exp(x[0]) - math.exp(x[1]) + x.sum()).jac(point)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_chunks_of_vmap_share_the_draws_of_any_generator(make):
    def draws(chunk_size):
        generator = make(0)
        bound = generator.random
        noisy = func.grad(lambda x: x * (generator.random() + bound()))
        mapped = func.vmap(noisy, randomness="same", chunk_size=chunk_size)
        return mapped(pa.zeros(5)).tolist(), generator.random()

    assert draws(2) == draws(None)


def test_the_jacobian_of_one_result_is_a_row_and_a_gradient():
    row = Objective(lambda x: x.square().sum(0, keepdim=True)).jac([1, 2])
    assert (
        row.tolist() == np.atleast_2d(row).tolist() == np.atleast_1d(row * 1).tolist() == [[2, 4]]
    )
    assert np.atleast_1d(row).tolist() == [2, 4]
    assert (X * row).tolist() == [[1, 8]]
