"""Random programs agree with real NumPy, and their derivatives with finite differences."""

import os
import warnings
from functools import cache, partial

import numpy as onp
import pytest

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd import func
from pyautograd.autograd import forward_ad
from pyautograd.derivatives import grad, hessian, jvp, stop_gradient
from tests.numpy.programs import Program, X, draw_program

COUNT = int(os.environ.get("PYAUTOGRAD_FUZZ_EXAMPLES", 500))
SHARD = 250
V = onp.array([0.8, 0.35, -0.6, -1.0, 0.45, 0.7])
STEP = 2e-4


@cache
def weights(shape):
    return onp.cos(onp.arange(1.0, 1 + onp.prod(shape))).reshape(shape)


def total(variables):
    """One number that depends on every element."""
    result = 0.0
    for value in variables.values():
        if value.dtype.kind == "c":
            value = value.real + value.imag / 2
        if value.dtype.kind == "f":
            result = result + (value * weights(value.shape)).sum()
    return result


def assert_same(found, expected, tolerance):
    for name, wanted in expected.items():
        assert (found[name].shape, found[name].dtype) == (wanted.shape, wanted.dtype), name
        values = onp.asarray(found[name])
        if values.tobytes() != wanted.tobytes():
            assert onp.allclose(values, wanted, tolerance, tolerance), (name, values, wanted)


def differences(f, middle):
    """The first and second derivatives along V, or None if `f` has a kink or a jump nearby."""
    estimates = []
    for h in STEP, 2 * STEP:
        above, below = f(X + h * V), f(X - h * V)
        estimates.append(
            onp.array([(above - below) / (2 * h), (above - 2 * middle + below) / h**2])
        )
    fine, coarse = estimates
    # They must agree as closely as the derivatives will have to, or a jump in curvature passes.
    agree = abs(fine - coarse) < onp.array([1e-6, 1e-4]) * (1 + abs(fine))
    return (4 * fine - coarse) / 3 if agree.all() else None


def with_dual_level(f):
    leaf = pa.tensor(X, requires_grad=True)
    with forward_ad.dual_level():
        y = f(np.array(forward_ad.make_dual(leaf, pa.tensor(V))))
        tangent = forward_ad.unpack_dual(pa.grad(y, leaf)[0]).tangent
    return 0.0 if tangent is None else tangent.detach().numpy() @ V


SECOND_ORDERS = [
    with_dual_level,
    lambda f: V @ func.hessian(f)(np.array(X)).numpy() @ V,
    lambda f: V @ hessian(f)(X) @ V,
    lambda f: grad(lambda x: grad(f)(x) @ V)(X) @ V,
    lambda f: jvp(grad(f), (X,), (V,))[1] @ V,
    lambda f: grad(lambda x: jvp(f, (x,), (V,))[1])(X) @ V,
    lambda f: jvp(lambda x: jvp(f, (x,), (V,))[1], (X,), (V,))[1],
]


def check(program, seed):
    """Returns whether finite differences could judge the derivatives."""
    expected = program.run(onp, X.copy())
    is_single = "float32" in program.source or "int16" in program.source
    compare = partial(assert_same, expected=expected, tolerance=2e-3 if is_single else 1e-9)

    def f(x):
        return total(program.run(np, x))

    def f_compared(x):
        variables = program.run(np, x)
        compare(stop_gradient(variables))
        return total(variables)

    if seed % 2:
        compare(program.run(np, np.array(X)))
    reverse, forward = grad(f if seed % 2 else f_compared)(X) @ V, jvp(f, (X,), (V,))[1]
    assert abs(reverse - forward) < (1e-9 if program.is_smooth else 1e-3) * (1 + abs(forward))
    if not program.is_smooth:
        return False
    wanted = differences(lambda x: total(program.run(onp, x)), total(expected))
    if wanted is None:
        return False
    second = SECOND_ORDERS[seed % len(SECOND_ORDERS)](f)
    assert abs(reverse - wanted[0]) < (1e-4 if is_single else 1e-6) * (1 + abs(wanted[0]))
    assert abs(second - wanted[1]) < 1e-3 * (1 + abs(wanted[1]))
    return True


@pytest.mark.parametrize(
    "source",
    [
        "v1 = np.concatenate([v0.astype('float32'), 1], None)",
        "v1 = np.diag(v0.reshape(2, 3)); v0 **= 2",
        "v1 = np.pad(np.roll(v0[0], 1), 1); v1[()] = v0[1]",
        "v1 = np.arange(2); np.add.at(v1, [0, 0], v0[-1])",
        "v1, v2 = np.linalg.slogdet(v0[:4].reshape(2, 2))",
    ],
)
def test_rare_programs(source):
    check(Program(source, is_smooth="float32" not in source), seed=1)


@pytest.mark.skipif(
    onp.lib.NumpyVersion(onp.__version__) < "2.0.0", reason="arrays promote as NumPy 2's do"
)
@pytest.mark.parametrize("first", range(0, COUNT, SHARD))
def test_programs(first):
    judged = 0
    with warnings.catch_warnings(), onp.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for seed in range(first, first + SHARD):
            program = draw_program(seed)
            try:
                judged += check(program, seed)
            except Exception as error:
                raise AssertionError(f"seed {seed}:\n{program.source}") from error
    assert judged > 0.6 * SHARD
