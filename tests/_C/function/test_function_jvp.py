"""Forward mode through a Function."""

import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from pyautograd.autograd.forward_ad import dual_level, make_dual, unpack_dual
from tests._C.support import (
    DoubleInPlace,
    Exp,
    Identity,
    Square,
    TwoScales,
    assert_values,
    boom,
    const,
    function,
    leaf,
)


@pytest.fixture(autouse=True)
def inside_a_dual_level(modes_are_left_as_found):
    with dual_level():
        yield


def tangent_of(tensor):
    return unpack_dual(tensor).tangent


@pytest.mark.parametrize("make", [const, leaf])
@pytest.mark.parametrize("enabled", [True, False])
def test_both_styles_give_tangents_with_or_without_recording(make, enabled):
    with pa.set_grad_enabled(enabled):
        assert_values(tangent_of(Square.apply(make_dual(make(3), const(5)))), [30])
        assert_values(tangent_of(Exp.apply(make_dual(make(0), const(5)))), [5])


def test_jvp_is_not_called_without_a_tangent():
    assert tangent_of(function(forward=lambda ctx, x: x * 2, jvp=boom).apply(leaf())) is None


def test_each_output_gets_its_own_tangent():
    outputs = TwoScales.apply(make_dual(const(1), const(1)))
    assert [tangent_of(y).item() for y in outputs] == [2, 3]


@pytest.mark.parametrize(("f", "expected"), [(Square, 2), (Exp, 1)])
def test_a_tangent_can_be_differentiated_in_reverse(f, expected):
    x = leaf(0)
    assert_values(grad(tangent_of(f.apply(make_dual(x, const(1)))), x)[0], [expected])


@pytest.mark.parametrize(("f", "expected"), [(Square, 2), (Exp, 1)])
def test_a_gradient_carries_the_tangents_of_what_was_saved(f, expected):
    x = make_dual(leaf(0), const(1))
    assert_values(tangent_of(grad(f.apply(x), x)[0]), [expected])


@pytest.mark.parametrize("materialize", [True, False])
def test_jvp_gets_one_value_for_each_argument(materialize):
    seen = []

    def forward(ctx, x, *rest):
        ctx.set_materialize_grads(materialize)
        return x * 2

    def jvp(ctx, tangent, *rest):
        seen.extend(rest)
        return tangent * 2

    dual = make_dual(const(1), const(1))
    function(forward=forward, jvp=jvp).apply(dual, "text", pa.ones(2), pa.tensor([1]))
    text, missing, integer = seen
    assert text is None and integer is None
    if materialize:
        assert missing.tolist() == [0, 0] and missing.dtype == pa.float32
    else:
        assert missing is None


def test_each_mode_sees_what_was_saved_for_it():
    def forward(ctx, x):
        ctx.save_for_backward(const(10))
        ctx.save_for_forward(const(20), None)
        return x * 1

    def scale(ctx, value):
        return value * ctx.saved_tensors[0]

    x = leaf(1)
    y = function(forward=forward, backward=scale, jvp=scale).apply(make_dual(x, const(1)))
    assert_values(tangent_of(y), [20])
    assert_values(grad(y, x)[0], [10])


def test_outputs_that_are_not_differentiable_get_none():
    def forward(ctx, x):
        marked = x * 0
        ctx.mark_non_differentiable(marked)
        return "text", marked, x * 2, x.long()

    f = function(forward=forward, jvp=lambda ctx, t: (None, None, t * 2, None))
    _, marked, y, integer = f.apply(make_dual(const(1), const(4)))
    assert tangent_of(marked) is None and tangent_of(integer) is None
    assert_values(tangent_of(y), [8])


def test_a_dirty_input_keeps_its_tangent_object():
    x = make_dual(const(1, 2), const(3, 4))
    before = tangent_of(x)
    assert DoubleInPlace.apply(x) is x
    assert tangent_of(x) is before
    assert_values(before, [6, 8])


def test_a_dirty_view_updates_the_tangent_of_its_base():
    base = make_dual(const(1, 2), const(3, 4)).clone()
    DoubleInPlace.apply(base[1:])
    assert_values(tangent_of(base), [3, 8])


def test_a_dirty_input_without_a_tangent_gets_one_and_so_does_its_base():
    def forward(ctx, target, x):
        ctx.mark_dirty(target)
        return target.add_(x)

    base = const(0, 0, 0)
    view = base[1:]
    f = function(forward=forward, jvp=lambda ctx, target, t: target.add_(t))
    f.apply(view, make_dual(const(1, 2), const(3, 4)))
    assert_values(tangent_of(view), [3, 4])
    assert_values(tangent_of(base), [0, 3, 4])


@pytest.mark.parametrize(
    "f", [Identity, function(forward=lambda ctx, x: x[:], jvp=lambda ctx, t: t[:])]
)
def test_the_tangent_of_a_view_is_a_view_of_the_tangent(f):
    x = make_dual(const(1, 2), const(3, 4))
    y = f.apply(x)
    x.mul_(2)
    assert_values(tangent_of(y), [6, 8])
