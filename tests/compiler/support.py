"""Comparing a compiled function with the function itself."""

import os
from unittest import mock

import numpy as np

import pyautograd as pa
from pyautograd._pytree import flatten
from pyautograd.testing import assert_close


class Counted:
    """A compiled function that counts how often its Python has run."""

    def __init__(self, function, **options):
        self.runs = 0

        def counted(*args, **kwargs):
            self.runs += 1
            return function(*args, **kwargs)

        self.compiled = pa.compile(counted, **{"fullgraph": True, **options})

    def __call__(self, *args, **kwargs):
        return self.compiled(*args, **kwargs)

    def instruction_counts(self):
        """The lengths of the forward and the backward of every program that has been built."""
        return [
            counts
            for known in self.compiled._cache.values()
            for entry in known.entries
            for segment in entry.executor.segments
            for counts in segment.instruction_counts()
        ]


def draw(*shape, seed=0, dtype=pa.float64, requires_grad=True):
    values = np.random.default_rng(seed).uniform(0.5, 1.5, shape)
    return pa.tensor(values, dtype=dtype, requires_grad=requires_grad)


def values_and_gradients(function, inputs):
    results = flatten(function(*inputs))[0]
    recorded = [each for each in results if isinstance(each, pa.Tensor) and each.requires_grad]
    seeds = [draw(*each.shape, dtype=each.dtype, requires_grad=False) for each in recorded]
    leaves = [each for each in inputs if each.requires_grad]
    grads = pa.grad(recorded, leaves, seeds, allow_unused=True) if recorded else ()
    return results, len(recorded), grads, [each.detach() for each in inputs]


def assert_matches_eager(function, *shapes, dtype=pa.float64, **tolerances):
    """Record on one set of inputs, and compare on others. Returns the compiled function."""
    compiled = Counted(function)
    for seed in range(3):
        ours, eager = (
            values_and_gradients(
                each, [draw(*s, seed=10 * seed + i, dtype=dtype) for i, s in enumerate(shapes)]
            )
            for each in (compiled, function)
        )
        assert_close(ours, eager, **tolerances)
    assert compiled.runs == 1
    return compiled


def bits_of(value):
    """The bytes of a tensor, with one kind of NaN; anything else as it is."""
    if not isinstance(value, pa.Tensor):
        return value
    numbers = value.detach().numpy()
    return np.where(numbers == numbers, numbers, np.nan).tobytes()


def assert_backends_agree(function, *shapes, dtype=pa.float64):
    """Machine code and the interpreter give the same bits."""
    found = []
    for interpret in "01":
        with mock.patch.dict(os.environ, PYAUTOGRAD_INTERPRET=interpret):
            compiled = Counted(function)
            for _ in range(2):
                inputs = [draw(*shape, seed=i, dtype=dtype) for i, shape in enumerate(shapes)]
                results = values_and_gradients(compiled, inputs)
        found.append([bits_of(each) for each in flatten(results)[0]])
    assert found[0] == found[1]
