"""Programs in everyday idioms: NumPy's values, and the gradients of finite differences of them."""

import numpy
import pytest

import pyautograd.numpy
from pyautograd.derivatives import hessian, value_and_grad

DATA = numpy.random.default_rng(0).normal(size=(12, 3))
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


@program
def pendulum(np, p):
    t = np.linspace(0, p[2], 20)
    y = np.empty((len(t), 2))
    y[0] = [p[0], 0]
    for i, dt in enumerate(np.diff(t)):
        angle, speed = y[i]
        y[i + 1] = y[i] + dt * np.array([speed, -p[1] * np.sin(angle)])
    return np.trapezoid(y[:, 0] ** 2, t) + np.interp(0.37, t, y[:, 1])


@program
def gaussian_process(np, p):
    X, y = DATA[:, :2], DATA[:, 2]
    squares = np.sum(X**2, 1).reshape(-1, 1) + np.sum(X**2, 1) - 2 * np.dot(X, X.T)
    K = p[0] ** 2 * np.exp(-0.5 / p[1] ** 2 * squares)
    K[np.diag_indices_from(K)] += p[2]
    K.flat[:: len(K) + 1] += 1e-3
    L = np.linalg.cholesky(K)
    alpha = np.linalg.solve(L.T, np.linalg.solve(L, y))
    return 0.5 * y @ alpha + np.log(np.diagonal(L)).sum() + len(y) / 2 * np.log(2 * np.pi)


@program
def kalman_filter(np, p):
    F, H = np.array([[1, p[0]], [0, 1]]), np.atleast_2d([1.0, 0.0])
    Q, R = np.diag([p[1], p[1] / 2]), np.eye(1) * p[2]
    x, P, total = np.zeros((2, 1)), np.identity(2), 0
    for z in DATA[:5, 0]:
        x, P = F.dot(x), F.dot(P).dot(F.T) + Q
        S = H @ P @ H.T + R
        gain, miss = P @ H.T @ np.linalg.inv(S), z - H @ x
        x += gain @ miss
        P -= gain @ H @ P
        total += np.squeeze(miss.T @ np.linalg.pinv(S) @ miss) + np.linalg.slogdet(S)[1]
    return total


@program
def finite_elements(np, p):
    nodes = np.concatenate(([0], np.cumsum(p), [4]))
    K, load = np.zeros((5, 5)), np.zeros(5)
    for e in range(4):
        h = nodes[e + 1] - nodes[e]
        K[np.ix_([e, e + 1], [e, e + 1])] += np.array([[1, -1], [-1, 1]]) / h
        np.add.at(load, [e, e + 1], h / 2)
    free = np.setdiff1d(np.arange(5), [0])
    u = np.zeros_like(load)
    u[free] = np.linalg.solve(K[free][:, free], load[free])
    return np.linalg.norm(u, np.inf) + np.linalg.eigvalsh(K)[1:].min()


@program
def particles(np, p):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 3, size=(5, 3))
    x[0] = p
    d = x[:, np.newaxis] - x[None]
    d -= 3 * np.round(d / 3)
    r2 = np.einsum("ijk,ijk->ij", d, d)
    np.fill_diagonal(r2, np.inf)
    i, j = np.triu_indices(5, k=1)
    return np.sum(1 / r2) + np.sqrt(r2[i, j]).std(ddof=1) + np.cross(x[0], x[1])[2]


@program
def classifier(np, p):
    np.random.seed(0)
    W = np.random.randn(3, 4) * p[:, None]
    labels = np.random.randint(0, 4, len(DATA))
    order = np.random.permutation(len(DATA))
    z = np.maximum(0, DATA[order] @ W) + np.tile(p[:2], 2)
    z -= z.max(axis=1, keepdims=True)
    odds = np.exp(z)
    odds /= odds.sum(axis=1)[:, None]
    picked = np.clip(odds[range(len(DATA)), labels], 1e-9, None)
    return -np.mean(np.log(picked)) + (np.eye(4)[labels] * odds).sum()


@program
def spectrum(np, p):
    t = np.arange(32) / 32
    signal = p[0] * np.sin(2 * np.pi * 3 * p[1] * t + p[2]) * np.hanning(32) + 0.1
    smooth = np.convolve(signal, np.ones(3) / 3, mode="same")
    F = np.fft.rfft(smooth)
    F[np.fft.rfftfreq(32, 1 / 32) > 8] = 0
    phase = np.unwrap(np.angle(F[1:6]))
    return np.abs(np.fft.irfft(F)).max() + phase.sum() + np.percentile(smooth, 70)


@program
def heat(np, p):
    X, Y = np.meshgrid(np.linspace(-1, 1, 6), np.linspace(-1, 1, 5))
    u = np.exp(-((X - p[0]) ** 2 + Y**2) / p[1])
    for _ in range(3):
        old = u.copy()
        u[1:-1, 1:-1] += 0.1 * p[2] * (old[2:, 1:-1] + old[:-2, 1:-1] - 2 * old[1:-1, 1:-1])
        u[:, 0], u[0] = u[:, 1], 0
        u = 0.9 * u + 0.1 * np.roll(np.pad(u, 1, mode="edge"), 1, axis=1)[1:-1, 1:-1]
    gy, gx = np.gradient(u, 0.5, 0.4)
    return np.hypot(gx + 1, gy).mean()


@program
def thin_films(np, p):
    M = np.eye(2, dtype=complex)
    for n, d in zip([1.4, 2.1 + 0.1j, 1.6], p, strict=True):
        c, s = np.cos(n * d), np.sin(n * d)
        M = M @ np.array([[c, 1j * s / n], [1j * n * s, c]])
    B, C = np.matmul(M, [1, 1.5])
    r = (B - C) / (B + C)
    return np.real(r * np.conj(r)) + abs(r) + np.trace(np.kron(M, M.conj().T)).imag


@program
def markov_chain(np, p):
    T = np.vstack([p, p[::-1], np.ones(3)])
    T = np.divide(T, T.sum(1, keepdims=True), out=np.zeros_like(T), where=T > 0)
    values, vectors = np.linalg.eig(T.T)
    steady = vectors[:, np.argmax(values.real)].real
    steady = steady / steady.sum()
    with np.errstate(divide="ignore"):
        entropy = -np.nansum(steady * np.log2(steady))
    return entropy + np.linalg.matrix_power(T, 4)[0, 0] + np.average(p, weights=steady)


@program
def curve_fit(np, p):
    x = np.linspace(0.1, 1, 9)
    y = np.vectorize(lambda v: p[0] * v if v < 0.5 else v ** p[1])(x)
    trend = np.poly1d(np.polyfit(x, y, 2))
    design = np.column_stack([np.ones_like(x), x ** p[2]])
    beta, *_ = np.linalg.lstsq(design, y, rcond=None)
    nodes, weights = np.polynomial.legendre.leggauss(4)
    series = np.polynomial.Chebyshev.fit(x, y, 3)
    return weights @ trend(nodes) + beta[1] + series.deriv()(0.3) + np.corrcoef(x, y)[0, 1]


@program
def bookkeeping(np, p):
    p = np.asarray(p, dtype=np.float64)
    assert isinstance(p, np.ndarray) and p.dtype == np.float64 and np.isscalar(p[0])
    assert np.issubdtype(p.dtype, np.floating) and isinstance(p.argmax(), (int, np.integer))
    history = np.array([])
    for k, value in np.ndenumerate(p):
        history = np.append(history, np.float64(value) ** (k[0] + 1))
    history = np.insert(np.delete(history, 0), 1, max(p) - min(p))
    groups = np.bincount(np.digitize(p, [0.6, 1.0]), weights=history, minlength=3)
    table = np.block([[np.outer(p, p), groups[:, None]], [np.zeros((1, 3)), np.ones((1, 1))]])
    ranked = sorted(history) + [np.median(table), np.prod([p[0], 2]), np.finfo(p.dtype).eps]
    return np.sum(np.cumsum(ranked)) + sum(np.hstack((p, 1.0))) + np.ptp(table)


@pytest.mark.skipif(
    numpy.lib.NumpyVersion(numpy.__version__) < "2.0.0", reason="the programs are NumPy 2's"
)
@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_a_program_differentiates_with_only_its_import_changed(function):
    point, steps = numpy.array([0.53, 0.81, 1.17]), 1e-6 * numpy.eye(3)

    def ours(p):
        return function(pyautograd.numpy, p)

    def slopes(f):
        return numpy.array([(f(point + h) - f(point - h)) / 2e-6 for h in steps])

    value, gradient = value_and_grad(ours)(point)
    numpy.testing.assert_allclose([value, float(ours(point))], function(numpy, point), 1e-10)
    numpy.testing.assert_allclose(gradient, slopes(lambda p: function(numpy, p)), 1e-5, 1e-6)
    curvature = slopes(lambda p: value_and_grad(ours)(p)[1])
    numpy.testing.assert_allclose(hessian(ours)(point), curvature, 1e-4, 1e-5)
