"""A tensor's place in the graph: requires_grad, grad, detach, data and retain_grad."""

import pytest

import pyautograd as pa
from pyautograd.autograd import Variable, grad
from tests._C.support import DoubleInPlace, TwoScales, assert_values, const, grid, interior, leaf


def test_requires_grad_spreads_to_floating_results():
    x = leaf()
    y = x + const()
    assert (x.is_leaf, x.grad_fn, x.grad, x.output_nr) == (True, None, None, 0)
    assert y.requires_grad and not y.is_leaf
    for constant in (const() * 2, x > 0, x.long(), pa.ones_like(x), x.new_zeros(1)):
        assert constant.is_leaf and not constant.requires_grad


def test_only_a_floating_leaf_can_change_requires_grad():
    x = const()
    assert x.requires_grad_() is x and x.requires_grad
    x.requires_grad = False
    assert not (x * 2).requires_grad
    assert interior().requires_grad_(True).grad_fn is not None
    with pytest.raises(RuntimeError, match="leaf"):
        interior().requires_grad_(False)
    with pytest.raises(RuntimeError, match="leaf"):
        interior().requires_grad = False
    with pytest.raises(RuntimeError, match="floating"):
        pa.tensor([1]).requires_grad_()
    with pytest.raises(RuntimeError, match="bool"):
        x.requires_grad = 1


def test_a_leaf_frozen_after_forward_gets_no_gradient():
    x = leaf(1)
    y = x * 2
    x.requires_grad = False
    y.backward()
    assert x.grad is None


def test_a_view_of_a_constant_can_become_a_leaf():
    x = grid(2, 2)[1].requires_grad_()
    (x[1:] * 3).backward()
    assert x.is_leaf
    assert_values(x.grad, [0, 3])


def test_grad_accumulates_in_place_unless_a_graph_is_made():
    x = leaf(3)
    (x * x).backward()
    first = x.grad
    (x * x).backward()
    assert x.grad is first and not first.requires_grad
    (x * x).backward(create_graph=True)
    assert x.grad is not first and x.grad.requires_grad
    assert (first.item(), x.grad.item()) == (12, 18)


def test_accumulating_bumps_the_version_of_grad():
    x, w = leaf(3), leaf(1)
    (x * x).backward()
    uses_grad = w * x.grad
    (x * x).backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        uses_grad.backward()


def test_grad_has_the_strides_of_its_leaf():
    x = grid(2, 3).T.requires_grad_()
    (x * grid(3, 2)).sum().backward()
    assert x.grad.stride() == x.stride()


def test_grad_can_be_assigned_and_cleared():
    x, buffer = leaf(1), const(10)
    x.grad = buffer
    (x * 2).backward()
    assert x.grad is buffer and buffer.item() == 12
    x.grad = None
    assert x.grad is None
    x.grad = buffer
    del x.grad
    assert x.grad is None


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda x: 1.0, TypeError),
        (lambda x: const(1), RuntimeError),
        (lambda x: const().float(), RuntimeError),
        (lambda x: x, RuntimeError),
    ],
    ids=["float", "shape", "dtype", "itself"],
)
def test_an_unfitting_grad_is_refused(make, kind):
    x = leaf()
    with pytest.raises(kind):
        x.grad = make(x)
    assert x.grad is None


def test_reading_the_grad_of_an_interior_tensor_warns():
    with pytest.warns(UserWarning, match="retain_grad"):
        assert interior().grad is None


def test_detach_shares_memory_and_version_but_no_history():
    x = interior(1)
    alias = x.detach()
    alias.add_(1)
    assert not alias.requires_grad and alias.grad_fn is None and not alias._is_view()
    assert x.item() == 2 and x._version == alias._version == 1


def test_a_detached_alias_starts_a_history_of_its_own():
    x, w = interior(2), leaf(3)
    history = x.grad_fn
    alias = x.detach().mul_(w)
    assert x.grad_fn is history
    assert_values(grad(alias, w)[0], [2])


def test_detach_in_place_leaves_earlier_graphs_whole():
    x = leaf(1)
    y = x * 2
    z = y * 3
    assert y.detach_() is y and y.is_leaf and not y.requires_grad
    assert_values(grad(z + y, x)[0], [6])
    with pytest.raises(RuntimeError, match="view"):
        interior()[1:].detach_()


def test_data_shares_memory_but_not_the_version():
    x = leaf(1)
    x.data.add_(1)
    assert x.item() == 2 and x._version == 0 and not x.data.requires_grad


def test_assigning_data_keeps_the_identity_and_may_change_shape_and_dtype():
    x, replacement = leaf(1), pa.ones(2, 2)
    earlier = x * 2
    x.data = replacement
    assert x.requires_grad and x.data_ptr() == replacement.data_ptr()
    (x * 3).sum().backward()
    assert x.grad.dtype == pa.float32 and earlier.item() == 2
    assert_values(x.grad, [[3, 3], [3, 3]])


def test_unfitting_data_is_refused():
    x = leaf(1)
    with pytest.raises(TypeError):
        x.data = [1.0]
    with pytest.raises(RuntimeError):
        x.data = pa.tensor([1])
    assert x.dtype == pa.float64


def test_retain_grad_keeps_and_accumulates_an_interior_gradient():
    x = leaf(1)
    y = x + 1
    assert not y.retains_grad
    y.retain_grad()
    y.retain_grad()
    x.retain_grad()
    assert y.retains_grad and not x.retains_grad
    for _ in range(2):
        (y * 3).backward()
    assert (y.grad.item(), x.grad.item()) == (6, 6)
    with pytest.raises(RuntimeError, match="require"):
        const().retain_grad()


@pytest.mark.parametrize(
    "change", [lambda y: y.mul_(2), DoubleInPlace.apply, lambda y: y[:].mul_(2)]
)
def test_retain_grad_follows_a_tensor_through_a_change(change):
    y = interior(1)
    y.retain_grad()
    change(y)
    (y * 5).backward()
    assert_values(y.grad, [5])


def test_retain_grad_follows_a_view_whose_base_changes():
    base = interior(1, 2)
    view = base[:1]
    view.retain_grad()
    base.mul_(2)
    (view * 5).backward()
    assert_values(view.grad, [5])


def test_output_nr_is_the_position_among_the_outputs():
    assert [y.output_nr for y in TwoScales.apply(leaf())] == [0, 1]
    assert [y.output_nr for y in leaf().unbind()] == [0, 1, 2]


def test_the_version_counts_writes_through_every_view():
    x = grid(2, 2)
    row = x[0]
    x.add_(1)
    row.zero_()
    x[1, 1] = 5
    x[[0]] = 5
    assert x._version == row._version == 4
    assert (x + 1)._version == x.clone()._version == 0


def test_base_is_the_root_of_a_chain_of_views():
    x = grid(2, 2)
    view = x.T[0][1:]
    assert view._is_view() and view._base is x
    assert not x._is_view() and x._base is None
    assert x[[0]]._base is None and x.clone()._base is None


@pytest.mark.parametrize("name", ["grad_fn", "is_leaf", "output_nr", "_version", "_base", "shape"])
def test_derived_attributes_are_read_only(name):
    with pytest.raises(AttributeError):
        setattr(leaf(), name, None)


def test_variable_makes_a_leaf_over_the_same_memory():
    source = interior()
    x = Variable(source, requires_grad=True)
    assert x.is_leaf and x.requires_grad and x.data_ptr() == source.data_ptr()
    assert isinstance(source, Variable) and not Variable(source).requires_grad


def test_tensor_copies_a_tensor_and_as_tensor_keeps_its_history():
    x = leaf(1)
    assert pa.as_tensor(x) is x
    assert_values(grad(pa.as_tensor(x, dtype=pa.float32), x)[0], [1])
    with pytest.warns(UserWarning, match="detach"):
        assert not pa.tensor(x).requires_grad


def test_stepping_through_data_leaves_aliases_under_one_version():
    x = leaf()
    alias = x.detach()
    x.data -= 1
    loss = (x * x).sum()
    alias.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    "mode",
    [
        pa.autograd.forward_ad.dual_level,
        pa.autograd.graph.save_on_cpu,
        pa.autograd.profiler.profile,
    ],
)
def test_grad_accumulates_in_place_whatever_mode_is_on(mode):
    x, buffer = leaf(1, 2), const(10, 20, 30)
    x.grad = part = buffer[1:]
    with mode():
        (x * x).sum().backward()
    assert x.grad is part
    assert_values(buffer, [10, 22, 34])


def test_a_detached_tensor_no_longer_retains_its_gradient():
    y = leaf(1) * 2
    y.retain_grad()
    z = y + 1
    y.detach_()
    z.backward()
    assert y.grad is None
