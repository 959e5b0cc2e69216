"""`Objective` gives a whole derivative or an error."""

import cmath
import copy
import math
import pickle
import random
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import pyautograd as torch
from pyautograd.optimize import Objective
from pyautograd.utils.checkpoint import checkpoint


def through_ndarray(x):
    buffer = np.zeros(2)
    buffer[0] = x[0]
    return torch.from_numpy(buffer).sum()


LOSSY = {
    "math": lambda x: math.exp(x[0]) * x[1],
    "float": lambda x: float(x[0]) * x[1],
    "complex": lambda x: complex(x[0]).real * x[1],
    "cmath": lambda x: cmath.exp(x[0]).real * x[1],
    "ndarray": through_ndarray,
    "copy": lambda x: copy.copy(x * 2).sum(),
    "deepcopy": lambda x: copy.deepcopy(x).exp().sum(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)).exp().sum(),
    "cancels-in-a-sum": lambda x: float(x[0]) - float(x[1]),
    "tensor": lambda x: torch.tensor(x).sum(),
    "list": lambda x: torch.tensor([x[0], x[1]]).sum(),
    "in-a-transform": lambda x: torch.func.grad(lambda v: v.sum() * math.exp(v[0]))(x).sum(),
    "small": lambda x: 1e-6 * math.exp(x[0]),
    "noisy": lambda x: math.exp(x[0]) + np.random.default_rng().normal(),
}


@pytest.mark.parametrize("point", [[1.0, 2.0], [0.0, 0.0]])
@pytest.mark.parametrize("action", ["error", "ignore"])
@pytest.mark.parametrize("term", LOSSY.values(), ids=LOSSY)
def test_a_lost_term_is_an_error_that_names_the_line(term, action, point):
    line = term.__code__.co_firstlineno + 2 * (term is through_ndarray)
    scalar = Objective(lambda x: term(x) + (x**2).sum())
    residuals = Objective(lambda x: torch.cat([x, x * x]) + term(x))
    with warnings.catch_warnings():
        warnings.simplefilter(action)
        scalar.fun(point)
        for method in (scalar.jac, scalar.jac, scalar.hess, residuals.jac):
            with pytest.raises(RuntimeError, match=rf"lost_terms.py\", line {line}\b"):
                method(point)


def test_only_the_guilty_line_is_named():
    def function(x):
        print(float(x[1]))
        return math.sin(x[0]) + x.sum()

    with pytest.raises(RuntimeError, match=r"math\.sin") as caught:
        Objective(function).jac([1, 2])
    assert "print" not in str(caught.value)


def test_a_term_that_is_lost_only_later_is_found():
    objective = Objective(lambda x: x.sum() + max(float(x[0]), 3))
    assert objective.jac([1.0]).tolist() == [1]
    with pytest.raises(RuntimeError, match="lack a term"):
        objective.jac([4.0])


CONSTANT = torch.tensor(0.0, dtype=torch.float64, requires_grad=True)
HARMLESS = {
    "log": lambda x: [float(x[0]), copy.copy(x), copy.deepcopy(x), pickle.dumps(x), 0][-1],
    "branch-at-its-threshold": lambda x: 1.0 if float(x[0]) > 1 else 0.0,
    "checkpoint": lambda x: (
        0 * checkpoint(lambda v: [float(v[0]), v.sin()][1][0], x, use_reentrant=False)
    ),
    "floor": lambda x: math.floor(float(x[1])),
    "beside-detach": lambda x: [float(x[0]), x.detach().exp().sum() + x[0].item()][1],
    "another-leaf": lambda x: math.exp(CONSTANT),
    "random": lambda x: [float(x[0]), torch.rand(()) + np.random.rand() + random.random()][1],
    "own-generator": lambda x: [float(x[0]), np.random.default_rng().normal()][1],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("term", HARMLESS.values(), ids=HARMLESS)
def test_a_conversion_that_loses_nothing_is_allowed(term):
    objective = Objective(lambda x: term(x) + (x**2).sum())
    assert_allclose(objective.jac([1, 2]), [2, 4])
    assert_allclose(objective.hess([1, 2]), 2 * np.eye(2))
    assert_allclose(Objective(lambda x: torch.cat([x, x]) + term(x)).jac([1, 2])[2:], np.eye(2))


@pytest.mark.filterwarnings("error")
def test_logging_the_loss_costs_no_evaluation():
    log = []

    def function(x):
        loss = ((x - 1) ** 4).sum()
        log.append(float(loss))
        return loss

    objective = Objective(function)
    result = optimize.minimize(objective.fun, [3.0, 2.0], jac=objective.jac)
    assert result.success
    assert len(log) == result.nfev


def bowl(x):
    return ((x - 1) ** 2).sum().reshape(1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda o: pickle.loads(pickle.dumps(o))])
def test_a_copy_has_the_gradient_at_the_last_point(duplicate):
    objective = Objective(bowl)
    objective.fun([3.0, 2.0])
    assert duplicate(objective).jac([3.0, 2.0]).tolist() == [[4, 2]]


METHODS = {
    (): ["Nelder-Mead", "Powell", "COBYLA"],
    ("jac",): ["CG", "BFGS", "L-BFGS-B", "TNC", "SLSQP"],
    ("jac", "hess"): ["Newton-CG", "dogleg", "trust-exact", "trust-constr"],
    ("jac", "hessp"): ["Newton-CG", "trust-ncg", "trust-krylov"],
}


@pytest.mark.parametrize("start", [[3.0], [3.0, 2.0]])
@pytest.mark.parametrize(("needs", "method"), [(k, m) for k, ms in METHODS.items() for m in ms])
def test_minimize_takes_a_result_of_one_element(needs, method, start):
    objective = Objective(bowl)
    options = {name: getattr(objective, name) for name in needs}
    assert_allclose(optimize.minimize(objective.fun, start, method=method, **options).x, 1, 1e-2)


@pytest.mark.parametrize("method", ["trf", "dogbox", "lm"])
def test_least_squares_and_root_take_one_residual(method):
    objective = Objective(lambda x: x**3 - 8)
    assert_allclose(optimize.least_squares(objective.fun, [1.0], objective.jac, method=method).x, 2)
    assert_allclose(optimize.root(objective.fun, [1.0], jac=objective.jac).x, 2)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, is_constant):
        ctx.slope = torch.full_like(x, 2) if is_constant else x.exp()
        return 2 * x if is_constant else x.exp()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.slope, None


def test_a_slope_kept_on_the_ctx_must_be_constant_for_a_hessian():
    objective = Objective(lambda x, is_constant: Scale.apply(x, is_constant).square().sum())
    assert_allclose(objective.hess([0.0, 2.0], True), 8 * np.eye(2))
    with pytest.raises(RuntimeError, match="backward of Scale"):
        objective.hess([0.0, 2.0], False)
