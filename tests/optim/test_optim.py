"""The optimisers, against steps worked by hand and known minima."""

import copy
import pickle
from functools import partial

import pytest

import pyautograd as torch
from pyautograd import optim

WOLFE = partial(optim.LBFGS, line_search_fn="strong_wolfe")
STATEFUL = [
    partial(optim.SGD, lr=1e-4, momentum=0.9),
    partial(optim.Adam, lr=0.1, amsgrad=True),
    partial(optim.AdamW, lr=0.1),
    partial(WOLFE, max_iter=3, max_eval=20),
]


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def descend(optimiser, loss, steps):
    (x,) = optimiser.param_groups[0]["params"]

    def closure():
        optimiser.zero_grad()
        value = loss(x)
        value.backward()
        return value

    for _ in range(steps):
        optimiser.step(closure)
    return x.tolist()


# Two steps from 1 on the loss 2x, whose gradient is always 2.
@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        (optim.SGD, {}, 0.6),
        (optim.SGD, {"maximize": True}, 1.4),
        (optim.SGD, {"weight_decay": 1}, 0.7 - 0.27),
        (optim.SGD, {"momentum": 0.5}, 1 - 0.2 - 0.3),
        (optim.SGD, {"momentum": 0.5, "dampening": 0.75}, 1 - 0.2 - 0.15),
        (optim.SGD, {"momentum": 0.5, "nesterov": True}, 1 - 0.3 - 0.35),
        (optim.Adam, {}, 0.8),
        (optim.Adam, {"eps": 2}, 0.9),
        (optim.AdamW, {"weight_decay": 1}, 0.8 * 0.9 - 0.1),
    ],
)
def test_steps_worked_by_hand(kind, options, expected):
    optimiser = kind([leaf(1)], lr=0.1, **options)
    assert descend(optimiser, lambda x: 2 * x, 2) == pytest.approx([expected])


@pytest.mark.parametrize("kind", [optim.LBFGS, WOLFE, partial(WOLFE, history_size=3)])
def test_lbfgs_minimises_rosenbrock(kind):
    found = descend(kind([leaf(-1.2, 1)], tolerance_change=1e-14), rosenbrock, 10)
    assert found == pytest.approx([1, 1], abs=1e-5)


def test_the_line_search_backs_away_from_where_the_loss_is_undefined():
    found = descend(WOLFE([leaf(3)], lr=50), lambda x: x - x.log(), 5)
    assert found == pytest.approx([1], abs=1e-3)


def test_an_error_in_the_line_search_restores_the_parameters():
    x = leaf(3)

    def loss(x):
        if x.item() != 3:
            raise ZeroDivisionError
        return x * x

    with pytest.raises(ZeroDivisionError):
        descend(WOLFE([x]), loss, 1)
    assert x.tolist() == [3]


@pytest.mark.parametrize("kind", [partial(optim.SGD, lr=0.2), partial(optim.Adam, lr=0.1), WOLFE])
def test_complex_parameters(kind):
    z = torch.zeros(1, dtype=torch.complex128, requires_grad=True)
    found = descend(kind([z]), lambda z: (z - (1 - 2j)).abs() ** 2, 250)
    assert found == pytest.approx([1 - 2j], abs=1e-3)


@pytest.mark.parametrize("kind", STATEFUL)
def test_a_restored_optimiser_continues_exactly(kind):
    first = kind([leaf(-1.2, 1)])
    halfway = descend(first, rosenbrock, 3)
    second = kind([leaf(*halfway)], lr=7)
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    third = copy.deepcopy(first)
    ends = [descend(optimiser, rosenbrock, 3) for optimiser in (first, second, third)]
    assert ends[0] == ends[1] == ends[2] != halfway


def test_groups_have_their_own_options_which_may_change():
    a, b, unused = leaf(0), leaf(0), leaf(0)
    optimiser = optim.SGD([{"params": [a, unused]}, {"params": b, "lr": 10}], lr=1)
    (a + b).backward()
    optimiser.step()
    optimiser.param_groups[0]["lr"] = 2
    optimiser.step()
    assert (a.item(), b.item(), unused.item()) == (-3, -20, 0)
    optimiser.zero_grad(set_to_none=False)
    assert (a.grad.item(), unused.grad) == (0, None)


def test_a_subclass_needs_only_step():
    class SignDescent(optim.Optimizer):
        @torch.no_grad()
        def step(self, closure=None):
            with torch.enable_grad():
                closure()
            for group in self.param_groups:
                for x in group["params"]:
                    x -= group["size"] * x.grad.sign()

    assert descend(SignDescent([leaf(3, -3)], {"size": 1}), lambda x: x @ x, 2) == [1, -1]


@pytest.mark.parametrize(
    ("error", "words", "build"),
    [
        (TypeError, "not one tensor", lambda x: optim.SGD(x)),
        (TypeError, "set", lambda x: optim.SGD({x})),
        (TypeError, "Parameter 1 is a float", lambda x: optim.SGD([x, 1.0])),
        (ValueError, "empty", lambda x: optim.SGD([])),
        (ValueError, "not a leaf", lambda x: optim.SGD([x * 2])),
        (ValueError, "more than one group", lambda x: optim.SGD([{"params": x}, {"params": x}])),
        (ValueError, "lr", lambda x: optim.SGD([{"params": x, "lr": -1}])),
        (ValueError, "lr", lambda x: optim.Adam([x], lr=float("nan"))),
        (ValueError, "nesterov", lambda x: optim.SGD([x], nesterov=True)),
        (ValueError, "betas", lambda x: optim.Adam([x], betas=(0.9, 1))),
        (NotImplementedError, "differentiable", lambda x: optim.AdamW([x], differentiable=True)),
        (ValueError, "one group", lambda x: optim.LBFGS([{"params": x}, {"params": leaf(0)}])),
        (RuntimeError, "armijo", lambda x: optim.LBFGS([x], line_search_fn="armijo")),
        (TypeError, "closure", lambda x: optim.LBFGS([x]).step()),
    ],
)
def test_bad_arguments_are_refused(error, words, build):
    with pytest.raises(error, match=words):
        build(leaf(1))


def test_a_state_for_other_parameters_is_refused():
    optimiser = optim.Adam([leaf(1)], lr=3)
    with pytest.raises(ValueError, match=r"\[2\] parameters"):
        optimiser.load_state_dict(optim.Adam([leaf(1), leaf(2)]).state_dict())
    assert optimiser.param_groups[0]["lr"] == 3
