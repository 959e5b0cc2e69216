"""Each way to misuse a Function: the exception, what it names, and the state it leaves."""

import re

import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from pyautograd.autograd.forward_ad import dual_level, make_dual, unpack_dual
from pyautograd.autograd.function import once_differentiable
from tests._C.support import assert_values, const, function, interior, leaf

NAME = "Faulty"
# Faults sit at position 2 and no size is 2, so the digit can only be the position.
POSITION = r"\b2\b"
MARKED = "argument 0 of mark_dirty"


def double(ctx, *args):
    return args[-1] * 2


def dual():
    return make_dual(const(), const())


def forward_does(action, *, last=interior):
    """Apply a Function whose forward is action(ctx, x), with x as its third argument."""
    return lambda: function(NAME, forward=lambda ctx, a, b, x: action(ctx, x)).apply(
        leaf(), None, last()
    )


def backward_returns(make_result, *, last=leaf):
    f = function(NAME, forward=lambda ctx, x, *_: x * 2, backward=lambda ctx, g: make_result(g))
    return lambda: f.apply(leaf(), leaf(), last()).sum().backward()


def jvp_returns(make_result, *, third=lambda ctx, x: x * 2):
    f = function(
        NAME,
        forward=lambda ctx, a, b, x: (x + 1, x + 2, third(ctx, x)),
        jvp=lambda ctx, a, b, t: make_result(t),
    )
    return lambda: f.apply(None, None, dual())


def dirty(ctx, x):
    ctx.mark_dirty(x)
    return x


def marked(ctx, x):
    y = x * 0
    ctx.mark_non_differentiable(y)
    return y


def both_names():
    f = function(NAME, forward=double, backward=lambda ctx, g: g, vjp=lambda ctx, g: g)
    f.apply(leaf(1)).backward()


def input_returned_and_saved():
    function(
        NAME,
        forward=lambda a, b, x: (a * 1, b * 1, x),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(None, None, inputs[2]),
    ).apply(leaf(), leaf(), leaf())


def differentiated_twice(seed, through):
    def run():
        x = leaf(1)
        y = function(NAME, forward=double, backward=once_differentiable(double)).apply(x)
        (slope,) = grad(y + x**3, x, seed(1), create_graph=True)
        through(slope, x)

    return run


FAULTS = {
    "backward-and-vjp": (both_names, RuntimeError, "backward", "vjp"),
    "no-forward": (lambda: function(NAME).apply(leaf()), NotImplementedError, "forward"),
    "no-backward": (
        lambda: function(NAME, forward=double).apply(leaf(1)).backward(),
        NotImplementedError,
        "backward",
    ),
    "no-jvp": (lambda: function(NAME, forward=double).apply(dual()), NotImplementedError, "jvp"),
    **{
        f"once-differentiable-{seed.__name__}-{how}": (
            differentiated_twice(seed, through),
            RuntimeError,
            "once_differentiable",
        )
        for seed in (const, leaf)
        for how, through in {"grad": grad, "backward": lambda y, x: y.backward()}.items()
    },
    "input-returned-and-saved": (input_returned_and_saved, RuntimeError, POSITION, "view"),
    "dirty-leaf": (forward_does(dirty, last=leaf), RuntimeError, MARKED, "leaf", "in-place"),
    "dirty-view-of-leaf": (forward_does(dirty, last=lambda: leaf()[:]), RuntimeError, "leaf"),
    "dirty-not-returned": (
        forward_does(lambda ctx, x: dirty(ctx, x) * 2),
        RuntimeError,
        MARKED,
    ),
    "dirty-view-among-outputs": (
        forward_does(lambda ctx, x: (x * 2, x * 3, dirty(ctx, x)), last=lambda: interior()[:]),
        RuntimeError,
        MARKED,
        "view",
    ),
    "dirty-non-tensor": (
        forward_does(lambda ctx, x: ctx.mark_dirty(x, x, "text") or x),
        RuntimeError,
        POSITION,
        "str",
    ),
    "non-differentiable-non-tensor": (
        forward_does(lambda ctx, x: ctx.mark_non_differentiable(x, x, "text") or x),
        RuntimeError,
        POSITION,
        "str",
    ),
    "saved-non-tensor": (
        forward_does(lambda ctx, x: ctx.save_for_backward(x, None, "text") or x * 2),
        TypeError,
        POSITION,
        "str",
    ),
    "materialize-non-bool": (
        forward_does(lambda ctx, x: ctx.set_materialize_grads(1) or x * 2),
        TypeError,
        "bool",
    ),
    "too-few-gradients": (backward_returns(lambda g: g), RuntimeError, r"\b1\b", r"\b3\b"),
    "too-many-gradients": (backward_returns(lambda g: (g,) * 4), RuntimeError, r"\b4\b", r"\b3\b"),
    "gradient-is-a-float": (
        backward_returns(lambda g: (g, g, 1.0)),
        RuntimeError,
        POSITION,
        "float",
    ),
    "gradient-is-an-ndarray": (
        backward_returns(lambda g: (g, g, g.numpy())),
        RuntimeError,
        POSITION,
        "ndarray",
    ),
    "gradient-for-non-tensor": (
        backward_returns(lambda g: (g, g, g), last=str),
        RuntimeError,
        POSITION,
    ),
    "gradient-of-wrong-shape": (
        backward_returns(lambda g: (g, g, pa.ones(7))),
        RuntimeError,
        POSITION,
        r"\b7\b",
        r"\b3\b",
    ),
    "gradient-that-would-need-expanding": (
        backward_returns(lambda g: (g, g, g.sum())),
        RuntimeError,
        POSITION,
        "shape",
    ),
    "complex-gradient-for-real": (
        backward_returns(lambda g: (g, g, g * 1j)),
        RuntimeError,
        POSITION,
        "complex",
    ),
    "too-few-tangents": (jvp_returns(lambda t: t), RuntimeError, r"\b1\b", r"\b3\b"),
    "too-many-tangents": (
        jvp_returns(lambda t: (t * 1, t * 1, t * 1, None)),
        RuntimeError,
        r"\b4\b",
        r"\b3\b",
    ),
    "tangent-is-a-float": (jvp_returns(lambda t: (t * 1, t * 1, 1.0)), RuntimeError, POSITION),
    "tangent-of-wrong-shape": (
        jvp_returns(lambda t: (t * 1, t * 1, const(*range(7)))),
        RuntimeError,
        POSITION,
        r"\b7\b",
    ),
    **{
        f"tangent-{case}": (
            jvp_returns(lambda t: (t * 1, t * 1, t * 1), third=third),
            RuntimeError,
            POSITION,
            word,
        )
        for case, third, word in [
            ("for-non-tensor", lambda ctx, x: "text", "None"),
            ("for-non-differentiable", marked, "None"),
            ("of-dirty-not-in-place", dirty, "in.?place"),
            ("of-view-not-a-view", lambda ctx, x: x[:], "view"),
            ("of-returned-input-not-a-view", lambda ctx, x: x, "view"),
        ]
    },
    "tangent-of-dirty-unchanged": (
        jvp_returns(lambda t: (t * 1, t * 1, t), third=dirty),
        RuntimeError,
        POSITION,
        "in.?place",
    ),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_the_error_names_the_function_and_the_position(fault):
    run, kind, *details = fault
    with dual_level(), pytest.raises(kind) as error:
        run()
    assert error.type is kind
    for detail in (NAME, *details):
        assert re.search(detail, str(error.value)), f"{detail} is missing from: {error.value}"


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_modes_hook_blocks_and_dual_levels_survive_the_error(fault):
    run, kind, *_ = fault
    packed = []
    hooks = pa.autograd.graph.saved_tensors_hooks(lambda t: packed.append(t) or t, lambda t: t)
    with dual_level():
        earlier = make_dual(const(1), const(5))
        with hooks:
            with pytest.raises(kind):
                run()
            packed.clear()
            assert leaf().exp().requires_grad
        leaf().exp()
        assert len(packed) == 1
        assert_values(unpack_dual(earlier * 2).tangent, [10])


def test_a_refused_function_has_run_so_the_version_is_bumped():
    x = leaf(1)
    earlier = x * x
    f = function(forward=lambda ctx, x: dirty(ctx, x))
    with pytest.raises(RuntimeError, match="leaf"):
        f.apply(x)
    assert x.is_leaf and x.requires_grad
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        earlier.backward()
