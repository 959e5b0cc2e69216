"""A singular point that the loss does not use does no harm, and one that it uses is not hidden."""

import warnings
from itertools import product

import numpy as np
import pytest
from scipy import special

import pyautograd as pa
from pyautograd import func, linalg
from pyautograd.autograd.functional import hessian
from pyautograd.testing import assert_close


def double(values):
    return pa.tensor(values, dtype=pa.float64)


HESSIANS = {
    "autograd": hessian,
    "forward-reverse": lambda f, x: func.hessian(f)(x),
    "reverse-reverse": lambda f, x: func.jacrev(func.jacrev(f))(x),
    "reverse-forward": lambda f, x: func.jacrev(func.jacfwd(f))(x),
}
LENGTHS = {
    "norm": lambda d: d.norm(dim=-1),
    "hypot": lambda d: pa.hypot(d[..., 0], d[..., 1]),
    "abs": lambda d: pa.complex(d[..., 0], d[..., 1]).abs(),
}


# The tangent of a complex magnitude has no derivative at zero, masked or not.
@pytest.mark.parametrize(
    ("length", "mode"), [p for p in product(LENGTHS, HESSIANS) if p != ("abs", "reverse-forward")]
)
def test_pairwise_distances_with_a_masked_diagonal_have_a_hessian(length, mode):
    points, diagonal = double([[0, 0], [3, 4], [1, -2]]), pa.eye(3).bool()

    def masked(x):
        return pa.where(diagonal, 1, LENGTHS[length](x[:, None] - x)).reciprocal().sum()

    def listed(x):
        return (x[:, None] - x)[~diagonal].norm(dim=-1).reciprocal().sum()

    assert_close(HESSIANS[mode](masked, points), hessian(listed, points))


@pytest.mark.parametrize("mode", HESSIANS)
@pytest.mark.parametrize("length", LENGTHS)
def test_a_squared_length_at_zero_has_no_plausible_curvature(length, mode):
    assert HESSIANS[mode](lambda d: LENGTHS[length](d) ** 2, double([0, 0])).diag().isnan().all()


@pytest.mark.filterwarnings("ignore:The derivative is NaN")
@pytest.mark.parametrize("mode", HESSIANS)
@pytest.mark.parametrize("order", [2, -2, "nuc"])
def test_a_squared_matrix_norm_at_zero_has_no_curvature(order, mode):
    found = HESSIANS[mode](lambda A: linalg.matrix_norm(A, order) ** 2, double(np.zeros((2, 2))))
    assert found.isnan().all()


def test_an_unused_singular_matrix_has_a_gradient_of_zero():
    batch = double([[[2, 0], [0, 1]], [[1, 1], [1, 1]]])
    assert func.grad(lambda A: linalg.slogdet(A)[1][0])(batch).tolist() == [
        [[0.5, 0], [0, 1]],
        [[0, 0], [0, 0]],
    ]
    assert hessian(lambda A: A.logdet()[0], batch).isfinite().all()
    assert not func.grad(lambda A: A.logdet().sum())(batch)[1].isfinite().any()


def test_forward_mode_warns_only_of_a_tie_that_reaches_its_result():
    A = double(np.diag([1, 1, 3]))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert func.jacfwd(lambda A: linalg.eigh(A)[1][:, -1])(A).isfinite().all()
    with pytest.warns(RuntimeWarning, match="tied"):
        assert func.jacfwd(lambda A: linalg.eigh(A)[1][:, 0])(A).isnan().any()


def test_float32_means_survive_a_sum_that_overflows():
    assert_close(pa.tensor([3e38, np.nan, 3e38]).nanmean(), pa.tensor(3e38))
    assert_close(pa.cov(pa.tensor([1.5e19, -1.5e19] * 4), correction=0), pa.tensor(2.25e38))


@pytest.mark.parametrize(
    "function", [pa.hypot, np.hypot, pa.logaddexp2, np.logaddexp2, special.boxcox]
)
def test_a_constant_operand_may_be_overwritten_before_backward(function):
    x, y = double([3]).requires_grad_(), double([4])
    (expected,) = pa.autograd.grad(function(x, y), x)
    result = function(x, y)
    y.zero_()
    assert_close(pa.autograd.grad(result, x)[0], expected)
