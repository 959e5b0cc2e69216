"""Arrays in the tools that were written for tensors, and their scalars in Python's."""

import json
import math

import numpy as onp
import pytest

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd.autograd import functional, gradcheck, gradgradcheck
from pyautograd.derivatives import grad
from pyautograd.optimize import Objective
from pyautograd.utils.checkpoint import checkpoint
from tests.numpy.test_array_writes import (
    V,
    X,
    argument,
    close,
    difference,
    euler,
    function,
    gradient_of,
    normalise,
    views,
)

each_program = pytest.mark.parametrize("program", [euler, normalise, argument, views, function])


def on_arrays(program):
    def f(x):
        assert type(x) is np.ndarray
        return program(np, x)

    return f


def tracked():
    return np.asarray(pa.tensor(X, requires_grad=True))


@each_program
def test_functional(program):
    f, x, v, expected = on_arrays(program), np.array(X), np.array(V), gradient_of(program)
    curvature = difference(grad(f), V, 1e-6)
    close(functional.vjp(f, x)[1], expected)
    close(functional.jvp(f, x, v)[1], expected @ V)
    close(functional.hvp(f, tracked(), v, create_graph=True)[1], curvature)
    close(functional.jacobian(f, x, vectorize=True, strategy="forward-mode"), expected)
    for strategy in "reverse-mode", "forward-mode":
        found = functional.hessian(f, x, vectorize=True, outer_jacobian_strategy=strategy)
        close(found.numpy() @ V, curvature)
    assert (onp.asarray(x) == X).all()


@each_program
def test_gradcheck(program):
    assert gradcheck(on_arrays(program), tracked(), check_forward_ad=True)
    assert gradgradcheck(on_arrays(program), (tracked(),))
    assert not gradcheck(lambda x: x * pa.as_tensor(x).detach(), tracked(), raise_exception=False)


@each_program
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoint(program, reentrant):
    leaf = tracked()
    x = leaf.copy()
    y = checkpoint(lambda x: program(np, x.copy()), x, use_reentrant=reentrant)
    x[0] = 5
    assert type(y) is np.ndarray
    pa.autograd.backward(y)
    close(pa.as_tensor(leaf).grad, gradient_of(program))


def test_a_checkpointed_function_may_not_write_into_its_argument():
    with pytest.raises(RuntimeError, match="runs twice"):
        checkpoint(on_arrays(argument), tracked().copy(), use_reentrant=False)


@each_program
@pytest.mark.parametrize("tool", ["trace", "compile"])
def test_captured(program, tool):
    f = on_arrays(program)
    captured = pa.jit.trace(f, tracked() + 0.01) if tool == "trace" else pa.compile(f)
    for _ in range(4):
        leaf = tracked()
        y = captured(leaf.copy())
        assert type(y) is np.ndarray
        close(pa.grad(y, leaf)[0], gradient_of(program))


@each_program
def test_objective(program):
    objective = Objective(lambda x: program(np, np.array(x)))
    close(objective.fun(X), program(onp, X.copy()))
    close(objective.jac(X), gradient_of(program))
    close(objective.hessp(X, V), difference(grad(on_arrays(program)), V, 1e-6))


def test_gradients_and_hooks_may_be_arrays():
    x = tracked()
    y = np.sin(x)
    pa.as_tensor(y).register_hook(lambda g: np.multiply(g, 2))
    pa.as_tensor(y).grad_fn.register_prehook(lambda gs: (np.multiply(gs[0], 3),))
    pa.as_tensor(y).grad_fn.register_hook(lambda gs, _: (np.multiply(gs[0], 5),))
    close(pa.grad(y, x, np.array(V), retain_graph=True)[0], 30 * V * onp.cos(X))
    rows = pa.grad(y, x, np.array(onp.eye(4)), retain_graph=True, is_grads_batched=True)[0]
    close(rows, 30 * onp.diag(onp.cos(X)))
    pa.autograd.backward(y, np.array(V), inputs=x)
    close(pa.as_tensor(x).grad, 30 * V * onp.cos(X))


def test_pandas_columns_on_either_side():
    pd = pytest.importorskip("pandas")
    column, frame = pd.Series(V), pd.DataFrame(onp.outer(V, X))
    close(grad(lambda x: np.sum(column * x + x / column - (column - x)))(X), V + 1 / V + 1)
    close(grad(lambda x: x @ column + np.sum(x @ frame))(X), V + V * X.sum())
    close(grad(lambda x: np.sum(frame * x))(X), V.sum() * X)
    with pytest.raises(TypeError, match="df.values @ x"):
        grad(lambda x: np.sum(frame @ x))(X)


def test_the_constructor():
    blank = np.ndarray((2, 3), dtype="float32")
    assert (type(blank), blank.shape, blank.dtype) == (np.ndarray, (2, 3), "float32")
    assert np.ndarray((2,), buffer=X, offset=8).tolist() == X[1:3].tolist()
    with pytest.raises(TypeError):
        np.ndarray()


@pytest.mark.parametrize(
    "use",
    [
        lambda x, n: (f"{x:8.3f} {n:03d} {x} {n}", "%g %d" % (x, n)),  # noqa: UP031
        lambda x, n: (round(x), float(round(x, 1)), divmod(n, 2) == (1, 1)),
        lambda x, n: (math.floor(x), math.ceil(x), math.trunc(x), math.exp(x), math.factorial(n)),
        lambda x, n: (math.floor(n), x.is_integer(), x.as_integer_ratio()),
        lambda x, n: (json.dumps([float(x), int(n)]), {3: "a"}[n], {x: "b"}[-2.75]),
        lambda x, n: (list(range(n)), "abcd"[n], "abcd"[:n], [0] * n, n * "a", sorted([n, x])[0]),
    ],
)
def test_plain_scalars_go_where_numpys_do(use):
    assert use(np.array([-2.75])[0], np.array([3])[0]) == use(onp.float64(-2.75), onp.int64(3))
