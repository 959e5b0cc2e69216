"""Linear algebra."""

import math

import numpy as np
import scipy.linalg

from tests.ops.dtypes import ANY, FACTORED, HALF, NUMERIC
from tests.ops.rows import Case, Const, Error, T, Values


def adjoint(a):
    return a.conj().swapaxes(-2, -1)


def Regular(*shape):
    """Well conditioned matrices that need pivoting."""
    return T(*shape, prepare=lambda a: a + 6 * np.eye(*shape[-2:])[::-1])


def Dominant(*shape):
    """Matrices whose triangles are well conditioned too."""
    return T(*shape, prepare=lambda a: a + 6 * np.eye(*shape[-2:]))


def Factor(*shape, upper=False):
    """Triangular matrices with a positive diagonal."""
    eye = np.eye(shape[-1])
    return T(*shape, prepare=lambda a: (np.triu if upper else np.tril)(a) * (1 - eye) + 3 * eye)


def Positive(*shape):
    return T(*shape, prepare=lambda a: a @ adjoint(a) + 2 * np.eye(shape[-1]))


def on_hermitian(name):
    """Finite differences must stay among Hermitian matrices."""
    return lambda lib, A, **kwargs: getattr(lib.linalg, name)((A + A.mH) / 2, **kwargs)


def low_rank(name):
    return lambda lib, a, b, **kwargs: getattr(lib.linalg, name)(a @ b, **kwargs)


def through_lu(lib, A, B, **kwargs):
    return lib.linalg.lu_solve(*lib.linalg.lu_factor(A), B, **kwargs)


def projectors(vectors):
    """What is left of each column without its phase."""
    return vectors.unsqueeze(-2) * vectors.conj().unsqueeze(-3)


def eigen_invariants(lib, result):
    order = (result.eigenvalues.real + 0.1 * result.eigenvalues.conj().angle()).argsort(-1)
    vectors = projectors(result.eigenvectors)
    return result.eigenvalues.gather(-1, order), vectors[..., order]


def svd_invariants(lib, result):
    U, S, Vh = result
    count = S.shape[-1]
    extra = U[..., count:] @ U[..., count:].mH, Vh[..., count:, :].mH @ Vh[..., count:, :]
    terms = U[..., :count].unsqueeze(-1) * Vh[..., :count, :].unsqueeze(-3)
    return S, terms, projectors(U[..., :count]), *extra


# PyTorch checks no dtype when it has nothing to compute.
LAPACK = ("float32", "float64", "complex64", "complex128")
RANK_TWO = [[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 1.0]]
RANK_ONE = [[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [-1.0, -2.0, -3.0]]
RECTANGLES = [(3, 3), (3, 2), (2, 3), (2, 3, 2)]

SYSTEMS = [
    Case("linalg.solve", Regular(3, 3), T(3)).but(reference=np.linalg.solve),
    Case("linalg.solve", Regular(3, 3), T(3, 2)).but(reference=np.linalg.solve),
    Case("linalg.solve", Regular(2, 1, 2, 2), T(3, 2, 1)),
    Case("linalg.solve", Regular(2, 2), T(2, 2, 3)),
    Case("linalg.solve", Regular(3, 2, 2), T(2)),
    Case("linalg.solve", Regular(3, 2, 2), T(3, 2)),
    Case("linalg.solve", Regular(3, 3), T(2, 3), left=False),
    Case("linalg.solve", T(0, 0), T(0, 2)).but(dtypes=LAPACK),
    Case("linalg.solve", T(0, 2, 2), T(2, 1)).but(dtypes=LAPACK),
    *(
        Case("linalg.solve_triangular", Dominant(2, 3, 3), T(*shape), upper=upper, **options)
        for upper in (False, True)
        for shape, options in [
            ((3, 2), {}),
            ((2, 1, 3), {"left": False}),
            ((2, 3, 1), {"unitriangular": True}),
        ]
    ),
    *(
        Case("linalg.inv", Regular(*shape)).but(reference=np.linalg.inv)
        for shape in [(1, 1), (3, 3), (2, 2, 2), (0, 0)]
    ),
    Case("inverse", Regular(2, 2)).but(reference=np.linalg.inv),
    Case("linalg.cholesky", Positive(3, 3)).but(
        call=on_hermitian("cholesky"), dtypes=LAPACK, reference=np.linalg.cholesky
    ),
    Case("linalg.cholesky", Positive(2, 2, 2), upper=True).but(
        call=on_hermitian("cholesky"), takes=ANY - HALF
    ),
    Case("linalg.cholesky", Positive(3, 3)).but(smooth=False, dtypes=("float32", "float64")),
    Case("linalg.cholesky", T(0, 0)).but(dtypes=LAPACK),
    # PyTorch's gradient in the factor leaks into the triangle that is not read.
    Case("cholesky_solve", T(2, 3, 2), Factor(3, 3)).but(differs=("gradients",)),
    Case("cholesky_solve", T(3, 1), Factor(3, 3, upper=True), True).but(differs=("gradients",)),
    Case("cholesky_inverse", Factor(3, 3)).but(differs=("gradients",)),
]

DETERMINANTS = [
    *(
        Case(f"linalg.{name}", Regular(*shape)).but(
            reference=getattr(np.linalg, name), dtypes=LAPACK
        )
        for name in ("det", "slogdet")
        for shape in [(1, 1), (3, 3), (2, 2, 2), (0, 0)]
    ),
    Case("linalg.det", Values(np.eye(3))),
    *(
        Case("linalg.det", Values(singular)).but(differs=("gradients",))
        for singular in (RANK_TWO, RANK_ONE, np.zeros((2, 2)), [[0.0]], [np.eye(3), RANK_TWO])
    ),
    Case("det", Regular(2, 2)).but(out=False),
    Case("slogdet", Regular(2, 2)),
    Case("logdet", Dominant(2, 3, 3)).but(out=False),
]

DECOMPOSITIONS = [
    *(
        Case("linalg.eigh", T(*shape), UPLO=triangle).but(
            call=on_hermitian("eigh"), post=lambda lib, pair: (pair[0], projectors(pair[1]))
        )
        for shape, triangle in [((3, 3), "L"), ((2, 2, 2), "U")]
    ),
    Case("linalg.eigvalsh", T(2, 3, 3)).but(call=on_hermitian("eigvalsh"), takes=ANY - HALF),
    Case("linalg.eigvalsh", T(3, 3), "U").but(smooth=False, reference=np.linalg.eigvalsh),
    Case("linalg.eig", T(3, 3)).but(post=eigen_invariants),
    Case("linalg.eigvals", T(2, 3, 3)).but(post=lambda lib, values: (values**3).sum(-1)),
    *(
        Case("linalg.svd", T(*shape), full_matrices=False).but(post=svd_invariants)
        for shape in RECTANGLES
    ),
    # PyTorch ignores the gradient of the extra vectors.
    *(
        Case("linalg.svd", T(*shape)).but(post=svd_invariants, differs=("gradients",))
        for shape in [(4, 2), (2, 3)]
    ),
    *(Case("linalg.svdvals", T(*shape)).but(dtypes=LAPACK) for shape in [*RECTANGLES, (0, 2)]),
    *(Case("linalg.qr", Dominant(*shape)).but(reference=np.linalg.qr) for shape in RECTANGLES),
    Case("linalg.qr", Dominant(2, 3), "complete"),
    Case("linalg.qr", Dominant(3, 2), mode="r").but(
        post=lambda lib, factors: factors.R, differs=("gradients",)
    ),
    *(Case("linalg.lu_factor", Regular(*shape)) for shape in RECTANGLES),
    *(Case("linalg.lu", Regular(*shape)) for shape in RECTANGLES),
    Case("lu_unpack", T(3, 2), Const([3, 2], "int32")),
    Case("linalg.lu_solve", Dominant(3, 3), Const([3, 3, 3], "int32"), T(2, 3, 2)),
    *(
        Case("linalg.lu_solve", Regular(3, 3), T(3, 3), left=left, adjoint=flag).but(
            call=through_lu
        )
        for left in (False, True)
        for flag in (False, True)
    ),
]

LEAST_SQUARES = [
    *(Case("linalg.pinv", Dominant(*shape)).but(reference=np.linalg.pinv) for shape in RECTANGLES),
    Case("linalg.pinv", T(3, 1), T(1, 3), rtol=1e-5).but(call=low_rank("pinv")),
    Case("linalg.pinv", Dominant(3, 3), hermitian=True).but(
        call=on_hermitian("pinv"), takes=ANY - HALF
    ),
    # PyTorch differentiates as if the dropped singular values were zero.
    Case("linalg.pinv", Values([[4.0, 1.0], [1.0, 1.0], [0.0, 0.5]]), rtol=0.5).but(
        differs=("gradients",)
    ),
    Case("linalg.pinv", Dominant(2, 3, 2), atol=Const([1e-3, 1e-4])).but(dtypes=LAPACK),
    Case("linalg.matrix_rank", Dominant(2, 2), rtol=Const([0.1, 0.999])).but(dtypes=LAPACK),
    Case("linalg.pinv", T(0, 2)),
    Case("pinverse", Dominant(3, 2)).but(out=False),
    Case("linalg.matrix_rank", Values([RANK_TWO, RANK_ONE])),
    Case("linalg.matrix_rank", Positive(3, 3), atol=0.1, hermitian=True),
    *(
        Case("linalg.lstsq", Dominant(*a), T(*b)).but(post=lambda lib, fit: fit.solution)
        for a, b in [((3, 2), (3,)), ((2, 3), (2, 2)), ((2, 3, 2), (2, 3, 1))]
    ),
    Case("linalg.lstsq", Dominant(3, 2), T(3, 2), driver="gels").but(post=lambda lib, fit: fit[:2]),
    Case("linalg.lstsq", Dominant(3, 2), T(3, 2), driver="gelsd").but(
        batches=None, differs=("gradients",)
    ),
]

NORMS = [
    *(Case("linalg.vector_norm", T(2, 3), order) for order in (2, 1, 3, -1.5, math.inf, -math.inf)),
    Case("linalg.vector_norm", T(2, 3), dim=1, keepdim=True),
    Case("linalg.vector_norm", Values([0.0, 0.0])).but(smooth=False),
    *(
        Case("linalg.matrix_norm", T(2, 3, 2), order).but(
            takes=FACTORED if order in ("nuc", 2, -2) else None
        )
        for order in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
    ),
    Case("linalg.matrix_norm", T(2, 3, 2), 1, (2, 0), True),
    Case("linalg.norm", T(2, 3, 2)).but(reference=np.linalg.norm),
    Case("linalg.norm", T(2, 3), 1).but(reference=np.linalg.norm),
    Case("linalg.norm", T(2, 3), 1, -1, True).but(reference=np.linalg.norm),
    Case("linalg.norm", T(2, 3, 2), "nuc", (0, 1)).but(takes=FACTORED, reference=np.linalg.norm),
    *(
        Case("linalg.cond", Regular(2, 3, 3), order).but(reference=np.linalg.cond)
        for order in (None, -2)
    ),
    # PyTorch's backward fails for these.
    *(
        Case("linalg.cond", Regular(3, 3), order).but(
            reference=np.linalg.cond, differs=("gradients",)
        )
        for order in (1, "fro")
    ),
]

PRODUCTS = [
    *(
        Case("linalg.matrix_power", Regular(2, 2, 2), n).but(
            reference=np.linalg.matrix_power, takes=takes
        )
        for n, takes in ((-2, FACTORED), (0, ANY), (1, ANY), (3, NUMERIC))
    ),
    Case("matrix_power", T(2, 2), 2),
    # PyTorch overflows on a float16 batch.
    Case("linalg.matrix_exp", T(2, 3, 3, low=-1, high=1)).but(
        reference=scipy.linalg.expm, out=False, dtypes=LAPACK
    ),
    Case("matrix_exp", Values(np.zeros((2, 2)))).but(out=False),
    Case("linalg.multi_dot", [T(2), T(2, 3), T(3, 1), T(1, 2)]).but(reference=np.linalg.multi_dot),
    Case("linalg.multi_dot", [T(2, 3), T(3)]).but(reference=np.linalg.multi_dot),
    Case("linalg.cross", T(2, 3), T(1, 3)).but(reference=np.cross),
    Case("linalg.matmul", T(2, 3), T(3)).but(reference=np.matmul),
    Case("linalg.vecdot", T(2, 3), T(3)),
    Case("linalg.diagonal", T(2, 2, 3), offset=1).but(out=False),
]


def Indefinite(*shape):
    """Matrices whose LDL decomposition swaps rows, and has blocks of both sizes."""
    pattern = np.diag([0.0, 0, 0, 0, 40])
    pattern[[0, 3, 1, 4, 2], [3, 0, 4, 1, 2]] = 20, 20, 9, 9, -15
    return T(*shape, 5, 5, low=-1, high=1, prepare=lambda a: a + pattern)


def on_symmetric(name):
    def call(lib, A, *B, hermitian=False):
        factor = getattr(lib.linalg, "ldl_factor" if B else name)
        factors = factor((A + (A.mH if hermitian else A.mT)) / 2, hermitian=hermitian)
        return lib.linalg.ldl_solve(*factors, *B, hermitian=hermitian) if B else factors

    return call


def Square(*shape):
    """A well conditioned matrix of 4 rows in another shape."""
    return T(4, 4, prepare=lambda a: (a + 6 * np.eye(4)).reshape(shape))


WITH_INFO = [
    Case("linalg.cholesky_ex", Positive(3, 3)).but(call=on_hermitian("cholesky_ex")),
    Case("linalg.cholesky_ex", Positive(2, 2, 2), upper=True).but(call=on_hermitian("cholesky_ex")),
    Case("linalg.cholesky_ex", Positive(2, 2), check_errors=True).but(
        call=on_hermitian("cholesky_ex")
    ),
    Case("linalg.cholesky_ex", Values([np.eye(3), RANK_ONE, -np.eye(3)], grad=False)),
    Case("linalg.cholesky_ex", T(0, 0)),
    Case("linalg.inv_ex", Regular(2, 3, 3)),
    Case("linalg.solve_ex", Regular(2, 3, 3), T(2, 3)),
    Case("linalg.solve_ex", Regular(3, 3), T(2, 1, 3), left=False),
    Case("linalg.lu_factor_ex", Regular(2, 3, 2)),
    Case("linalg.lu_factor_ex", Values([RANK_TWO, RANK_ONE], grad=False)),
    *(
        Case(name, Values([np.eye(3), RANK_TWO, RANK_ONE], grad=False), *sides).but(
            post=lambda lib, result: result.info
        )
        for name, *sides in [("linalg.inv_ex",), ("linalg.solve_ex", T(3, grad=False))]
    ),
    # PyTorch has no derivatives for these.
    *(
        Case(f"linalg.{name}", *operands, hermitian=hermitian).but(
            call=on_symmetric(name), differs=("gradients",)
        )
        for hermitian in (False, True)
        for name, *operands in [
            ("ldl_factor", Indefinite()),
            ("ldl_solve", Indefinite(), T(2, 5, 1)),
        ]
    ),
    Case("linalg.ldl_factor_ex", Values([np.ones((2, 2)), np.eye(2)], grad=False)),
]

REFLECTORS = [
    Case("linalg.householder_product", T(2, 3, 2), T(2, 2)),
    Case("linalg.householder_product", T(3, 3), Values([0.0, 1.5])),
    Case("orgqr", T(3, 2), T(1)),
    Case("geqrf", T(2, 3, 2, grad=False)),
    *(
        Case("ormqr", T(3, 2), T(2), T(3, 3), left, transpose)
        for left in (False, True)
        for transpose in (False, True)
    ),
]

OTHER_FORMS = [
    Case("linalg.tensorinv", Square(4, 2, 2), 1).but(reference=np.linalg.tensorinv),
    Case("linalg.tensorsolve", Square(2, 2, 4), T(2, 2)).but(reference=np.linalg.tensorsolve),
    Case("linalg.tensorsolve", Square(4, 2, 2), T(2, 2), (0,)).but(reference=np.linalg.tensorsolve),
    Case("cholesky", Positive(3, 3)).but(call=lambda lib, A: lib.cholesky((A + A.mH) / 2, True)),
    Case("qr", Dominant(3, 2)),
    Case("svd", T(3, 2)).but(post=lambda lib, r: svd_invariants(lib, (r.U, r.S, r.V.mH))),
    Case("svd", T(3, 2), compute_uv=False).but(post=lambda lib, r: (r.S, r.U.detach())),
    Case("lu", Regular(3, 3), get_infos=True),
    Case("lu_solve", T(3, 2), Dominant(3, 3), Const([3, 3, 3], "int32")),
    Case("triangular_solve", T(2, 3, 1), Dominant(3, 3)),
    Case("triangular_solve", T(3, 2), Dominant(3, 3), False, True, True),
]

CASES = [*SYSTEMS, *DETERMINANTS, *DECOMPOSITIONS, *LEAST_SQUARES, *NORMS, *PRODUCTS]
CASES += [case.but(dtypes=LAPACK) for case in (*WITH_INFO, *REFLECTORS, *OTHER_FORMS)]
CASES += [Case("linalg.vander", T(2, 3), N=4).but(out=False, takes=NUMERIC - HALF)]

ERRORS = [
    *(
        Error(RuntimeError, f"linalg.{name}", operand)
        for name in ("inv", "det", "slogdet", "cholesky", "eigh", "eig", "matrix_exp")
        for operand in (T(2, 3), T(2), T(2, 2, dtype="int64"))
    ),
    *(Error(RuntimeError, f"linalg.{name}", T(2)) for name in ("svd", "qr", "pinv", "lu_factor")),
    Error("linalg.LinAlgError", "linalg.inv", Values(RANK_TWO)),
    Error("linalg.LinAlgError", "linalg.solve", Values(RANK_TWO), T(3)),
    Error("linalg.LinAlgError", "linalg.cholesky", Values([[1.0, 2.0], [2.0, 1.0]])),
    Error("linalg.LinAlgError", "linalg.cholesky", Values([[np.nan]])),
    Error("linalg.LinAlgError", "linalg.svd", Values([[np.nan, 1.0], [1.0, 2.0]])),
    *(
        Error("linalg.LinAlgError", f"linalg.{name}_ex", Values(RANK_ONE), check_errors=True)
        for name in ("cholesky", "inv")
    ),
    Error("linalg.LinAlgError", "linalg.solve_ex", Values(RANK_TWO), T(3), check_errors=True),
    Error(RuntimeError, "linalg.lu_factor_ex", Values(RANK_TWO), check_errors=True),
    Error(RuntimeError, "linalg.ldl_factor", Values(np.ones((2, 2)))),
    Error(RuntimeError, "linalg.ldl_solve", T(2, 2), Const([1, -2], "int32"), T(2, 1)).but(
        differs=("values",)
    ),
    Error(RuntimeError, "linalg.householder_product", T(2, 3), T(2)),
    Error(RuntimeError, "linalg.householder_product", T(3, 2), T(3)),
    Error(RuntimeError, "linalg.tensorinv", T(2, 3, 4)),
    Error(RuntimeError, "linalg.tensorsolve", T(2, 3, 4), T(2)),
    Error(RuntimeError, "linalg.vander", T(3), N=1),
    Error(RuntimeError, "triangular_solve", T(2), Dominant(2, 2)),
    Error(RuntimeError, "linalg.lu_factor", Values(RANK_TWO)),
    Error(RuntimeError, "linalg.solve", Regular(2, 2), T(3)),
    Error(RuntimeError, "linalg.solve", Regular(2, 2), T()),
    Error(RuntimeError, "linalg.solve", Regular(2, 2), T(2), left=False),
    Error(RuntimeError, "linalg.solve", Regular(2, 2), T(2, dtype="float32")),
    Error(RuntimeError, "linalg.solve", Regular(2, 2, 2), T(3, 2, 1)),
    Error(RuntimeError, "linalg.solve_triangular", Dominant(2, 2), T(2), upper=True),
    Error(RuntimeError, "linalg.lu_solve", Dominant(2, 2), Const([3, 2], "int32"), T(2, 1)),
    Error(RuntimeError, "linalg.lstsq", T(3, 2), T(2, 1)),
    Error(RuntimeError, "linalg.qr", T(2, 2), mode="raw"),
    Error(RuntimeError, "linalg.eigh", T(2, 2), UPLO="X"),
    Error(RuntimeError, "linalg.matrix_norm", T(2, 2), 3),
    Error(RuntimeError, "linalg.norm", T(2, 2, 2), 2),
    Error(RuntimeError, "linalg.multi_dot", [T(2, 2)]),
    Error(RuntimeError, "linalg.matrix_power", T(2, 3), 2),
]
