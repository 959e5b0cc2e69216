"""Linear algebra beyond the table: large matrices, singular ones, and arbitrary choices."""

import itertools
import math
import pickle

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import pyautograd
from pyautograd import func, linalg, tensor


def draw(shape, dtype="float64"):
    rng = np.random.default_rng(math.prod(shape))
    values = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


# On both sides of the size at which LAPACK takes over.
@pytest.mark.parametrize("n", [1, 5, 48, 49, 101])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize(("batch", "side_batch"), [((), ()), ((), (2, 3)), ((2, 1), (3,))])
def test_kernels_agree_with_numpy(n, dtype, batch, side_batch):
    noise = draw((*batch, n, n), dtype) / (4 * n**0.5)
    A, B = noise + np.eye(n, dtype=dtype)[::-1], draw((*side_batch, n, 2), dtype)
    dominant, positive = noise + np.eye(n, dtype=dtype), A @ A.conj().swapaxes(-2, -1)

    def check(ours, theirs):
        assert (ours.numpy().dtype, ours.shape) == (theirs.dtype, theirs.shape)
        tolerance = 500 * np.finfo(dtype).eps
        assert_allclose(ours.numpy(), theirs, tolerance, tolerance)

    inverse = np.linalg.inv(A)
    check(linalg.inv(tensor(A)), inverse)
    check(linalg.solve(tensor(A), tensor(B)), inverse @ B)
    check(
        linalg.solve(tensor(A).mT, tensor(B.reshape(-1, 2)[:n, 0])),
        B.reshape(-1, 2)[:n, 0] @ inverse,
    )
    check(linalg.cholesky(tensor(np.tril(positive))), np.linalg.cholesky(positive))
    check(linalg.det(tensor(A)), np.linalg.det(A))
    for ours, theirs in zip(linalg.slogdet(tensor(A)), np.linalg.slogdet(A), strict=True):
        check(ours, theirs)
    for upper, unit in itertools.product([False, True], repeat=2):
        read = np.triu(dominant, unit) if upper else np.tril(dominant, -unit)
        solution = linalg.solve_triangular(
            tensor(dominant), tensor(B), upper=upper, unitriangular=unit
        )
        check(solution, np.linalg.inv(read + unit * np.eye(n, dtype=dtype)) @ B)


@pytest.mark.parametrize("n", [2, 50])
@pytest.mark.parametrize(
    ("call", "fill"),
    [
        (linalg.inv, 0),
        (lambda A: linalg.solve(A, A.new_ones(A.shape[-1])), 0),
        (linalg.cholesky, -1),
        (linalg.cholesky, math.nan),
        (linalg.lu_factor, 0),
        (linalg.svd, math.inf),
        (linalg.pinv, math.nan),
        (linalg.eig, math.nan),
    ],
)
def test_a_failure_names_the_batch_element(n, call, fill):
    A = pyautograd.eye(n).repeat(3, 1, 1)
    A[1, -1, -1] = fill
    with pytest.raises(linalg.LinAlgError, match=r"Batch element 1\)") as caught:
        call(A)
    assert type(pickle.loads(pickle.dumps(caught.value))) is linalg.LinAlgError


@pytest.mark.parametrize("n", [2, 50])
def test_slogdet_of_a_singular_matrix_spares_the_rest_of_its_batch(n):
    A = pyautograd.stack([pyautograd.eye(n), pyautograd.zeros(n, n)]).requires_grad_()
    sign, logabsdet = linalg.slogdet(A)
    assert (sign.tolist(), logabsdet.tolist()) == ([1, 0], [0, -math.inf])
    logabsdet.sum().backward()
    assert A.grad[0].equal(pyautograd.eye(n)) and not A.grad[1].isfinite().any()


@pytest.mark.parametrize("rank", range(5))
def test_every_derivative_of_det_is_that_of_its_polynomial(rank):
    def leibniz(A):
        return sum(
            round(np.linalg.det(np.eye(4)[list(order)])) * math.prod(A[range(4), list(order)])
            for order in itertools.permutations(range(4))
        )

    A = tensor(draw((4, rank)) @ draw((rank, 4)))
    ours, exact = linalg.det, leibniz
    for step, mode in enumerate(["reverse", "forward", "reverse"]):
        direction = tensor(draw((4, 5 + step))[:, :4])

        def derivative(f, mode=mode, direction=direction):
            if mode == "forward":
                return lambda A: func.jvp(f, (A,), (direction,))[1]
            return lambda A: (func.grad(f)(A) * direction).sum()

        ours, exact = derivative(ours), derivative(exact)
        assert_allclose(ours(A).item(), exact(A).item(), atol=1e-10)


def test_a_gradient_that_depends_on_an_arbitrary_choice_is_refused():
    Z, tall = (tensor(draw(*spec), requires_grad=True) for spec in [((3, 3), "c16"), ((4, 2),)])
    for vectors in (linalg.eigh(Z + Z.mH)[1], linalg.eig(Z)[1], linalg.svd(Z).U):
        with pytest.raises(RuntimeError, match="phase"):
            vectors.real.sum().backward()
    with pytest.raises(RuntimeError, match="basis"):
        linalg.svd(tall).U[0, -1].backward()
    with pytest.raises(RuntimeError, match="mode='complete'"):
        linalg.qr(tall, "complete").Q.sum().backward()


def test_repeated_eigenvalues_have_finite_gradients():
    A = pyautograd.eye(3, requires_grad=True)
    (linalg.eigvalsh(A).sum() + linalg.svdvals(A).sum()).backward()
    assert_allclose(A.grad.numpy(), 2 * np.eye(3), atol=1e-6)


def test_matrix_exp_keeps_its_accuracy_under_a_huge_gradient():
    A, direction = draw((3, 3)), 1e12 * draw((3, 4))[:, :3]
    _, pushed = func.jvp(linalg.matrix_exp, (tensor(A),), (tensor(direction),))
    assert_allclose(pushed.numpy(), scipy.linalg.expm_frechet(A, direction)[1], rtol=1e-11)


def test_many_systems_that_share_a_matrix():
    A, B = draw((4, 4)) + 4 * np.eye(4), draw((300, 4, 1))
    assert_allclose(linalg.solve(tensor(A), tensor(B)).numpy(), np.linalg.inv(A) @ B)
    mapped = func.vmap(lambda b: linalg.solve(tensor(A), b))(tensor(B[..., 0]))
    assert_allclose(mapped.numpy(), B[..., 0] @ np.linalg.inv(A).T)
    upper = linalg.solve_triangular(tensor(A), tensor(B), upper=True)
    assert_allclose(upper.numpy(), np.linalg.inv(np.triu(A)) @ B)


def test_cofactors_outlive_their_determinant():
    A = tensor([[1e-30, 0], [1e-30, 2e-30]], requires_grad=True)
    linalg.det(A).backward()
    assert linalg.det(A) == 0
    assert_allclose(A.grad.numpy(), [[2e-30, -1e-30], [0, 1e-30]], rtol=1e-4)


def test_random_einsums_agree_with_numpy():
    rng = np.random.default_rng(0)
    for _ in range(500):
        sizes = dict(zip("abcDE", rng.choice([0, 1, 2, 2, 3, 3, 3], 5), strict=True))
        terms, operands = [], []
        for _ in range(rng.integers(1, 5)):
            labels = "".join(rng.choice(list(sizes), rng.integers(4)))
            own = {label: size if rng.random() < 0.85 else 1 for label, size in sizes.items()}
            batch = [rng.choice([1, size]) for size in (3, 2)[rng.integers(3) :]]
            terms.append("..." * bool(batch) + labels)
            operands.append(rng.normal(size=[*batch, *(own[label] for label in labels)]))
        equation = ",".join(terms)
        if rng.random() < 0.7:
            used = rng.permutation(sorted(set(equation) & set(sizes)))
            equation += "->" + "".join(used[: rng.integers(4)]) + "..."
        expected = np.einsum(equation, *operands)
        found = pyautograd.einsum(equation, *map(tensor, operands)).numpy()
        assert found.shape == expected.shape, equation
        assert_allclose(found, expected, atol=1e-11, err_msg=equation)
