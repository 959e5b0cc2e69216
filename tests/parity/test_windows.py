"""Convolution and pooling agree with PyTorch over random geometries."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import pyautograd


def outcome(lib, name, arrays, options):
    operands = [lib.tensor(array, requires_grad=True) for array in arrays]
    try:
        result = getattr(lib.nn.functional, name)(*operands, **options)
    except RuntimeError:
        return None
    if result.isinf().any():  # PyTorch's maximum of a window that covers only padding.
        return None
    weights = lib.arange(result.numel()).reshape(result.shape).double().cos()
    gradients = lib.autograd.grad(result, operands, weights)
    return [tensor.detach().numpy() for tensor in (result, *gradients)]


@pytest.mark.parametrize("name", ["conv2d", "max_pool2d", "avg_pool2d"])
def test_values_gradients_and_refusals(name):
    rng, compared = np.random.default_rng(0), 0

    def pair(low, high):
        return tuple(rng.integers(low, high + 1, 2).tolist())

    for _ in range(400):
        arrays = [rng.integers(-3, 4, (2, 2, *pair(1, 8))).astype(float)]
        options = {"stride": pair(1, 4), "padding": pair(0, 3 if name == "conv2d" else 1)}
        if name == "conv2d":
            arrays.append(rng.normal(size=(3, 2, *pair(1, 3))))
        else:
            options |= {"kernel_size": pair(1, 4), "ceil_mode": rng.random() < 0.5}
        if name == "avg_pool2d":
            options["count_include_pad"] = rng.random() < 0.5
        else:
            options["dilation"] = pair(1, 3)
        ours, theirs = (outcome(lib, name, arrays, options) for lib in (pyautograd, torch))
        assert (ours is None) == (theirs is None), (arrays[0].shape, options)
        for found, expected in zip(ours or (), theirs or (), strict=True):
            assert_allclose(found, expected, atol=1e-12, strict=True, err_msg=str(options))
        compared += ours is not None
    assert compared > 100
