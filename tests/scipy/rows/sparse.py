"""Sparse constructors, operators and solvers."""

import numpy as np
import scipy.sparse

from pyautograd.numpy import asarray
from tests.scipy.harness import Row

ROWS_OF, COLUMNS_OF = [2, 0, 1, 2, 0, 1, 0], [2, 0, 1, 0, 1, 2, 0]  # (0, 0) is repeated
V = np.array([4.0, 2.0, 5.0, 0.5, 0.0, -1.0, 1.5])  # a zero keeps its derivative
X, Y = np.array([1.0, -2.0, 0.7]), np.array([[1.0, 0.2], [-0.4, 2.0], [0.3, 0.9]])
C = scipy.sparse.csr_array([[1.0, 0, 2], [0, 3, 0], [0, -1, 1]])
Z = V * (1 + 0.3j) + 0.1j


def row(path, call, *inputs, **options):
    """`call` gets `scipy.sparse` and the inputs. Its result is made dense."""

    def dense(library, *values):
        if library is not scipy:
            values = [asarray(x) if isinstance(x, np.ndarray) else x for x in values]
        result = call(library.sparse, *values)
        result = result.toarray() if library.sparse.issparse(result) else result
        # Plain values make SciPy's own matrices, whose results are real ndarrays.
        return result + 0 * values[0].sum()

    return Row(f"sparse.{path}", dense, *inputs, library=True, **options)


def matrix(s, v, kind="csr_array"):
    return getattr(s, kind)((v, (ROWS_OF, COLUMNS_OF)), shape=(3, 3))


def spd(s, v):
    return matrix(s, v) + matrix(s, v).T


def written(s, v, x):
    a = matrix(s, v).tolil()
    a[0, :] = 0
    a[0, 0], a[2, 1] = 1, x[0]
    a[1, :2] = x[1:]
    a.setdiag(x[:1], 2)
    return a.tocsr()


OPERATIONS = {
    "vector": lambda a, x: a @ x,
    "left": lambda a, x: x @ a,
    "star": lambda a, x: a * x,
    "star-left": lambda a, x: x * a,
    "scaled": lambda a, x: x[0] * a / x[1] - a.T * 2,
    "product": lambda a, x: (a @ a.T @ C).dot(x),
    "constant": lambda a, x: C @ a + (C - a) + C * x[0] + x[1] * C,
    "constant-vector": lambda a, x: C @ x + x @ C + C.dot(a @ x),
    "multiply": lambda a, x: a.multiply(C) + a.multiply(x[:, None]) + C.multiply(a),
    "reductions": lambda a, x: x * np.sum(a) + np.mean(a, axis=1).sum(),
    "slices": lambda a, x: a.tocsr()[1:, [2, 0]] * x[0],
    "diagonal": lambda a, x: a.diagonal() * x + a.diagonal(1).sum() + a.sum() + a.tocsc()[0, 0],
}
BUILDERS = {
    "diags": lambda s, x: s.diags([x[1:], x, 2.0], [-1, 0, 1]),
    "diags_array": lambda s, x: s.diags_array(x, offsets=[-1, 0, 2], shape=(3, 4)),
    "spdiags": lambda s, x: s.spdiags([x, x * x], [0, 1], 3, 3),
    "dia_array": lambda s, x: s.dia_array((x[None], [-1]), shape=(3, 3)),
    "dia_matrix": lambda s, x: s.dia_matrix((x[None], [1]), shape=(3, 3)),
    "kron": lambda s, x: s.kron(s.diags(x, 1), C) + s.kron(C, s.diags(x, -1)),
    "kronsum": lambda s, x: s.kronsum(s.diags(x, 1), C),
    "hstack": lambda s, x: s.hstack([s.diags(x), C]),
    "vstack": lambda s, x: s.vstack([C, s.diags(x)], "csc"),
    "bmat": lambda s, x: s.bmat([[C, None], [s.diags(x), s.eye(3)]]),
    "block_array": lambda s, x: s.block_array([[None, C], [s.diags(x), None]]),
    "block_diag": lambda s, x: s.block_diag([s.diags(x, 1), C]),
    "tril": lambda s, x: s.tril(C @ s.diags(x)),
    "triu": lambda s, x: s.triu(C @ s.diags(x), 1),
    "issparse": lambda s, x: x * s.issparse(s.diags(x)) + x * s.issparse(x),
    "isspmatrix": lambda s, x: x * s.isspmatrix(s.diags(x)) + x * s.isspmatrix(s.diags_array(x)),
    "csr_array": lambda s, x: s.csr_array((x, [2, 0, 1], [0, 2, 2, 3])),
    "csc_array": lambda s, x: s.csc_array((x, [2, 0, 1], [0, 2, 2, 3])),
    "lil_array": lambda s, x: s.lil_array(s.diags(x, 1))[1:],
    "lil_matrix": lambda s, x: s.lil_matrix(s.diags(x, 1))[1],
    "coo_array": lambda s, x: s.coo_array(x[:, None] * x),
}
SOLVES = {
    "spsolve": lambda s, v, b: s.linalg.spsolve(matrix(s, v), b),
    "splu": lambda s, v, b: s.linalg.splu(matrix(s, v).tocsc()).solve(b + 0 * v[0], "T"),
    "factorized": lambda s, v, b: s.linalg.factorized(matrix(s, v).tocsc())(b + 0 * v[0]),
    "spsolve_triangular": lambda s, v, b: s.linalg.spsolve_triangular(
        s.tril(matrix(s, v), format="csr"), b
    ),
}


def krylov(name, build):
    def call(s, v, b):
        a = build(s, v)
        solve = getattr(s.linalg, name)
        return solve(a, b, 0.1 * b, rtol=1e-13, M=s.diags(1 / a.diagonal()))[0]

    return row(f"linalg.{name}", call, V, X)


ROWS = [
    *[
        row(kind, lambda s, v, x, f=f, kind=kind: f(matrix(s, v, kind), x), V, X, label=label)
        for kind in ("csr_array", "csc_matrix")
        for label, f in OPERATIONS.items()
    ],
    *[
        row(kind, lambda s, v, y, kind=kind: y.T @ matrix(s, v, kind) @ y, Z, Y * 1j, label="block")
        for kind in ("coo_array", "coo_matrix", "csr_matrix")
    ],
    row("csr_array", written, V, X, label="assignment"),
    *[row(name, call, X) for name, call in BUILDERS.items()],
    *[
        row(f"linalg.{name}", call, *inputs, label=label)
        for name, call in SOLVES.items()
        for label, inputs in {"": (V, X), "complex": (Z, Y)}.items()
    ],
    *map(krylov, ["cg", "minres", "gmres", "bicgstab"], [spd, spd, matrix, matrix]),
]
