"""Optimisers take PyTorch's steps, and modules have its names and layout."""

import inspect

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import pyautograd

WOLFE = {"line_search_fn": "strong_wolfe"}
OPTIMISERS = [
    ("SGD", {"lr": 0.05}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True}),
    ("SGD", {"lr": 1e-4, "momentum": 0.5, "maximize": True, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.7, 0.8), "eps": 1e-3, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.1, "betas": (0.9, 0.5), "amsgrad": True, "maximize": True}),
    ("AdamW", {"lr": 0.05}),
    ("AdamW", {"lr": 0.05, "weight_decay": 0.5, "amsgrad": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
    ("LBFGS", {"lr": 0.1, "max_iter": 2}),
    ("LBFGS", {"max_iter": 2, "max_eval": 25, **WOLFE}),
    ("LBFGS", {"max_iter": 2, "max_eval": 25, "history_size": 2, "lr": 30, **WOLFE}),
    ("LBFGS", {"max_iter": 2, "max_eval": 25, "lr": 0.01, **WOLFE}),
    ("LBFGS", {"max_iter": 2, **WOLFE}),
]


def network(lib):
    nn, rng = lib.nn, np.random.default_rng(0)
    net = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1)).double()
    shapes = {name: tuple(value.shape) for name, value in net.state_dict().items()}
    net.load_state_dict({name: lib.tensor(rng.normal(size=s)) for name, s in shapes.items()})
    x, y = lib.tensor(rng.normal(size=(40, 3))), lib.tensor(rng.normal(size=(40, 1)))
    return list(net.parameters()), lambda: nn.functional.mse_loss(net(x), y)


def complex_quartic(lib):
    z = lib.tensor(np.array([0.5 + 1j, -1j, 0.3]), requires_grad=True)
    return [z], lambda: ((z * z - 1j).abs() ** 2).mean() + z.abs().sum() ** 2 / 10


def rosenbrock(lib):
    x = lib.tensor(np.array([-1.2, 1.0, 0.5, -0.3]), requires_grad=True)
    return [x], lambda: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def trajectory(lib, problem, name, options, steps):
    """Every point at which the optimiser evaluates the loss."""
    params, loss = problem(lib)
    optimiser, points = getattr(lib.optim, name)(params, **options), []

    def closure():
        points.append(np.concatenate([p.detach().numpy().ravel() for p in params]))
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    for _ in range(steps):
        optimiser.step(closure)
    return points


@pytest.mark.parametrize("problem", [network, complex_quartic])
@pytest.mark.parametrize(("name", "options"), OPTIMISERS, ids=str)
def test_trajectories(problem, name, options):
    steps = 6 if name == "LBFGS" else 40
    ours, theirs = (trajectory(lib, problem, name, options, steps) for lib in (pyautograd, torch))
    if options.get("line_search_fn") and np.array_equal(theirs[-3:], theirs[-6:-3]):
        # PyTorch repeats a failed search for ever. Ours goes on from the same trials.
        assert len(ours) > len(theirs)
        ours = ours[: len(theirs)]
    assert_allclose(ours, theirs, rtol=1e-7, atol=1e-8)


def test_lbfgs_to_convergence():
    ours, theirs = (trajectory(lib, rosenbrock, "LBFGS", WOLFE, 5) for lib in (pyautograd, torch))
    assert_allclose(ours, theirs, atol=1e-6)


def defaults(function):
    parameters = inspect.signature(function).parameters.values()
    return [(parameter.name, parameter.default) for parameter in parameters]


@pytest.mark.parametrize("name", pyautograd.optim.__all__)
def test_optimiser_signatures(name):
    assert defaults(getattr(pyautograd.optim, name)) == defaults(getattr(torch.optim, name))


def every_module(lib):
    nn = lib.nn
    net = nn.Sequential(
        *(nn.ReLU(), nn.ReLU(True), nn.LeakyReLU(0.2), nn.ELU(), nn.GELU("tanh"), nn.SiLU()),
        *(nn.Softplus(), nn.Softmax(1), nn.LogSoftmax(0), nn.Sigmoid(), nn.LogSigmoid()),
        nn.ModuleList([nn.Linear(1, 2), nn.Linear(1, 2), nn.Linear(2, 1, bias=False)]),
        nn.ParameterList([lib.ones(2, 3), nn.Parameter(lib.ones(1))]),
    )
    net.register_buffer("mean", lib.zeros(2))
    return net


def test_modules_have_the_same_names_and_text():
    ours, theirs = every_module(pyautograd), every_module(torch)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert list(dict(ours.named_modules())) == list(dict(theirs.named_modules()))
    assert repr(ours).replace("pyautograd.", "torch.") == repr(theirs)
