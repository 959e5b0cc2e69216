"""Programs on interpolants, filters, transforms and distances, and the edges of those."""

import pickle

import numpy as onp
import pytest
import scipy
from numpy.testing import assert_allclose

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd.derivatives import grad, hessian, jacobian, value_and_grad
from pyautograd.scipy import fft, integrate, interpolate, signal
from pyautograd.scipy.spatial import distance

X = onp.linspace(0, 3, 7)
Y = onp.sin(2 * X)
NOISE = onp.random.default_rng(0).normal(size=400)


def minimum(loss, start, **options):
    both = value_and_grad(loss, **options)
    return scipy.optimize.minimize(both, start, jac=True, method="L-BFGS-B", tol=1e-14).x


@pytest.mark.parametrize("compile", [False, True])
def test_a_spline_fit_has_the_estimates_and_errors_of_linear_regression(compile):
    t = onp.linspace(0, 3, 400)
    data = onp.sin(2 * t) + 0.1 * NOISE

    def loss(values):
        return 0.5 * np.sum((interpolate.CubicSpline(X, values)(t) - data) ** 2)

    design, best = (
        scipy.interpolate.CubicSpline(X, onp.eye(7))(t),
        minimum(loss, 0 * X, compile=compile),
    )
    assert_allclose(best, onp.linalg.lstsq(design, data, rcond=None)[0], atol=1e-6)
    assert_allclose(hessian(loss, compile=compile)(best), design.T @ design, atol=1e-10)


def test_an_arma_likelihood_recovers_its_parameters():
    series = scipy.signal.lfilter([1, 0.3], [1, -0.6], NOISE)

    def loss(theta):
        shocks = signal.lfilter(np.r_[1, -theta[0]], [1, theta[1]], series)
        return len(series) / 2 * np.log(np.mean(shocks**2))

    best = minimum(loss, [0.5, 0.1])
    errors = onp.sqrt(onp.diag(onp.linalg.inv(hessian(loss)(best))))
    assert (abs(best - [0.6, 0.3]) < 3 * errors).all()
    assert (errors < 0.1).all()


@pytest.mark.parametrize("compile", [False, True])
def test_tables_of_plain_data_take_differentiated_points(compile):
    line = interpolate.interp1d(X, 2 * X)
    plane = interpolate.RegularGridInterpolator((X, X), X[:, None] * X)
    slope = grad(lambda p: line(p) + plane((p, 2.0)) + plane([p, p])[0], compile=compile)
    for p in (0.2, 1.3, 2.9):
        assert_allclose(slope(p), 4 + 2 * p)
    with pytest.raises(ValueError, match="out of bounds"):
        slope(3.5)


def test_a_fit_with_a_penalty_on_cosine_coefficients():
    data, penalty = NOISE[:16], onp.arange(16.0)

    def loss(x):
        return np.sum((x - data) ** 2) + np.sum(penalty * fft.dct(x, norm="ortho") ** 2)

    expected = scipy.fft.idct(scipy.fft.dct(data, norm="ortho") / (1 + penalty), norm="ortho")
    assert_allclose(minimum(loss, data), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["linear", "nearest", "nearest-up", "previous", "next", "zero"])
@pytest.mark.parametrize("fill", ["extrapolate", onp.nan, (1, 2)])
def test_interp1d_at_knots_midpoints_and_outside(kind, fill):
    at, options = onp.arange(-1, 4, 0.25), {"bounds_error": False, "fill_value": fill}
    expected = scipy.interpolate.interp1d(X, Y, kind, **options)(at)
    assert_allclose(interpolate.interp1d(X, Y, kind, **options)(at), expected, atol=1e-15)


@pytest.mark.parametrize("method", ["slinear", "cubic", "quintic"])
def test_splines_on_a_grid(method):
    table, at = onp.cos(X[:, None] * X), onp.array([0.4, 2.2])
    exact = {"solver": scipy.sparse.linalg.spsolve} if method != "slinear" else {}
    theirs = scipy.interpolate.RegularGridInterpolator((X, X), table, method, **exact)
    ours = interpolate.RegularGridInterpolator((X, X), table, method)
    assert_allclose(ours(at), theirs(at), rtol=1e-6)
    assert_allclose(jacobian(ours)(at)[0, 1], theirs(at, nu=(0, 1))[0], rtol=1e-5)
    assert_allclose(ours(at, nu=(1, 0)), theirs(at, nu=(1, 0)), rtol=1e-5)


@pytest.mark.parametrize("make", ["CubicSpline", "make_interp_spline"])
def test_a_long_periodic_spline(make):
    x = onp.linspace(0, 1, 100) ** 1.5
    y = onp.r_[NOISE[:99], NOISE[0]]
    ours, theirs = (getattr(m, make) for m in (interpolate, scipy.interpolate))
    at = onp.array([-0.3, 0.001, 0.99])
    assert_allclose(ours(x, y, bc_type="periodic")(at), theirs(x, y, bc_type="periodic")(at))


def test_a_point_outside_puts_no_nan_in_a_gradient():
    def total(y):
        return np.nansum(interpolate.CubicSpline(X, y, extrapolate=False)([-np.inf, 1.0, 9.0]))

    assert_allclose(grad(total)(Y), onp.eye(7)[2], atol=1e-14)


def test_an_interpolant_owns_its_data_and_pickles():
    x, y = X.copy(), Y.copy()
    splines = [f(x, y) for f in (interpolate.CubicSpline, interpolate.make_interp_spline)]
    x[:], y[:] = 0, 0
    for spline in splines:
        assert_allclose(pickle.loads(pickle.dumps(spline))(X), Y, atol=1e-14)
    assert_allclose(splines[0].roots(), scipy.interpolate.CubicSpline(X, Y).roots(), atol=1e-12)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda y: interpolate.CubicSpline(X, y).roots(), "roots"),
        (lambda y: interpolate.interpn((X,), y, [1.0], "pchip"), "pchip"),
        (lambda y: interpolate.RegularGridInterpolator((X,), y, "pchip")([1.0]), "pchip"),
        (lambda y: signal.filtfilt([1, 1], [1, 0.5], y, method="gust"), "gust"),
        (lambda y: distance.pdist(y[:, None], "canberra"), "canberra"),
        (lambda y: distance.minkowski(X, Y, 2 + y[0]), "order p"),
        (lambda y: fft.dct(y * 1j, orthogonalize=True), "orthogonalize"),
    ],
)
def test_what_has_no_derivative_is_refused_by_name(call, name):
    assert onp.isfinite(onp.asarray(call(Y))).all()
    with pytest.raises(TypeError, match=name):
        jacobian(call)(Y)


def test_scipys_checks_run_in_a_compiled_program():
    value = pa.compile(lambda x: interpolate.CubicSpline(x, Y)(1.2), fullgraph=True)
    for _ in range(3):
        value(pa.tensor(X))
    with pytest.raises(ValueError, match="increasing"):
        value(pa.tensor(X[::-1].copy()))


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
def test_equal_points(metric):
    points = onp.array([[0.0, 1], [0, 1], [2, 0.5]])
    options = {"VI": onp.eye(2)} if metric == "mahalanobis" else {}

    def by_roots(x):
        return np.exp(-(distance.cdist(x, x, metric, **options) ** 2)).sum()

    def by_squares(x):
        return np.exp(-distance.cdist(x, x, "sqeuclidean")).sum()

    assert_allclose(grad(by_roots)(points), grad(by_squares)(points))
    in_scales = [hessian(lambda s, f=f: f(points / s))(onp.ones(2)) for f in (by_roots, by_squares)]
    assert_allclose(*in_scales)
    with pytest.warns(RuntimeWarning, match="NaN"):
        assert onp.isnan(hessian(by_roots)(points)[0, 0, 0, 0])


@pytest.mark.parametrize(
    "model",
    [
        lambda y: interpolate.CubicSpline(onp.arange(len(y)), y)(onp.arange(len(y)) + 0.3),
        lambda y: signal.lfilter(y[:3], [4, y[0]], y),
        lambda y: signal.convolve(y, y[:5], "same"),
        lambda y: distance.pdist(y.reshape(50, -1)),
        lambda y: distance.pdist(y.reshape(50, -1), "chebyshev"),
    ],
)
def test_long_inputs(model):
    """A dense matrix of this size would take 320 GB. The distances take several blocks."""
    y, direction = onp.random.default_rng(0).normal(size=(2, 200_000))

    def loss(y):
        return np.sum(model(y) ** 2)

    expected = (loss(y + 1e-7 * direction) - loss(y - 1e-7 * direction)) / 2e-7
    assert_allclose(grad(loss)(y) @ direction, expected, rtol=1e-5)


@pytest.mark.parametrize(("x", "y"), [([0, 1, 2, 2], [0, 1, 3, 4]), (X[:4], [0, 1, onp.nan, 4])])
def test_a_line_beside_repeated_knots_and_missing_values(x, y):
    at = [0.2, x[1], x[3]]
    assert_allclose(interpolate.interp1d(x, y)(at), scipy.interpolate.interp1d(x, y)(at))


@pytest.mark.parametrize("make", [interpolate.CubicSpline, interpolate.make_interp_spline])
def test_a_spline_inside_an_ode(make):
    fixed = make(X, X)

    def final(rate, gain):
        drive = make(X, gain * X)
        found = integrate.solve_ivp(
            lambda t, y: drive(t) - rate * fixed(y), (0, 1), [1.0], rtol=1e-9, atol=1e-11
        )
        return found.y[0, -1]

    # The solution is gain * (t - 1 + exp(-t)) + exp(-t) at a rate of one.
    assert_allclose(grad(final, (0, 1))(1.0, 0.0), [-1 / onp.e, 1 / onp.e], rtol=1e-6)
