"""Functions of `numpy.linalg`, through the generalised ufuncs behind them.

That saves its Python layer, and its habit of computing in double precision whatever it is given.
The ufuncs are private, so wherever one is missing or fails, the public function has the last word.
"""

import numpy as np

from pyautograd._C.kernels.error_state cimport ErrorState

cdef enum:
    # LAPACK gives the size of its workspace as a float, which in single precision may round down.
    LARGEST_MATRIX = 1 << 21

UFUNCS = dict(vars(getattr(np.linalg, "_umath_linalg", object)))

cdef ErrorState QUIET = ErrorState(all="ignore")
cdef ErrorState WATCHFUL = ErrorState(all="ignore", invalid="raise")  # how the ufuncs fail
cdef object isfinite = np.isfinite


cdef object call(str name, tuple operands, object public, tuple options):
    ufunc, matrices = UFUNCS.get(name), operands[0]
    cdef Py_ssize_t size = matrices.size
    if ufunc is not None and size and (
        size <= LARGEST_MATRIX or matrices.shape[-2] * matrices.shape[-1] <= LARGEST_MATRIX
        or name in ("solve", "inv", "cholesky_lo", "det", "slogdet")  # these need no workspace
    ):
        try:
            return WATCHFUL.run(ufunc, operands)
        except FloatingPointError:
            pass
    results = QUIET.run(public, operands + options)
    return tuple(results) if isinstance(results, tuple) else results


cdef tuple finite(object matrices):
    """LAPACK's iterations can loop for ever on infinities."""
    if b"\0" in <bytes>isfinite(matrices).tobytes():
        raise np.linalg.LinAlgError
    return (matrices,)


def solve(A, B):
    return call("solve", (A, B), np.linalg.solve, ())


def inv(A):
    return call("inv", (A,), np.linalg.inv, ())


def cholesky(A):
    return call("cholesky_lo", (A,), np.linalg.cholesky, ())


def det(A):
    return call("det", (A,), np.linalg.det, ())


def slogdet(A):
    return call("slogdet", (A,), np.linalg.slogdet, ())


def eigh(A, UPLO):
    return call("eigh_lo" if UPLO == "L" else "eigh_up", (A,), np.linalg.eigh, (UPLO,))


def eigvalsh(A, UPLO):
    return call("eigvalsh_lo" if UPLO == "L" else "eigvalsh_up", (A,), np.linalg.eigvalsh, (UPLO,))


def eig(A):
    """The results may be real, or in double precision."""
    return call("eig", finite(A), np.linalg.eig, ())


def svd(A, bint full_matrices, bint hermitian=False):
    if 0 in A.shape[-2:] and not full_matrices:  # NumPy would walk the other side, however long
        return A[..., :0].copy(), svdvals(A), A[..., :0, :].copy()
    name = None if hermitian else "svd_f" if full_matrices else "svd_s"
    return call(name, finite(A), np.linalg.svd, (full_matrices, True, hermitian))


def svdvals(A):
    if 0 in A.shape[-2:]:
        return np.empty((*A.shape[:-2], 0), A.real.dtype)
    return call("svd", finite(A), np.linalg.svd, (False, False))
