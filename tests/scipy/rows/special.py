import numpy as np

from tests.scipy.harness import Row

X, P, Q = [-1.3, 0.4, 2.1], [0.15, 0.4, 0.85], [0.7, 1.6, 4.2]
M = np.array([[0.3, -1.2, 2.0], [1.1, 0.2, -0.4]])
POLYNOMIALS = """
    eval_legendre eval_chebyt eval_chebyu eval_chebyc eval_chebys eval_sh_legendre eval_sh_chebyt
    eval_sh_chebyu eval_laguerre eval_hermite eval_hermitenorm
"""


def each(names, call, *inputs, **options):
    return [Row(f"special.{name}", call, *inputs, **options) for name in names.split()]


ROWS = [
    *each("cbrt cosm1 dawsn erf erfc erfcx exp10 exp2 expi expit expm1 exprel gamma", None, X),
    *each("gammaln i0 i0e i1 i1e j0 j1 log_expit log_ndtr ndtr psi digamma", None, X),
    *each("entr erfcinv erfinv exp1 k0 k0e k1 k1e log1p loggamma logit ndtri y0 y1", None, P),
    *each("beta betaln boxcox boxcox1p huber kl_div rel_entr xlog1py xlogy", None, Q, P),
    *each("iv ive jn jv kv kve yv", lambda f, x: f(1.5, x), Q),
    *each("gammainc gammaincc chdtr chdtrc", None, Q, [2.0, 0.3, 5.0]),
    *each("gammaincinv gammainccinv stdtrit", None, Q, P),
    *each("betainc betaincc betaincinv betainccinv", None, Q, [2.0, 0.6, 5.0], P),
    *each("stdtr", None, [0.7, 3, 4, 30, 5], [-4, 0, 0.005, 0.3, 2]),
    *each("stdtrit", None, 3.0, 0.5, label="median"),
    *each("rgamma", None, [-2, -0.3, 0, 1, 3.5]),
    *each("binom", None, [5, 2, 0.5, 3], [2, 4, 3, -1]),
    *each("poch comb perm", None, Q, P),
    *each("comb", lambda f, n, k: f(n, k, repetition=True), Q, P, label="repetition"),
    *each("factorial sinc softplus airy fresnel", None, X),
    *each("sici", None, Q),
    *each("ndtri_exp", None, [-900, -2, -0.1]),
    *each("owens_t", None, X, Q),
    *each("polygamma", lambda f, x: f([0, 1, 3], x), Q),
    *each("zeta hyp0f1", lambda f, x: f(2.5, x), Q),
    *each("hyp1f1", lambda f, x: f(0.5, 2.5, x), X),
    *each("hyp2f1", lambda f, x: f(0.5, 1.2, 2.5, x), P),
    *each("expn kn yn", lambda f, x: f([0, 1, 3], x), Q),
    *each("lambertw", None, [-0.2, 0, 3]),
    *each("lambertw", lambda f, z: f(z, -1), [1 + 2j, -3 + 0.5j], label="complex"),
    *each("wofz", None, [1 + 2j, 0.3 - 1j, 9 + 1j, 8 - 0.2j]),
    *each("wofz", None, [*X, 8], label="real"),
    *each("voigt_profile", None, [*X, 30], [*Q, 0.2], [*P, 1]),
    *each("ellipk ellipe", None, [-3, 0, 0.9]),
    *each("ellipkm1", None, Q),
    *each("ellipkinc ellipeinc", None, [-5, 0.4, np.pi / 2, 2], [-3, 0, 0.5, 0.9]),
    *each("ellipj", None, X, P),
    *each("elliprc", None, Q, [0.7, 2, 1]),
    *each("elliprd elliprf elliprg", None, Q, [0.7, 2, 1], P),
    *each("elliprj", None, Q, [0.7, 2, 1], P, 0.7),
    *each("spherical_jn spherical_in", lambda f, x: f([[0], [1], [4]], x), [0, *X]),
    *each("spherical_yn spherical_kn", lambda f, x: f([[0], [1], [4]], x), Q),
    *each("spherical_jn spherical_kn", lambda f, x: f([0, 1, 2], x, True), Q, label="derivative"),
    *each(POLYNOMIALS, lambda f, x: f([[0], [1], [2], [7]], x), [-1, 0, 0.3, 1]),
    *each("eval_legendre eval_chebyt eval_chebyu", lambda f, x: f([-4, -2, -1], x), P, label="neg"),
    *each("eval_legendre eval_chebyt eval_chebyu", lambda f, x: f(2.5, x), P, label="fraction"),
    *each("eval_legendre eval_hermite", lambda f, x: f(40, x), P, label="high"),
    *each("eval_gegenbauer eval_genlaguerre", lambda f, x: f([0, 1, 5], 0.7, x), X),
    *each("eval_jacobi", lambda f, x: f([0, 1, 5], 0.7, 1.5, x), X),
    *each("logsumexp softmax log_softmax", None, M),
    *each("logsumexp softmax log_softmax", lambda f, x: f(x, axis=0), M, label="axis"),
    *each("softmax log_softmax", lambda f, x: f(x, (2, 0)), [M, 2 * M], label="axes"),
    *each("logsumexp", lambda f, x, b: f(x, 1, b, True), M, [0.5, 0, 2], label="weights"),
    *each("logsumexp", lambda f, x, b: f(x, 1, b, return_sign=True), M, [-3, 1, 1], label="sign"),
    *each("multigammaln", lambda f, a: f(a, 2), Q),
]
