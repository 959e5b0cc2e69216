"""Products of vectors, matrices and tensors."""

import numpy as np

from tests.ops.dtypes import ANY
from tests.ops.harness import DTYPES
from tests.ops.rows import Case, Error, T, Values

# PyTorch multiplies bool matrices only if they are empty.
NUMBERS = tuple(name for name in DTYPES if name != "bool")
MATMUL_SHAPES = [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 2)),
    ((2, 3), (3, 4)),
    ((2, 2, 3), (3,)),
    ((3,), (2, 3, 2)),
    ((2, 2, 3), (3, 2)),
    ((2, 3), (2, 3, 2)),
    ((2, 1, 2, 3), (2, 3, 1)),
    ((2, 0), (0, 3)),
    ((0, 2), (2, 3)),
    ((0, 2, 3), (3, 2)),
    ((5, 6), (6, 5)),
]
EINSUMS = [
    ("ij,jk->ik", (2, 3), (3, 2)),
    ("ij,jk", (2, 3), (3, 2)),
    ("ji", (2, 3)),
    ("ij->ij", (2, 3)),
    ("ii", (3, 3)),
    ("iji->ji", (2, 3, 2)),
    ("ij->", (2, 3)),
    ("i,i", (3,), (3,)),
    ("i,j->ji", (2,), (3,)),
    ("ij,ij->i", (2, 3), (2, 3)),
    ("bij,bjk->kbi", (2, 2, 3), (2, 3, 2)),
    ("...ij,...j->...i", (2, 1, 2, 3), (2, 3)),
    ("i...,i->...", (2, 3, 2), (2,)),
    ("ij,ij->j", (1, 3), (2, 3)),
    ("bi,oij,bj->bo", (2, 2), (3, 2, 2), (2, 2)),
    (",i->i", (), (3,)),
    ("ij,jk->ik", (2, 0), (0, 3)),
    ("aB, Bc", (2, 3), (3, 2)),
]
WITHOUT_MATMUL = ("i,j->ji", "ij,ij->j", ",i->i")  # so they take bools too

CASES = [
    *(
        Case("matmul", T(*a), T(*b)).but(reference=np.matmul, dtypes=NUMBERS)
        for a, b in MATMUL_SHAPES
    ),
    Case("mm", T(2, 3), T(3, 2)).but(reference=np.matmul),
    Case("mv", T(2, 3), T(3)).but(reference=np.matmul),
    Case("bmm", T(2, 2, 3), T(2, 3, 2)).but(reference=np.matmul),
    Case("dot", T(3), T(3)).but(reference=np.dot),
    Case("dot", T(0), T(0)).but(reference=np.dot),
    Case("vdot", T(3), T(3)).but(reference=np.vdot),
    Case("outer", T(2), T(3)).but(reference=np.outer),
    Case("ger", T(2), T(0)).but(reference=np.outer),
    Case("inner", T(2, 3), T(2, 2, 3)).but(reference=np.inner),
    Case("inner", T(), T(2, 3)).but(takes=ANY, reference=np.inner),
    Case("addmm", T(2, 2), T(2, 3), T(3, 2)).but(reference=lambda c, a, b: c + a @ b),
    Case("addmm", T(2), T(2, 3), T(3, 2), beta=2, alpha=3),
    Case("addmm", Values([[np.nan]], grad=False), T(1, 3), T(3, 1), beta=0).but(
        dtypes=("float64",)
    ),
    Case("addmv", T(2), T(2, 3), T(3), alpha=2),
    Case("addr", T(2, 3), T(2), T(3), beta=2).but(dtypes=NUMBERS),
    Case("addbmm", T(2, 2), T(2, 2, 3), T(2, 3, 2), alpha=2),
    Case("baddbmm", T(2, 2, 2), T(2, 2, 3), T(2, 3, 2), beta=3),
    *(
        Case("einsum", equation, *(T(*shape) for shape in shapes)).but(
            reference=np.einsum,
            out=False,
            dtypes=NUMBERS if (2, 0) in shapes else None,
            takes=ANY if len(shapes) == 1 or equation in WITHOUT_MATMUL else None,
        )
        for equation, *shapes in EINSUMS
    ),
    Case("einsum", "ij,j", [T(2, 3), T(3)]).but(out=False),
    Case("einsum", T(2, 3), [0, 1], T(3, 2), [1, 2], [2, 0]).but(reference=np.einsum, out=False),
    Case("tensordot", T(2, 3, 2), T(3, 2, 2)).but(reference=np.tensordot),
    Case("tensordot", T(2), T(3), 0).but(reference=np.tensordot),
    Case("tensordot", T(2, 3, 2), T(3, 2), ([1, -1], [0, 1])).but(reference=np.tensordot),
    Case("tensordot", T(2, 1), T(3, 2), 1),
    Case("kron", T(2, 2), T(2, 3)).but(reference=np.kron),
    Case("kron", T(2), T(2, 1, 2)).but(reference=np.kron),
    Case("kron", T(), T(2)).but(reference=np.kron),
    Case("cross", T(2, 3), T(1, 3), dim=1),
    Case("cross", T(3, 2), T(3, 2)),
]

ERRORS = [
    Error(RuntimeError, "matmul", T(2, 3), T(2, 3)),
    Error(RuntimeError, "matmul", T(), T(2)),
    Error(RuntimeError, "matmul", T(2, 2), T(2, dtype="float32")),
    Error(RuntimeError, "mm", T(2), T(2, 2)),
    Error(RuntimeError, "bmm", T(2, 2, 2), T(3, 2, 2)),
    Error(RuntimeError, "dot", T(2), T(3)),
    Error(RuntimeError, "outer", T(2, 2), T(2)),
    Error(RuntimeError, "inner", T(2), T(3)),
    Error(RuntimeError, "addmm", T(3, 2, 2), T(2, 3), T(3, 2)),
    Error(RuntimeError, "einsum", "ij,jk", T(2, 3), T(2, 3)),
    Error(RuntimeError, "einsum", "ij->ik", T(2, 3)),
    Error(RuntimeError, "einsum", "ijk", T(2, 3)),
    Error(RuntimeError, "einsum", "i,j", T(2)),
    Error(RuntimeError, "einsum", "ii", T(2, 3)),
    Error(RuntimeError, "tensordot", T(2, 3), T(2, 3), 1),
    Error(RuntimeError, "cross", T(2, 2), T(2, 2), dim=1),
]
