"""NumPy's LAPACK: its Fortran routines, and the generalised ufuncs behind `numpy.linalg`.

The routines serve what `numpy.linalg` lacks, or offers only in double precision. They are found
among the libraries that its extension module links to, which not every platform allows, so each
caller has another way. The ufuncs save its Python layer, but are private, so wherever one is
missing or fails, the public function runs instead.
"""

from libc.stdint cimport int32_t, int64_t, uintptr_t

import numpy as np

from pyautograd._C.kernels.copy cimport copy_as
from pyautograd._C.memory.array cimport Array, new_array
from pyautograd._C.memory.dtypes cimport FLOAT32, INT32, INT64, dtype_of, is_complex
from pyautograd._C.memory.layout cimport Layout, dense_layout
from pyautograd._C.memory.ndarrays cimport ErrorState, share_ndarray, to_ndarray


# Fortran takes everything by address, and the length of a string after all else.
ctypedef void (*Getrf)(void*, void*, void*, void*, void*, void*) noexcept nogil
ctypedef void (*Getrs)(
    const char*, void*, void*, void*, void*, void*, void*, void*, void*, size_t
) noexcept nogil
ctypedef void (*Geqrf)(void*, void*, void*, void*, void*, void*, void*, void*) noexcept nogil
ctypedef void (*Orgqr)(void*, void*, void*, void*, void*, void*, void*, void*, void*) noexcept nogil

cdef union Integer:
    int32_t narrow
    int64_t wide

cdef enum:
    BLOCK = 64  # columns of workspace for a blocked routine
    LARGEST = 1 << 24  # rows or columns, so that every size fits 32 bits

cdef object extension = getattr(np.linalg, "_umath_linalg", None)
cdef bint wide_integers = getattr(extension, "_ilp64", False)

ADDRESSES = {}  # by the routine's name; 0 if it was not found


cdef object look_up(str name):
    import ctypes  # only large matrices need it

    if not hasattr(extension, "_ilp64"):
        return 0
    try:
        library = ctypes.CDLL(extension.__file__)
    except (AttributeError, OSError):
        return 0
    for prefix in ("scipy_", ""):
        symbol = getattr(library, prefix + name + ("_64_" if wide_integers else "_"), None)
        if symbol is not None:
            return ctypes.cast(symbol, ctypes.c_void_p).value
    return 0


cdef void* routine(str stem, Layout layout) except? NULL:
    """The routine for the last two dimensions of `layout`, or NULL."""
    if (
        layout.dtype_code < FLOAT32 or layout.ndim < 2 or layout.size == 0
        or max(layout.shape[layout.ndim - 2], layout.shape[layout.ndim - 1]) > LARGEST
    ):
        return NULL
    name = "sdcz"[layout.dtype_code - FLOAT32:][:1] + stem
    if name not in ADDRESSES:
        ADDRESSES[name] = look_up(name)
    return <void*><uintptr_t>ADDRESSES[name]


cdef inline Integer integer(Py_ssize_t value) noexcept:
    cdef Integer result
    result.wide = 0
    if wide_integers:
        result.wide = value
    else:
        result.narrow = <int32_t>value
    return result


cdef inline Array new_vector(int code, Py_ssize_t size):
    return new_array(dense_layout(code, 1, &size))


cdef inline Array dense(object ndarray):
    cdef Array shared = share_ndarray(ndarray, 0)
    return copy_as(shared, shared.layout.dtype_code)


cdef tuple factor_lu(Array matrix):
    cdef Layout layout = matrix.layout
    cdef Getrf getrf = <Getrf>routine("getrf", layout)
    if getrf == NULL or layout.ndim != 2 or layout.shape[0] != layout.shape[1]:
        return None
    cdef Array factors = copy_as(matrix, layout.dtype_code)
    cdef Array pivots = new_vector(INT64 if wide_integers else INT32, layout.shape[0])
    cdef Integer n = integer(layout.shape[0]), info = integer(0)
    with nogil:
        getrf(&n, &n, factors.data, &n, pivots.data, &info)
    return None if info.wide else (factors, pivots)


cdef Array solve_lu(Array factors, Array pivots, Array sides, bint transposed):
    cdef Layout layout = sides.layout
    cdef Getrs getrs = <Getrs>routine("getrs", layout)
    if getrs == NULL or layout.ndim != 2 or factors.layout.dtype_code != layout.dtype_code:
        return None
    cdef Py_ssize_t rows = layout.shape[0]
    # Hooks on saved tensors may have changed these, and LAPACK checks nothing.
    swaps = to_ndarray(pivots, False)
    if (
        to_ndarray(factors, False).shape != (rows, rows) or swaps.shape != (rows,)
        or not 1 <= swaps.min() <= swaps.max() <= rows
    ):
        return None
    if not factors.layout.contiguous:
        factors = copy_as(factors, layout.dtype_code)
    pivots = copy_as(pivots, INT64 if wide_integers else INT32)
    cdef Array columns = dense(to_ndarray(sides, False).T)
    cdef Integer n = integer(rows), count = integer(layout.shape[1]), info = integer(0)
    cdef const char* how = b"N" if transposed else b"T"
    with nogil:
        getrs(how, &n, &count, factors.data, &n, pivots.data, columns.data, &n, &info, 1)
    return share_ndarray(to_ndarray(columns, False).T, 0)


cdef tuple factor_qr(Array matrices, bint complete):
    cdef Layout layout = matrices.layout
    cdef Geqrf geqrf = <Geqrf>routine("geqrf", layout)
    cdef Orgqr orgqr = <Orgqr>routine("ungqr" if is_complex(layout.dtype_code) else "orgqr", layout)
    if geqrf == NULL or orgqr == NULL:
        return None
    A = to_ndarray(matrices, False)
    *batch, rows, columns = A.shape
    rank = min(rows, columns)
    width = rows if complete else rank
    dtype = dtype_of(layout.dtype_code).numpy
    Q, R = np.empty((*batch, rows, width), dtype), np.empty((*batch, width, columns), dtype)
    cdef Py_ssize_t widest = max(width, columns)
    cdef Array packed = new_vector(layout.dtype_code, rows * widest)
    cdef Array weights = new_vector(layout.dtype_code, rank)
    cdef Array work = new_vector(layout.dtype_code, widest * BLOCK)
    cdef Integer m = integer(rows), n = integer(columns), k = integer(rank), q = integer(width)
    cdef Integer room = integer(widest * BLOCK), info = integer(0)
    matrix = to_ndarray(packed, True).reshape(widest, rows).T
    for index in np.ndindex(*batch):
        matrix[:, :columns] = A[index]
        with nogil:
            geqrf(&m, &n, packed.data, &m, weights.data, work.data, &room, &info)
        R[index] = np.triu(matrix[:width, :columns])
        with nogil:
            orgqr(&m, &q, &k, packed.data, &m, weights.data, work.data, &room, &info)
        Q[index] = matrix[:, :width]
    return Q, R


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


def packed_qr(A):
    """`R` with the reflectors below its diagonal, and their weights."""
    ufunc = UFUNCS.get("qr_r_raw")  # which overwrites its operand, and has only double precision
    if ufunc is not None and A.dtype.char in "dD" and 0 < A.size <= LARGEST_MATRIX:
        packed = A.copy()
        return packed, QUIET.run(ufunc, (packed,))
    transposed, weights = np.linalg.qr(A, "raw")
    return transposed.swapaxes(-2, -1), weights


def svd(A, bint full_matrices, bint hermitian=False):
    if 0 in A.shape[-2:] and not full_matrices:  # NumPy would walk the other side, however long
        return A[..., :0].copy(), svdvals(A), A[..., :0, :].copy()
    name = None if hermitian else "svd_f" if full_matrices else "svd_s"
    return call(name, finite(A), np.linalg.svd, (full_matrices, True, hermitian))


def svdvals(A):
    if 0 in A.shape[-2:]:
        return np.empty((*A.shape[:-2], 0), A.real.dtype)
    return call("svd", finite(A), np.linalg.svd, (False, False))
