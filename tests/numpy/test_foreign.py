"""An operand that means more than its numbers is deferred to or refused, never reinterpreted."""

import operator  # noqa: F401  (the uses name it)
import subprocess
import sys
import typing

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.dispatch.export import export

ANSWER = object()
ONES = np.ones((2, 2))


class Quantity:
    """Like pint's: it answers NumPy and Python's operators itself, and can be stripped."""

    units = "m"

    def __array__(self, dtype=None, copy=None):
        return ONES

    def answer(self, *args, **kwargs):
        return ANSWER

    __array_ufunc__ = __array_function__ = __rmul__ = __radd__ = answer


class QuantityArray(np.ndarray):
    """Like astropy's: an ndarray with a unit."""

    unit = "m"
    __array_ufunc__ = __array_function__ = Quantity.answer


class Labelled:
    """Like xarray's: it answers ufuncs only, and its numbers can stand alone."""

    __array__ = Quantity.__array__
    __array_ufunc__ = Quantity.answer


class Tagged(np.ndarray):
    pass


def leaf():
    return pa.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=pa.float64, requires_grad=True)


FOREIGN = {
    "matrix": ONES.view(np.matrix),
    "masked": np.ma.array(ONES, mask=np.eye(2)),
    "quantity": Quantity(),
    "quantity-array": ONES.view(QuantityArray),
    "labelled": Labelled(),
    "sparse": sparse.csr_matrix(ONES),
    "uint64": np.full((2, 2), 2**63 + 1, np.uint64),
    "timedelta": np.timedelta64(2, "ns"),
}
if np.finfo(np.longdouble).bits > 64:
    FOREIGN |= {"longdouble": np.longdouble(2), "longdoubles": ONES.astype(np.longdouble)}

USES = [
    *(f"x {symbol} v" for symbol in ("*", "+", "-", "/", "**", "@")),
    *(f"v {symbol} x" for symbol in ("*", "+", "-", "/", "**", "@")),
    *("operator.imul(x.clone(), v)", "operator.setitem(x.clone(), ..., v)", "x.clone().copy_(v)"),
    *("pa.mul(x, v)", "pa.stack([x, v])", "pa.where(x > 1, x, v)", "x.clamp(min=v)"),
    *("x.clone().fill_(v)", "pa.full_like(x, v)", "x.masked_fill(x > 1, v)", "x[v]", "x[[v]]"),
    *("np.multiply(x, v)", "np.hypot(v, x)", "np.add(x, [v])", "np.add.outer(x, v)"),
    *("np.dot(x, v)", "np.where(x > 1, x, v)", "np.append(x, [[v]])", "np.array([x, v], like=x)"),
]


SPARSE_USES = ["x * v", "v * x", "x @ v", "v @ x", "v / x", "operator.imul(x.clone(), v)"]
SPARSE_USES += ["x + v", "v + x", "x - v", "v - x"]


@pytest.mark.parametrize("use", SPARSE_USES)
def test_a_sparse_matrix_keeps_scipys_meaning(use):
    found = eval(use, globals(), {"x": leaf(), "v": FOREIGN["sparse"]})
    names = {"x": leaf().numpy(force=True), "v": FOREIGN["sparse"]}
    expected = eval("x * v" if "imul" in use else use, names)
    if sparse.issparse(expected):
        found, expected = found.toarray(), expected.toarray()
    assert found.requires_grad
    np.testing.assert_allclose(found.detach(), expected)


@pytest.mark.parametrize(
    ("name", "use"),
    [
        (name, use)
        for name in FOREIGN
        for use in USES
        if name != "matrix" and not (name == "sparse" and use in SPARSE_USES)
    ],
)
def test_a_foreign_operand_answers_or_is_refused(name, use):
    value = FOREIGN[name]
    try:
        result = eval(use, globals(), {"x": leaf(), "v": value})
    except (TypeError, IndexError, RuntimeError, ValueError):
        return
    assert result is ANSWER


@pytest.mark.parametrize(
    "use", ["x * v", "v * x", "x ** v", "v ** x", "operator.imul(x, v)", "operator.ipow(x, v)"]
)
def test_a_matrix_is_refused_where_it_means_a_matrix_product(use):
    with pytest.raises(TypeError):
        eval(use, globals(), {"x": leaf() * 1, "v": FOREIGN["matrix"]})


@pytest.mark.parametrize(
    "use",
    [
        *(f"x {symbol} v" for symbol in "+-/@"),
        *(f"v {symbol} x" for symbol in "+-/@"),
        *("pa.mul(x, v)", "pa.matmul(x, v)", "pa.stack([x, v])", "pa.where(x > 1, x, v)"),
        *("x.clamp(min=v)", "x.clone().add_(v)", "x[v > 0]", "np.dot(v, x)", "np.multiply(x, v)"),
        *("np.hypot(v, x)", "np.matmul(v, x)", "np.linalg.solve(v, x)", "np.where(x > 1, x, v)"),
    ],
)
def test_a_matrix_is_its_numbers_elsewhere(use):
    values, x = np.array([[2.0, -1.0], [0.5, 3.0]]), leaf()
    got, want = (eval(use, globals(), {"x": x, "v": v}) for v in (values.view(np.matrix), values))
    assert pa.equal(got, want)
    assert pa.equal(*(pa.autograd.grad(y.sum(), x)[0] for y in (got, want)))


@pytest.mark.parametrize("name", ["quantity", "quantity-array", "labelled"])
def test_an_operand_with_its_own_protocols_gets_to_answer(name):
    x, value = leaf(), FOREIGN[name]
    assert np.add(x, value) is np.add(x, x, out=(value,)) is np.add.outer(x, value) is ANSWER
    if name != "labelled":
        assert np.concatenate([x, value]) is x * value is ANSWER
    with pytest.raises(TypeError, match="its own rules|has a unit"):
        x += value


@pytest.mark.parametrize("name", ["masked", "quantity", "quantity-array"])
@pytest.mark.parametrize("convert", [pa.tensor, pa.as_tensor, lambda v: pa.tensor([[v]])])
def test_no_conversion_drops_a_mask_or_a_unit(convert, name):
    with pytest.raises(TypeError, match="masked|has a unit"):
        convert(FOREIGN[name])


@pytest.mark.parametrize("name", ["matrix", "labelled"])
def test_an_explicit_conversion_takes_plain_numbers(name):
    assert pa.tensor(FOREIGN[name]).tolist() == pa.as_tensor(FOREIGN[name]).tolist() == [[1, 1]] * 2


def test_wide_unsigned_integers_never_turn_negative():
    wide = np.array([2**64 - 1], np.uint64)
    for data in (wide, [wide[0]], [wide]):
        with pytest.raises(OverflowError, match="does not fit in int64"):
            pa.tensor(data)
    for key in (wide, [wide[0]], [2**64 - 1]):
        with pytest.raises(IndexError, match="out of bounds"):
            leaf()[key]
    assert pa.tensor(wide, dtype=pa.float64).item() == 2.0**64
    assert np.add(pa.zeros(1), wide).tolist() == [2.0**64]


def test_plain_subclasses_and_pandas_columns_are_constants(tmp_path):
    mapped = np.memmap(tmp_path / "values", float, "w+", shape=2)
    mapped[:] = 3
    x = leaf()
    for value in (mapped, np.full(2, 3.0).view(Tagged)):
        assert (x * value).tolist() == (value * x).tolist() == [[3, 6], [9, 12]]
        assert np.dot(x, value).tolist() == [9, 21]
    for column in (pd.Series([3.0, 3.0]), pd.Index([3.0, 3.0]), pd.array([3.0, 3.0])):
        assert np.multiply(x, column).tolist() == [[3, 6], [9, 12]]
        assert np.dot(x, column).requires_grad


@pytest.mark.parametrize("make", [np.asarray, list, pa.tensor])
def test_a_uint8_index_is_a_mask_and_warns(make):
    x, key = pa.arange(3), make(np.array([1, 0, 1], np.uint8))
    with pytest.warns(UserWarning, match="uint8"):
        assert x[key].tolist() == [0, 2]
    with pytest.warns(UserWarning, match="uint8"):
        x[key] = 7
    assert x.tolist() == [7, 1, 7]


AS_TORCH = """
import numpy as np, scipy.optimize, pyautograd.compat
pyautograd.compat.install_as_torch()
import torch

t = torch.tensor([1.0, 2, 4, 8], dtype=torch.float64)
assert round(np.diff(t).std(), 4) == 1.2472
assert type(np.concatenate([t, t])) is type(np.zeros_like(t)) is np.ndarray
for result in (np.sqrt(2) * t, np.exp(t), np.zeros(2, like=t), np.asarray(t, like=t)):
    assert type(result) is torch.Tensor
assert np.dot(t, t.clone().requires_grad_()).requires_grad
assert torch.vmap(np.sum)(t[None]).tolist() == [15]

def loss(x):
    x = torch.tensor(x, requires_grad=True)
    value = (x - t).square().sum()
    value.backward()
    return value.item(), x.grad

assert np.allclose(scipy.optimize.minimize(loss, np.zeros(4), jac=True, method="L-BFGS-B").x, t)
np.copyto(t, 0)
np.cumsum(t, 0, None, t)
assert t._version == 2
"""


def test_as_torch_numpy_gives_ndarrays_for_untracked_tensors():
    result = subprocess.run([sys.executable, "-c", AS_TORCH], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_an_implicit_conversion_says_what_keeps_the_gradient():
    with pytest.raises(RuntimeError, match=r"float64 tensor of shape \(2, 2\).*np.stack") as caught:
        np.array([leaf(), leaf()])
    assert ".detach().numpy()" not in str(caught.value)


@pytest.mark.parametrize(
    "annotation",
    [Tensor, "pa.Tensor", "None|Tensor", "typing.Optional[pa.Tensor]", typing.Optional[Tensor]],  # noqa: UP045
)
def test_an_annotation_counts_however_it_is_spelled(annotation):
    def kind(x):
        return type(x)

    kind.__annotations__["x"] = annotation
    assert export(function=False)(kind)(ONES) is Tensor
