"""Views and in-place changes, in both modes and at second order."""

import operator

import numpy as np
import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from pyautograd.autograd.forward_ad import dual_level, make_dual, unpack_dual
from tests._C.support import DoubleInPlace, assert_values, const, grid, interior, leaf

VIEWS = {
    "whole": lambda t: t,
    "row": lambda t: t[1],
    "element": lambda t: t[1, 2],
    "stepped": lambda t: t[::2, 1:],
    "new-axis": lambda t: t[None, ..., 1],
    "empty": lambda t: t[1:1],
    "transposed": lambda t: t.T[1:3],
    "diagonal": lambda t: t.diagonal(1),
    "narrowed": lambda t: t.narrow(1, 1, 2).unsqueeze(0).permute(2, 0, 1).squeeze(1),
    "reshaped": lambda t: t.view(3, 2, 2)[:, 1],
    "expanded-then-selected": lambda t: t.expand(2, 3, 4)[1],
    "windows": lambda t: t.unfold(1, 2, 2),
    "one-overlapping-window": lambda t: t.unfold(1, 3, 1)[:, 1],
}
WRITES = {
    "mul": lambda view, w: view.mul_(w),
    "addition": lambda view, w: operator.iadd(view, w * w),
    "tanh": lambda view, w: view.tanh_(),
    "copy": lambda view, w: view.copy_(w),
    "fill": lambda view, w: view.fill_(w),
    "zero": lambda view, w: view.zero_(),
    "assignment": lambda view, w: view.__setitem__(..., w),
    "masked-assignment": lambda view, w: view.__setitem__(view > 0.55, w),
    "function": lambda view, w: DoubleInPlace.apply(view),
}
BASES = {
    "dense": lambda x: x[:12].view(3, 4).clone(),
    "column-major": lambda x: x[:12].view(4, 3).T.clone(),
    "constant": lambda x: grid(3, 4) / 10,
}
POINT = np.linspace(0.1, 1.3, 13)
DIRECTION = np.cos(np.arange(13.0))


def central_difference(f):
    return (f(POINT + 1e-6 * DIRECTION) - f(POINT - 1e-6 * DIRECTION)) / 2e-6


@pytest.mark.parametrize("make_base", BASES.values(), ids=BASES)
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_through_any_view_reaches_every_alias(write, make_base):
    for name, take_view in VIEWS.items():

        def loss(x, take_view=take_view):
            base = make_base(x)
            sibling, view = base[1:, 1:], take_view(base)
            write(view, x[12])
            return (base * grid(3, 4)).sin().sum() + (sibling**2).sum() + x[0] ** 2 * view.sum()

        def gradient(point, loss=loss):
            x = leaf(*point)
            return grad(loss(x), x)[0].numpy()

        slope = central_difference(lambda point, loss=loss: loss(const(*point)).item())
        curvature = central_difference(gradient)
        x, direction = leaf(*POINT), const(*DIRECTION)
        (first,) = grad(loss(x), x, create_graph=True)
        with dual_level():
            tangent = unpack_dual(loss(make_dual(x, direction))).tangent
            over_reverse = unpack_dual(grad(loss(make_dual(x, direction)), x)[0]).tangent
        for result, expected in [
            (first @ direction, slope),
            (tangent, slope),
            (grad(first @ direction, x)[0], curvature),
            (over_reverse, curvature),
            (grad(tangent, x)[0], curvature),
        ]:
            np.testing.assert_allclose(result.tolist(), expected, 1e-5, 1e-5, err_msg=name)


def test_a_view_follows_a_change_of_its_base():
    x = leaf(1, 2)
    base = x.clone()
    view = base[1:]
    before, earlier = view.grad_fn, view + 0
    base.mul_(3)
    assert view.grad_fn is not before and view.grad_fn is view.grad_fn
    assert_values(grad(view * 10 + earlier, x)[0], [0, 31])


def test_a_view_of_a_constant_joins_the_graph_with_its_base():
    x, base = leaf(1, 2), const(0, 0)
    view = base[1:]
    base.add_(x)
    assert view.requires_grad and not view.is_leaf
    assert_values(grad(view, x)[0], [0, 1])


def test_a_view_of_a_leaf_survives_an_optimiser_step():
    x = leaf(1, 2)
    view = x[1:]
    with pa.no_grad():
        x.add_(1)
    assert_values(grad(view * view, x)[0], [0, 6])


def test_an_expanded_view_follows_a_change_of_its_base():
    x = leaf(1, 2, 3)
    base = x.clone()
    repeated, windows = base.expand(4, 3), base.unfold(0, 2, 1)
    base.mul_(2)
    assert_values(grad(repeated.sum() + 10 * windows.sum(), x)[0], [28, 48, 28])


def test_as_strided_counts_from_the_start_of_the_memory():
    x = leaf(0, 1, 2, 3, 4)
    windows = x[1:].as_strided((2, 2), (1, 1), 2)
    assert_values(windows, [[2, 3], [3, 4]])
    assert_values(grad(windows.sum(), x)[0], [0, 0, 1, 2, 1])


def test_writes_through_the_parts_of_a_complex_tensor():
    z, w = pa.tensor([1 + 2j], dtype=pa.complex128, requires_grad=True), leaf(3)
    base = z.clone()
    real = base.real
    base.imag.mul_(w)
    pa.view_as_real(base)[:, 0].mul_(5)
    assert_values(base, [5 + 6j])
    for result, expected in zip(grad(real + base.imag, (z, w)), ([5 + 3j], [2]), strict=True):
        assert_values(result, expected)


@pytest.mark.parametrize(
    ("write", "values", "gradient"),
    [
        (lambda y: y.mul_(y), [1, 4, 9], [2, 4, 6]),
        (lambda y: y.add_(y), [2, 4, 6], [2, 2, 2]),
        (lambda y: y.mul_(y[0]), [1, 2, 3], [7, 1, 1]),
        (lambda y: y[1:].add_(y[:-1]), [1, 3, 5], [2, 2, 1]),
        (lambda y: y.__setitem__(slice(1, None), y[:-1]), [1, 1, 2], [2, 1, 0]),
        (lambda y: y.__setitem__([2, 0, 1], y), [2, 3, 1], [1, 1, 1]),
    ],
    ids=["square", "double", "own-element", "shifted-sum", "shifted-copy", "permutation"],
)
def test_an_operand_that_overlaps_the_target_is_read_before_the_write(write, values, gradient):
    x = leaf(1, 2, 3)
    y = x.clone()
    write(y)
    assert_values(y, values)
    assert_values(grad(y.sum(), x)[0], gradient)


def test_of_repeated_assignments_only_the_one_that_stays_gets_a_gradient():
    values, target = leaf(1, 2, 3), const(0, 0)
    target[[0, 1, 0]] = values
    assert_values(target, [3, 2])
    assert_values(grad(target.sum(), values)[0], [0, 1, 1])


def test_a_recurrence_can_fill_a_buffer():
    rate, out = leaf(2), pa.zeros(5, dtype=pa.float64)
    out[0] = 1
    for i in range(1, 5):
        out[i] = out[i - 1].clone() * rate[0]
    assert_values(out, [1, 2, 4, 8, 16])
    assert_values(grad(out.sum(), rate)[0], [1 + 4 + 12 + 32])


def test_shapes_can_change_in_place():
    x = grid(2, 3).requires_grad_()
    y = x.clone()
    row = y[0]
    assert y.t_().unsqueeze_(0) is y and y.shape == (1, 3, 2)
    y.squeeze_(0)[1].mul_(10)
    assert_values(row, [0, 10, 2])
    assert_values(grad((y * grid(3, 2)).sum() + row.sum(), x)[0], [[1, 30, 5], [1, 30, 5]])


@pytest.mark.parametrize("take", [lambda x: x, lambda x: x[1:], lambda x: x[1:][0]])
def test_a_leaf_cannot_be_changed_while_recording(take):
    with pytest.raises(RuntimeError, match=r"(?is)(?=.*leaf)(?=.*in-place)"):
        take(leaf()).mul_(2)


def test_reshape_is_a_view_only_where_it_can_be():
    x = grid(2, 3)
    assert x.reshape(6)._base is x and x.T.reshape(3, 1, 2)._base is x
    x.T.reshape(6).zero_()
    assert x.sum().item() == 15


def test_an_integer_target_takes_no_history():
    target = pa.tensor([0, 0, 0])
    target.copy_(interior())
    target[0] = interior()[2]
    assert target.tolist() == [3, 2, 3] and not target.requires_grad
