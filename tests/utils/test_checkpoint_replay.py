"""A second call draws what the first drew, and other values are noticed."""

import numpy as np
import pytest

import pyautograd as torch
from pyautograd.utils.checkpoint import CheckpointError, checkpoint

both_kinds = pytest.mark.parametrize("use_reentrant", [False, True])


@both_kinds
@pytest.mark.parametrize("reseeds", [False, True])
def test_every_generator_is_replayed_and_left_where_it_was(use_reentrant, reseeds):
    def run(wrap):
        torch.manual_seed(0)
        first, second = (torch.Generator().manual_seed(seed) for seed in (1, 2))

        def inner(x):
            return x * torch.randn(3, generator=second)

        def outer(x):
            x = wrap(inner, x * torch.rand(3, generator=first) * torch.rand(3))
            if reseeds:
                first.manual_seed(7)
            return x * torch.rand(3, generator=first)

        x = torch.ones(3, requires_grad=True)
        y = wrap(outer, wrap(outer, x))
        first.manual_seed(9)
        y.sum().backward()
        after = [torch.rand(2, generator=each).tolist() for each in (first, second, None)]
        return x.grad.tolist(), after, first.initial_seed()

    assert run(lambda f, x: checkpoint(f, x, use_reentrant=use_reentrant)) == run(lambda f, x: f(x))


@both_kinds
def test_a_rebound_loop_variable_is_an_error(use_reentrant):
    y = torch.ones(3, requires_grad=True)
    for rate in (2.0, 3.0):
        y = checkpoint(lambda v: (v * rate).sin(), y, use_reentrant=use_reentrant)  # noqa: B023
    with pytest.raises(CheckpointError, match="rebound"):
        y.sum().backward()


@both_kinds
@pytest.mark.parametrize("size", [5, 100_000])
@pytest.mark.parametrize("draw", ["random", "permutation"])
def test_numbers_from_numpy_are_an_error(use_reentrant, size, draw):
    sample = getattr(np.random.default_rng(0), draw)
    x = torch.ones(size, dtype=torch.float64, requires_grad=True)
    y = checkpoint(lambda v: v * torch.tensor(sample(size)), x, use_reentrant=use_reentrant)
    with pytest.raises(CheckpointError, match="random numbers"):
        y.sum().backward()


@both_kinds
def test_infinities_and_nan_equal_themselves(use_reentrant):
    x = torch.tensor([0.0, -1.0, 1.0], requires_grad=True)
    checkpoint(lambda v: v.log() * 2, x, use_reentrant=use_reentrant)[2].backward()
    assert x.grad[2] == 2


def test_chunks_of_vmap_draw_the_same_from_every_generator():
    def run(chunk_size):
        torch.manual_seed(0)
        np.random.seed(0)
        own = torch.Generator().manual_seed(1)

        def noisy(x):
            return x + torch.rand((), generator=own) + torch.rand(()) + np.random.rand()

        result = torch.vmap(noisy, randomness="same", chunk_size=chunk_size)(torch.zeros(5))
        return result.tolist(), noisy(0).item()

    assert run(2) == run(None)


def test_a_rebound_variable_that_leaves_the_result_alone_gets_its_first_value():
    y = x = torch.zeros(1, requires_grad=True)
    for rate in (2.0, 3.0):
        y = checkpoint(lambda v: v * rate, y, use_reentrant=True)  # noqa: B023
    y.backward()
    assert x.grad == 6


def test_so_does_a_rebound_global():
    x, scope = torch.zeros(1, requires_grad=True), {"rate": 2.0}
    y = checkpoint(eval("lambda v: v * rate", scope), x, use_reentrant=True)
    scope["rate"] = 3.0
    y.backward()
    assert x.grad == 2
