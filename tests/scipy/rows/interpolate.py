import numpy as np

from tests.scipy.harness import Row

X = np.array([0.0, 0.7, 1.5, 2.1, 3.2, 4.0, 4.6])
Y = np.array([0.3, -1.2, 2.0, 2.6, 2.9, 0.2, -0.4])
TABLE = np.stack([Y, np.cos(X)])
INSIDE, AROUND = np.array([[0.2, 1.9], [3.7, 4.4]]), np.array([-5.43, 0.2, 2.5, 5.1])
KNOTS = np.array([-1.5, -1, -0.5, 0, 1.1, 2.3, 3.4, 4.6, 5, 5.5, 6])
CLOSED = [0, 1, 2, 3, 4, 5, 0]
GRID = np.sin(X[:, None, None] * X[:6, None] / 3 + np.arange(2))
PAIRS = np.array([[0.2, 1.9], [4.4, 3.7], [2.4, 0.1]])


def row(name, label, call, *inputs, **options):
    return Row(f"interpolate.{name}", call, *inputs, label=str(label), **options)


def fitted(name, label, x=X, y=Y, at=AROUND, **options):
    return row(name, label, lambda f, x, y, at: f(x, y, **options)(at), x, y, at)


def calculus(s, at):
    curves = s(at, 1), s(at, 4), s.derivative(2)(at), s.antiderivative(2)(at[1:3])
    return *curves, s.integrate(at[3], at[0]), s.derivative().c, s.antiderivative().c


def periodic(n, **options):
    return lambda f, x, y, at: f(x[:n], y[[*range(n - 1), 0]], bc_type="periodic", **options)(at)


def on_grid(**options):
    return lambda f, x, y, table, at: f((x, y), table, **options)(at)


ROWS = [
    *[
        fitted("CubicSpline", f"{end}-{n}", X[:n], Y[:n], bc_type=end)
        for end in ["not-a-knot", "natural", ("not-a-knot", "clamped")]
        for n in (2, 3, 7)
    ],
    *[row("CubicSpline", f"periodic-{n}", periodic(n), X, Y, AROUND) for n in (2, 3, 7)],
    fitted("CubicSpline", "axis", y=TABLE, at=INSIDE, axis=-1),
    fitted("CubicSpline", "complex", y=Y + 1j * X**2),
    row(
        "CubicSpline",
        "ends",
        lambda f, y, a, b: f(X, y, 1, ((1, a), (2, b)))(AROUND),
        *(TABLE, [0.5, 1], [-2, 0.3]),
    ),
    row("CubicSpline", "calculus", lambda f, x, y, at: calculus(f(x, y), at), X, Y, AROUND),
    row(
        "CubicSpline",
        "periodic-calculus",
        lambda f, x, y, at: calculus(f(x, y[CLOSED], bc_type="periodic"), at),
        *(X, Y, AROUND),
    ),
    row("CubicSpline", "plain-data", lambda f, at: f(X, Y)(at), INSIDE),
    row("CubicHermiteSpline", "", lambda f, x, y, d: f(x, y, d, 1)(AROUND), X, TABLE, -TABLE),
    fitted("PchipInterpolator", "", y=TABLE.T),
    fitted("PchipInterpolator", "line", X[:2], Y[:2]),
    row("PPoly", "", lambda f, c, x, at: calculus(f(c, x), at), GRID[:4], X, AROUND),
    row("PPoly", "descending", lambda f, c, x: f(c, x)(AROUND), GRID[:3], X[::-1].copy()),
    *[
        row(
            "BSpline",
            extrapolate,
            lambda f, t, c, at, e=extrapolate: calculus(f(t, c, 3, e, axis=1), at),
            *(KNOTS, TABLE, AROUND),
        )
        for extrapolate in (True, "periodic")
    ],
    row("BSpline", "clipped", lambda f, c, b: f(KNOTS, c, 3, False).integrate(-2, b), Y, 2.5),
    *[fitted("make_interp_spline", k, y=TABLE.T, k=k) for k in range(6)],
    *[row("make_interp_spline", f"periodic-{k}", periodic(7, k=k), X, Y, AROUND) for k in (2, 3)],
    fitted("make_interp_spline", "natural", y=TABLE, axis=1, bc_type="natural"),
    row(
        "make_interp_spline",
        "ends",
        lambda f, y, a: f(X, y, 2, bc_type=(None, [(1, a)]))(AROUND),
        *(Y, 0.4),
    ),
    row("make_interp_spline", "knots", lambda f, y, t: f(X, y, 3, t)(2.0), Y, KNOTS * 1.05 - 0.1),
    *[
        fitted("interp1d", kind, X[::-1].copy(), TABLE, kind=kind, fill_value="extrapolate")
        for kind in "linear nearest nearest-up zero slinear quadratic cubic".split()
    ],
    *[fitted("interp1d", kind, at=INSIDE, kind=kind) for kind in ("previous", "next", 4)],
    row(
        "interp1d",
        "fill",
        lambda f, y, a, at: f(X, y, bounds_error=False, fill_value=(a, 2.0))(at),
        *(TABLE, [0.5, 3], AROUND),
    ),
    *[
        row("RegularGridInterpolator", method, on_grid(method=method), X, X[5::-1], GRID, PAIRS)
        for method in ("linear", "nearest")
    ],
    *[
        row(
            "RegularGridInterpolator",
            f"fill-{fill}",
            on_grid(bounds_error=False, fill_value=fill),
            *(X, X[:6], GRID[..., 0], 1.2 * PAIRS),
        )
        for fill in (None, 3.0)
    ],
    row("interpn", "", lambda f, v, a, b: f((X, X[:6]), v, (a, b)), GRID, INSIDE, [0.3, 2.5]),
]


def through_fitpack(k, **options):
    def call(library, x, y, at):
        return library.interpolate.splev(at, library.interpolate.splrep(x, y, k=k), **options)

    return call


ROWS += [
    Row("interpolate.splrep", lambda f, x, y: f(x, y, s=0)[:2], X, np.sin(X)),
    *[
        Row(
            "interpolate.splev",
            through_fitpack(k, **options),
            *(X, np.sin(X), AROUND),
            label=str(k),
            library=True,
        )
        for k, options in [(1, {"ext": 3}), (2, {"ext": 1}), (3, {"der": 1}), (4, {})]
    ],
]
