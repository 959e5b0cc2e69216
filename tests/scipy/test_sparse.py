"""Whole sparse programs, SciPy's own matrices as operands, and what is refused."""

import subprocess
import sys

import numpy
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd.derivatives import grad, hessian, jacobian, sparse_jacobian
from pyautograd.scipy import sparse
from pyautograd.scipy.sparse import linalg

N = 6
K = numpy.linspace(1, 2, N)
T = scipy.sparse.diags([-1.0, 2.5, -0.5], [-1, 0, 1], shape=(N, N), format="csr")


def finite_elements(np, sp, k):
    ends = np.stack([np.arange(N), np.arange(1, N + 1)], axis=1)
    local = k[:, None, None] * np.array([[1.0, -1.0], [-1.0, 1.0]])
    places = np.repeat(ends, 2, axis=1).ravel(), np.tile(ends, 2).ravel()
    stiffness = sp.coo_matrix((local.ravel(), places)).tocsr()
    free, u = np.arange(1, N), np.zeros(N + 1)
    u[-1] = 1
    u[free] = sp.linalg.spsolve(stiffness[free][:, free], 1 - (stiffness @ u)[free])
    return u @ stiffness @ u


def boundary_rows(np, sp, k):
    a = sp.diags([-k[1:], 3 * k, -k[1:]], [-1, 0, 1]).tolil()
    a[0, :] = 0
    a[0, 0] = 1
    a[-1, -1] += k[0]
    return np.sum(sp.linalg.spsolve(a.tocsr(), np.ones(N)) ** 2)


def poisson(np, sp, k):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(N, N))
    a = k[0] * sp.kron(sp.eye(N), line) + sp.kron(line, sp.identity(N)) * k[1]
    a += sp.diags(np.tile(k, N))
    return sp.linalg.spsolve(a.tocsc(), np.ones(N * N)).max()


def time_stepping(np, sp, k):
    lu, u = sp.linalg.splu((sp.eye(N) + 0.1 * k[0] * T).tocsc()), k.copy()
    for _ in range(4):
        u[:] = lu.solve(u + 0.1 * (T * u) - 0.01 * u**2)
        u[0] = 0
    return u.sum()


def graph(np, sp, k):
    w = sp.csr_array((k, (np.arange(N), (np.arange(N) + 1) % N)), shape=(N, N))
    w = w + w.T
    laplacian = sp.diags_array(w.sum(axis=1)) - w + 0.1 * sp.eye_array(N)
    x, info = sp.linalg.cg(laplacian, np.arange(N) * 1.0, rtol=1e-13)
    return x @ x + info


def edited_data(np, sp, k):
    a = T.copy()
    a.data = a.data * k[0]
    b = sp.csr_matrix(a) + T
    b.data[0] = k[1] ** 2
    b.data *= k[2]
    b *= 2
    return (b**2 @ k + np.asarray(b.sum(axis=1)).ravel()).sum() + (sp.csr_array(b)[[1]] @ k)[0]


def preconditioned(np, sp, k):
    rough = scipy.sparse.linalg.spilu(T.tocsc())
    inverse = sp.linalg.LinearOperator((N, N), rough.solve)
    return 1e-20 * sp.linalg.gmres(T + sp.diags(k), k, M=inverse, rtol=1e-13)[0][0] * 1e20


def assembled_in_a_loop(np, sp, k):
    a = sp.lil_matrix((N, N))
    a[0, 0] = 1
    for i in range(N - 1):
        a[i, i] += k[i]
        a[i + 1, i + 1] += k[i]
        a[i, i + 1] = a[i + 1, i] = -k[i]
    a[-1, :] = 0
    a[-1, np.arange(N)[-1]] = a[1, 1] + a[0, 3]
    a[2, 1] = 0
    a *= 2
    a[0, 0] += k[1]
    return sp.linalg.spsolve(a.tocsr(), np.ones(N)).sum()


def written_into(np, sp, k):
    a, b = T.copy(), T.tolil()
    a.setdiag(2 + k)
    b[0, :2] = [k[0], 3.0]
    return sp.linalg.spsolve(a + b, k).sum()


def with_matrices(np, sp, k):
    w = sp.csr_matrix(T.multiply(k[:, None] ** 2))
    rows, columns, dense = w.sum(axis=1), w.mean(axis=0), w.todense()
    scaled = sp.diags(np.power(np.abs(rows), -0.5).A1) @ w
    terms = [
        (columns * rows)[0, 0],
        (dense**2 * dense[:, 1]).sum(axis=0)[0, 0],
        (columns * w * rows).sum(),
        np.sum(np.multiply(rows, rows) / 2),
        rows.flatten()[0].sum(),
        np.squeeze(np.asarray(1 / rows))[2],
        np.ravel(2 * rows - 1)[1],
        (w + numpy.eye(N)).T[0, 1],
        w[[0, 1], [1, 1]][0, 1],
    ]
    return sum(terms) + scaled.sum()


PROGRAMS = [
    assembled_in_a_loop,
    finite_elements,
    boundary_rows,
    poisson,
    time_stepping,
    graph,
    written_into,
    with_matrices,
    edited_data,
    preconditioned,
]


def differences(f, x, step=1e-5):
    return numpy.array([f(x + h) - f(x - h) for h in step * numpy.eye(len(x))]) / (2 * step)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("program", PROGRAMS)
def test_programs(program):
    def ours(k):
        return program(np, sparse, k)

    def theirs(k):
        return program(numpy, scipy.sparse, k)

    assert_allclose(ours(np.asarray(K)), theirs(K))
    assert_allclose(grad(ours)(K), differences(theirs, K), 1e-6, 1e-7)
    assert_allclose(hessian(ours)(K), differences(grad(ours), K), 1e-5, 1e-6)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("program", PROGRAMS[:8])
def test_compiled_programs(program):
    def ours(k):
        return program(np, sparse, k)

    compiled = grad(ours, compile=True)
    for scale in (1, 1.1, 1.2, 1.3):
        assert_allclose(compiled(scale * K), grad(ours)(scale * K))


@pytest.mark.parametrize(
    "kind",
    ["csr_array", "csc_matrix", "coo_array", "lil_matrix", "dia_array", "dok_array", "bsr_matrix"],
)
def test_scipys_matrices_take_tensors_and_arrays(kind):
    a, dense = getattr(scipy.sparse, kind)(T), T.toarray()
    for f, expected in [(lambda x: a @ x, dense), (lambda x: x @ a, dense.T), (a.dot, dense)]:
        assert_allclose(jacobian(f)(K), expected)
        assert_allclose(pa.func.jacrev(f)(pa.tensor(K)), expected)
    assert_allclose(grad(lambda c: (c * a - a / c + a * c).sum())(2.0), 2.25 * dense.sum())


@pytest.mark.parametrize("imports", ["scipy.sparse, pyautograd", "pyautograd, scipy.sparse"])
def test_the_order_of_imports_does_not_matter(imports):
    program = (
        f"import {imports}; x = pyautograd.ones(2, requires_grad=True);"
        "(3 * scipy.sparse.eye(2) @ x).sum().backward(); assert x.grad.tolist() == [3, 3]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_compile_sees_a_matrix_change():
    a = T.copy()
    lu = linalg.splu(a.tocsc())
    compiled = pa.compile(lambda x: a @ x + lu.solve(x), fullgraph=True)
    for step in range(8):
        if step == 3:
            a.data *= 2
        if step == 5:
            a.indices[0] = 4
        if step == 6:
            lu = linalg.splu(3 * T.tocsc())
        assert_allclose(compiled(np.array(K)), a @ K + lu.solve(K))


def test_a_later_write_leaves_the_gradient_alone():
    a, x = T.copy(), pa.tensor(K, requires_grad=True)
    total = (a @ x).sum()
    a.data[:], a.indices[:] = 0, 0
    total.backward()
    assert_allclose(x.grad, T.T @ numpy.ones(N))


def test_plain_values_give_scipys_own():
    a = sparse.csr_array((np.ones(2), ([0, 1], [1, 0])))
    assert type(a) is scipy.sparse.csr_array
    assert isinstance(a, sparse.csr_array)
    assert not isinstance(a, sparse.csc_array)
    assert type(np.float64(2) * sparse.diags(np.ones(3))) is scipy.sparse.dia_matrix


def test_backward_reuses_the_factors(monkeypatch):
    from pyautograd.scipy.sparse import _solvers

    asked, original = [], _solvers.original
    monkeypatch.setattr(_solvers, "original", lambda path: asked.append(path) or original(path))
    hessian(lambda k: linalg.spsolve(T + sparse.diags(k), k).sum())(K)
    assert asked == ["scipy.sparse.linalg.splu"]


def test_the_jacobian_has_the_matrixs_pattern():
    shifted = scipy.sparse.eye(N, k=3, format="csr")
    a = T
    find = sparse_jacobian(lambda x: a @ x + np.sin(x))
    for a in (T, T, shifted):
        expected = a + scipy.sparse.diags(numpy.cos(K))
        found = find(K)
        assert found.nnz == expected.nnz
        assert_allclose(found.toarray(), expected.toarray())
    found = sparse_jacobian(lambda x: (T + sparse.diags(x)) @ x)(K)
    assert found.nnz == T.nnz
    assert_allclose(found.toarray(), T + numpy.diag(2 * K))


def test_nothing_is_dense():
    n = 300_000  # a dense matrix would take 720 GB

    def f(k):
        a = sparse.diags([k, k[1:] / 4], [0, 1], format="csr").multiply(k[:, None])
        return linalg.spsolve((a @ a.T)[1:, 1:], k[1:]).sum()

    ones = numpy.ones(n)
    assert_allclose(grad(f)(ones).sum(), -3 * f(ones))  # f is homogeneous of degree -3


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda a: linalg.cg(a + a.T, K, maxiter=1), RuntimeError, "cg did not converge"),
        (lambda a: linalg.spsolve(0 * a, K), RuntimeError, "singular"),
        (lambda a: linalg.spsolve(a, T), TypeError, "sparse right-hand side"),
        (lambda a: linalg.minres(a, K, shift=1.0), TypeError, "with shift"),
        (lambda a: linalg.splu(a).U, TypeError, "SuperLU.U"),
        (lambda a: linalg.eigs(a), TypeError, "eigs has no derivative"),
        (lambda a: scipy.sparse.linalg.spsolve(a, K), (TypeError, ValueError), None),
        (lambda a: a @ K[1:], ValueError, "dimension mismatch"),
        (lambda a: K * a.sum(axis=1), TypeError, "ambiguous"),
        (lambda a: T.todok().__setitem__((0, 0), a.sum()), TypeError, "lil_array"),
    ],
)
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_refusals(use, error, message):
    with pytest.raises(error, match=message):
        grad(lambda k: use(T + sparse.diags(k)))(K)


@pytest.mark.parametrize("name", ["cg", "minres", "gmres", "bicgstab"])
def test_a_singular_laplacian_yields_no_gradient(name):
    step = scipy.sparse.eye(N, N + 1) - scipy.sparse.eye(N, N + 1, k=1)

    def potential(k):
        return getattr(linalg, name)(step.T @ sparse.diags(k) @ step, step.T @ K)[0][0]

    with pytest.raises(RuntimeError, match="did not converge on the adjoint system"):
        grad(potential)(K)


@pytest.mark.filterwarnings("ignore:compile runs")
def test_a_plain_tensor_is_an_array_like_to_scipys_matrices():
    def products(x):
        results = T @ x, T * x, T.dot(x), T @ x[:, None]
        assert {type(each) for each in results} == {numpy.ndarray}
        return pa.from_numpy(results[0])

    for function in (products, pa.compile(products)):
        for scale in (1, 2):
            assert_allclose(function(pa.tensor(scale * K)), scale * T @ K)
        with pa.no_grad():
            assert_allclose(function(pa.tensor(K, requires_grad=True)), T @ K)


@pytest.mark.parametrize("kind", ["csr_array", "csc_array", "lil_array", "csr_matrix"])
def test_scipys_matrix_becomes_ours_when_a_derivative_is_written(kind):
    def corner(k):
        a = alias = getattr(sparse, kind)(T, copy=True)
        a[0, 0] = np.float64(3)
        assert type(a) is getattr(scipy.sparse, kind)
        a[0, 1] = k
        assert isinstance(alias, getattr(sparse, kind))
        return (alias @ K)[0]

    assert_allclose(grad(corner)(1.0), K[1])


def test_minres_meets_its_default_tolerance_on_a_stiff_matrix():
    line = scipy.sparse.diags([-1.0, 2.0005, -1.0], [-1, 0, 1], shape=(300, 300), format="csr")
    b = numpy.ones(300)
    found = grad(lambda k: linalg.minres(k * line, b)[0].sum())(1.0)
    assert_allclose(found, -scipy.sparse.linalg.spsolve(line, b).sum(), 1e-5)


def test_assembly_by_element_does_not_copy_the_matrix(monkeypatch):
    from pyautograd.scipy.sparse._matrix import Sparse

    def trace(k):
        a = sparse.lil_array((N, N))
        for i in range(N):
            a[i, i] += k[i]
        with pa.no_grad():
            a.tocsr()
        return a.diagonal().sum()

    monkeypatch.delattr(Sparse, "_write")
    assert_allclose(grad(trace)(K), 1)
