"""Compiled derivatives, which go from plain values to plain values in one call."""

import pickle
import warnings

import numpy as np
import pytest

import pyautograd as pa
import pyautograd.numpy as pnp
from pyautograd import derivatives, func
from pyautograd.derivatives._compiled import Compiled
from pyautograd.optimize import Objective
from pyautograd.testing import assert_close

DATA = np.linspace(0.0, 1.0, 40)


def loss(x):
    return pnp.sum(pnp.sin(x) ** 2 * x[0])


def with_aux(x):
    residuals = x[0] * DATA - x[1]
    return pnp.sum(residuals**2), {"residuals": residuals, "name": "fit"}


def assigns(x):
    y = pnp.zeros(30)
    for i in range(29):
        y[i + 1] = y[i] * x[0] + x[1]
    return pnp.sum(y**2)


def vector(rng):
    return (rng.random(3),)


CASES = {
    "value_and_grad": (derivatives.value_and_grad, loss, {}, vector),
    "strided": (derivatives.grad, loss, {}, lambda rng: (rng.random(6)[::2],)),
    "float32": (derivatives.value_and_grad, loss, {}, lambda rng: (rng.random(3, np.float32),)),
    "assigns": (derivatives.value_and_grad, assigns, {}, vector),
    "containers": (
        derivatives.value_and_grad,
        lambda data, p, n, unused: pnp.sum(p["w"] * data) * p["b"][0] ** n,
        {"argnums": (1, 3)},
        lambda rng: (rng.random(2), {"w": rng.random(2), "b": [rng.random()]}, 3, rng.random(2)),
    ),
    "aux": (derivatives.grad, with_aux, {"has_aux": True}, vector),
    "jacobian": (derivatives.jacobian, lambda x: pnp.exp(x[0] * DATA) * x[1], {}, vector),
    "hessian": (derivatives.hessian, assigns, {}, vector),
}


def assert_same(ours, eager):
    assert type(ours) is type(eager)
    if isinstance(eager, (tuple, list, dict)):
        assert len(ours) == len(eager)
        for key in eager if isinstance(eager, dict) else range(len(eager)):
            assert_same(ours[key], eager[key])
    elif isinstance(eager, str):
        assert ours == eager
    else:
        np.testing.assert_allclose(ours, eager, rtol=1e-5)
        assert (np.shape(ours), np.result_type(ours)) == (np.shape(eager), np.result_type(eager))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("derivative", "f", "options", "draw"), CASES.values(), ids=CASES)
def test_later_calls_make_no_tensors(derivative, f, options, draw, monkeypatch):
    rng = np.random.default_rng(0)
    compiled, eager = derivative(f, compile=True, **options), derivative(f, **options)
    for call in range(6):
        if call == 3:
            monkeypatch.delattr(Compiled, "__call__")
        args = draw(rng)
        assert_same(compiled(*args), eager(*args))


def test_state_shapes_and_branches_are_guarded():
    state = {"scale": 2.0, "data": np.ones(2)}

    def f(x):
        return pnp.sum(x[:2] * state["data"]) * (state["scale"] if x[0] > 0 else x[1])

    compiled = derivatives.grad(f, compile=True)
    changes = [
        lambda: state.update(scale=3.0),
        lambda: state["data"].fill(4.0),
        lambda: state.update(data=np.full(2, 5.0)),
    ]
    for change in changes:
        for x in 3 * [np.ones(2), -np.ones(2), np.ones(3)]:
            assert_same(compiled(x), derivatives.grad(f)(x))
        change()
        assert_same(compiled(np.ones(2)), derivatives.grad(f)(np.ones(2)))


def test_it_nests_and_pickles_once_it_is_quick():
    compiled, x = derivatives.grad(loss, compile=True), np.arange(1.0, 4.0)
    for _ in range(3):
        compiled(x)
    assert_same(derivatives.jacobian(compiled)(x), derivatives.hessian(loss)(x))
    assert_same(pickle.loads(pickle.dumps(compiled))(x), compiled(x))


def test_a_late_nan_still_warns():
    compiled = derivatives.grad(lambda x: pnp.where(x > 0, pnp.sqrt(x), 0.0), compile=True)
    assert [compiled(4.0) for _ in range(3)] == [0.25] * 3
    with pytest.warns(RuntimeWarning, match="NaN"):
        compiled(-1.0)


@pytest.mark.parametrize("transform", [func.grad, func.vmap, func.hessian])
def test_a_transform_of_a_compiled_function_is_compiled(transform, capsys):
    def f(x):
        return (x.sin() * x).sum()

    compiled, x = pa.compile(lambda x: print("ran") or f(x)), pa.rand(3)
    for _ in range(3):
        assert_close(transform(compiled)(x), transform(f)(x))
    assert capsys.readouterr().out == "ran\n"


def test_a_call_inside_a_transform_warns_once():
    compiled = pa.compile(pa.sin)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            func.grad(lambda x: compiled(x) * 2)(pa.tensor(1.0))
    assert ["inside a transform" in str(each.message) for each in caught] == [True]


def test_objective_compiles_its_jacobian_and_hessian():
    def residuals(x, t):
        return (x[0] * pa.as_tensor(t)).exp() * x[1]

    for f, name in ((residuals, "jac"), (lambda x, t: residuals(x, t).sum(), "hess")):
        ours, eager = Objective(pa.compile(f)), Objective(f)
        for x in np.random.default_rng(0).random((4, 2)):
            assert_same(getattr(ours, name)(x, DATA), getattr(eager, name)(x, DATA))
        assert len(ours._programs) == 1


def test_the_caches_of_our_own_functions_are_not_guarded():
    pnp.sum(pnp.exp(pnp.ones(2)))
    slope = derivatives.grad(lambda x: pnp.sum(pnp.exp(x)), compile=True)
    assert slope([0.0]) == slope([0.0]) == [1.0]
    assert "pyautograd.numpy.sum" in slope.explain() and ".cache" not in slope.explain()


def shared_in_columns(data):
    return pa.from_numpy(data.T)


@pytest.mark.parametrize("size", [3, 90])
@pytest.mark.parametrize("operand", [np.transpose, shared_in_columns])
@pytest.mark.parametrize("derivative", [derivatives.grad, derivatives.hessian])
def test_compile_follows_a_derivative_through_saved_copies(derivative, operand, size):
    data = np.random.default_rng(0).normal(size=(size, size))
    weights, matrix = data[0].copy(), operand(data)
    slope = derivative(lambda x: pnp.sum(pnp.sin(x * weights) * (x[None, None] @ matrix)))
    compiled = pa.compile(slope, fullgraph=True)
    for call in range(4):
        x = np.linspace(call, 9, size)
        assert_close(np.asarray(compiled(pnp.array(x))), slope(x))
        data += 0.25
        weights -= 0.5


@pytest.mark.parametrize("name", ["grad", "value_and_grad", "jacobian", "hessian"])
def test_compile_of_a_derivative_takes_plain_values(name):
    slope = getattr(derivatives, name)(lambda scale, x: pnp.sum(x * DATA) ** 2 * scale, 1)
    compiled = pa.compile(slope)
    for call in range(4):
        assert_close(compiled(2.0, DATA + call), slope(2.0, DATA + call))
    assert "1 recording" in compiled.explain() and "eagerly" not in compiled.explain()
    assert pa.compile(compiled) is compiled


def test_a_saved_copy_keeps_what_numpy_overwrites():
    def function(x):
        weights = np.arange(3.0)
        y = x * weights
        weights += 1
        return pa.grad((y * weights).sum(), x)[0]

    compiled = pa.compile(function, fullgraph=True)
    for _ in range(3):
        assert compiled(pa.ones(3, requires_grad=True)).tolist() == [0, 2, 6]


def test_a_saved_copy_of_what_a_tensor_overwrites_is_refused():
    weights = np.arange(3.0)
    shared = pa.from_numpy(weights)

    def function(x):
        y = x * weights
        shared.add_(1)
        return pa.grad(y.sum(), x)[0]

    with pytest.raises(RuntimeError, match="through an in-place operator"):
        pa.compile(function, fullgraph=True)(pa.ones(3, requires_grad=True))


@pytest.mark.parametrize("derivative", [derivatives.grad, derivatives.jacobian])
@pytest.mark.parametrize(
    ("function", "category"),
    [
        (lambda x: pnp.sum(x) * np.random.rand(), UserWarning),
        (lambda x: pnp.sum(pnp.sqrt(0 * x)), RuntimeWarning),
    ],
)
def test_warnings_point_at_the_caller(derivative, function, category):
    slope = derivative(function, compile=True)
    with pytest.warns(category) as caught:
        for _ in range(3):
            slope(np.ones(2))
    assert {each.filename for each in caught} == {__file__}


def test_equal_keys_of_a_dict_are_told_apart():
    slope = derivatives.grad(lambda x, table: x * len(repr(*table)), compile=True)
    assert [slope(2.0, {1: None}) for _ in range(4)] == [1.0] * 4
    assert slope(2.0, {1.0: None}) == 3.0


def test_a_change_to_a_record_is_seen():
    slope = derivatives.grad(lambda x, record: x * float(record["rate"]), compile=True)
    record = np.ones(1, [("rate", float)])[0]
    assert [slope(2.0, record) for _ in range(4)] == [1.0] * 4
    record["rate"] = 3.0
    assert slope(2.0, record) == 3.0
