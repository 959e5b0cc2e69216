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


def assert_same_outcome(name, array, options):
    ours, theirs = (outcome(lib, name, [array], options) for lib in (pyautograd, torch))
    assert (ours is None) == (theirs is None), (array.shape, options)
    for found, expected in zip(ours or (), theirs or (), strict=True):
        tolerance = 1e-9 if array.dtype == float else 1e-5
        assert_allclose(found, expected, atol=tolerance, err_msg=f"{array.shape} {options}")
    return ours is not None


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("dims", [1, 3])
def test_pooling_in_other_dimensions(kind, dims):
    rng, compared = np.random.default_rng(0), 0
    for _ in range(150):
        sizes, taps, stride, padding = (
            tuple(rng.integers(*bounds, dims).tolist())
            for bounds in [(4, 8), (2, 5), (1, 4), (0, 2)]
        )
        options = {"kernel_size": taps, "stride": stride, "padding": padding}
        options["ceil_mode"] = rng.random() < 0.5
        if kind == "max":
            options["dilation"] = int(rng.integers(1, 3))
        else:
            options["count_include_pad"] = rng.random() < 0.5
        array = rng.integers(-3, 4, (2, *sizes)).astype(float)
        compared += assert_same_outcome(f"{kind}_pool{dims}d", array, options)
    assert compared > 50


@pytest.mark.parametrize(
    ("mode", "dims", "antialias"),
    [
        *(
            (mode, dims, False)
            for mode in ("nearest", "nearest-exact", "area")
            for dims in (1, 2, 3)
        ),
        *(("linear", 1, False), ("bilinear", 2, False), ("trilinear", 3, False)),
        *(("bicubic", 2, False), ("bilinear", 2, True), ("bicubic", 2, True), ("lanczos", 2, True)),
    ],
)
def test_interpolation(mode, dims, antialias):
    rng, compared = np.random.default_rng(0), 0
    for _ in range(150):
        options = {"mode": mode, "antialias": antialias}
        if rng.random() < 0.5:
            options["size"] = rng.integers(1, 50 // dims, dims).tolist()
        else:
            options["scale_factor"] = (rng.integers(5, 30, dims) / 10).tolist()
            options["recompute_scale_factor"] = rng.random() < 0.3
        if mode.endswith(("linear", "cubic")):
            options["align_corners"] = rng.random() < 0.5
        array = rng.normal(size=(1, 2, *rng.integers(2, 30 // dims, dims)))
        olds = np.array(array.shape[2:])
        news = np.array(options.get("size") or olds * options["scale_factor"])
        # PyTorch's gradient contradicts its own result where rounding keeps or doubles a size,
        # and its antialiasing misplaces the rows of a result that has one column.
        if ((news % 1 > 0) & (news // 1 % olds == 0)).any() or (antialias and news[-1] < 2):
            continue
        array = array.astype(np.float32) if mode.startswith("nearest") else array
        compared += assert_same_outcome("interpolate", array, options)
    assert compared > 75
