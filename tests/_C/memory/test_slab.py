"""The slab hands out distinct memory, takes all of it back, and keeps a bounded amount."""

import gc
import random

import numpy as np
import pytest

import pyautograd as pa
from pyautograd._C.memory.array import slab_usage

IDLE_ARENAS = 128

pytestmark = pytest.mark.skipif(slab_usage()[1] == 0, reason="this build has no slab")


def test_arrays_of_every_size_keep_their_values_while_others_come_and_go():
    rng, alive = random.Random(0), {}
    for serial in range(20_000):
        size = rng.choice([rng.randrange(4400), rng.randrange(100), 4096, 4097])
        alive[rng.randrange(1500)] = pa.full((size,), serial % 251, dtype=pa.uint8), serial % 251
    assert all((tensor.numpy() == value).all() for tensor, value in alive.values())


def test_a_freed_graph_returns_every_block():
    x = pa.ones(3, requires_grad=True)
    (x * 2).sum().backward()
    gc.collect()
    before, y = slab_usage()[0], x
    for _ in range(10_000):
        y = pa.stack([y, x, y, x]).sum(0).sin()
    assert slab_usage()[0] > before + 30_000
    del y
    assert slab_usage()[0] == before


def test_idle_memory_is_bounded_and_gives_way_to_large_arrays():
    gc.collect()
    _, arenas, idle = slab_usage()
    x = pa.ones(512, dtype=pa.float64)
    tensors = [x + 1 for _ in range(50_000)]
    assert slab_usage()[1] > IDLE_ARENAS + 50
    del tensors
    assert slab_usage()[2] == IDLE_ARENAS
    assert slab_usage()[1] <= arenas - idle + IDLE_ARENAS + 4  # those with an open page stay
    pa.empty((IDLE_ARENAS << 20) + 12345, dtype=pa.uint8)
    assert slab_usage()[2] == 0


def test_a_tensor_may_change_its_class_in_either_direction():
    class Sub(pa.Tensor):
        __slots__ = ()

    plain, sub = pa.ones(2), pa.ones(2).as_subclass(Sub)
    plain.__class__, sub.__class__ = Sub, pa.Tensor
    assert np.array_equal((plain + sub).numpy(), [2, 2])
    before = slab_usage()[0]
    del plain, sub
    assert slab_usage()[0] < before
