"""Print the values and gradients of `autograd.scipy`: HIPS autograd's, or with an argument ours."""

import json
import sys

if sys.argv[1:]:
    from pyautograd.compat import install_as_autograd

    install_as_autograd()

import autograd.numpy as np
from autograd import grad
from autograd.builtins import tuple as boxed_tuple
from autograd.scipy import integrate, linalg, signal, special, stats

P, Q = np.array([0.2, 0.3, 0.5]), np.array([0.7, 1.6, 4.2])
M = np.array([[2.0, 0.3, 0.1], [0.3, 1.5, -0.2], [0.1, -0.2, 1.0]])
CALLS = {}


def add(module, names, *args, wrt=(0,), **options):
    for name in names.split():
        CALLS[f"{module.__name__}.{name} {len(CALLS)}"] = getattr(module, name), args, options, wrt


def waves(*shape):
    return np.cos(np.arange(np.prod(shape)) ** 2.0).reshape(shape)


add(special, "digamma erf erfc erfcinv erfinv expit gamma gammaln gammasgn i0 i1 j0 j1", P)
add(special, "logit logsumexp psi rgamma y0 y1", P)
add(special, "beta betaln", P, Q, wrt=(0, 1))
add(special, "gammainc gammaincc iv ive jn polygamma yn", 2, Q, wrt=(1,))
add(special, "betainc", 2.0, Q, P, wrt=(2,))
add(special, "multigammaln", Q, 2)
add(special, "logsumexp", M, axis=1, b=Q, keepdims=True)
add(stats.norm, "pdf cdf sf logpdf logcdf logsf", P, 0.3, Q, wrt=(0, 1, 2))
add(stats.t, "pdf logpdf", P, 3.5, 0.3, Q, wrt=(0, 1, 2, 3))
add(stats.t, "cdf logcdf", P, 3.5, 0.3, 1.0, wrt=(0, 2))
add(stats.beta, "pdf logpdf", P, Q, 1.5, wrt=(0, 1, 2))
add(stats.beta, "cdf", P, Q, 1.5)
add(stats.gamma, "pdf logpdf", P, Q, wrt=(0, 1))
add(stats.gamma, "cdf", P, Q)
add(stats.chi2, "pdf logpdf cdf", Q, 3)
add(stats.poisson, "pmf logpmf cdf", np.array([0, 2, 5]), Q, wrt=(1,))
add(stats.dirichlet, "pdf logpdf", P, Q, wrt=(0, 1))
add(stats.multivariate_normal, "pdf logpdf", P, Q / 4, M, wrt=(0, 1, 2))
add(stats.multivariate_normal, "entropy", P, M, wrt=(1,))
for mode in ("full", "valid"):
    add(signal, "convolve", waves(3), waves(6), mode=mode, wrt=(0, 1))
    add(signal, "convolve", waves(5, 6, 2), waves(3, 4), ([1, 0], [0, 1]), mode=mode, wrt=(0, 1))
    layer = {"axes": ([2, 3], [2, 3]), "dot_axes": ([1], [0]), "mode": mode}
    add(signal, "convolve", waves(2, 3, 5, 6), waves(3, 4, 2, 3), wrt=(0, 1), **layer)
add(signal, "convolve", waves(6), waves(3), mode="same", wrt=())
add(linalg, "sqrtm", M)
add(linalg, "solve_triangular", M, Q, lower=True, trans="T", wrt=(0, 1))
add(linalg, "solve_sylvester", M, M @ M, waves(3, 3), wrt=(0, 1, 2))
add(linalg, "solve_banded", (1, 1), M[[1, 0, 2]] + 1, Q, wrt=(1, 2))


def decay(y0, times, rate):
    def slope(y, t, rate):
        return -rate * y * y[::-1]

    return integrate.odeint(slope, y0, times, boxed_tuple((rate,)), rtol=1e-11, atol=1e-11)


CALLS["odeint"] = decay, (P, Q, 0.4), {}, (0, 1, 2)


def results(function, args, options, wrt):
    def loss(*args):
        value = function(*args, **options)
        return np.sum(value * waves(*np.shape(value) or (1,)))

    found = [function(*args, **options), *[grad(loss, i)(*args) for i in wrt]]
    return [np.asarray(x).tolist() for x in found]


print(json.dumps({name: results(*call) for name, call in CALLS.items()}))
