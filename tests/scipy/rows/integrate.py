import numpy as np

from tests.scipy.harness import Row

X, Y = [0.0, 0.4, 1.1, 1.5, 2.3, 2.6], [[0.3, -1.2, 2.0, 0.7, 0.1, 1.4], [1, 0.2, -0.4, 2, 3, 1]]
TIGHT = {"rtol": 1e-10, "atol": 1e-12}
SOLVED = {"rtol": 1e-7, "slope_rtol": 1e-4}


def oscillator(t, y, k):
    return [y[1], -k[0] * y[0] - k[1] * y[1] * y[1] * y[1] + 0.3 * t]


def by_args(method, **options):
    def call(f, k, y0):
        return f(oscillator, (0, 0.5), y0, method, [0.2, 0.5], args=(k,), **options).y

    return call


def by_times(f, span, times, k):
    return f(lambda t, y: oscillator(t, y, k), span, [1, 0], "DOP853", times, **TIGHT).y


def dense(f, k, t):
    result = f(oscillator, (0, 1), [1, 0], "DOP853", [1], True, args=(k,), **TIGHT)
    return result.sol(t), result.sol(t[0])


def landing(f, y0, k):
    def floor(t, y):
        return y[0] - 0.1 * k[1] * t

    floor.terminal = True
    result = f(lambda t, y: oscillator(t, y, k), (0, 9), y0, "DOP853", [0.1], events=floor, **TIGHT)
    return result.t_events[0], result.y_events[0], result.y


def switched(f, k):
    def slope(t, y):
        return [-k[0] * y[0] + t if y[0] > k[1] else -0.2 * y[0] * y[0]]

    return f(slope, (0, 1), [1.5], "DOP853", [0.05, 1], rtol=1e-12, atol=1e-13).y


def row(name, call, *inputs, **options):
    return Row(f"integrate.{name}", call, *inputs, **options)


K, Y0 = [2.0, 0.3], [1.0, 0.2]
ROWS = [
    row("solve_ivp", by_args("RK45", **TIGHT), K, Y0, **SOLVED),
    row("solve_ivp", by_args("LSODA", **TIGHT), K, Y0, label="stiff", **SOLVED),
    row("solve_ivp", by_times, [0.1, 1], [0.3, 0.8], K, label="times", **SOLVED),
    row("solve_ivp", dense, K, [0.7, 0.2], label="dense", **SOLVED),
    row("solve_ivp", landing, Y0, K, label="event", **SOLVED),
    row("solve_ivp", switched, [3.0, 0.9], label="jump", **SOLVED),
    row(
        "odeint",
        lambda f, y0, t, k: f(oscillator, y0, t, (k,), tfirst=True, **TIGHT),
        *(Y0, [0.1, 0.3, 0.6], K),
        **SOLVED,
    ),
    row("quad", lambda f, a, b, k: f(lambda x: k[0] / (k[1] + x * x), a, b)[0], 0.2, 1.5, K),
    row(
        "quad",
        lambda f, a, k: f(lambda x, k: 1 / (k + x * x), a, np.inf, (k,))[0],
        *(0.2, 1.5),
        label="infinite",
    ),
    row(
        "quad",
        lambda f, k: f(lambda x: x**k, 0, 2, weight="cos", wvar=3)[0],
        2.5,
        label="weight",
        **SOLVED,
    ),
    row(
        "quad",
        lambda f, k: f(lambda x: k[0] * x * x if x < k[1] else x, 0, 1, points=[k[1]])[0],
        K,
        label="jump",
        without=("vmap", "compile"),  # `points` is read
    ),
    row("quad_vec", lambda f, a, b, k: f(lambda x: 1 / (k + x * x), a, b)[0], 0.2, 1.5, K),
    row("fixed_quad", lambda f, a, b, k: f(lambda x, k: x**k, a, b, (k,), 4)[0], 0.2, 1.5, 1.7),
    row("romb", lambda f, y, dx: f(y[:, :5], dx), Y, 0.3),
]
for name in ["trapezoid", "simpson", "cumulative_trapezoid", "cumulative_simpson"]:
    ROWS += [
        row(name, lambda f, y, x: f(y, x=x), Y, X),
        row(name, lambda f, y, x: f(y[:, :5].T, x=x[:5], axis=0), Y, X, label="odd"),
        row(name, lambda f, y, dx: f(y, dx=dx), Y, 0.3, label="dx"),
    ]
ROWS += [
    row("cumulative_trapezoid", lambda f, y: f(y, axis=0, initial=0), Y, label="initial"),
    row("cumulative_simpson", lambda f, y, first: f(y, initial=first), Y, 0.4, label="initial"),
]
ROWS += [
    row(
        "dblquad",
        lambda f, b, k: f(lambda y, x, k: 1 / (k[0] + x * y), 0, b, 0, lambda x: k[1] * x, (k,))[0],
        *(0.8, K),
    ),
    row(
        "tplquad",
        lambda f, b: f(lambda z, y, x: x + z * y * y, 0, b, 0, 1, 0, lambda x, y: x + 2 * y)[0],
        0.8,
        without=("second_order", "vmap", "compile"),  # slow, and the same code as `dblquad`
    ),
]
