"""Sparse Jacobians and Hessians agree with the dense ones, on a pattern that is tight."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import pyautograd as torch
import pyautograd.numpy as pnp
from pyautograd import derivatives
from pyautograd.derivatives import _sparse, _sparsity, sparse_hessian, sparse_jacobian
from tests.ops.cases import CASES
from tests.ops.harness import Call, row_id
from tests.ops.test_table import has_derivatives

POINT = np.random.default_rng(0).uniform(0.5, 1.5, 12)
REAL_CALLS = [
    call
    for call in (Call(torch, case, "float64") for case in CASES if has_derivatives(case))
    if call.is_accepted() and not any(array.dtype.kind == "c" for array in call.arrays)
]


def on_tensor(function):
    return lambda x: function(torch.as_tensor(x))


def stencil(x):
    y = pnp.zeros(len(x))
    y[1:-1] = x[2:] - 2 * x[1:-1] ** 2 + x[:-2]
    y[0], y[-1] = x[0], x[-1]
    return y


def loop(x):
    y = pnp.zeros(len(x))
    for i in range(1, len(x)):
        y[i] = x[i] * pnp.sin(x[i - 1])
    x[::2] *= y[1::2]
    return x + y


def assembled(x):
    cells = torch.tensor([[i, i + 1] for i in range(11)])
    flux = x[cells].prod(1)
    return x.new_zeros(12).index_add(0, cells[:, 0], flux).index_put((cells[:, 1],), flux, True)


EXACT = {
    "stencil": stencil,
    "loop": loop,
    "assembled": on_tensor(assembled),
    "dense-row": on_tensor(lambda x: torch.cat([x.sin(), x.square().sum()[None]])),
    "dense-column": lambda x: x[1:] * x[0],
    "arrowhead": on_tensor(lambda x: torch.cat([x[1:] * x[0], x.logsumexp(0)[None]])),
    "blocks": on_tensor(lambda x: torch.linalg.inv(x.view(3, 2, 2)) @ x.view(3, 2, 2).mT),
    "rows": on_tensor(lambda x: x.view(4, 3).softmax(1) * x.view(4, 3).norm(dim=1, keepdim=True)),
    "running": on_tensor(lambda x: x.view(2, 6).cumprod(1).flip(0).roll(1, 1)),
    "constant": lambda x: np.ones(3),
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("f", EXACT.values(), ids=EXACT)
def test_the_pattern_is_exactly_the_nonzeros(f):
    found, dense = sparse_jacobian(f)(POINT), derivatives.jacobian(f)(POINT).reshape(-1, 12)
    assert type(found) is scipy.sparse.csr_array and found.has_canonical_format
    assert found.nnz == np.count_nonzero(dense)
    assert_allclose(found.toarray(), dense, 1e-12, 1e-13)


@pytest.mark.parametrize("f", EXACT.values(), ids=EXACT)
def test_hessians(f):
    def loss(x):
        return (pnp.asarray(f(x)) ** 3).sum()

    found, dense = sparse_hessian(loss)(POINT), derivatives.hessian(loss)(POINT)
    assert found.nnz == np.count_nonzero(dense)
    assert_allclose(found.toarray(), dense, 1e-10, 1e-10)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", REAL_CALLS, ids=lambda call: row_id(call.case))
def test_no_operator_loses_an_entry(call):
    function, inputs = call.differentiated()

    def f(arrays):
        results = function(*map(torch.as_tensor, arrays))
        return [torch.view_as_real(y.clone()) if y.is_complex() else y for y in results]

    def slopes(arrays):
        return derivatives.grad(lambda x: sum((y.sin().sum() for y in f(x)), 0.0))(arrays)

    point = [each.numpy() for each in inputs]
    for g in (f, slopes):
        dense = derivatives.jacobian(g)(point)
        for found, expected in zip(sum(sparse_jacobian(g)(point), []), sum(dense, []), strict=True):
            expected = np.reshape(expected, found.shape)
            finite = np.isfinite(expected)  # a NaN spreads further in a dense pass
            assert_allclose(found.toarray()[finite], expected[finite], 1e-7, 1e-9)


@pytest.mark.parametrize("f", EXACT.values(), ids=EXACT)
def test_compiled_passes(f):
    jacobian = sparse_jacobian(f, compile=True)
    for x in (POINT, 1.1 * POINT, 0.9 * POINT):
        assert_allclose(jacobian(x).toarray(), sparse_jacobian(f)(x).toarray(), 1e-12, 1e-13)


def test_zeros_at_the_first_point_stay_in_the_pattern():
    jacobian = sparse_jacobian(lambda x: x[1:] * x[:-1])
    assert jacobian(np.zeros(3)).nnz == 4
    assert jacobian(np.arange(3.0)).toarray().tolist() == [[1, 0, 0], [0, 2, 1]]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * x[0] if x[0] > 1 else x * x[-1],
        lambda x: x[x > 1] ** 2,
        lambda x: x[int(x[0] * 4) :][:3],
        on_tensor(lambda x: x.sort().values ** 2),
    ],
)
def test_the_pattern_follows_branches_masks_and_indices(f):
    jacobian = sparse_jacobian(f)
    for x in np.random.default_rng(1).uniform(0.5, 1.5, (20, 12)):
        assert_allclose(jacobian(x).toarray(), derivatives.jacobian(f)(x))


@pytest.mark.parametrize(("name", "passes"), [("stencil", 3), ("arrowhead", 3)])
def test_a_pattern_is_found_once_and_costs_a_pass_for_each_colour(name, passes, monkeypatch):
    jacobian, counts = sparse_jacobian(EXACT[name]), []
    jacobian(np.ones(500))
    sweep = _sparse.sweep
    monkeypatch.setattr(_sparse, "find_pattern", None)
    monkeypatch.setattr(_sparse, "sweep", lambda *args: counts.append(args[2]) or sweep(*args))
    assert jacobian(np.full(500, 2.0)).shape == (500, 500)
    assert sum(counts) == passes


def test_a_function_without_forward_mode_is_a_dense_block():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return torch.from_numpy(2 * x.detach().numpy()[::-1])

        @staticmethod
        def backward(ctx, grad):
            return torch.from_numpy(2 * grad.numpy()[::-1])

    def f(x):
        return torch.cat([Double.apply(x[:2]), torch.as_tensor(x[2:] * x[0])])

    x = np.arange(1.0, 41)
    found = sparse_jacobian(f)(x)
    assert found.nnz == 4 + 2 * 38
    assert_allclose(found.toarray(), derivatives.jacobian(f)(x))


def test_containers_aux_and_pickles():
    jacobian = sparse_jacobian(lambda p, k: ({"y": k * p["a"] * p["b"]}, "aux"), has_aux=True)
    found, aux = jacobian({"a": np.array([1.0, 2.0]), "b": 3.0}, 2)
    assert aux == "aux"
    assert found["y"]["a"].toarray().tolist() == [[6, 0], [0, 6]]
    assert found["y"]["b"].toarray().tolist() == [[2], [4]]
    assert pickle.loads(pickle.dumps(sparse_jacobian(stencil)))(POINT).nnz == 32


def test_refusals(monkeypatch):
    with pytest.raises(NotImplementedError, match="cannot be differentiated"):
        derivatives.grad(lambda x: sparse_jacobian(stencil)(x).sum())(POINT)
    monkeypatch.setattr(_sparsity, "MOST_ENTRIES", 100)
    with pytest.raises(ValueError, match="more than 100 entries"):
        sparse_jacobian(lambda x: x / x.sum())(POINT)
