import numpy as np

from tests.scipy.harness import Row

K, T = [1.3, 0.6], np.linspace(0.0, 2.0, 6)
Y = 2 * np.exp(-0.8 * T) + 0.05 * np.cos(7 * T)
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


def cubic(x, k):
    return x**3 + k[0] * x - 2 * k[1]


def system(x, k):
    return [x[0] ** 3 + k[0] * x[0] - x[1], x[1] * (1 + x[0] ** 2) - k[1]]


def bowl(x, k):
    return (x[0] - k[0]) ** 2 + k[1] * (x[1] - x[0]) ** 2 + 0.1 * x[1] ** 4


def decay(t, a, b):
    return a * np.e ** (-b * t)


def row(name, call, *inputs, label="", rtol=1e-8, slope_rtol=1e-4):
    return Row(f"optimize.{name}", call, *inputs, label=label, rtol=rtol, slope_rtol=slope_rtol)


def fields(result, *names):
    return [getattr(result, name) for name in names]


def minimum(f, k, **options):
    return fields(f(bowl, [1.0, 1.0], (k,), **options), "x", "fun")


ROWS = [
    *(
        row(name, lambda f, k: f(cubic, 0, 3, (k,)), K)
        for name in ["brentq", "brenth", "bisect", "ridder", "toms748"]
    ),
    row("brentq", lambda f, k: f(lambda x: cubic(x, k), 0, 3 * k[0]), K, label="closure"),
    row("root_scalar", lambda f, k: f(cubic, (k,), bracket=[0, 3]).root, K),
    row(
        "root_scalar",
        lambda f, k: (
            f(
                lambda x: (cubic(x, k), 3 * x * x + k[0], 6 * x), x0=1, fprime=True, fprime2=True
            ).root
        ),
        K,
        label="halley",
    ),
    row("newton", lambda f, k: f(cubic, 1.0, args=(k,), tol=1e-12), K),
    row(
        "newton",
        lambda f, k: f(lambda x: x**3 - k, np.ones(2), lambda x: 3 * x**2),
        K,
        label="array",
    ),
    row("root", lambda f, k: f(system, [0.5, 0.5], (k,), tol=1e-11).x, K),
    row("fsolve", lambda f, k: f(lambda x: system(x, k), [0.5, 0.5], xtol=1e-11), K),
    row("fixed_point", lambda f, k: f(lambda x: (k / (x + 3)) ** 0.5, [1.0, 1.0], xtol=1e-12), K),
    row(
        "minimize",
        lambda f, k: minimum(f, k, jac="3-point", tol=1e-8),
        K,
        rtol=1e-6,
        slope_rtol=1e-3,
    ),
    row(
        "minimize_scalar",
        lambda f, k: fields(f(lambda x: (x - k[0]) ** 2 + k[1] * x**4), "x", "fun"),
        K,
        rtol=1e-6,
        slope_rtol=1e-3,
    ),
    *(
        row(
            "least_squares",
            lambda f, y, loss=loss: fields(
                f(lambda p: decay(T, *p) - y, [1, 1], loss=loss, f_scale=0.045, **TIGHT),
                "x",
                "cost",
                "fun",
            ),
            Y,
            label=loss,
            rtol=1e-5,
            slope_rtol=2e-3,
        )
        for loss in ["linear", "huber", "soft_l1"]
    ),
    row(
        "curve_fit",
        lambda f, t, y, s: f(decay, t, y, sigma=s, xtol=1e-14, ftol=1e-14),
        T,
        Y,
        1 + T,
        rtol=1e-5,
        slope_rtol=2e-2,
    ),
]
