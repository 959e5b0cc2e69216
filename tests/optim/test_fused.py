"""The core's update loops give the bits that the tensor operators give, or stand aside."""

import copy
import math
from contextlib import nullcontext

import numpy as np
import pytest

import pyautograd as torch
from pyautograd import optim
from pyautograd._C.ops.optim import AdamUpdate, SGDUpdate
from pyautograd.autograd import forward_ad

ALGORITHMS = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.3}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True}),
    (optim.Adam, {"betas": (0.8, 0.7), "eps": 0.01}),
    (optim.Adam, {"betas": (0.9, 0.2), "amsgrad": True}),
    (optim.AdamW, {}),
    (optim.RMSprop, {}),
    (optim.RMSprop, {"momentum": 0.6}),
    (optim.RMSprop, {"centered": True, "alpha": 0.7}),
    (optim.RMSprop, {"centered": True, "momentum": 0.6}),
]
EDGES = [0.0, math.inf, -math.inf, math.nan, 1e-30, 1e30]


def with_gradient(param):
    param.grad = torch.ones_like(param)
    return param


def after_steps(kind, options, dtype, size, mode):
    rng = np.random.default_rng(0)

    def draw():
        values = np.concatenate([rng.permutation(EDGES + [1.0] * 20), rng.standard_normal(size)])
        return torch.tensor(values, dtype=dtype)

    param = torch.nn.Parameter(draw())
    optimiser = kind([param], lr=0.1, **options)
    for _ in range(4):
        param.grad = draw()
        with mode():
            optimiser.step()
    state = {key: value.numpy() for key, value in optimiser.state[param].items()}
    return {"param": param.detach().numpy(), "grad": param.grad.numpy(), **state}


@pytest.mark.parametrize(("dtype", "size"), [(torch.float32, 70_001), (torch.float64, 37)], ids=str)
@pytest.mark.parametrize("common", [{}, {"weight_decay": 0.3, "maximize": True}], ids=str)
@pytest.mark.parametrize(("kind", "options"), ALGORITHMS)
def test_both_paths_give_the_same_bits(kind, options, common, dtype, size):
    fused = after_steps(kind, options | common, dtype, size, nullcontext)
    general = after_steps(kind, options | common, dtype, size, forward_ad.dual_level)
    np.testing.assert_equal(fused, general)


class Tagged(torch.Tensor):
    pass


def test_the_loop_takes_ordinary_parameters_and_leaves_the_others():
    ordinary = [torch.ones(3), torch.ones(()).double(), torch.nn.Parameter(torch.ones(0))]
    others = [
        torch.ones(2, 3).T,
        torch.ones(3, dtype=torch.complex64),
        torch.ones(3, dtype=torch.float16),
        torch.ones(3).as_subclass(Tagged),
        *(torch.ones(3) for _ in range(3)),
    ]
    optimiser = optim.SGD([with_gradient(param) for param in ordinary + others], lr=0.25)
    others[-3].grad, others[-2].grad = None, others[-2].detach()
    others[-1].grad = torch.ones(()).expand(3)
    (group,) = optimiser.param_groups
    left = SGDUpdate().remaining(group, optimiser.state)
    assert list(map(id, left)) == list(map(id, others))
    assert all((param == 0.75).all() for param in ordinary)
    assert all((param == 1).all() for param in others)
    with forward_ad.dual_level():
        assert len(list(SGDUpdate().remaining(group, optimiser.state))) == len(group["params"])


@pytest.mark.parametrize(("kind", "options"), ALGORITHMS)
def test_a_step_makes_what_was_saved_stale(kind, options):
    param = with_gradient(torch.ones(3, requires_grad=True))
    optimiser = kind([param], **options)
    optimiser.step()
    weight = torch.ones((), requires_grad=True)
    losses = [(weight * each).sum() for each in (param, *optimiser.state[param].values())]
    by_gradient = (weight * param.grad).sum()
    optimiser.step()
    by_gradient.backward()
    for loss in losses:
        with pytest.raises(RuntimeError, match="modified"):
            loss.backward()


def test_a_step_count_in_single_precision_goes_on():
    param = with_gradient(torch.ones(3))
    optimiser = optim.Adam([param])
    optimiser.step()
    twin = copy.deepcopy(optimiser)
    state = optimiser.state[param]
    state["step"] = state["step"].float()
    assert not list(AdamUpdate().remaining(optimiser.param_groups[0], optimiser.state))
    twin.step()
    assert state["step"].item() == 2
    assert torch.equal(param, twin.param_groups[0]["params"][0])


def test_state_of_another_shape_is_an_error():
    param = with_gradient(torch.ones(3))
    optimiser = optim.SGD([param], momentum=0.9)
    optimiser.state[param]["momentum_buffer"] = torch.ones(2)
    with pytest.raises(RuntimeError):
        optimiser.step()
    assert param.tolist() == [1, 1, 1]
