"""Each eager shortcut agrees with the composition that it replaces. See Note [Eager shortcuts]."""

import math
import warnings
from contextlib import nullcontext

import numpy as np
import pytest

import pyautograd as pa
import pyautograd.nn.functional as F
from pyautograd.autograd import forward_ad
from pyautograd.testing import assert_close

SPECIAL = [0.0, -0.0, 1.0, math.inf, math.nan]


def ints(rng, low, high, *shape):
    return pa.tensor(rng.integers(low, high, shape))


def size(rng, low=0):
    return int(rng.integers(low, 5))


def with_special(x, rng):
    return x.where(x > 0.4, pa.tensor(rng.choice(SPECIAL, x.shape), dtype=x.dtype))


def labels(x, rng, low=0):
    return ints(rng, low, x.shape[1], x.shape[0], *x.shape[2:])


def reduction(rng):
    return str(rng.choice(["none", "mean", "sum"]))


def filled(x, rng):
    dtype = [pa.bool, pa.uint8, pa.int32, pa.float16, pa.complex128, x.dtype][rng.integers(6)]
    value = [0, 1, 2, 127, 300, -1, 0.5, 1e300, True][rng.integers(9)]
    return pa.full_like(x, value, dtype=dtype), pa.full((size(rng), 2), value, dtype=dtype)


def spectral(decompose):
    """Weighs the vectors of matrices that may have tied or zero values."""

    def call(x, rng):
        A = x[..., 0] @ x[..., 0].mT if rng.integers(2) else x.new_ones(2, 3, 3) * x.sum()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            parts = [part.abs().square() for part in decompose(A)]
            total = sum((part * pa.tensor(rng.random(part.shape))).sum() for part in parts)
            return pa.grad(total, x)[0]

    return call


# Each gets a strided tensor of three dimensions with values in (0, 1), and a source of choices.
CALLS = {
    "tril_indices": lambda x, r: pa.tril_indices(size(r, -1), size(r), size(r, -5)),
    "triu_indices": lambda x, r: pa.triu_indices(size(r), size(r), size(r, -5), dtype=pa.int32),
    "bincount": lambda x, r: pa.bincount(ints(r, -1, 19, size(r)).short(), None, size(r, -1)),
    "weighted bincount": lambda x, r: pa.bincount(ints(r, 0, 5, x.numel()), x.flatten()),
    "unique": lambda x, r: pa.unique(with_special(x, r), True, True, True),
    "unique slices": lambda x, r: pa.unique((x * 2).floor(), True, True, True, size(r) - 2),
    "unique integers": lambda x, r: pa.unique(ints(r, 0, 3, size(r)) + 2**60, return_counts=True),
    "unique_consecutive": lambda x, r: pa.unique_consecutive(x > 0.5, True, True, size(r) - 2),
    "mode": lambda x, r: pa.mode(with_special(x, r).round(), size(r) - 2),
    "histc": lambda x, r: pa.histc(with_special(x, r), size(r), 0, 1),
    "histc of the extremes": lambda x, r: pa.histc(x, size(r)),
    "histogram": lambda x, r: pa.histogram(with_special(x.detach(), r), size(r), range=(0, 1)),
    "histogram by edges": lambda x, r: pa.histogram(
        x.detach().round(), ints(r, 0, 3, size(r)).sort()[0].to(x.dtype)
    ),
    "masked_scatter": lambda x, r: x.masked_scatter(x > 0.7, x.flatten()[: 2 * size(r)] * 2),
    "select_scatter": lambda x, r: x.select_scatter(x[0] * 2, 0, size(r, -2)),
    "slice_scatter": lambda x, r: x.slice_scatter(x[:, :1] * 2, 1, size(r), None, 2),
    "diagonal_scatter": lambda x, r: x.diagonal_scatter(x.diagonal() * 2, size(r, -1) // 3),
    "nll_loss": lambda x, r: F.nll_loss(x, labels(x, r), reduction=reduction(r)),
    "ignored classes": lambda x, r: F.nll_loss(x, labels(x, r, -1), ignore_index=size(r, -1)),
    "cross_entropy": lambda x, r: F.cross_entropy(x[..., 0], labels(x[..., 0], r)),
    "binary_cross_entropy": lambda x, r: F.binary_cross_entropy(
        (x * 1.4 - 0.2).clamp(0, 1), ints(r, 0, 3, *x.shape).to(x.dtype) / 2, reduction=reduction(r)
    ),
    "sinc": lambda x, r: pa.sinc(with_special(x, r) * float(r.normal()) ** 3),
    "ldexp": lambda x, r: pa.ldexp(with_special(x.detach(), r), x.detach() * size(r, -50)),
    "frexp": lambda x, r: tuple(pa.frexp(x * 10.0 ** size(r, -5))),
    "eigh": spectral(pa.linalg.eigh),
    "eig": spectral(pa.linalg.eig),
    "svd": spectral(pa.linalg.svd),
    "qr": spectral(pa.linalg.qr),
    "fills": filled,
    "draws": lambda x, r: (pa.randn_like(x), pa.rand(3, dtype=pa.float16), pa.randint(5, (2,))),
    "poisson": lambda x, r: pa.poisson((x - 0.02) * 30.0 ** size(r)),
    "binomial": lambda x, r: pa.binomial((x * 30.0 ** size(r)).round(), (x * 1.02).flip(0)),
    "odd counts": lambda x, r: pa.binomial(with_special(x[0, 0].round(), r), x[0, 0].half()),
    "multinomial": lambda x, r: pa.multinomial(x[0].detach().round(), size(r), True),
}


def outcome(call, dtype, seed, general):
    rng = np.random.default_rng(seed)
    shape = [size(rng, 1) for _ in range(3)]
    leaf = pa.tensor(rng.random(shape), dtype=dtype, requires_grad=True)
    pa.manual_seed(seed)
    with forward_ad.dual_level() if general else nullcontext():
        try:
            results = call(leaf.transpose(0, 2), rng)
        except (RuntimeError, IndexError, ValueError) as error:
            return type(error), str(error)
        results = results if isinstance(results, tuple) else (results,)
        roots = [result for result in results if result.requires_grad]
        seeds = [pa.tensor(rng.random(root.shape), dtype=root.dtype) for root in roots]
        grads = pa.grad(roots, leaf, seeds, create_graph=general) if roots else ()
    return [*results, *grads]


@pytest.mark.parametrize("dtype", [pa.float32, pa.float64], ids=str)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_shortcut_gives_what_the_composition_gives(call, dtype):
    compared = 0
    for seed in range(30):
        quick, general = (outcome(call, dtype, seed, flag) for flag in (False, True))
        if isinstance(general, tuple):
            assert quick == general
        else:
            assert_close(quick, general, equal_nan=True)
            compared += 1
    assert compared >= 3


def test_the_derivatives_of_sinc_agree_to_the_fifth():
    x = pa.tensor([0, 1e-9, -0.1, 0.3, 0.33, -0.7, 1, 1.5, 1.7, -40.25], dtype=pa.float64)
    x.requires_grad_()
    quick = pa.sinc(x)
    with forward_ad.dual_level():
        general = pa.sinc(x)
    for _ in range(5):
        quick, general = (pa.grad(y.sum(), x, create_graph=True)[0] for y in (quick, general))
        assert_close(quick, general, rtol=1e-10, atol=1e-13)


def test_the_labels_may_change_before_backward():
    scores, target = pa.zeros(2, 2, requires_grad=True), pa.tensor([0, 1])
    loss = F.nll_loss(scores, target, reduction="sum")
    target.zero_()
    assert pa.grad(loss, scores)[0].tolist() == [[-1, 0], [0, -1]]


def test_a_remembered_geometry_follows_settings_that_change():
    x, size = pa.arange(4.0)[None], pa.tensor(2)
    assert F.avg_pool1d(x, size).tolist() == F.avg_pool1d(x, (2,)).tolist() == [[0.5, 2.5]]
    assert F.avg_pool1d(x, size.fill_(4)).tolist() == [[1.5]]
    with pytest.raises(TypeError, match="kernel_size"):
        F.avg_pool1d(x, (2.0,))


@pytest.mark.parametrize("distinct", [pa.unique, pa.unique_consecutive])
def test_a_number_has_no_slices_to_compare(distinct):
    with pytest.raises(IndexError, match="no dimensions"):
        distinct(pa.tensor(1.0), dim=0)


def test_a_named_device_overrides_the_default_one():
    with pa.device("meta"):
        assert pa.fft.fftfreq(4, device="cpu").tolist() == [0, 0.25, -0.5, -0.25]
        assert pa.hann_window(2, device="cpu").tolist() == [0, 1]
        assert pa.tril_indices(1, 1, device="cpu").tolist() == [[0], [0]]
        assert pa.fft.fftfreq(4).is_meta


@pytest.mark.parametrize("norm", [0, 1e-9, 0.9, 3, 15.9, 17])
@pytest.mark.parametrize("rows", [1, 2, 5, 12, 13])
def test_small_matrix_exponentials_agree_with_scipy(rows, norm):
    expm = pytest.importorskip("scipy.linalg").expm
    A = np.random.default_rng(rows).normal(size=(4, rows, rows))
    A[1], A[2] = np.triu(A[1]), -abs(A[2])
    A *= norm / abs(A).sum(-1).max(-1)[:, None, None]
    found = pa.linalg.matrix_exp(pa.tensor(A.swapaxes(1, 2)).mT).numpy()
    for ours, theirs in zip(found, expm(A), strict=True):
        assert abs(ours - theirs).max() <= 1e-12 * abs(theirs).max()
