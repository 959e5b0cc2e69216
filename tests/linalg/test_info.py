"""The `_ex` forms on matrices that fail, and the decompositions at larger sizes."""

import numpy as np
import pytest
from scipy.linalg import lapack

import pyautograd as pa
from pyautograd import func, linalg


@pytest.mark.parametrize("n", [5, 60])
def test_info_is_lapacks(n):
    A = np.stack([np.eye(n)] * 3)
    A[1, 3, 3], A[2, n - 1, n - 1] = 0, -1
    ours = pa.tensor(A)
    assert linalg.cholesky_ex(ours).info.tolist() == [lapack.dpotrf(a)[-1] for a in A] == [0, 4, n]
    for result in (
        linalg.inv_ex(ours),
        linalg.solve_ex(ours, pa.zeros(n).double()),
        linalg.solve_ex(ours, pa.zeros(n, 0).double()),
        linalg.lu_factor_ex(ours),
        linalg.ldl_factor_ex(ours),
    ):
        assert result.info.tolist() == [0, 4, 0]
    assert linalg.solve_ex(ours[1].requires_grad_(), ours[0]).info == 4


def test_a_failed_cholesky_factor_has_no_derivative_unless_it_is_masked():
    def traces(scale):
        L, info = linalg.cholesky_ex(scale * pa.tensor([[[4.0]], [[-1.0]]]))
        return L.sum((1, 2)), info

    def masked(scale):
        values, info = traces(scale)
        return pa.where(info == 0, values, 0).sum()

    one = pa.tensor(1.0)
    for jacobian in (func.jacrev, func.jacfwd):
        good, bad = jacobian(lambda scale: traces(scale)[0])(one)
        assert good == 1 and bad.isnan()
        assert jacobian(masked)(one) == 1
    assert func.grad(func.grad(masked))(one) == -0.5


@pytest.mark.parametrize("hermitian", [False, True])
def test_ldl_solves_a_large_indefinite_system(hermitian):
    pa.manual_seed(0)
    A, B = pa.randn(2, 80, 80, dtype=pa.cdouble), pa.randn(80, 2, dtype=pa.cdouble)
    A = A + (A.mH if hermitian else A.mT)
    LD, pivots = linalg.ldl_factor(A, hermitian=hermitian)
    assert (pivots < 0).any()
    assert pa.allclose(A @ linalg.ldl_solve(LD, pivots, B, hermitian=hermitian), B)


def test_geqrf_names_what_to_differentiate_instead():
    A = pa.tensor([[3.0, 1.0], [4.0, 2.0], [0.0, 1.0]], requires_grad=True)
    Q = pa.orgqr(*pa.geqrf(A))
    assert pa.allclose(Q, linalg.qr(A).Q, atol=1e-6)
    with pytest.raises(NotImplementedError, match="linalg.qr"):
        Q.sum().backward()
