"""`optimize.Objective` against closed forms, and inside SciPy's optimisers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import pyautograd
from pyautograd.optimize import Objective

POINT = np.array([-1.2, 1.0, 0.4])
TIMES = np.linspace(0, 4, 9)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def decay(x, times):
    return x[0] * (-x[1] * pyautograd.tensor(times)).exp()


def decay_jacobian(x, times):
    return np.exp(-x[1] * times)[:, None] * np.column_stack([times**0, -x[0] * times])


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, *args):
        self.calls += 1
        return self.function(*args)


class NumpySquare(pyautograd.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.x = x.detach().numpy()
        return pyautograd.from_numpy(ctx.x**2)

    @staticmethod
    def backward(ctx, grad):
        return pyautograd.from_numpy(2 * ctx.x * grad.numpy())


def test_derivatives_of_a_scalar():
    objective, direction = Objective(rosenbrock), np.array([1.0, -2.0, 0.5])
    assert type(objective.fun(POINT)) is float
    assert_allclose(objective.fun(POINT), optimize.rosen(POINT))
    assert_allclose(objective.jac(POINT), optimize.rosen_der(POINT))
    assert_allclose(objective.hess(POINT), optimize.rosen_hess(POINT))
    assert_allclose(objective.hessp(POINT, direction), optimize.rosen_hess_prod(POINT, direction))


@pytest.mark.parametrize("times", [TIMES[:0], TIMES[1:2], TIMES[1:3], TIMES], ids=len)
def test_jacobian_of_any_number_of_residuals(times):
    x = np.array([2.0, 0.7])
    assert_allclose(Objective(decay).jac(x, times), decay_jacobian(x, times))


def test_many_residuals_take_one_pass_for_each_parameter():
    function = Counted(decay)
    Objective(function).jac([2.0, 0.7], TIMES)
    assert function.calls == 1 + 2


def test_a_function_without_jvp_still_has_a_jacobian():
    objective = Objective(lambda x: NumpySquare.apply(decay(x, TIMES)))
    x = np.array([2.0, 0.7])
    expected = 2 * (x[0] * np.exp(-x[1] * TIMES))[:, None] * decay_jacobian(x, TIMES)
    assert_allclose(objective.jac(x), expected)
    assert_allclose(objective.jac(x), expected)


@pytest.mark.parametrize(
    ("method", "second_order"),
    [("BFGS", None), ("L-BFGS-B", None), ("trust-krylov", "hessp"), ("trust-exact", "hess")],
)
def test_minimize(method, second_order):
    objective = Objective(lambda x, shift: rosenbrock(x - shift))
    extra = {second_order: getattr(objective, second_order)} if second_order else {}
    best = optimize.minimize(objective.fun, POINT, (0.5,), method, objective.jac, **extra)
    assert_allclose(best.x, 1.5, atol=1e-3)


def test_least_squares_with_keywords():
    objective = Objective(lambda x, times, *, observed: decay(x, times) - observed)
    data = {"observed": pyautograd.tensor(3 * np.exp(-0.5 * TIMES))}
    best = optimize.least_squares(objective.fun, [1, 1], objective.jac, args=(TIMES,), kwargs=data)
    assert_allclose(best.x, [3, 0.5], atol=1e-6)


def test_derivatives_at_one_point_share_an_evaluation():
    function = Counted(rosenbrock)
    objective = Objective(function)
    objective.fun(POINT), objective.jac(POINT), objective.hess(POINT), objective.hessp(POINT, POINT)
    assert function.calls == 1


def test_no_stale_derivative():
    scale = [1.0]
    objective = Objective(lambda x, a=1.0, b=1.0: scale[0] * a * b * (x * x).sum())
    x = np.array([1.0])
    assert objective.jac(x) == 2
    x[0] = 2.0
    assert objective.jac(x) == 4
    assert [objective.jac(x, 3.0), objective.jac(x, 5.0)] == [12, 20]
    assert [objective.jac(x, b=3.0), objective.jac(x, b=5.0), objective.jac(x)] == [12, 20, 4]
    scale[0] = 10.0
    assert [objective.fun(x), objective.jac(x)] == [40, 40]


def test_results_belong_to_the_caller():
    objective = Objective(lambda x: x.exp())
    objective.fun(POINT)[:] = 0
    objective.jac(POINT)[:] = 0
    assert_allclose(objective.jac(POINT), np.diag(np.exp(POINT)))


def test_linear_function_has_zero_hessian_and_closures_keep_their_grad():
    weights = pyautograd.tensor(POINT, requires_grad=True)
    for function in (lambda x: x.sum(), lambda x: x @ weights):
        assert_allclose(Objective(function).hess(POINT), np.zeros((3, 3)))
    assert weights.grad is None


def test_works_under_no_grad_and_with_float32_results():
    objective = Objective(lambda x: rosenbrock(x.float()))
    with pyautograd.no_grad():
        gradient, hessian = objective.jac(POINT), objective.hess(POINT)
    assert_allclose(gradient, optimize.rosen_der(POINT), rtol=1e-5)
    assert_allclose(hessian, optimize.rosen_hess(POINT), rtol=1e-5)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (TypeError, "needs a function", lambda: Objective(3)),
        (TypeError, "returned float", lambda: Objective(lambda x: x.sum().item()).fun(POINT)),
        (TypeError, "bool tensor", lambda: Objective(lambda x: x > 0).fun(POINT)),
        (TypeError, "x must hold real", lambda: Objective(rosenbrock).fun(POINT * 1j)),
        (RuntimeError, "does not require", lambda: Objective(lambda x: x.detach()).jac(POINT)),
        (ValueError, "scalar objective", lambda: Objective(lambda x: x * x).hess(POINT)),
        (ValueError, "p has shape", lambda: Objective(rosenbrock).hessp(POINT, [1.0])),
    ],
)
def test_bad_input(error, words, call):
    with pytest.raises(error, match=words):
        call()
