"""Tensors print as PyTorch's do, and cross to it and back without a copy."""

import numpy as np
import pytest
import torch

import pyautograd
from tests.ops.harness import DTYPES

SHAPES = [(), (0,), (2, 0), (3,), (30,), (2, 12), (2, 2, 3), (1001,), (40, 40), (7, 2, 80)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_repr(dtype, shape):
    rng = np.random.default_rng(0)
    for scale in (0, 1e-6, 1, 50, 1e9):
        values = np.asarray(scale * (rng.normal(size=shape) + 1j * rng.normal(size=shape)))
        for array in (values, values.round(), np.where(values.real > scale, np.inf, values)):
            with np.errstate(all="ignore"):
                array = np.array(array if "complex" in dtype else array.real).astype(dtype)
            ours, theirs = (
                repr(lib.from_numpy(array).requires_grad_(dtype[0] in "fc"))
                for lib in (pyautograd, torch)
            )
            # The dtype's prefix is longer here, so the notes may wrap elsewhere.
            assert ours.rpartition("]")[0] == theirs.rpartition("]")[0]
            assert ours.replace("pyautograd.", "torch.").split() == theirs.split()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("source", "target"), [(pyautograd, torch), (torch, pyautograd)])
def test_dlpack(source, target, dtype):
    original = source.zeros(3, 4, dtype=getattr(source, dtype)).T[1:]
    shared = target.from_dlpack(original)
    assert (shared.data_ptr(), shared.stride()) == (original.data_ptr(), original.stride())
    assert shared.dtype == getattr(target, dtype)
    shared[0] = 1
    assert original.tolist() == [[1] * 3, [0] * 3, [0] * 3]


def test_a_reversed_tensor_does_not_crash_pytorch(run_python):
    program = (
        "import pyautograd, torch\n"
        "try: print(torch.from_dlpack(pyautograd.arange(3)[::-1]).tolist())\n"
        "except BufferError as error: print(error)"
    )
    assert "contiguous()" in run_python("-c", program)
