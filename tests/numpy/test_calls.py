"""Each line of the table gives NumPy's results on tensors, and their true derivatives."""

import ast
import re

import numpy as np
import pytest
from scipy import special

import pyautograd
from pyautograd.numpy._routines import functions, ufunc_table
from tests.numpy.calls import CALLS, CONSTANTS, OPERANDS
from tests.ops.harness import leaves, to_numpy

pytestmark = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.2.0", reason="the table calls NumPy 2.2's functions"
)


def after(write, target, *args, **kwargs):
    """A copy of `target` that a function has written into."""
    target = np.copy(target)
    write(target, *args, **kwargs)
    return target


NAMES = {"np": np, "linalg": np.linalg, "special": special, "after": after, **CONSTANTS}


def run(line, operands):
    return leaves(eval(line, NAMES | operands))


def operands_of(line):
    names = {node.id for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Name)}
    return {name: array for name, array in OPERANDS.items() if name in names}


def is_inexact(value):
    return to_numpy(value).dtype.kind in "fc"


@pytest.mark.parametrize("line", CALLS)
def test_values_and_dtypes_are_numpys(line):
    arrays = operands_of(line)
    tensors = {k: pyautograd.tensor(a, requires_grad=is_inexact(a)) for k, a in arrays.items()}
    for position, (ours, theirs) in enumerate(
        zip(run(line, tensors), run(line, arrays), strict=True)
    ):
        assert pyautograd.is_tensor(ours) or not is_inexact(ours), position
        ours, theirs = to_numpy(ours), np.asarray(theirs)
        assert ours.shape == theirs.shape, position
        assert ours.dtype == theirs.dtype or ours.dtype.kind == theirs.dtype.kind == "i", position
        tolerance = 1e-6 if ours.dtype == np.float32 else 1e-11
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=str(position))


@pytest.mark.parametrize(
    "line", [c for c in CALLS if any(map(is_inexact, operands_of(c).values()))]
)
def test_derivatives_are_those_of_numpys_values(line):
    rng = np.random.default_rng(0)
    arrays = operands_of(line)

    def draw(like):
        like = np.asarray(like)
        twist = 1j * rng.normal(size=like.shape) if like.dtype.kind == "c" else 0
        return np.asarray(rng.normal(size=like.shape) + twist)

    directions = {name: draw(array) for name, array in arrays.items() if is_inexact(array)}
    ahead, behind = (
        run(
            line,
            arrays | {name: np.asarray(arrays[name] + h * d) for name, d in directions.items()},
        )
        for h in (1e-6, -1e-6)
    )
    tensors = {name: pyautograd.tensor(array) for name, array in arrays.items()}
    inputs = [tensors[name].requires_grad_() for name in directions]
    forward_ad = pyautograd.autograd.forward_ad
    with forward_ad.dual_level():
        duals = {
            k: forward_ad.make_dual(tensors[k], pyautograd.tensor(d)) for k, d in directions.items()
        }
        tangents = [
            forward_ad.unpack_dual(result).tangent if pyautograd.is_tensor(result) else None
            for result in run(line, tensors | duals)
        ]
    for position, result in enumerate(run(line, tensors)):
        if not is_inexact(result):
            continue
        expected = np.nan_to_num((ahead[position] - behind[position]) / 2e-6)
        close = {"rtol": 1e-5, "atol": 1e-6, "err_msg": str(position)}
        tangent = 0 if tangents[position] is None else to_numpy(tangents[position])
        np.testing.assert_allclose(
            np.where(np.isnan(ahead[position]), 0, tangent), expected, **close
        )
        weights = draw(expected) * ~np.isnan(ahead[position])
        pulled = 0
        if result.requires_grad:
            grads = pyautograd.autograd.grad(
                result, inputs, pyautograd.tensor(weights), True, materialize_grads=True
            )
            pairs = zip(grads, directions.values(), strict=True)
            pulled = sum(np.vdot(grad.numpy(), direction).real for grad, direction in pairs)
        np.testing.assert_allclose(pulled, np.vdot(weights, expected).real, **close)


# These read their operands' values: to choose a shape or a dtype, or to leave the work to NumPy.
NOT_BATCHED = re.compile(
    "nanarg|argpartition|digitize|nonzero\\(m|unique|bincount|unravel|compress|shares_memory"
    "|array_repr|piecewise|allclose|fweights|eigvals\\(|lstsq"
)


@pytest.mark.parametrize("line", [line for line in CALLS if not NOT_BATCHED.search(line)])
def test_vmap_matches_a_loop(line):
    arrays = operands_of(line)
    samples = [
        {name: pyautograd.tensor(a * scale if is_inexact(a) else a) for name, a in arrays.items()}
        for scale in (1, 0.95)
    ]

    def tensors_of(operands):
        return [result for result in run(line, operands) if pyautograd.is_tensor(result)]

    stacked = {name: pyautograd.stack([sample[name] for sample in samples]) for name in arrays}
    mapped = pyautograd.vmap(tensors_of)(stacked)
    for position, looped in enumerate(zip(*map(tensors_of, samples), strict=True)):
        expected = np.stack(list(map(to_numpy, looped)))
        np.testing.assert_allclose(
            to_numpy(mapped[position]), expected, 1e-6, 1e-12, err_msg=str(position), strict=True
        )


def test_everything_covered_has_a_line():
    text = " ".join(CALLS).replace("np.linalg.", "linalg.").replace("linalg.", "np.linalg.")
    called = {*re.findall(r"[\w.]+", text), "np.trapz"}  # trapezoid's name until NumPy 2.4
    covered = [f"np.{path}" for path in functions.PATHS if functions.find(path)]
    covered += [f"np.{name}" for name in ufunc_table.OPERATORS]
    assert [name for name in covered if name not in called] == []
