"""Where arrays meet tensors, Python and other libraries."""

import dataclasses
import gc
import io
import math
import pickle
import subprocess
import sys
import weakref

import numpy as onp
import pytest

import pyautograd as pa
import pyautograd.numpy as np
from pyautograd.derivatives import grad, stop_gradient, value_and_grad
from pyautograd.numpy._bridge import on_arrays


def tracked(values=(1.0, 2.0)):
    return np.array(pa.tensor(values, dtype=pa.float64, requires_grad=True))


def test_the_package_does_not_load_the_dialect():
    names = "('pyautograd.numpy', 'pyautograd.derivatives', 'pyautograd._C.api.ndarray')"
    code = f"import sys, pyautograd; assert not [m for m in sys.modules if m.startswith({names})]"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_which_type_a_result_has():
    a, t = tracked(), pa.ones(2, dtype=pa.float64)
    assert not isinstance(a, pa.Tensor) and not hasattr(a, "backward")
    tensors = [a + t, t * a, a < t, pa.sin(a), pa.add(a, a), pa.stack([a, a]), pa.linalg.norm(a)]
    tensors += [pa.sum(input=a), t[np.array([0])], pa.vmap(np.sin)(a), pa.nn.functional.relu(a)]
    assert {type(each) for each in tensors} == {pa.Tensor}
    arrays = [np.sin(t), np.add(a, t), onp.sin(a), onp.ones(2) * a, onp.concatenate([a, a])]
    arrays += [onp.arctan(a), onp.float64(2) * a, np.add.reduce(a), np.sin(1.0)]
    assert {type(each) for each in arrays} == {np.ndarray}
    assert pa.as_tensor(np.asarray(t)) is t


def test_a_tensor_routine_keeps_views_and_identity():
    a = np.zeros((2, 2))
    assert on_arrays(pa.Tensor.add_)(a, 1) is a
    on_arrays(pa.diagonal)(a)[...] = 5
    assert a.tolist() == [[5, 1], [1, 5]]
    assert np.add(a, 1, out=a) is a


def assign_element(a):
    onp.zeros(2)[0] = a[0]


def assign_slice(a):
    onp.zeros(2)[:] = a


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: float(a[0]),
        lambda a: complex(a[0]),
        lambda a: a[0].item(),
        lambda a: a.tolist(),
        lambda a: math.exp(a[0]),
        lambda a: hash(a[0]),
        lambda a: onp.array([a[0], a[1]]),
        onp.asarray,
        memoryview,
        pickle.dumps,
        assign_element,
        assign_slice,
    ],
)
def test_a_derivative_is_never_dropped(convert):
    with pytest.raises((TypeError, ValueError)) as caught:
        convert(tracked())
    assert "stop_gradient" in f"{caught.value} {caught.value.__cause__}"
    convert(stop_gradient(tracked()))


def test_what_has_no_derivative_works():
    a = tracked()
    assert (a > 1).tolist() == [False, True] and a[0] and int(a[1]) == 2 and 2 in a
    assert (repr(a), str(a), f"{a[0]:.2f}", f"{a[0]}") == (
        "array([1., 2.])",
        "[1. 2.]",
        "1.00",
        "1.0",
    )
    assert (a == None).tolist() == [False, False]  # noqa: E711


def test_a_plain_array_saves_and_pickles():
    a, file = np.array([[1, 2], [3, 4]], "u2"), io.BytesIO()
    onp.save(file, a)
    file.seek(0)
    loaded = pickle.loads(pickle.dumps(a))
    assert onp.load(file).tolist() == loaded.tolist() == a.tolist()
    assert type(loaded) is np.ndarray and loaded.dtype == a.dtype
    assert type(np.array(["a"])) is onp.ndarray
    assert pickle.loads(pickle.dumps(np.sin)) is np.sin


def test_pandas():
    pd = pytest.importorskip("pandas")
    column, a = pd.Series([3.0, 4.0]), np.array([1.0, 2.0])
    assert type(column * a) is type(a * column) is pd.Series
    assert pd.DataFrame({"a": a})["a"].tolist() == [1, 2] and (column * a).tolist() == [3, 8]

    def f(x):
        return (column * x + x * column + x[pd.Series([1, 1])]).sum() + x[column > 3].sum()

    assert grad(f)(onp.ones(2)).tolist() == [6, 11]


def test_scipy():
    optimize = pytest.importorskip("scipy.optimize")
    fit = optimize.minimize(
        value_and_grad(lambda x: ((x - [1, 2]) ** 2).sum()), np.zeros(2), jac=True
    )
    onp.testing.assert_allclose(fit.x, [1, 2], atol=1e-6)


def test_a_cycle_through_an_array_is_collected():
    a = tracked()
    pa.as_tensor(a).owner, alive = a, weakref.ref(a)
    del a
    gc.collect()
    assert alive() is None


def test_gradients_have_the_structure_of_the_arguments():
    @dataclasses.dataclass(frozen=True)
    class Model:
        scale: float
        weights: dict

    def f(model, label, shift):
        return model.scale * (model.weights["w"] + shift).sum(), (label, shift * 2)

    arguments = Model(2.0, {"w": onp.ones(2)}), "fit", 1
    (value, aux), (model, shift) = value_and_grad(f, (0, 2), has_aux=True)(*arguments)
    assert (value, aux, model.scale, shift) == (8, ("fit", 2), 4, 4)
    assert type(value) is type(shift) is float and type(model.weights["w"]) is onp.ndarray


def test_gradients_nest():
    assert grad(grad(grad(np.sin)))(0.5) == pytest.approx(-math.cos(0.5))
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: x * stop_gradient(x))(3.0) == 3
    assert grad(lambda x: 1.0)(3.0) == 0


def test_matplotlib_plots_plain_arrays():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    x = np.array([0.0, 1.0, 2.0])
    (line,) = axes.plot(x, x * x)
    axes.scatter(x, x)
    axes.imshow(x[:, None] * x)
    assert line.get_xydata().tolist() == [[0, 0], [1, 1], [2, 4]]


def test_a_gradient_at_a_tracked_argument_keeps_its_history():
    x = tracked()
    slope = grad(lambda x: (x**3).sum())(x)
    assert pa.grad(slope.sum(), x)[0].tolist() == [6, 12]
