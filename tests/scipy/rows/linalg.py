import numpy as np

from tests.scipy.harness import Row

random = np.random.default_rng(5)
A, B = random.normal(size=(2, 3, 3)) * 0.4 + np.diag([2.0, 3.0, 4.5])  # positive in each triangle
Z = A + 0.3j * random.normal(size=(3, 3))
G, TALL, COLUMNS = (random.normal(size=shape) for shape in [(3, 3), (4, 3), (3, 2)])
V, W = [0.7, -1.1, 0.4], [1.5, 0.2, -0.6, 0.9]
JORDAN, NEGATIVE = [[2.0, 1, 0], [0, 2, 1], [0, 0, 2]], A - np.diag([4.0, 0, 0])
BAND, SIDE = random.normal(size=(4, 6)) + np.c_[[0, 5, 0, 0]], random.normal(size=6)
LOWER = random.normal(size=(3, 70)) * 0.4 + np.c_[[5, 0, 0]]
SHORT = LOWER[:, :6] + 0.2j * np.c_[[0, 1, -1]]


def row(name, *inputs, label="", without=(), call=None, **options):
    label = "-".join(filter(None, [label, *(f"{k}={v}" for k, v in options.items())]))
    call = call or (lambda f, *inputs: f(*inputs, **options))
    return Row(f"linalg.{name}", call, *inputs, label=label, without=without, rtol=1e-9)


def through(name, call, *inputs, label=""):
    return Row(
        f"linalg.{name}", lambda sp, *x: call(sp.linalg, *x), *inputs, label=label, library=True
    )


STRUCTURES = ["pos", "sym", "diagonal", "tridiagonal", "upper triangular", "banded"]
ROWS = [
    row("solve", G, V),
    row("solve", [A, B, G], G, label="batch", transposed=True),
    *(row("solve", A, COLUMNS, assume_a=structure) for structure in STRUCTURES),
    row("solve", Z, V, assume_a="her", lower=True),
    *(row(name, G) for name in ["inv", "det", "norm", "svdvals", "eigvals", "expm", "lu", "qr"]),
    row("norm", G, ord=1, axis=0),
    row("pinv", TALL),
    row("pinvh", A),
    row("lstsq", TALL, W, without=["vmap"], call=lambda f, a, b: [*f(a, b)[:2], f(a, b)[3]]),
    row("solve_triangular", A, V),
    row("solve_triangular", Z, COLUMNS, trans="C", lower=True, unit_diagonal=True),
    row("cholesky", A),
    row("cholesky", Z, lower=True),
    # SciPy promises nothing of the other triangle.
    row("cho_factor", A, call=lambda f, a: f(a)[0][[0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]]),
    through("cho_solve", lambda la, a, b: la.cho_solve(la.cho_factor(a), b), Z, V),
    row("cho_solve", A, COLUMNS, label="lower", call=lambda f, c, b: f((c, True), b)),
    row("lu", TALL, permute_l=True),
    row("lu", G, label="indices", call=lambda f, a: (r := f(a, p_indices=True))[1][r[0]]),
    row("lu_factor", G, call=lambda f, a: f(a)[0]),
    *(
        through(
            "lu_solve",
            lambda la, a, b, t=t: la.lu_solve(la.lu_factor(a), b, t),
            Z[::-1],
            V,
            label=str(t),
        )
        for t in range(3)
    ),
    row("qr", TALL, mode="economic"),
    row("qr", TALL, label="pivots", call=lambda f, a: f(a, mode="r", pivoting=True)[0]),
    row("svd", TALL, full_matrices=False),
    row("eig", A + A.T, without=["vmap"]),
    row("eigh", A),
    row("eigh", A, lower=False, subset_by_index=[1, 2]),
    row("eigh", A, without=["vmap"], subset_by_value=[2.5, 9]),
    *(row("eigh", G, B, type=kind) for kind in (1, 2, 3)),
    row("eigvalsh", Z, B),
    row("eigh_tridiagonal", W, V),
    row("eigh_tridiagonal", W, V, select="i", select_range=(0, 1)),
    row("eigvalsh_tridiagonal", W, V),
    row("solve_banded", BAND * (1 + 0.2j), SIDE, call=lambda f, ab, b: f((2, 1), ab, b)),
    row("solveh_banded", SHORT[::-1], SIDE),
    row("solveh_banded", LOWER[:2, :6], SIDE, lower=True),
    row("cholesky_banded", LOWER, lower=True),
    row("cholesky_banded", SHORT[::-1]),
    row("cho_solve_banded", SHORT[::-1], SIDE, call=lambda f, c, b: f((c, False), b)),
    *(
        row(name, matrix, label=label)
        for name in ["expm", "sqrtm", "logm"]
        for label, matrix in {
            "tied": 2 * np.eye(3),
            "defective": JORDAN,
            "complex": Z,
            "negative": NEGATIVE,
        }.items()
    ),
    row("solve_sylvester", Z, B[:2, :2], COLUMNS),
    row("solve_continuous_lyapunov", A, G),
    row("solve_discrete_lyapunov", Z / 8, G),
    *(row(name, W) for name in ["toeplitz", "circulant", "hankel", "companion", "fiedler"]),
    *(row(name, W, V, label="two") for name in ["toeplitz", "hankel", "leslie"]),
    row("convolution_matrix", V, n=4, mode="same"),
    row("block_diag", TALL, V, 2.0),
    row("khatri_rao", TALL, G),
]


def regulator(f, a, b, q, r):
    return f(a, b, (q + q.conj().T) / 2, (r + r.T) / 2)


ROWS += [
    row(name, a, COLUMNS, np.eye(3), [[2, 0.3], [0.3, 1]], call=regulator, label=label)
    for name in ["solve_continuous_are", "solve_discrete_are"]
    for label, a in [("real", A / 4), ("complex", Z / 4)]
]
