"""Our loops, NumPy's private ufuncs and its public functions give the same results."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import pyautograd
from pyautograd import fft, grad, linalg, tensor
from pyautograd._C.kernels import lapack
from pyautograd._C.ops import fft as fourier
from tests.linalg.test_linalg import draw

DTYPES = ["float32", "float64", "complex64", "complex128"]
SHAPES = [
    (1, 1),
    (1, 4),
    (4, 1),
    (2, 5, 3),
    (3, 5),
    (48, 48),
    (2, 49, 3),
    (3, 49),
    (49, 0),
    (49, 50),
    (0, 3),
    (2, 3, 0),
]
ROUTINES = [
    kind + stem for kind in "sdcz" for stem in ("getrf", "getrs", "geqrf", "orgqr", "ungqr")
]


@pytest.fixture(params=["private", "public"])
def either_route(request, monkeypatch):
    if request.param == "public":
        monkeypatch.setattr(lapack, "UFUNCS", {})
        monkeypatch.setattr(lapack, "ADDRESSES", dict.fromkeys(ROUTINES, 0))
        assert fourier.find_loops(None) == 0
    yield
    fourier.find_loops(getattr(np.fft, "_pocketfft_umath", None))


def check(ours, theirs, dtype, scale=1):
    assert ours.shape == theirs.shape and ours.is_contiguous()
    assert np.finfo(ours.numpy().dtype).eps == np.finfo(dtype).eps
    tolerance = 2000 * np.finfo(dtype).eps
    assert_allclose(ours.numpy(), theirs, tolerance, tolerance * scale)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr_has_lapacks_signs(shape, dtype, mode, either_route):
    A = draw(shape, dtype)
    for matrices in (A, np.triu(A), np.zeros_like(A)):
        factors = linalg.qr(tensor(matrices), mode)
        for ours, theirs in zip(factors, np.linalg.qr(matrices, mode), strict=True):
            check(ours, theirs, dtype)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("float32", 1e-30), ("float32", 1e30), ("c16", 1e-300), ("c16", 1e300)]
)
def test_qr_of_values_whose_squares_are_out_of_range(dtype, scale):
    A = draw((4, 3), dtype)
    Q, R = linalg.qr(tensor(A) * scale)
    check(Q, np.linalg.qr(A)[0], dtype)
    check(R, np.linalg.qr(A)[1] * scale, dtype, scale)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [shape for shape in SHAPES if len(shape) == 2 and all(shape)])
def test_lu_has_lapacks_pivots(shape, dtype):
    A = draw(shape, dtype)
    packed, pivots, _ = scipy.linalg.get_lapack_funcs("getrf", [A])(A)
    found = linalg.lu_factor(tensor(A))
    assert found.pivots.tolist() == (pivots + 1).tolist()
    check(found.LU, packed, dtype)
    P, L, U = linalg.lu(tensor(A))
    check(P @ L @ U, A, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [3, 50])
def test_decompositions_rebuild_the_matrix(n, dtype, either_route):
    A = draw((2, n, n), dtype) / n + np.eye(n, dtype=dtype)
    H = A @ A.conj().swapaxes(-2, -1)
    for triangle, part in [("L", np.tril(H)), ("U", np.triu(H))]:
        values, V = linalg.eigh(tensor(part), triangle)
        check((V * values.unsqueeze(-2)) @ V.mH, H, dtype)
        check(linalg.eigvalsh(tensor(part), triangle), values.numpy(), dtype)
    values, V = linalg.eig(tensor(A))
    check(V * values.unsqueeze(-2), A @ V.numpy(), dtype)
    for full in (False, True):
        U, S, Vh = linalg.svd(tensor(A[..., 1:]), full)
        assert U.shape == (2, n, n - (not full))
        check((U[..., : n - 1] * S.unsqueeze(-2)) @ Vh, A[..., 1:], dtype)
    check(linalg.svdvals(tensor(A[..., 1:])), S.numpy(), dtype)
    check(linalg.inv(tensor(A)), np.linalg.inv(A), dtype)
    check(linalg.solve(tensor(A), tensor(H)), np.linalg.solve(A, H), dtype)
    check(linalg.cholesky(tensor(H)), np.linalg.cholesky(H), dtype)
    check(linalg.det(tensor(A)), np.linalg.det(A), dtype)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize("precision", [0, 1])
def test_transforms_of_any_layout(name, precision, either_route):
    dtype = DTYPES[precision + 2 * (name != "rfft")]
    base = draw((9, 2, 700), dtype)
    layouts = [
        base,
        base[::-1, :, 12::-2].T,
        np.broadcast_to(base[0, 0, :5], (8, 3, 5)),
        base[:, :0],
    ]
    for x, dim, (n, norm) in itertools.product(
        layouts, [0, -1], [(None, None), (1, "forward"), (4, "ortho"), (11, "backward")]
    ):
        expected = getattr(np.fft, name)(x, n, dim, norm)
        check(getattr(fft, name)(pyautograd.from_numpy(x), n, dim, norm), expected, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "left"),
    [((50,), True), ((50, 2), True), ((3, 50, 2), True), ((2, 50), False), ((50, 0), True)],
)
def test_a_large_solve_has_the_derivatives_of_the_inverse(dtype, shape, left, either_route):
    matrix = draw((50, 50), dtype) / 30 + np.eye(50, dtype=dtype)[::-1]

    def derivatives(solve):
        A, B = tensor(matrix, requires_grad=True), tensor(draw(shape, dtype), requires_grad=True)
        X = solve(A, B)
        first = grad(X.sin().real.sum() / 9, (A, B), create_graph=True)
        seeds = tensor(draw((2, *shape), dtype))
        batched = grad(X, (A, B), seeds, retain_graph=True, is_grads_batched=True)
        return X, *first, *batched, *grad(sum((g * g).real.sum() for g in first), (A, B))

    ours = derivatives(lambda A, B: linalg.solve(A, B / 4, left=left))
    exact = derivatives(lambda A, B: linalg.inv(A) @ B / 4 if left else B / 4 @ linalg.inv(A))
    for found, expected in zip(ours, exact, strict=True):
        check(found.detach().contiguous(), expected.detach().numpy(), dtype, scale=10)


def test_a_large_solve_checks_its_operands():
    A, b = pyautograd.eye(50, requires_grad=True), pyautograd.ones(50)
    with pytest.raises(linalg.LinAlgError, match="singular"):
        linalg.solve(A * 0, b)
    for matrix, side in [(A, b[1:]), (A, b.double()), (A[1:], b)]:
        with pytest.raises(RuntimeError, match=r"linalg\.solve"):
            linalg.solve(matrix, side)
    changed = A * 1
    x = linalg.solve(changed, b)
    changed.mul_(2)
    with pytest.raises(RuntimeError, match="modified"):
        x.sum().backward()


def test_kernels_neither_heed_nor_change_numpys_error_state():
    with np.errstate(all="raise"):
        assert not linalg.pinv(pyautograd.zeros(2, 2)).any()
        with pytest.raises(linalg.LinAlgError):
            linalg.svd(tensor([[np.inf]]))
        assert set(np.geterr().values()) == {"raise"}
