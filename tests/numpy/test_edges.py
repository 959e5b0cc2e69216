"""Wherever NumPy gives a result, tensors that are being differentiated give the same one."""

import itertools
import re

import numpy as np
import pytest

import pyautograd
from tests.numpy.edge_calls import EDGE_CALLS
from tests.numpy.test_calls import after
from tests.ops.harness import leaves, to_numpy

pytestmark = [
    pytest.mark.skipif(
        np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="the table uses NumPy 2.3's keywords"
    ),
    pytest.mark.filterwarnings("ignore"),
]

NAMES = {"np": np, "linalg": np.linalg, "after": after}
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0]


def draw(rng, shape, dtype, fill):
    values = rng.uniform(-4, 4, shape)
    if fill == "zeros":
        values = np.zeros(shape)
    elif fill != "plain":
        pool = SPECIAL if fill == "special" else SPECIAL[1:3]
        values = np.where(rng.random(shape) < 0.5, rng.choice(pool, shape), values)
    if dtype == "complex128" and fill != "zeros":
        values = values + 1j * rng.uniform(-2, 2, shape)
    return np.asarray({"bool": values > 0, "uint8": abs(values)}.get(dtype, values)).astype(dtype)


def samples():
    rng = np.random.default_rng(0)
    shapes = [(), (0,), (1,), (5,), (3, 3), (0, 3), (2, 3, 3)]
    kinds = [
        *itertools.product(["float64"], ["plain", "special", "infinite", "zeros"], shapes),
        *itertools.product(["float64"], ["special"], [(5,), (5,), (0, 0)]),
        *itertools.product(["int64", "bool", "complex128"], ["plain"], shapes[:5]),
        *itertools.product(["float32", "uint8", "int32", "float16"], ["plain"], [(5,), (3, 3)]),
        ("complex128", "zeros", (5,)),
    ]
    for dtype, fill, shape in kinds:
        a, b = (draw(rng, shape, dtype, fill) for _ in "ab")
        others = {"f": np.array([-2, -0.5, 0, 1, 3]), "k": np.array([3, 0, 1])}
        yield (
            f"{dtype} {fill} {shape}",
            {"a": a, "b": b, "m": draw(rng, shape, "bool", "plain"), **others},
        )


SAMPLES = list(samples())

# Calls and samples that are not compared.
EXEMPT = [
    # What LAPACK makes of a matrix that is not finite depends on the order of its operations.
    (
        r"linalg\.(cond|det|inv|matrix_(rank|power)|slogdet|svd|cholesky|qr)|polyfit",
        "special|infinite",
    ),
    (r"linalg\.norm\(a, (-?2|.nuc.)\)", r"(special|infinite) \(3, 3"),
    # NumPy takes shortcuts on empty operands that skip its own checks, or change the result's form.
    (r"nanquantile|nanpercentile|bincount|cov\(a, (dtype|fw)|take\(a, k", r"\(0,"),
    # NumPy transforms a value of uninitialised memory.
    (r"fft\.(hfft|irfft)", r"\(0,"),
    # These are not covered.
    (r"(maximum|minimum)\.accumulate|(std|var)\(a, dtype=np.float32", "complex"),
    # NumPy's result is an accident of C's casts.
    (r"subtract\.at", "bool"),
    (r"reciprocal", "int32"),
]


def compare(ours, theirs, narrowest):
    ours, theirs = to_numpy(ours), np.asarray(theirs)
    # Tensors hold the wider unsigned integers as int64.
    dtype = np.int64 if theirs.dtype.kind == "u" and theirs.itemsize > 1 else theirs.dtype
    assert ours.shape == theirs.shape, f"shape {ours.shape}, not {theirs.shape}"
    assert ours.dtype in (dtype, theirs.dtype), f"dtype {ours.dtype}, not {theirs.dtype}"
    if theirs.dtype.kind not in "fc":
        assert np.array_equal(ours, theirs), f"{ours.tolist()}, not {theirs.tolist()}"
        return
    eps = max(np.finfo(each).eps for each in (dtype, narrowest) if np.dtype(each).kind in "fc")
    tolerance = float(eps) ** 0.65
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
    if theirs.dtype.kind == "c":  # Which part of a complex number is NaN or inf is not defined.
        ours, theirs = (np.where(np.isfinite(z), z, np.nan) for z in (ours, theirs))
    assert np.allclose(ours, theirs, 0, tolerance * scale, True), (
        f"{ours.tolist()}, not {theirs.tolist()}"
    )


def disagreements(call):
    code = compile(call, call, "eval")
    used = set(re.findall(r"\b[abmfk]\b", call))
    exempt = [samples for calls, samples in EXEMPT if re.search(calls, call)]
    compared = 0
    for label, arrays in SAMPLES:
        if any(re.search(samples, label) for samples in exempt):
            continue
        arrays = {name: arrays[name] for name in used}
        try:
            expected = leaves(eval(code, NAMES | arrays))
        except Exception:
            continue
        compared += 1
        tensors = {
            name: pyautograd.tensor(array, requires_grad=array.dtype.kind in "fc")
            for name, array in arrays.items()
        }
        try:
            for ours, theirs in zip(leaves(eval(code, NAMES | tensors)), expected, strict=True):
                compare(ours, theirs, arrays.get("a", np.zeros(0)).dtype)
        except Exception as error:
            yield f"{label}: {type(error).__name__}: {error}"
    if not compared:
        yield "NumPy accepts no sample"


@pytest.mark.parametrize("call", EDGE_CALLS)
def test_values_shapes_and_dtypes_are_numpys(call):
    assert list(disagreements(call)) == []


@pytest.mark.parametrize("transform", [np.fft.hfft, np.fft.irfft])
def test_an_empty_spectrum_is_padded_with_zeros(transform):
    assert transform(pyautograd.zeros(0, 2), 3, 0).tolist() == [[0, 0]] * 3
