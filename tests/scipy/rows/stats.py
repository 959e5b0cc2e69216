import numpy as np

from tests.scipy.harness import Row

# The shape parameters of each distribution, and two points inside its standard support.
REAL, POSITIVE, UNIT = [-1.4, 0.8], [0.4, 2.3], [0.2, 0.7]
CONTINUOUS = {
    **dict.fromkeys("norm logistic laplace cauchy gumbel_r gumbel_l".split(), ((), REAL)),
    **dict.fromkeys("expon halfnorm halfcauchy rayleigh maxwell".split(), ((), POSITIVE)),
    **dict.fromkeys("gamma chi2 chi nakagami weibull_min gompertz".split(), ((1.7,), POSITIVE)),
    **dict.fromkeys("invgamma fisk invweibull lomax".split(), ((5.5,), [0.6, 1.4])),
    **dict.fromkeys("lognorm invgauss".split(), ((0.6,), POSITIVE)),
    **dict.fromkeys("betaprime f burr12".split(), ((2.5, 9.5), [0.3, 0.9])),
    **dict.fromkeys("loggamma skewnorm exponnorm vonmises".split(), ((1.7,), REAL)),
    "t": ((5.5,), REAL),
    "uniform": ((), UNIT),
    "beta": ((2.5, 0.8), UNIT),
    "powerlaw": ((1.7,), UNIT),
    "triang": ((0.4,), UNIT),
    "genextreme": (([-0.15, 0.01],), REAL),
    "genpareto": (([0.15, 0.0],), POSITIVE),
    "pareto": ((5.5,), [1.1, 2.0]),
    "loguniform": ((0.2, 3.0), POSITIVE),
    "truncexpon": ((3.0,), POSITIVE),
    "truncnorm": (([-2.0, 0.5], 1.5), REAL),
}
# The counts, which are not differentiated, and the other parameters.
DISCRETE = {
    "bernoulli": ((), (0.3,)),
    "binom": ((7,), (0.3,)),
    "betabinom": ((7,), (1.5, 2.5)),
    "nbinom": ((), (2.5, 0.4)),
    "geom": ((), (0.3,)),
    "poisson": ((), (2.5,)),
}
NO_ENTROPY, NO_MOMENTS = ("skewnorm", "exponnorm"), ("vonmises",)
INFINITE_MOMENTS = ("cauchy", "halfcauchy")
BY_QUADRATURE_IN_SCIPY = "betaprime burr12 fisk gompertz truncexpon nbinom poisson".split()


def continuous(name, shapes, points):
    def call(dist, x, q, *parameters):
        frozen = dist(*parameters)
        found = [getattr(dist, m)(x, *parameters) for m in "pdf logpdf cdf sf logcdf logsf".split()]
        found += [frozen.ppf(q), frozen.isf(q)]
        found += [] if name in NO_ENTROPY else [frozen.entropy()]
        return found + ([] if name in NO_MOMENTS + INFINITE_MOMENTS else [*frozen.stats("mvsk")])

    x = 0.3 + 1.2 * np.array(points)
    rtol = 1e-7 if name in BY_QUADRATURE_IN_SCIPY or name == "genextreme" else 1e-10
    return Row(f"stats.{name}", call, x, [0.1, 0.7], *shapes, 0.3, 1.2, rtol=rtol, slope_rtol=1e-4)


def discrete(name, counts, parameters):
    def call(dist, *parameters):
        frozen, k = dist(*counts, *parameters, loc=1), np.array([2, 4])
        k = np.array([1]) if name == "bernoulli" else k
        found = [getattr(frozen, m)(k) for m in "pmf logpmf cdf sf logcdf logsf".split()]
        return [*found, frozen.cdf(k + 0.5), frozen.ppf(0.6), *frozen.stats("mvsk")]

    path, sums = f"stats.{name}", [] if name in ("bernoulli", "geom") else ["vmap"]
    entropy = lambda dist, *parameters: dist.entropy(*counts, *parameters)
    return [
        Row(path, call, *parameters),
        Row(path, entropy, *parameters, label="entropy", without=sums, rtol=1e-7),
    ]


def methods(names, *arguments):
    """Call each named method of the frozen distribution; those of densities on the first input."""

    def call(dist, *inputs):
        x, *parameters = (*arguments, *inputs)
        frozen = dist(*parameters)
        return [getattr(frozen, m)(*[x][: "p" in m and m != "entropy"]) for m in names.split()]

    return call


def symmetric(call, *positions):
    """A step in a covariance matrix must keep it symmetric."""

    def on_symmetric(dist, *inputs):
        parts = [
            (x + np.swapaxes(x, 0, 1)) / 2 if i in positions else x for i, x in enumerate(inputs)
        ]
        return call(dist, *parts)

    return on_symmetric


M = np.array([[0.3, 1.2, 2.0], [1.1, 0.2, 0.4], [0.7, 2.5, 0.9], [1.9, 0.6, 1.3]])
COV, MEAN = M.T @ M + np.eye(3), [0.1, -0.2, 0.5]
ALPHA, COUNTS = [1.5, 0.8, 3.0], [[1, 0, 4], [2, 2, 1]]
DENSITY = methods("logpdf pdf entropy")

ROWS = [
    *(continuous(name, *case) for name, case in CONTINUOUS.items()),
    *(row for name, case in DISCRETE.items() for row in discrete(name, *case)),
    Row(
        "stats.gamma",
        lambda d, a, s: [
            d.mean(a, scale=s),
            d.var(a=a, scale=s),
            d.std(a, 0, s),
            d.median(a, scale=s),
            d.moment(3, a, 1, s),
            *d.interval(0.9, a, scale=s),
            *d.stats(a, 0, s, "sk"),
        ],
        [1.5, 3],
        2,
        label="summaries",
    ),
    Row("stats.uniform", lambda d, *x: d.support(*x), [1.5, 3], 2, label="support"),
    Row("stats.skewnorm.logcdf", None, [-1, 0, 1], [[-2], [0], [3]], rtol=1e-8),
    Row("stats.multivariate_normal", symmetric(DENSITY, 2), M, MEAN, COV),
    Row("stats.multivariate_normal.logpdf", None, M[0], MEAN, ALPHA, label="diagonal"),
    Row("stats.multivariate_normal.logpdf", None, M[0], 0.3, 2, label="one dimension"),
    Row(
        "stats.multivariate_normal",
        lambda d, m, c: (d(m, c).mean, d(m, c).cov),
        MEAN,
        2,
        label="parameters",
    ),
    Row("stats.multivariate_t", symmetric(DENSITY, 2), M, MEAN, COV, 4.5),
    Row("stats.matrix_normal", symmetric(DENSITY, 3), [M, M / 2], M / 3, [1, 2, 3, 4], COV),
    Row(
        "stats.dirichlet",
        methods("logpdf pdf mean var cov entropy"),
        [[0.2, 0.1], [0.3, 0.6]],
        ALPHA,
    ),
    Row(
        "stats.multinomial",
        lambda d, w: methods("logpmf pmf mean cov", COUNTS, 5)(d, w / w.sum()),
        ALPHA,
    ),
    Row(
        "stats.dirichlet_multinomial",
        lambda d, a: methods("logpmf pmf mean var cov", COUNTS)(d, a, 5),
        ALPHA,
    ),
    Row(
        "stats.wishart",
        symmetric(methods("logpdf pdf mean var entropy"), 0, 2),
        COV,
        4.5,
        COV / 3 + 1,
    ),
    Row(
        "stats.invwishart",
        symmetric(methods("logpdf mean"), 0, 2),
        np.dstack([COV, COV + 1]),
        4.5,
        COV,
    ),
    *(
        row
        for name in "skew kurtosis zscore sem variation gmean hmean entropy".split()
        for row in [
            Row(f"stats.{name}", None, M),
            Row(f"stats.{name}", lambda f, x: [f(x, axis=None), f(x, axis=-1)], M, label="axis"),
        ]
    ),
    Row("stats.skew", lambda f, x: f(x, bias=False, keepdims=True), M, label="unbiased"),
    Row("stats.kurtosis", lambda f, x: f(x, 0, False, False), M, label="unbiased"),
    Row("stats.moment", lambda f, x, c: [f(x, [1, 2, 3]), f(x, 2, center=c)], M, 0.5),
    Row("stats.zmap", lambda f, x, y: f(x, y, ddof=1), ALPHA, M),
    Row("stats.gmean", lambda f, x, w: f(x, 1, weights=w), M, ALPHA, label="weights"),
    Row("stats.entropy", lambda f, p, q: f(p, q, 2, 1), M, ALPHA, label="relative"),
]
