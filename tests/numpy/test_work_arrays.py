"""Writes into large arrays, and into arrays that were made before the derivative began."""

import numpy as onp
import pytest

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd import func
from pyautograd.derivatives import grad, jacobian, jvp
from tests.numpy import test_array_writes as writes
from tests.numpy.test_array_writes import Exp, V, X, close, gradient_of


class Reused:
    """A model that keeps a work array, and a view of it, from call to call."""

    def __init__(self):
        self.arrays = {each: each.zeros((3, 4)) for each in (np, onp)}
        self.columns = {each: work[:, 1] for each, work in self.arrays.items()}

    def __call__(self, np, x):
        work, column = self.arrays[np], self.columns[np]
        work[...] = 1
        row, before = work[1], work[0] * x
        work[0] = np.sin(x)
        row += work[0] * x
        column *= x[:3]
        work[[2], [0]] = (onp.exp if np is onp else Exp.apply)(row)[1]
        work[2, 2:] = column[:2]
        return (work * work).sum() * column[1] + before @ row


def long_euler(np, x):
    y = np.zeros((30, 3))
    y[0] = x[:3]
    for i in range(29):
        y[i + 1] = y[i] + 0.1 * np.sin(y[i] * x[1:]) * y[[i // 2, 0], 0].sum()
    return (y[::2] ** 2).sum() + y[-1] @ y[3]


def through_views(np, x):
    flat = np.zeros(120)
    y = flat.reshape(30, 4)
    later, y[0] = y[1:], x
    for i in range(12):
        later[i] = np.sin(y.T[:, i] * x) + y.T.reshape(-1)[i] * flat[::-1][-1 - i]
        y.T[[0, 2], i + 1] *= np.broadcast_to(flat, (2, 120))[1, i] + (y * 1j).imag[i, 0]
    return (y**2).sum() + later.T[0] @ later[:, 1]


def scattered(np, x):
    k = np.zeros((40, 3, 80))
    k[[1, 2], :2] = x[:2, None]
    k[[1, 5], :, [3, 3]] += x[1:] * k[1, :, 3]
    k[..., [7, 7]] = x[2:] ** 2
    k[:, None, :, [0]] = x[:3, None] * x[3]
    k[[4, 5], ..., 7] *= x[:3]
    return np.sin(k * onp.linspace(0, 1, k.size).reshape(k.shape)).sum() / 100


@pytest.mark.parametrize(
    "check", [writes.test_reverse, writes.test_forward, writes.test_second_order]
)
@pytest.mark.parametrize("program", [long_euler, through_views, scattered])
def test_large_arrays(program, check):
    check(program)


def test_the_gradient_of_a_view_includes_its_reads():
    base = pa.ones(200, dtype=pa.float64, requires_grad=True)
    view = base.view(100, 2)
    for record in False, True:
        total = view[0].sum() + 2 * view[1].sum() + base.sum()
        of_view, of_base = pa.grad(total, (view, base), retain_graph=True, create_graph=record)
        assert (of_view.sum(), of_base.sum()) == (6, 206)


def test_third_order():
    second = grad(lambda x: grad(lambda x: long_euler(np, x))(x) @ V)
    close(grad(lambda x: second(x) @ V)(X), writes.difference(second, V, 1e-6))


def test_a_reused_work_array():
    model = Reused()
    expected, f = gradient_of(model), writes.on_tensor(model)
    first, x, v = grad(lambda x: model(np, x)), pa.tensor(X), pa.tensor(V)
    for _ in range(2):
        close(first(X), expected)
        close(func.jacfwd(f)(x), expected)
        curvature = writes.difference(first, V, 1e-6)
        close(grad(lambda x: first(x) @ V)(X), curvature)
        close(func.hessian(f)(x) @ v, curvature)
        model(onp, X)
        close(onp.array(model.arrays[np]), model.arrays[onp])
        assert not pa.as_tensor(model.arrays[np]).requires_grad


def test_a_work_array_may_be_the_result_and_is_strict_meanwhile():
    work = np.zeros(4)

    def f(t):
        work[:] = np.sin(t)
        with pytest.raises(TypeError, match="stop_gradient"):
            onp.asarray(work)
        return work

    close(func.jacrev(f)(pa.tensor(X)), onp.diag(onp.cos(X)))
    close(func.jacfwd(f)(pa.tensor(X)), onp.diag(onp.cos(X)))
    close(onp.asarray(work), onp.sin(X))


def test_jacobians_of_a_work_array():
    work = np.zeros((2, 4))

    def f(x, rows):
        work[:] = np.sin(x)
        return work if rows == 2 else work[0, :1]

    for _ in range(2):
        close(jacobian(f)(X, 2), [onp.diag(onp.cos(X))] * 2)
        close(jacobian(f)(X, 1), onp.diag(onp.cos(X))[:1])
        close(jvp(lambda x: f(x, 2), (X,), (V,))[1], [V * onp.cos(X)] * 2)


def test_a_value_that_outlives_its_derivative_is_plain():
    log = []
    grad(lambda x: log.append(x * x) or log[0])(3.0)
    assert float(log[0]) == onp.asarray(log[0]) == 9


def test_a_leaf_is_not_overwritten():
    leaf = pa.tensor(X, requires_grad=True)
    with pytest.raises(ValueError, match="Write into a copy"):
        np.asarray(leaf)[1:] *= 2
    close(leaf, X)
    with pa.no_grad():
        np.asarray(leaf)[:] *= 2
    close(leaf, 2 * X)
