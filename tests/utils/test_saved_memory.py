"""`saved_memory`: what a call would keep for backward."""

import numpy as np
import pytest

import pyautograd as pa
from pyautograd import autograd, nn
from pyautograd._C.api.internals import storage_bytes, storage_key
from pyautograd.utils._footprint import Census
from pyautograd.utils.checkpoint import checkpoint, checkpoint_sequential, saved_memory

SIZE = 4000  # the bytes of `leaf()`


def leaf(device="cpu"):
    return pa.ones(1000, requires_grad=True, device=device)


def steps(state, count=10):
    for _ in range(count):
        state = state.sin()
    return state


def test_it_agrees_with_what_hooks_see_in_a_real_run():
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(),
        nn.Linear(36, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3), nn.Tanh(),
    )  # fmt: skip
    images, labels, seen = pa.randn(5, 2, 8, 8), pa.tensor([0, 1, 2, 0, 1]), {}

    def loss():
        return nn.functional.cross_entropy(model(images), labels)

    def pack(tensor):
        seen[storage_key(tensor)] = storage_bytes(tensor)
        return tensor

    before = pa.get_rng_state()
    report = saved_memory(loss)
    assert pa.get_rng_state().equal(before)
    assert report == Census().of(loss())

    # Under hooks the loss takes no shortcut, and so saves other tensors.
    with autograd.graph.saved_tensors_hooks(lambda tensor: tensor, lambda tensor: tensor):
        report = saved_memory(loss)
    with autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        loss()
    assert report.nbytes == sum(seen.values()) == sum(report.by_operator.values())


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_shared_memory_counts_once_and_in_full(device):
    def function(x):
        y = x.exp()
        return y[:2].sin().sum() + (y * y * 2).sum() + x[:1].cos()

    report = saved_memory(function, leaf(device))
    assert report.by_operator == {"ExpBackward0": SIZE, "CosBackward0": SIZE}
    assert (report.nbytes, report.new_nbytes) == (2 * SIZE, SIZE)
    assert str(report).splitlines()[-1].split() == ["total", "2", "8,000", "4,000"]


def test_it_computes_nothing():
    def function(x):
        return (x[:, None] * x + pa.zeros(10**6, 10**6, device=x.device)).exp()

    assert saved_memory(function, pa.ones(10**6, requires_grad=True)).new_nbytes == 4 * 10**12


def test_only_the_calls_own_live_graph_counts():
    earlier = steps(leaf())
    assert saved_memory(lambda x: [steps(x), x.exp()][1], earlier).nbytes == SIZE
    assert saved_memory(lambda x: {"both": (steps(x), x.exp())}, earlier).nbytes == 11 * SIZE
    assert saved_memory(pa.no_grad()(steps), earlier).nbytes == 0


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_holds_its_arguments(use_reentrant):
    def function(x):
        return checkpoint_sequential([steps] * 4, 4, x, use_reentrant)

    x = leaf()
    report = saved_memory(function, x)
    holder = "CheckpointFunctionBackward" if use_reentrant else "checkpoint"
    assert report.by_operator == {"SinBackward0": 10 * SIZE, holder: 3 * SIZE}
    assert report == Census().of(function(x))


def test_a_checkpoint_holds_what_it_captures_but_not_what_an_inner_one_does():
    def inner(x):
        return checkpoint(steps, steps(x), use_reentrant=False)

    def function(x):
        captured, keyword = x + 1, x + 2
        return checkpoint(lambda y, z: inner(y * captured * z), x, z=keyword, use_reentrant=False)

    assert saved_memory(function, leaf()).by_operator == {"checkpoint": 3 * SIZE}


def test_a_function_holds_what_it_saves_and_what_it_puts_on_ctx():
    class Keeper(autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x, None)
            ctx.parts = {"mask": x > 0}
            return x.clone()

    assert saved_memory(Keeper.apply, leaf()).by_operator == {"KeeperBackward": SIZE + 1000}


def test_packed_tensors_count_at_their_packed_size():
    with autograd.graph.saved_tensors_hooks(pa.Tensor.half, pa.Tensor.float):
        assert saved_memory(steps, leaf()).nbytes == 10 * SIZE // 2


def test_a_derivative_inside_the_call_counts():
    weight, x = leaf(), leaf()

    def residual():
        (slope,) = autograd.grad((x * weight).sin()[:10].sum(), x, create_graph=True)
        return slope.square().sum()

    assert saved_memory(residual) == Census().of(residual())


@pytest.mark.parametrize("size", [48, 49])
def test_solve_keeps_the_factors_of_a_large_matrix(size):
    operands = pa.eye(size, requires_grad=True), pa.ones(size)
    real = Census().of(pa.linalg.solve(*operands)).nbytes
    # The pivots are as wide as the integers of NumPy's LAPACK.
    assert saved_memory(pa.linalg.solve, *operands).nbytes - real in (0, 4 * size)


def test_arrays_and_the_numpy_dialect():
    def function(x):
        y = pa.numpy.sin(pa.numpy.asarray(x) * np.ones(1000, np.float32))
        y[0] = 1
        return (y * y).sum()

    x = leaf()
    assert saved_memory(function, x) == Census().of(function(x))


def test_real_tensors_are_left_alone():
    x, running = leaf(), pa.zeros(1000)

    def function():
        running.mul_(0.9).add_(x.detach())
        running.data = running * 2
        x.exp().sum().backward()

    assert saved_memory(function).nbytes == 0
    assert x.grad is None and running._version == 0 and not running.any()
    with pytest.raises(RuntimeError, match="from outside"):
        saved_memory(running.add_, x)
    assert not running.requires_grad


def test_reading_a_value_is_refused_and_ends_the_dry_run():
    with pytest.raises(RuntimeError, match="meta"):
        saved_memory(lambda x: x if x.sum() > 0 else -x, leaf())
    assert (pa.ones(1) + 1).item() == 2
