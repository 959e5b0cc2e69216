import numpy as np

from tests.scipy.harness import Row

X, P, Q = [-1.3, 0.4, 2.1], [0.15, 0.4, 0.85], [0.7, 1.6, 4.2]
M = np.array([[0.3, -1.2, 2.0], [1.1, 0.2, -0.4]])


def each(names, call, *inputs, **options):
    return [Row(f"special.{name}", call, *inputs, **options) for name in names.split()]


ROWS = [
    *each("cbrt cosm1 dawsn erf erfc erfcx exp10 exp2 expi expit expm1 exprel gamma", None, X),
    *each("gammaln i0 i0e i1 i1e j0 j1 log_expit log_ndtr ndtr psi digamma", None, X),
    *each("entr erfcinv erfinv exp1 k0 k0e k1 k1e log1p loggamma logit ndtri y0 y1", None, P),
    *each("beta betaln boxcox boxcox1p huber kl_div rel_entr xlog1py xlogy", None, Q, P),
    *each("iv ive jn jv kv kve yv", lambda f, x: f(1.5, x), Q),
    *each("gammainc gammaincc", lambda f, x: f(1.5, x), Q),
    *each("betainc", lambda f, x: f(1.5, 2, x), P),
    *each("logsumexp softmax log_softmax", None, M),
    *each("logsumexp softmax log_softmax", lambda f, x: f(x, axis=0), M, label="axis"),
    *each("softmax log_softmax", lambda f, x: f(x, (2, 0)), [M, 2 * M], label="axes"),
    *each("logsumexp", lambda f, x, b: f(x, 1, b, True), M, [0.5, 0, 2], label="weights"),
    *each("logsumexp", lambda f, x, b: f(x, 1, b, return_sign=True), M, [-3, 1, 1], label="sign"),
    *each("multigammaln", lambda f, a: f(a, 2), Q),
]
