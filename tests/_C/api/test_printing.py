"""The text form of a tensor."""

import math

import pytest

import pyautograd as torch
from pyautograd.autograd import forward_ad


def leaf():
    return torch.ones(2, requires_grad=True)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: torch.tensor(3), "tensor(3)"),
        (lambda: torch.tensor([True, False]), "tensor([ True, False])"),
        (lambda: torch.tensor([0.5, -10]), "tensor([  0.5000, -10.0000])"),
        (lambda: torch.tensor([1e-6, 1]), "tensor([1.0000e-06, 1.0000e+00])"),
        (lambda: torch.tensor([math.nan, -math.inf, 2]), "tensor([nan, -inf, 2.])"),
        (lambda: torch.tensor([1 - 2j]), "tensor([1.-2.j])"),
        (lambda: torch.eye(2), "tensor([[1., 0.],\n        [0., 1.]])"),
        (lambda: torch.zeros(0, 2), "tensor([], size=(0, 2))"),
        (lambda: torch.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
        (lambda: torch.ones(1).double(), f"tensor([1.], dtype={torch.float64})"),
        (leaf, "tensor([1., 1.], requires_grad=True)"),
        (lambda: leaf() * 2, "tensor([2., 2.], grad_fn=<MulBackward0>)"),
        (
            lambda: torch.nn.Parameter(leaf()),
            "Parameter containing:\ntensor([1., 1.], requires_grad=True)",
        ),
    ],
)
def test_repr(make, text):
    assert repr(make()) == str(make()) == text


def test_a_dual_shows_its_tangent():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(1), torch.zeros(1))
        assert repr(dual) == "tensor([1.], tangent=tensor([0.]))"


@pytest.mark.parametrize("transform", ["grad", "vmap", "jacfwd"])
def test_a_tensor_prints_inside_a_transform(transform):
    texts = []

    def function(x):
        texts.append(repr(x))
        return x.sum()

    getattr(torch.func, transform)(function)(torch.tensor([7.0, 8.0]))
    assert "[7., 8.]" in texts[0]
