"""`pyautograd.derivatives`, against derivatives that are known in closed form."""

import dataclasses
import functools
import math
import pickle
import tracemalloc
import warnings
from collections import namedtuple

import numpy as onp
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd.derivatives import (
    grad,
    hessian,
    hvp,
    jacobian,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
)

X = onp.array([0.5, -1.0, 2.0])
T = onp.linspace(0, 1, 40)
Pair = namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True)
class Model:
    w: onp.ndarray
    b: float
    unused: None = None

    @functools.cached_property
    def square(self):
        return self.b**2


def cubes(x):
    return (x**3).sum()


def decay(p):
    return p[0] * np.exp(-p[1] * T)


def decay_slopes(p):
    return onp.stack([onp.exp(-p[1] * T), -p[0] * T * onp.exp(-p[1] * T)], 1)


class Cube(pa.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, g):
        return 3 * ctx.saved_tensors[0] ** 2 * g


class NumpyCube(Cube):
    @staticmethod
    def backward(ctx, g):
        return pa.from_numpy(3 * ctx.saved_tensors[0].detach().numpy() ** 2 * g.numpy())


@pytest.mark.parametrize("compile", [False, True])
def test_containers_keep_their_structure(compile):
    def f(p, scale):
        model, pair = p["model"], p["rest"][0]
        return scale * (model.w.sum() * model.square + pair.a * pair.b.sum())

    function = value_and_grad(f, compile=compile)
    for b in (2.0, 3.0, 4.0):
        model = Model(X, b)
        assert model.square == b * b
        value, found = function({"model": model, "rest": [Pair(3, pd.Series([1, 2]))]}, 2)
        assert type(value) is float and value == 2 * (1.5 * b * b + 9)
        assert found["model"].w.tolist() == [2 * b * b] * 3 and found["model"].b == 6 * b
        (pair,) = found["rest"]
        assert type(pair.a) is float and pair.a == 6
        assert type(pair.b) is onp.ndarray and pair.b.tolist() == [6, 6]


@pytest.mark.parametrize("compile", [False, True])
def test_each_operator_agrees_with_the_closed_form(compile):
    operators = [each(cubes, compile=compile) for each in (grad, jacobian, hessian)]
    tall = jacobian(decay, compile=compile)
    for x in (X, 2 * X, X[::-1], onp.broadcast_to(2.0, 3)):
        for operator, expected in zip(
            operators, [3 * x**2, 3 * x**2, onp.diag(6 * x)], strict=True
        ):
            assert type(operator(x)) is onp.ndarray
            assert_allclose(operator(x), expected)
        assert_allclose(tall(x[:2]), decay_slopes(x))


@pytest.mark.parametrize(
    "f",
    [
        cubes,
        lambda x: x[:1] ** 2,
        lambda x: cubes(x).astype(onp.float32),
        lambda x: pa.sum(x**2),
        lambda x: 1.0,
        lambda x: stop_gradient(x).sum(),
    ],
)
def test_the_usual_call_agrees_with_the_general_one(f):
    (value, slope), (expected, (general,)) = value_and_grad(f)(X), value_and_grad(f, (0,))(X)
    assert type(value) is float and value == expected
    assert type(slope) is onp.ndarray and slope.flags.owndata and slope.tolist() == general.tolist()


def test_products():
    v = onp.array([1.0, 2.0, 3.0])
    assert jvp(cubes, (X,), (v,)) == jvp(cubes, X, [1, 2, 3]) == (cubes(X), 3 * X**2 @ v)
    value, pullback, aux = vjp(lambda x, s: (s * x**2, {"s": s}), X, 2, has_aux=True)
    assert value.tolist() == (2 * X**2).tolist() and aux == {"s": 2.0}
    for _ in range(2):
        assert pullback(v)[0].tolist() == (4 * X * v).tolist() and pullback(v)[1] == X**2 @ v
    assert_allclose(grad(lambda u: pullback(u)[1])(v), X**2)
    assert_allclose(jacobian(lambda u: pullback(u)[0])(v), onp.diag(4 * X))
    assert_allclose(jvp(lambda u: pullback(u)[0], v, v)[1], 4 * X * v)
    for product in (hvp(cubes, X, v), hvp(cubes, (X,), (v,))[0], hvp(cubes)(X, v)):
        assert type(product) is onp.ndarray and product.tolist() == (6 * X * v).tolist()


def forward(f):
    return lambda x: jvp(f, x, 1.0)[1]


def backward(f):
    return lambda x: vjp(f, x)[1](1.0)[0]


MODES = [grad, jacobian, forward, backward]


@pytest.mark.parametrize("outer", MODES)
@pytest.mark.parametrize("inner", MODES)
def test_nested_derivatives_keep_their_perturbations_apart(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6
    assert outer(lambda x: inner(lambda y: x * x * y * y)(2.0))(3.0) == 24
    assert outer(lambda x: inner(lambda y: x)(x))(3.0) == 0
    assert outer(lambda x: inner(lambda y: y * stop_gradient(x))(x))(3.0) == 0
    for third in MODES:
        assert outer(inner(third(np.sin)))(0.5) == pytest.approx(-math.cos(0.5))


def test_nested_aux_is_differentiated():
    def f(x):
        return grad(lambda y: (y, x * y), has_aux=True)(2.0)[1]

    assert grad(f)(3.0) == forward(f)(3.0) == 2


@pytest.mark.parametrize("operator", MODES)
def test_a_closed_over_tensor_keeps_its_derivative(operator):
    w = pa.tensor(3.0, dtype=pa.float64, requires_grad=True)
    slope = operator(lambda x: w * w * x * x)
    assert pa.grad(slope(2.0), w)[0].item() == 24
    for mode in (pa.no_grad, pa.inference_mode):
        with mode():
            assert type(slope(2.0)) is float and slope(2.0) == 36
    assert w.grad is None


def test_a_value_kept_from_an_earlier_call_is_a_constant():
    kept = [1.0]

    def f(x):
        kept.append(x * kept[-1])
        return kept[-1]

    assert [grad(f)(2.0) for _ in range(3)] == [1.0, 2.0, 4.0]
    assert type(grad(f)(2.0)) is float


def test_inside_transforms_and_compile():
    batch = np.array([X, 2 * X])
    assert_allclose(pa.func.vmap(grad(cubes))(batch), 3 * onp.array([X, 2 * X]) ** 2)
    assert_allclose(pa.func.vmap(hessian(cubes))(batch)[1], onp.diag(12 * X))
    compiled = pa.compile(lambda x: grad(cubes)(x) + 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for x in (X, 2 * X, 3 * X):
            assert_allclose(compiled(np.array(x)), 3 * x**2 + 1)


@pytest.mark.parametrize("operator", [grad, jacobian, hessian, lambda f: lambda x: jvp(f, x, x)])
def test_writes_do_not_reach_the_caller(operator):
    def f(x):
        x[0] = x[1] * x[2]
        return cubes(x)

    for x in (X.copy(), np.array(X)):
        operator(f)(x)
        assert x.tolist() == X.tolist()


def test_jacobian_blocks():
    found = jacobian(lambda a, b: {"y": a * b, "s": b * b}, (0, 1))(X, 2.0)
    assert_allclose(found["y"][0], 2 * onp.eye(3))
    assert_allclose(found["y"][1], X)
    assert found["s"][0].tolist() == [0, 0, 0] and found["s"][1] == 4.0
    assert jacobian(lambda x: x[:0])(X).shape == (0, 3)
    assert jacobian(lambda x: onp.ones((20, 2)))(X).tolist() == onp.zeros((20, 2, 3)).tolist()
    matrix, aux = hessian(lambda x: (cubes(x), x[0]), has_aux=True)(X)
    assert matrix.tolist() == onp.diag(6 * X).tolist() and aux == 0.5


@pytest.mark.parametrize("cube", [Cube.apply, NumpyCube.apply, lambda y: y**3])
@pytest.mark.parametrize("rows", [2, 40])
def test_jacobian_needs_no_jvp_or_vmap_rule(cube, rows):
    def f(p):
        y = cube(decay(p))[:rows]
        return y[y > 0] if p[0] > 0 else -y

    p = onp.array([2.0, 0.5])
    expected = 3 * onp.asarray(decay(p))[:, None] ** 2 * decay_slopes(p)
    assert_allclose(jacobian(f)(p), expected[:rows])


def test_a_function_with_ctx_differentiates_twice():
    assert_allclose(hessian(lambda x: Cube.apply(x).sum())(X), onp.diag(6 * X))
    with pytest.raises(RuntimeError):
        hessian(lambda x: NumpyCube.apply(x).sum())(X)


class Scaled(pa.autograd.Function):
    """`2 * x` or `exp(x)`, with the slope kept on the ctx."""

    @staticmethod
    def forward(ctx, x, is_linear):
        ctx.slope = 2.0 if is_linear else x.exp()
        return 2 * x if is_linear else x.exp()

    @staticmethod
    def backward(ctx, g):
        return g * ctx.slope, None

    @staticmethod
    def jvp(ctx, v, _):
        return v * ctx.slope


@pytest.mark.parametrize(
    "second",
    [
        hessian,
        lambda f: grad(grad(f)),
        lambda f: forward(grad(f)),
        lambda f: lambda x: hvp(f, x, 1.0),
    ],
)
def test_a_slope_kept_on_the_ctx_is_not_taken_for_a_constant(second):
    assert second(lambda x: Scaled.apply(x, True) ** 2)(0.5) == 8
    with pytest.raises(RuntimeError, match="backward of Scaled"):
        second(lambda x: Scaled.apply(x, False))(0.5)


def test_a_tall_jacobian_takes_one_forward_pass():
    calls = []
    jacobian(lambda p: calls.append(1) or decay(p))(X[:2])
    assert len(calls) == 2


def test_the_jacobian_of_a_random_function_is_that_of_one_draw():
    rng = onp.random.default_rng(0)

    def f(x):
        draws = rng.normal(size=(40, 3))
        return draws @ x, draws

    assert_allclose(*jacobian(f, has_aux=True)(X))


def test_jacobian_works_in_chunks():
    x = onp.linspace(0, 1, 250)
    tracemalloc.start()
    found = jacobian(lambda x: (x[:, None] * x).sum(1))(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, x.sum() * onp.eye(250) + x[:, None])
    assert peak < 8 * 250**3 / 2


def test_scipy_takes_the_functions_as_they_are():
    def rosenbrock(x, a):
        return (a - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

    fit = functools.partial(optimize.minimize, value_and_grad(rosenbrock), [0, 0], (2,), jac=True)
    for options in ({}, {"hess": hessian(rosenbrock)}, {"hessp": hvp(rosenbrock)}):
        assert_allclose(fit(method="trust-ncg" if options else "BFGS", **options).x, [2, 4], 1e-3)
    residuals = lambda p: decay(p) - 2 * onp.exp(-3 * T)
    assert_allclose(optimize.least_squares(residuals, [1, 1], jacobian(residuals)).x, [2, 3])


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("operator", [grad, jacobian, hessian])
def test_derivatives_pickle(operator, compile):
    function = operator(cubes, compile=compile)
    assert function(X).tolist() == pickle.loads(pickle.dumps(function))(X).tolist()
    assert function.__name__ == "cubes"


@pytest.mark.parametrize("operator", [grad, jacobian])
def test_a_nan_slope_of_a_finite_value_warns_once(operator):
    function = operator(lambda x: np.sqrt(x)[x > 0].sum())
    with pytest.warns(RuntimeWarning, match="detect_anomaly") as caught:
        function(X), function(X)
    assert [each.filename for each in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert onp.isnan(operator(lambda x: np.sqrt(x).sum())(X)[1])
        assert operator(lambda x: 1e200 * x)(1.0) == 1e200


@dataclasses.dataclass
class Derived:
    sigma: float

    def __post_init__(self):
        self.variance = self.sigma**2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: grad(3), TypeError, "of a function"),
        (lambda: grad(cubes, 1)(X), ValueError, "argnums"),
        (lambda: grad(cubes, (0, -1))(X), ValueError, "twice"),
        (lambda: grad(cubes)("a"), TypeError, "argnums"),
        (lambda: grad(np.sin)(X), TypeError, "one real number"),
        (lambda: grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: grad(lambda x: None)(1.0), TypeError, "None"),
        (lambda: grad(cubes, has_aux=True)(X), TypeError, "aux"),
        (lambda: grad(lambda p: p.variance)(Derived(2.0)), TypeError, "not a field"),
        (lambda: jacobian(np.sin)(1j), TypeError, "real"),
        (lambda: jvp(cubes, X, X[:2]), ValueError, "shape"),
        (lambda: jvp(cubes, (X,), X), TypeError, "structure"),
        (lambda: jvp(cubes, X, 1j * X), TypeError, "real"),
        (lambda: hvp(cubes, X), TypeError, "both"),
    ],
)
def test_bad_calls_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
