"""Values, slopes and curvatures of elementwise functions against mpmath, over each dtype's range.

The exact derivatives are written out, since differences cannot span 600 orders of magnitude.
"""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import pyautograd as pa
import pyautograd.nn.functional as F
from pyautograd import func

SIZES = [1e-300, 1e-150, 1e-100, 1e-36, 1e-25, 1e-12, 1e-6, 1e-3, 0.15, 0.3, 0.7, 1.3, 2.6, 4.4]
SIZES += [6.9, 7.1, 12.3, 19.5, 25.2, 31.1, 40.3, 80.6, 300.3, 700.3, 10000.3, 1e8, 4e9, 1e18]
SIZES += [1e25, 1e37, 1e100, 1e150, 1e200, 1e307]
POSITIVE = SIZES
REAL = [0, *SIZES, *(-x for x in SIZES)]
CHANCE = [x for x in SIZES if x < 1] + [0.5, 0.5 + 2**-20, 1 - 2**-10, 1 - 2**-23, 1 - 2**-50]
UNIT = [0, *CHANCE, *(-x for x in CHANCE)]
NONZERO = REAL[1:]
SPARSE = [1e-300, 1e-100, 1e-25, 1e-8, 0.3, 1.7, 45.0, 1e8, 1e25, 1e100, 1e300]
SIGNED = [*SPARSE, *(-x for x in SPARSE[::2])]
# Where `x**-2` overflows, a curvature that is zero times it comes out as NaN.
SQUARABLE = [x for x in SPARSE if x not in (1e-300, 1e-25)]


def below(bound, points=REAL):
    return [x for x in points if abs(x) < bound]


def exp(x):
    """mpmath is slow to find that a huge argument is beyond any float."""
    return mp.exp(max(min(x, 10**4), -(10**4)))


def expit(x):
    return 1 / (1 + exp(-x))


def bell(x):
    return exp(-x * x) * 2 / mp.sqrt(mp.pi)


def erfc(x):
    return mp.erfc(max(min(x, 100), -100))


def ndtr(x):
    return erfc(-x / mp.sqrt(2)) / 2


def normal(x):
    return exp(-x * x / 2) / mp.sqrt(2 * mp.pi)


def exactly(function):
    """Run with the digits that a formula's cancellation at this argument takes."""

    def run(x):
        with mp.workdps(40 + 5 * int(abs(mp.log10(abs(x) or 1)))):
            return function(x)

    return run


def scaled_erfc(x):
    return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 50 else exp(x * x) * erfc(x)


@exactly
def erfcx(x):
    y = scaled_erfc(x)
    slope = 2 * x * y - 2 / mp.sqrt(mp.pi)
    return y, slope, 2 * y + 2 * x * slope


@exactly
def dawsn(x):
    y = x * mp.hyp1f1(1, 1.5, -x * x)
    return y, 1 - 2 * x * y, -2 * y - 2 * x * (1 - 2 * x * y)


@exactly
def log_ndtr(x):
    if x >= 0:
        y, hazard = mp.log1p(-ndtr(-x)), normal(x) / ndtr(x)
    else:
        scaled = scaled_erfc(-x / mp.sqrt(2))
        y, hazard = mp.log(scaled / 2) - x * x / 2, mp.sqrt(2 / mp.pi) / scaled
    return y, hazard, -hazard * (x + hazard)


@exactly
def sinc(x):
    if x == 0:
        return 1, 0, -(mp.pi**2) / 3
    y = mp.sinpi(x) / (mp.pi * x)
    slope = (mp.cospi(x) - y) / x
    return y, slope, -(mp.pi**2) * y - 2 * slope / x


@exactly
def exprel(x):
    if x == 0:
        return 1, 0.5, mp.mpf(1) / 3
    y = (exp(x) - 1) / x
    slope = (exp(x) - y) / x
    return y, slope, (exp(x) - 2 * slope) / x


def quantile(cdf_inverse, slope, bend):
    return lambda x: (y := cdf_inverse(x), slope(y), bend * y * slope(y) ** 2)


def erfcinv(x):
    start = special.erfcinv(float(x))
    return mp.findroot(lambda y: mp.log(mp.erfc(y) / x), (start, start + 1e-9))


def bessel(function, v, below, above, rate=lambda x: 0):
    """`function(v, x) * exp(rate * x)`, whose slope is its neighbours so weighted."""

    def run(x):
        with mp.workdps(30 + 2 * int(mp.log10(abs(x) + 1))):
            f, r = [function(v + k, x) for k in range(-2, 3)], rate(x)
            d = [below * f[k - 1] + above * f[k + 1] + r * f[k] for k in (1, 2, 3)]
            bend = below * d[0] + above * d[2] + r * d[1]
            return [each * mp.exp(r * x) for each in (f[2], d[1], bend)]

    return run


def besseli(v, x):
    return mp.besseli(abs(v) if v == int(v) else v, x)


def gated(gate, slope, bend):
    return lambda x: (x * gate(x), gate(x) + x * slope(x), 2 * slope(x) + x * bend(x))


def logistic(x):
    density = expit(x) * expit(-x)
    return expit(x), density, -density * mp.tanh(x / 2)


def tanh_gelu(x):
    c, k = mp.sqrt(8 / mp.pi), mp.mpf("0.044715")
    gate, slope, bend = logistic(c * (x + k * x**3))
    rate = c * (1 + 3 * k * x * x)
    return (
        x * gate,
        gate + x * slope * rate,
        2 * slope * rate + x * (bend * rate**2 + slope * 6 * c * k * x),
    )


def log_expit(x):
    return min(x, 0) - mp.log1p(exp(-abs(x))), expit(-x), -logistic(x)[1]


def softplus(x):
    return -log_expit(-x)[0], expit(x), logistic(x)[1]


def power(p):
    return lambda x: (x**p, p * x ** (p - 1), p * (p - 1) * x ** (p - 2))


def exponential(base):
    return lambda x: [exp(x * mp.log(base)) * mp.log(base) ** n for n in range(3)]


def logarithm(base):
    return lambda x: [each / mp.log(base) for each in (mp.log(x), 1 / x, -1 / x**2)]


def gammainc(a):
    def run(x):
        bend = (a - 1) * x ** (a - 2) if a != 1 else 0
        terms = x ** (a - 1), bend - x ** (a - 1)
        return None, *(each * exp(-x) / mp.gamma(a) for each in terms)

    return run


def betainc(x):
    return 6 * x**2 - 8 * x**3 + 3 * x**4, 12 * x * (1 - x) ** 2, 12 * (1 - x) * (1 - 3 * x)


def with_first(function, *fixed):
    return lambda x: function(*(x.new_tensor(each) for each in fixed), x)


ORDERED = [1e-100, 1e-12, 1e-3, 0.7, 4.4, 29.0, 31.1, 300.3]
FAR = [*ORDERED, 1e4, 1e8, 4e9, 1e25, 1e100]
J, Y = (mp.besselj, 0.5, -0.5), (mp.bessely, 0.5, -0.5)
BESSEL = {
    "j": (*J, lambda x: 0),
    "y": (*Y, lambda x: 0),
    "i": (besseli, 0.5, 0.5, lambda x: 0),
    "k": (mp.besselk, -0.5, -0.5, lambda x: 0),
    "ie": (besseli, 0.5, 0.5, lambda x: -mp.sign(x)),
    "ke": (mp.besselk, -0.5, -0.5, lambda x: 1),
}
# A row is the function, its arguments, and the exact value, slope and curvature.
UNARY = {
    "exp": (pa.exp, REAL, exponential(mp.e)),
    "exp2": (pa.exp2, REAL, exponential(2)),
    "exp10": (special.exp10, REAL, exponential(10)),
    "expm1": (pa.expm1, REAL, lambda x: (mp.expm1(min(max(x, -1e4), 1e4)), exp(x), exp(x))),
    "log": (pa.log, POSITIVE, logarithm(mp.e)),
    "log2": (pa.log2, POSITIVE, logarithm(2)),
    "log10": (pa.log10, POSITIVE, logarithm(10)),
    "log1p": (pa.log1p, UNIT + POSITIVE, lambda x: (mp.log1p(x), 1 / (1 + x), -((1 + x) ** -2))),
    "sqrt": (pa.sqrt, POSITIVE, power(0.5)),
    "rsqrt": (pa.rsqrt, POSITIVE, power(-0.5)),
    "cbrt": (np.cbrt, POSITIVE, lambda x: power(mp.mpf(1) / 3)(x)),
    "reciprocal": (pa.reciprocal, NONZERO, power(-1)),
    **{
        f"pow {p}": (lambda x, p=p: x**p, POSITIVE, power(p))
        for p in (2, 3, 0.5, -0.5, -1, -2, 2.5)
    },
    "sin": (pa.sin, REAL, lambda x: (mp.sin(x), mp.cos(x), -mp.sin(x))),
    "cos": (pa.cos, REAL, lambda x: (mp.cos(x), -mp.sin(x), -mp.cos(x))),
    "cosm1": (special.cosm1, REAL, lambda x: (-2 * mp.sin(x / 2) ** 2, -mp.sin(x), -mp.cos(x))),
    "tan": (pa.tan, REAL, lambda x: (y := mp.tan(x), 1 + y * y, 2 * y * (1 + y * y))),
    "sinh": (pa.sinh, below(1e3), lambda x: (mp.sinh(x), mp.cosh(x), mp.sinh(x))),
    "cosh": (pa.cosh, below(1e3), lambda x: (mp.cosh(x), mp.sinh(x), mp.cosh(x))),
    "tanh": (pa.tanh, REAL, lambda x: (mp.tanh(x), 4 * logistic(2 * x)[1], 8 * logistic(2 * x)[2])),
    "sigmoid": (pa.sigmoid, REAL, logistic),
    "asin": (pa.asin, UNIT, lambda x: (mp.asin(x), (s := (1 - x * x) ** -0.5), x * s**3)),
    "acos": (pa.acos, UNIT, lambda x: (mp.acos(x), (s := -((1 - x * x) ** -0.5)), x * s**3)),
    "atan": (pa.atan, REAL, lambda x: (mp.atan(x), (s := 1 / (1 + x * x)), -2 * x * s * s)),
    "asinh": (pa.asinh, REAL, lambda x: (mp.asinh(x), (s := (1 + x * x) ** -0.5), -x * s**3)),
    "acosh": (
        pa.acosh,
        [1 + x for x in SIZES if x > 1e-7],
        lambda x: (mp.acosh(x), (s := (x * x - 1) ** -0.5), -x * s**3),
    ),
    "atanh": (pa.atanh, UNIT, lambda x: (mp.atanh(x), (s := 1 / (1 - x * x)), 2 * x * s * s)),
    "sinc": (pa.sinc, below(1e5), sinc),
    "logit": (
        pa.logit,
        CHANCE,
        lambda x: (mp.log(x / (1 - x)), (s := 1 / (x * (1 - x))), (2 * x - 1) * s * s),
    ),
    "erf": (pa.erf, REAL, lambda x: (mp.erf(max(min(x, 100), -100)), bell(x), -2 * x * bell(x))),
    "erfc": (pa.erfc, REAL, lambda x: (erfc(x), -bell(x), 2 * x * bell(x))),
    "erfinv": (pa.erfinv, UNIT, quantile(mp.erfinv, lambda y: 1 / bell(y), 2)),
    "erfcinv": (special.erfcinv, CHANCE[:-2], quantile(erfcinv, lambda y: -1 / bell(y), 2)),
    "ndtri": (
        special.ndtri,
        CHANCE[:11],
        quantile(lambda x: -mp.sqrt(2) * erfcinv(2 * x), lambda y: 1 / normal(y), 1),
    ),
    "lgamma": (
        pa.lgamma,
        POSITIVE + below(50, NONZERO),
        lambda x: (mp.loggamma(x).real, mp.psi(0, x), mp.psi(1, x)),
    ),
    "digamma": (
        pa.digamma,
        POSITIVE + below(50, NONZERO),
        lambda x: [mp.psi(n, x) for n in range(3)],
    ),
    "gamma": (
        special.gamma,
        below(50, NONZERO),
        lambda x: (y := mp.gamma(x), y * mp.psi(0, x), y * (mp.psi(0, x) ** 2 + mp.psi(1, x))),
    ),
    "erfcx": (special.erfcx, POSITIVE + below(26), erfcx),
    "dawsn": (special.dawsn, REAL, dawsn),
    "ndtr": (special.ndtr, REAL, lambda x: (ndtr(x), normal(x), -x * normal(x))),
    "log_ndtr": (special.log_ndtr, REAL, log_ndtr),
    "log_expit": (special.log_expit, REAL, log_expit),
    "exprel": (special.exprel, below(1e3) + [-x for x in SIZES], exprel),
    "entr": (special.entr, POSITIVE, lambda x: (-x * mp.log(x), -1 - mp.log(x), -1 / x)),
    "exp1": (
        special.exp1,
        below(1e3, POSITIVE),
        lambda x: (mp.e1(x), -exp(-x) / x, exp(-x) * (x + 1) / x**2),
    ),
    "expi": (
        special.expi,
        below(1e3, NONZERO),
        lambda x: (mp.ei(x), exp(x) / x, exp(x) * (x - 1) / x**2),
    ),
    **{
        f"gammainc {a}": (with_first(special.gammainc, a), [0, *POSITIVE], gammainc(a))
        for a in (1, 2, 3, 12, 300)
    },
    "betainc": (with_first(special.betainc, 2, 3), [0, 1, *CHANCE], betainc),
    **{
        f"{name[0]}{v}{name[1:]}": (
            getattr(special, f"{name[0]}{v}{name[1:]}"),
            (FAR if name[1:] else ORDERED) + ([-0.7, -31.1] if name[0] in "ij" else []),
            bessel(function, v, *rest),
        )
        for name, (function, *rest) in BESSEL.items()
        for v in (0, 1)
    },
    **{
        f"{name[0]}v{name[1:]}": (
            with_first(getattr(special, f"{name[0]}v{name[1:]}"), 2.5),
            below(1e9, FAR[1:]) if name[1:] else ORDERED[1:],
            bessel(function, 2.5, *rest),
        )
        for name, (function, *rest) in BESSEL.items()
    },
    "silu": (F.silu, REAL, gated(expit, lambda x: logistic(x)[1], lambda x: logistic(x)[2])),
    "gelu": (F.gelu, REAL, gated(ndtr, normal, lambda x: -x * normal(x))),
    "gelu tanh": (lambda x: F.gelu(x, "tanh"), REAL, tanh_gelu),
    "logsigmoid": (F.logsigmoid, REAL, log_expit),
    "softplus": (lambda x: F.softplus(x, threshold=math.inf), REAL, softplus),
    "elu": (F.elu, [-x for x in SIZES], lambda x: (mp.expm1(max(x, -1e4)), exp(x), exp(x))),
}
# The curvature of sigmoid comes from its rounded result, so beside zero its error is absolute.
ABSOLUTE_NEAR_ZERO = {"sigmoid"}


def hypot(x, y):
    r = mp.hypot(x, y)
    return r, x / r, y / r, y * y / r**3, -x * y / r**3, x * x / r**3


def atan2(x, y):
    s = x * x + y * y
    return (
        mp.atan2(x, y),
        y / s,
        -x / s,
        -2 * x * y / s**2,
        (x * x - y * y) / s**2,
        2 * x * y / s**2,
    )


def logaddexp(base):
    def run(x, y):
        rate = mp.log(base)
        gap = (x - y) * rate
        bend = logistic(gap)[1] * rate
        return (
            max(x, y) + mp.log1p(exp(-abs(gap))) / rate,
            expit(gap),
            expit(-gap),
            bend,
            -bend,
            bend,
        )

    return run


def general_power(x, y):
    z, log = x**y, mp.log(x)
    return z, y * z / x, z * log, y * (y - 1) * z / x**2, z / x * (1 + y * log), z * log**2


def boxcox(x, p):
    log = mp.log(x)
    value, slope, bend = exprel(p * log)
    return (
        log * value,
        x ** (p - 1),
        log**2 * slope,
        (p - 1) * x ** (p - 2),
        log * x ** (p - 1),
        log**3 * bend,
    )


def betaln(a, b):
    with mp.workdps(100):
        first, second = mp.psi(0, a + b), mp.psi(1, a + b)
        slopes = mp.psi(0, a) - first, mp.psi(0, b) - first
        return None, *slopes, mp.psi(1, a) - second, -second, mp.psi(1, b) - second


def of_parts(function):
    return lambda x, y: function(pa.complex(x, y))


def swapped(exact):
    return lambda x, y: [exact(y, x)[i] for i in (0, 2, 1, 5, 4, 3)]


# The exact numbers are the value, both slopes, and the curvatures in xx, xy and yy.
BINARY = {
    "mul": (pa.mul, SIGNED, SIGNED, lambda x, y: (x * y, y, x, 0, 1, 0)),
    "div": (
        pa.div,
        SIGNED,
        SIGNED,
        lambda x, y: (x / y, 1 / y, -x / y**2, 0, -1 / y**2, 2 * x / y**3),
    ),
    "pow": (pa.pow, SPARSE, [-2.5, -1, 0.5, 1, 2, 3], general_power),
    "pow 0": (pa.pow, SQUARABLE, [0], general_power),
    "hypot": (pa.hypot, [0, *SIGNED], SIGNED, hypot),
    "complex abs": (of_parts(pa.abs), [0, *SIGNED], SIGNED, hypot),
    "atan2": (pa.atan2, [0, *SIGNED], SIGNED, atan2),
    "complex angle": (
        of_parts(pa.angle),
        [*SQUARABLE, -0.3],
        [0, *SQUARABLE, -1e8],
        swapped(atan2),
    ),
    "logaddexp": (pa.logaddexp, [*SIGNED, 1e8 + 8], SIGNED, logaddexp(mp.e)),
    "logaddexp2": (pa.logaddexp2, [*SIGNED, 1e8 + 8], SIGNED, logaddexp(2)),
    "xlogy": (
        pa.xlogy,
        [0, *SIGNED],
        SPARSE,
        lambda x, y: (x * mp.log(y), mp.log(y), x / y, 0, 1 / y, -x / y**2),
    ),
    "xlog1py": (
        special.xlog1py,
        [0, *SIGNED],
        SPARSE,
        lambda x, y: (None, mp.log1p(y), x / (1 + y), 0, 1 / (1 + y), -x / (1 + y) ** 2),
    ),
    "rel_entr": (
        special.rel_entr,
        SPARSE,
        SPARSE,
        lambda x, y: (None, mp.log(x / y) + 1, -x / y, 1 / x, -1 / y, x / y**2),
    ),
    "kl_div": (
        special.kl_div,
        SPARSE,
        SPARSE,
        lambda x, y: (None, mp.log(x / y), 1 - x / y, 1 / x, -1 / y, x / y**2),
    ),
    "boxcox": (special.boxcox, SPARSE, [-2, -1e-9, 0, 1e-25, 1e-3, 0.5, 1, 2], boxcox),
    "betaln": (special.betaln, SPARSE[2:9], SPARSE[2:9], betaln),
}
DTYPES = [np.float32, np.float64]
TOLERANCE = {np.float32: 5e-5, np.float64: 2e-11}


def derivatives(function, points):
    """For each mode, the value, the slopes and the upper triangle of curvatures, by element."""
    xs = [pa.tensor(each, requires_grad=True) for each in points]
    pairs = list(itertools.combinations_with_replacement(range(len(xs)), 2))

    def pull(y, x, **how):
        if not y.requires_grad:
            return pa.zeros_like(x)
        return pa.autograd.grad(y.sum(), x, retain_graph=True, materialize_grads=True, **how)[0]

    def push(f, i):
        def slope(*xs):
            return func.jvp(
                lambda x: f(*xs[:i], x, *xs[i + 1 :]), (xs[i],), (pa.ones_like(xs[i]),)
            )[1]

        return slope

    y = function(*xs)
    yield "backward", [y, *(pull(y, x) for x in xs)]
    slopes = [pull(y, x, create_graph=True) for x in xs]
    yield "double backward", [y, *slopes, *(pull(slopes[i], xs[j]) for i, j in pairs)]
    xs = [x.detach() for x in xs]
    pushed = [push(function, i) for i in range(len(xs))]
    yield "forward", [y, *(f(*xs) for f in pushed), *(push(pushed[i], j)(*xs) for i, j in pairs)]
    pulled = [func.grad(lambda *xs: function(*xs).sum(), i) for i in range(len(xs))]
    yield "mixed", [y, *(f(*xs) for f in pulled), *(push(pulled[i], j)(*xs) for i, j in pairs)]


def misses(function, grids, exact, dtype, floor=0.0):
    """The numbers that are finite and normal in `dtype`, along with those before, but not met."""
    info = np.finfo(dtype)
    tiny, largest = float(info.tiny), float(info.max)
    # Rounding must not move an argument to zero, or to the pole at one.
    grids = [
        [
            dtype(x)
            for x in grid
            if x in (0, 1, -1) or tiny < abs(x) < largest and abs(dtype(x)) != 1
        ]
        for grid in grids
    ]
    points = np.array(list(itertools.product(*grids)), dtype)
    with mp.workdps(40):
        rows = [exact(*(mp.mpf(float(x)) for x in point)) for point in points]
    expected = np.array([[np.nan if x is None else float(x) for x in row] for row in rows]).T
    overflows = np.abs(expected) > largest / 8
    # A derivative is built from the lower orders, so it is not asked for once they overflow.
    orders = np.array([0, 1, 2] if len(grids) == 1 else [0, 1, 1, 2, 2, 2])
    found = []
    for mode, results in derivatives(function, points.T.copy()):
        for index, (result, want) in enumerate(zip(results, expected, strict=False)):
            got = result.detach().numpy()
            assert got.dtype == dtype
            asked = ~(overflows[index] | overflows[orders < orders[index]].any(0) | np.isnan(want))
            slack = tiny * 1e3 + floor * info.eps * (np.abs(points[:, 0]) < 0.01) * (index == 2)
            with np.errstate(all="ignore"):
                close = np.abs(got - want) <= TOLERANCE[dtype] * np.abs(want) + slack
            found += [
                f"{mode}[{index}] at {points[i]}: {got[i]} for {want[i]}"
                for i in np.flatnonzero(asked & ~close)
            ]
    return found


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", UNARY)
def test_unary(name, dtype):
    function, points, exact = UNARY[name]
    assert not misses(function, [points], exact, dtype, floor=name in ABSOLUTE_NEAR_ZERO)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", BINARY)
def test_binary(name, dtype):
    function, *grids, exact = BINARY[name]
    assert not misses(function, grids, exact, dtype)
