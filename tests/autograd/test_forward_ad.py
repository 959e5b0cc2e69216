"""Dual tensors, and the rules that a Function's jvp must keep."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import pyautograd
from pyautograd.autograd import Function
from pyautograd.autograd.forward_ad import dual_level, exit_dual_level, make_dual, unpack_dual
from pyautograd.testing import assert_close
from tests.func.helpers import NumpyExp, ScaleInPlace, sample

X, V = sample(3), sample(3, seed=1)


@pytest.fixture
def level():
    with dual_level():
        yield


def dual(requires_grad=False):
    return make_dual(X.clone().requires_grad_(requires_grad), V.clone())


def tangent(tensor):
    return unpack_dual(tensor).tangent


def custom(forward, jvp):
    members = {"forward": staticmethod(forward), "jvp": staticmethod(jvp)}
    return type("Custom", (Function,), members).apply


def test_tangents_end_with_their_level():
    with dual_level():
        y = dual(requires_grad=True).exp()
        kept = weakref.ref(tangent(y))
    assert kept() is None
    with dual_level():
        assert tangent(y) is None and tangent(y * y) is None


def test_a_level_must_be_open_and_cannot_nest():
    for call in (dual, exit_dual_level):
        with pytest.raises(RuntimeError, match="no forward AD level"):
            call()
    with dual_level():
        with pytest.raises(RuntimeError, match="Nested"), dual_level():
            pass
        with pytest.raises(RuntimeError, match="level 1 does not exist"):
            make_dual(X, V, level=1)
        assert_close(tangent(dual()), V)


def test_levels_are_per_thread(level):
    def elsewhere(x):
        with dual_level():
            return tangent(x * make_dual(X, 2 * V))

    x = dual()
    with ThreadPoolExecutor(1) as pool:
        assert_close(pool.submit(elsewhere, x).result(), 2 * X * V)
    assert_close(tangent(x), V)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        (lambda: (X, V[:2]), RuntimeError, "size of its primal"),
        (lambda: (X.long(), V), ValueError, "floating point"),
        (lambda: (X, V.long()), ValueError, "floating point"),
        (lambda: (X, 1j * V), RuntimeError, "complex tangent"),
        (lambda: (X, 1.0), TypeError, "tangent"),
        (lambda: (dual(), V), RuntimeError, "primal .* same level"),
        (lambda: (X, dual()), RuntimeError, "tangent .* same level"),
    ],
)
def test_make_dual_refuses(level, arguments, kind, message):
    with pytest.raises(kind, match=message):
        make_dual(*arguments())


def test_a_dual_shares_the_memory_that_it_was_made_from(level):
    x, v = X.clone(), V.clone()
    made = make_dual(x, v)
    made *= made
    assert tangent(made) is v and tangent(x) is None
    assert_close((x, v), (X * X, 2 * X * V))


def test_a_tangent_takes_the_dtype_and_layout_of_its_primal(level):
    made = make_dual(sample(2, 3), sample(3, 2).t().float())
    flat = made.view(-1)
    tangent(made).zero_()
    assert_close(tangent(flat), pyautograd.zeros_like(flat))


def test_writing_into_a_view_gives_its_base_and_siblings_a_tangent(level):
    base = X.new_zeros(2, 3)
    column = base[:, 1]
    base[1] = dual()
    assert_close(tangent(base), pyautograd.stack([0 * V, V]))
    assert_close(tangent(column), pyautograd.stack([0 * V[1], V[1]]))


def test_results_own_their_tangents(level):
    x = dual()
    for result in (x + 1, x.clone(), custom(lambda ctx, x: x + 1, lambda ctx, t: t)(x)):
        result.mul_(2)
    assert_close(tangent(x), V)


def test_what_stops_a_tangent(level):
    x = dual()
    with pyautograd.no_grad():
        assert_close(tangent(2 * x), 2 * V)
    with pyautograd.inference_mode():
        inferred = 2 * x
    assert [tangent(y) for y in (inferred, x.detach(), x.data, x.long())] == [None] * 4
    with pytest.raises(RuntimeError, match="detach"):
        x.numpy()
    with pytest.raises(NotImplementedError, match="out="):
        pyautograd.sin(x, out=X.clone())


def test_forward_over_reverse_accumulates(level):
    leaf = X.clone().requires_grad_()
    x = make_dual(leaf, V)
    for _ in range(2):
        NumpyExp.apply(x).sum().backward()
    assert_close(tangent(leaf.grad), 2 * X.exp() * V)


def test_a_cycle_through_a_tangent_is_collected(level):
    x = dual()
    tangent(x).owner = x
    kept = weakref.ref(x)
    del x
    gc.collect()
    assert kept() is None


@pytest.mark.parametrize("materialize", [True, False])
def test_what_jvp_is_given(level, materialize):
    seen = []

    def forward(ctx, a, number, b, index):
        ctx.set_materialize_grads(materialize)
        ctx.save_for_backward(a)
        ctx.save_for_forward(b, None)
        return a * b, "text", index + 1

    def jvp(ctx, *tangents):
        seen.append((tangents, ctx.saved_tensors))
        return tangents[0] * ctx.saved_tensors[0], None, None

    apply, index = custom(forward, jvp), pyautograd.arange(3)
    apply(X, 2, X, index)
    product, text, _ = apply(dual(), 2, X, index)
    assert_close(seen, [((V, None, 0 * X if materialize else None, None), (X, None))])
    assert_close(tangent(product), V * X)
    assert text == "text"


def test_jvp_runs_after_the_outputs_have_their_history(level):
    x = X.clone().requires_grad_()
    tangent(NumpyExp.apply(make_dual(x, V))).sum().backward()
    assert_close(x.grad, X.exp() * V)


def doubled_in_place(ctx, x, *others):
    ctx.mark_dirty(x)
    return x.mul_(2)


def test_a_dirty_view_changes_the_tangent_of_its_base(level):
    base = dual()
    ScaleInPlace.apply(base[1:], 2.0)
    assert_close(tangent(base), V * pyautograd.tensor([1, 2, 2]))
    plain = X.clone()
    custom(doubled_in_place, lambda ctx, own, other: own.add_(other))(plain[1:], dual()[1:])
    assert_close(tangent(plain), V * pyautograd.tensor([0, 1, 1]))


def test_the_tangent_of_a_returned_view_follows_its_base(level):
    x = dual()
    view = custom(lambda ctx, x: x[1:], lambda ctx, t: t[1:])(x)
    x.mul_(2)
    assert_close(tangent(view), 2 * V[1:])


def non_differentiable(ctx, x):
    y = 2 * x
    ctx.mark_non_differentiable(y)
    return y


double = lambda ctx, x: 2 * x
BAD_RULES = {
    "missing": (double, Function.jvp, NotImplementedError, "jvp function for Custom"),
    "count": (double, lambda ctx, t: (t, t), RuntimeError, "Custom.jvp .*expected 1, got 2"),
    "type": (double, lambda ctx, t: 2.0, RuntimeError, "Custom.jvp .*position 0, float"),
    "shape": (double, lambda ctx, t: t[1:], RuntimeError, "Custom.jvp .*position 0"),
    "complex": (double, lambda ctx, t: 1j * t, RuntimeError, "Custom.jvp .*position 0"),
    "non-tensor": (lambda ctx, x: (2 * x, 2), lambda ctx, t: (t, t), RuntimeError, "position 1"),
    "non-differentiable": (non_differentiable, double, RuntimeError, "non-differentiable"),
    "dirty-replaced": (doubled_in_place, double, RuntimeError, "output 0.*in-place"),
    "dirty-unchanged": (doubled_in_place, lambda ctx, t: t, RuntimeError, "output 0.*in-place"),
    "view": (lambda ctx, x: x[:], double, RuntimeError, "view of argument 0"),
    "raises": (double, lambda ctx, t: 1 / 0, ZeroDivisionError, None),
}


@pytest.mark.parametrize(("forward", "jvp", "kind", "message"), BAD_RULES.values(), ids=BAD_RULES)
def test_a_bad_jvp_is_refused_and_the_modes_come_back(level, forward, jvp, kind, message):
    with pytest.raises(kind, match=message):
        custom(forward, jvp)(dual())
    y = 2 * dual(requires_grad=True)
    assert y.requires_grad
    assert_close(tangent(y), 2 * V)
