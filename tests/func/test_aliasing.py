"""Random sequences of views and in-place changes have the right tangents and gradients."""

import random

import pytest

import pyautograd
from pyautograd import func
from pyautograd.autograd import forward_ad
from pyautograd.testing import assert_close
from tests.func.helpers import ScaleInPlace, loop, numerical_jacobian, sample

VIEWS = [
    lambda t: t[..., 1:] if t.shape[-1] > 1 else t[...],
    lambda t: t[0] if t.ndim > 1 else t[None],
    lambda t: t.transpose(0, -1),
    lambda t: t[::-1],
    lambda t: t[::2],
    lambda t: t.diagonal() if t.ndim > 1 else t.view_as(t),
    lambda t: t.view(-1) if t.is_contiguous() else t.narrow(0, 0, 1),
    lambda t: t.clone(),
    lambda t: t + 1,
]
WRITES = [
    lambda t, s: t.mul_(s),
    lambda t, s: t.add_(s),
    lambda t, s: t.copy_(s),
    lambda t, s: t.mul_(t),
    lambda t, s: t.sin_(),
    lambda t, s: t.fill_(0.25),
    lambda t, s: t.__setitem__(0, s),
    lambda t, s: t.__setitem__([0], s),
    lambda t, s: t.copy_(t.flip(0)),
    lambda t, s: t.sub_(t[:1]),
    lambda t, s: ScaleInPlace.apply(t, 0.5),
]


def random_program(seed):
    def program(x):
        rng = random.Random(seed)
        pool = [x * 1, x.new_zeros(3, 2), pyautograd.ones_like(x).t()]
        total = 0
        for _ in range(14):
            tensor, other = rng.choice(pool), rng.choice(pool)
            kind = rng.random()
            if kind < 0.4:
                pool.append(rng.choice(VIEWS)(tensor))
            elif kind < 0.85:
                rng.choice(WRITES)(tensor, other.clone().sin().mean())
            else:
                total = total + (tensor + 1).square().sum()
        return total + sum(t.clone().cos().sum() * (i + 1) for i, t in enumerate(pool))

    return program


def with_duals(f, x, v):
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))).tangent
    return 0 * f(x).detach() if tangent is None else tangent


def eager_gradient(f, x):
    x = x if x.requires_grad else x.clone().requires_grad_()
    return pyautograd.autograd.grad(f(x) + 0 * x.sum(), x, create_graph=True)[0]


@pytest.mark.parametrize("seed", range(100))
def test_derivatives_match_finite_differences(seed):
    f, x, v = random_program(seed), sample(2, 3) - 1, sample(2, 3, seed=1)
    gradient = numerical_jacobian(f, x)
    hessian = numerical_jacobian(func.jacrev(f), x)
    leaf = x.clone().requires_grad_()
    found_and_expected = {
        "duals": (with_duals(f, x, v), (gradient * v).sum()),
        "jacfwd": (func.jacfwd(f)(x), gradient),
        "jacrev": (func.jacrev(f)(x), gradient),
        "vmap": (func.vmap(f, 2)(pyautograd.stack([x, v], 2)), loop(f, [x, v])),
        "forward-forward": (func.jacfwd(func.jacfwd(f))(x), hessian),
        "reverse-forward": (func.jacrev(func.jacfwd(f))(x), hessian),
        "forward-reverse": (func.hessian(f)(x), hessian),
        "duals-backward": (
            with_duals(lambda x: eager_gradient(f, x), leaf, v),
            (hessian * v).sum((2, 3)),
        ),
        "backward-duals": (
            eager_gradient(lambda x: with_duals(f, x, v), x),
            (hessian * v).sum((2, 3)),
        ),
    }
    for name, (found, expected) in found_and_expected.items():
        assert_close(found, expected, rtol=1e-5, atol=1e-5, msg=f"{name}: {{}}".format)
    assert_close(v, sample(2, 3, seed=1), rtol=0, atol=0)
