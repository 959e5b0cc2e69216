"""What a Function's backward receives, and what is done with its results."""

import traceback

import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from tests._C.support import Boom, Square, assert_values, boom, const, function, leaf


def gradients_received(prepare):
    """Differentiate only the first of five outputs, and return what arrives for the rest."""
    seen = []

    def forward(ctx, x):
        marked = x * 0
        ctx.mark_non_differentiable(marked)
        prepare(ctx)
        return x * 2, pa.ones(2, 4, dtype=pa.float32), "text", marked, x.long()

    def backward(ctx, first, *rest):
        seen.extend(rest)
        return first * 2

    function(forward=forward, backward=backward).apply(leaf())[0].sum().backward()
    return seen


def test_missing_gradients_are_zeros_like_their_outputs():
    unused, text, marked, integer = gradients_received(lambda ctx: None)
    assert_values(unused, [[0] * 4] * 2)
    assert_values(marked, [0] * 3)
    assert_values(integer, [0] * 3)
    assert (unused.dtype, marked.dtype, integer.dtype) == (pa.float32, pa.float64, pa.int64)
    assert text is None


def test_materializing_can_be_turned_off():
    assert gradients_received(lambda ctx: ctx.set_materialize_grads(False)) == [None] * 4


def test_materializing_can_be_turned_off_for_non_differentiable_outputs_alone():
    unused, *rest = gradients_received(
        lambda ctx: setattr(ctx, "_materialize_non_diff_grads", False)
    )
    assert_values(unused, [[0] * 4] * 2)
    assert rest == [None] * 3


@pytest.mark.parametrize("materialize", [True, False])
def test_backward_runs_even_if_no_gradient_arrives(materialize):
    seen = []

    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        return x * 2

    blocker = function(forward=lambda ctx, x: x * 1, backward=lambda ctx, g: None)
    watched = function(forward=forward, backward=lambda ctx, g: seen.append(g))
    x = leaf(1)
    blocker.apply(watched.apply(x).sin()).backward()
    assert [g if g is None else g.tolist() for g in seen] == [[0] if materialize else None]
    assert x.grad is None


def returning(make_result, *inputs):
    """The gradient that the first input ends up with when backward returns make_result()."""
    f = function(forward=lambda ctx, *args: const(1), backward=lambda ctx, g: make_result())
    return grad(f.apply(*inputs), inputs[0])[0]


def test_extra_trailing_nones_are_dropped():
    assert_values(returning(lambda: (const(4), None, None), leaf(1)), [4])


def test_a_gradient_for_a_constant_tensor_is_ignored():
    assert_values(returning(lambda: (const(4), const(5)), leaf(1), const(1)), [4])


@pytest.mark.parametrize(
    ("input_shape", "grad_shape", "total"),
    [
        ((), (2, 3), 6),
        ((3,), (2, 3), 2),
        ((2, 1), (2, 3), 3),
        ((1, 3), (4, 2, 3), 8),
        ((1,), (0,), 0),
    ],
)
def test_a_gradient_is_summed_down_to_its_input(input_shape, grad_shape, total):
    x = pa.ones(input_shape, requires_grad=True)
    assert_values(returning(lambda: pa.ones(grad_shape), x), pa.full(input_shape, total).tolist())


@pytest.mark.parametrize(
    ("input_dtype", "grad_dtype"),
    [
        (pa.float32, pa.float64),
        (pa.float64, pa.float16),
        (pa.complex64, pa.complex128),
        (pa.complex128, pa.float64),
    ],
    ids=str,
)
def test_a_gradient_is_cast_to_its_input(input_dtype, grad_dtype):
    x = pa.ones(2, dtype=input_dtype, requires_grad=True)
    result = returning(lambda: pa.ones(2, dtype=grad_dtype), x)
    assert result.dtype == input_dtype
    assert_values(result, [1, 1])


@pytest.mark.parametrize("create_graph", [False, True])
def test_backward_records_only_under_create_graph(create_graph):
    seen = []
    f = function(
        forward=lambda ctx, x: x * 2, backward=lambda ctx, g: seen.append(pa.is_grad_enabled()) or g
    )
    x = leaf(1)
    y = f.apply(x)
    with pa.set_grad_enabled(not create_graph):
        grad(y, x, create_graph=create_graph)
        assert pa.is_grad_enabled() is not create_graph
    assert seen == [create_graph]


def test_a_mode_left_changed_by_one_backward_does_not_reach_the_next_node():
    def backward(ctx, g):
        pa.set_grad_enabled(False)
        return g

    x = leaf(3)
    y = function(forward=lambda ctx, x: x * 1, backward=backward).apply(x * x)
    (slope,) = grad(y, x, create_graph=True)
    assert pa.is_grad_enabled()
    assert_values(grad(slope, x)[0], [2])


def test_a_gradient_that_backward_keeps_is_not_overwritten():
    kept = []
    f = function(forward=lambda ctx, x: x * 1, backward=lambda ctx, g: kept.append(g) or g)
    x = leaf(1, 2)
    y = x * 2
    (y * 5 + f.apply(y) * 3).sum().backward()
    assert_values(kept[0], [3, 3])
    assert_values(x.grad, [16, 16])


def test_an_exception_keeps_its_type_and_traceback_and_the_engine_goes_on():
    x = leaf(3)
    with pytest.raises(Boom) as error:
        function(forward=lambda ctx, x: x * 2, backward=boom).apply(x).backward()
    assert traceback.extract_tb(error.tb)[-1].name == "boom"
    assert x.grad is None
    Square.apply(x).backward()
    assert_values(x.grad, [6])


@pytest.mark.parametrize("kind", [StopIteration, KeyboardInterrupt, SystemExit, GeneratorExit])
def test_exceptions_with_a_meaning_of_their_own_pass_through(kind):
    def backward(ctx, g):
        raise kind

    with pytest.raises(kind):
        function(forward=lambda ctx, x: x * 2, backward=backward).apply(leaf(1)).backward()
