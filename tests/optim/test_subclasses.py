"""Subclasses may use any name that PyTorch leaves free, and the optimisers' edge cases."""

import inspect

import pytest

import pyautograd as torch
from pyautograd import nn, optim

# The private names that PyTorch's classes have too.
SHARED = {"_buffers", "_modules", "_parameters", "_named_members", "_non_persistent_buffers_set"}
SHARED |= {"_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"}
SHARED |= {"_apply", "_get_name", "_version", "_load_from_state_dict", "_save_to_state_dict"}
SHARED |= {"_state_dict_hooks", "_state_dict_pre_hooks", "_register_state_dict_hook"}
SHARED |= {"_load_state_dict_post_hooks", "_load_state_dict_pre_hooks"}
SHARED |= {"_register_load_state_dict_pre_hook", "_check_input_dim"}
# Python has put their class in these names, so a subclass that writes `__dims` gets another.
MANGLED = {"_ConvNd__dims", "_PadNd__dims", "_PadNd__mode"}
MODULES = [name for name in nn.__all__ if name[0].isupper() and name not in ("Parameter", "Buffer")]
OPTIMISERS = [optim.SGD, optim.RMSprop, optim.Adam, optim.AdamW, optim.LBFGS]


def private_names(instance):
    return {name for name in dir(instance) if name[0] == "_" and not name.endswith("__")}


@pytest.mark.parametrize("name", MODULES)
def test_modules_have_no_private_names_of_their_own(name):
    required = [
        each
        for each in inspect.signature(getattr(nn, name)).parameters.values()
        if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
    ]
    assert private_names(getattr(nn, name)(*[1] * len(required))) <= SHARED | MANGLED


@pytest.mark.parametrize("kind", OPTIMISERS)
def test_optimisers_have_no_private_names(kind):
    assert not private_names(kind([torch.ones(1, requires_grad=True)]))


def test_a_subclass_keeps_its_own_helpers():
    class Model(nn.Linear):
        def _convert(self, *args):
            raise AssertionError

    class Descent(optim.Optimizer):
        def __init__(self, params):
            self._params = list(params)
            super().__init__(self._params, {})

    class Twice(torch.autograd.Function):
        _complete_count = "mine"

        @staticmethod
        def forward(ctx, x):
            ctx._guard = 2
            return 2 * x

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, grad):
            return ctx._guard * grad

    model = Model(1, 1).double()
    Twice.apply(model.bias).backward()
    assert (model.bias.grad.item(), model.bias.dtype) == (2, torch.float64)
    assert Twice._complete_count == "mine"
    Descent(model.parameters()).zero_grad()
    assert model.bias.grad is None


def fit(optimiser, loss, steps):
    def closure():
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    for _ in range(steps):
        optimiser.step(closure)


@pytest.mark.parametrize("kind", OPTIMISERS)
@pytest.mark.parametrize("slope", [0, 1e-4, 1000])
def test_float16_follows_float32(kind, slope):
    def run(dtype):
        x = torch.zeros(2, dtype=dtype, requires_grad=True)
        optimiser = kind([x], lr=0.01)
        for _ in range(2):
            fit(optimiser, lambda: x[0].float() * slope, 1)
            optimiser.load_state_dict(optimiser.state_dict())
        return x.tolist()

    assert run(torch.float16) == pytest.approx(run(torch.float32), rel=0.02, abs=1e-7)


@pytest.mark.parametrize("options", [{"max_iter": 1}, {"max_iter": 2}, {"max_eval": 1}])
@pytest.mark.parametrize("centre", [0.1, 1e-3, 5])
def test_a_line_search_with_no_budget_still_moves(options, centre):
    x = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    optimiser = optim.LBFGS([x], line_search_fn="strong_wolfe", **options)
    fit(optimiser, lambda: (50 * (x - centre) ** 2).sum(), 3)
    assert x.item() == pytest.approx(centre)
