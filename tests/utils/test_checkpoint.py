import threading
import tracemalloc
import weakref
from contextlib import contextmanager, nullcontext
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyautograd as torch
from pyautograd.autograd import forward_ad
from pyautograd.autograd.graph import saved_tensors_hooks
from pyautograd.utils.checkpoint import (
    CheckpointError,
    checkpoint,
    checkpoint_sequential,
    set_checkpoint_debug_enabled,
    set_checkpoint_early_stop,
)
from tests.autograd.helpers import Square, collector_off, leaf

STALE = "modified by an inplace operation"
recorded = partial(checkpoint, use_reentrant=False)
reentrant = partial(checkpoint, use_reentrant=True)
both_kinds = pytest.mark.parametrize("run", [recorded, reentrant], ids=["recorded", "reentrant"])


def directly(function, *args, **kwargs):
    return function(*args, **kwargs)


def wave(x):
    return Square.apply(x.sin()).exp() * x


def with_views_and_writes(x):
    y = x.cos()
    y[1:].mul_(x[:2])
    y[0] = x[2].exp()
    return y.clone().sin_()


def with_inner_backward(x):
    with torch.enable_grad():
        (slope,) = torch.autograd.grad(wave(x).sum(), x, create_graph=True)
    return slope.sin()


class Counted:
    def __init__(self, function):
        self.function = function
        self.started = self.finished = 0

    def __call__(self, *args):
        self.started += 1
        result = self.function(*args)
        self.finished += 1
        return result


def changing(*functions):
    remaining = iter(functions)
    return lambda x: next(remaining)(x)


@both_kinds
def test_arguments_results_and_captured_tensors_match_a_plain_call(run):
    def gradients(call):
        x, unused, weight = leaf(), leaf(), leaf(2.0)

        def function(x, scale, unused, nothing, mask):
            return wave(x) * weight * scale, "label", x.detach() * mask, x.cos(), x > 0

        y, label, constant, _, positive = call(function, x, 3, unused, None, torch.ones(3))
        (y + constant).sum().backward()
        assert (label, unused.grad, positive.requires_grad) == ("label", None, False)
        return x.grad.tolist() + weight.grad.tolist()

    assert_allclose(gradients(run), gradients(directly))


@both_kinds
def test_nested_checkpoints_match_a_plain_call(run):
    def gradient(call):
        x = leaf()
        middle = lambda y: call(wave, call(torch.sin, y) * y).cos()
        call(lambda y: call(middle, y.tanh()) * call(wave, y), x).sum().backward()
        return x.grad.tolist()

    assert_allclose(gradient(run), gradient(directly))


@pytest.mark.parametrize("early_stop", [True, False])
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("function", [wave, with_views_and_writes, with_inner_backward])
def test_first_and_second_derivatives(function, depth, early_stop):
    for _ in range(depth):
        function = partial(recorded, function, early_stop=early_stop)
    assert torch.autograd.gradcheck(function, leaf(0.5, -0.3, 0.2))
    assert torch.autograd.gradgradcheck(function, leaf(0.5, -0.3, 0.2))


def test_keywords_and_containers_pass_through():
    x, weight = leaf(2.0), leaf(3.0)
    result = recorded(lambda xs, *, w: {"y": [xs[0] * w]}, [x], w=weight)
    result["y"][0].backward()
    assert (x.grad.item(), weight.grad.item()) == (3.0, 2.0)


def test_forward_mode_passes_through():
    x = leaf()
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.ones_like(x))
        tangents = [
            forward_ad.unpack_dual(f(torch.sin, dual)).tangent for f in (recorded, directly)
        ]
        slopes = [torch.autograd.grad(tangent.sum(), x)[0].tolist() for tangent in tangents]
    assert_allclose(*slopes)


@both_kinds
def test_the_function_runs_once_more_for_each_backward_pass(run):
    function = Counted(wave)
    y = run(function, leaf()).sum()
    assert function.started == 1
    y.backward(retain_graph=True)
    y.backward()
    assert function.started == 3
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


def test_a_function_that_saves_nothing_is_not_run_again():
    function = Counted(lambda x: x + x)
    recorded(function, leaf()).sum().backward()
    assert function.started == 1


@both_kinds
def test_nothing_is_recorded_without_grad_mode(run):
    with torch.no_grad():
        assert not run(wave, leaf()).requires_grad


@pytest.mark.parametrize(
    ("block", "argument", "finished"),
    [(None, True, 1), (None, False, 2), (False, True, 2), (True, False, 1)],
)
def test_early_stop_leaves_after_the_last_saved_tensor(block, argument, finished):
    function = Counted(wave)
    with nullcontext() if block is None else set_checkpoint_early_stop(block):
        y = recorded(function, leaf(), early_stop=argument)
    y.sum().backward()
    assert (function.started, function.finished) == (2, finished)


def test_early_stop_is_not_swallowed_by_the_functions_own_handlers():
    handled = []

    def function(x):
        try:
            return x.sin()
        except Exception as error:
            handled.append(error)
            raise

    recorded(function, leaf()).sum().backward()
    assert handled == []


@both_kinds
def test_random_draws_repeat_and_leave_the_generator_alone(run):
    x = leaf(1.0, 1.0, 1.0)
    y = run(lambda x: x * torch.rand_like(x), x)
    torch.rand(5)
    state = torch.get_rng_state()
    y.sum().backward()
    assert x.grad.tolist() == y.tolist()
    assert torch.get_rng_state().tolist() == state.tolist()


@both_kinds
def test_random_draws_differ_when_their_state_is_not_preserved(run):
    x = leaf(1.0, 1.0, 1.0)
    y = run(lambda x: x * torch.rand_like(x), x, preserve_rng_state=False)
    y.sum().backward()
    assert x.grad.tolist() != y.tolist()


def test_saved_tensors_can_be_read_outside_backward():
    function = Counted(lambda x: Square.apply(x + 1))
    node = recorded(function, leaf(1.0)).grad_fn
    assert [node.saved_tensors[0].item() for _ in range(2)] == [2.0, 2.0]
    assert function.started == 3


def test_one_pass_unpacks_a_recomputed_tensor_once():
    class ReadsTwice(Square):
        @staticmethod
        def backward(ctx, grad):
            return grad * (ctx.saved_tensors[0] + ctx.saved_tensors[0])

    with pytest.raises(CheckpointError, match="already unpacked once"):
        recorded(ReadsTwice.apply, leaf(1.0)).backward()


@both_kinds
def test_only_the_inputs_reach_surrounding_hooks(run):
    x = leaf()
    packed = []
    with saved_tensors_hooks(lambda t: packed.append(t.tolist()) or t.clone(), lambda t: t):
        y = run(wave, x)
    y.sum().backward()
    assert packed == [x.tolist()]
    assert_allclose(x.grad.tolist(), torch.autograd.grad(wave(x).sum(), x)[0].tolist())


@both_kinds
def test_a_long_simulation_needs_a_fraction_of_the_memory(run):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.from_numpy(np.sin(x.numpy(force=True)))  # memory that tracemalloc sees

    def steps(x):
        for _ in range(20):
            x = Sine.apply(x)
        return x

    def held_by_graph(call):
        x = torch.ones(4000, dtype=torch.float64, requires_grad=True)
        tracemalloc.start()
        try:
            for _ in range(10):
                x = call(steps, x)
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    assert held_by_graph(run) < held_by_graph(directly) / 4


@both_kinds
@pytest.mark.parametrize("passes", [0, 1])
def test_a_checkpoint_dies_with_its_result(run, passes):
    with collector_off():
        x, function = leaf(), Counted(wave)
        y = run(function, x)
        for _ in range(passes):
            y.sum().backward(retain_graph=True)
        gone = weakref.ref(x), weakref.ref(function)
        del x, y, function
        assert [reference() for reference in gone] == [None, None]


def test_threads_can_share_a_checkpointed_graph():
    x = leaf()
    y = recorded(wave, x).sum()
    results = []

    def work():
        for _ in range(20):
            results.append(torch.autograd.grad(y, x, retain_graph=True)[0].tolist())

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [torch.autograd.grad(wave(x).sum(), x)[0].tolist()] * 60


def test_context_fn_wraps_each_call():
    log = []

    @contextmanager
    def logged(name):
        log.append(f"enter {name}")
        try:
            yield
        finally:
            log.append(f"exit {name}")

    y = recorded(wave, leaf(), context_fn=lambda: (logged("first"), logged("second")))
    y.sum().backward()
    assert log == ["enter first", "exit first", "enter second", "exit second"]


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        (lambda x: x.sin(), {}, "saved 2 tensors.*saved 1"),
        (lambda x: x.sin().sin().sin(), {"early_stop": False}, "saved 2 tensors.*saved 3"),
        (lambda x: x.sin()[:2].sin(), {}, r"tensor 1.*\(3,\).*\(2,\)"),
        (lambda x: x.sin().float().sin(), {}, "tensor 1.*float64.*float32"),
        (lambda x: (x.sin() + 1).sin(), {"determinism_check": "values"}, "tensor 1.*checksum"),
    ],
    ids=["fewer", "more", "shape", "dtype", "values"],
)
def test_a_different_second_call_is_an_error(second, options, message):
    y = recorded(changing(lambda x: x.sin().sin(), second), leaf(), **options)
    with pytest.raises(CheckpointError, match=message):
        y.sum().backward()


def test_anomaly_mode_compares_values():
    with torch.autograd.set_detect_anomaly(True):
        y = recorded(changing(torch.sin, lambda x: (x + 1).sin()), leaf())
        with pytest.raises(CheckpointError, match="checksum"), pytest.warns(match="SinBackward0"):
            y.sum().backward()


@pytest.mark.parametrize(("block", "argument"), [(None, True), (True, False)])
def test_debug_lists_the_operators_of_both_calls(block, argument):
    with set_checkpoint_debug_enabled(block):
        y = recorded(changing(torch.sin, lambda x: x[:2].cos()), leaf(), debug=argument)
    with pytest.raises(CheckpointError, match=r"(?s)first call:.*sin.*second call:.*cos"):
        y.sum().backward()


@pytest.mark.filterwarnings("ignore:argument 3 of CheckpointFunction")
@pytest.mark.parametrize(
    "call",
    [
        lambda y: recorded(lambda y: (y + 1).sin(), y),
        lambda y: reentrant(lambda y: (y + 1).sin(), y),
        lambda y: recorded(lambda y: (y + 1).sin(), y=y),
        lambda y: recorded(lambda ys: (ys[0] + 1).sin(), [y]),
        lambda y: reentrant(lambda x, ys: (x + ys[0]).sin(), leaf(), [y]),
        lambda y: recorded(lambda x: x * y, leaf()),
        lambda y: recorded(lambda x: x * y[0], leaf()),
    ],
    ids=["input", "reentrant", "keyword", "list", "reentrant-list", "captured", "captured-view"],
)
def test_changing_what_the_second_call_reads_is_an_error(call):
    y = leaf().detach()
    result = call(y.requires_grad_())
    y.detach().add_(1)
    with pytest.raises(RuntimeError, match=STALE):
        result.sum().backward()


@both_kinds
def test_a_function_that_changes_its_input_is_an_error(run):
    with pytest.raises(RuntimeError, match="inplace operation|in-place"):
        run(lambda y: y.mul_(2).sin(), leaf() * 1).sum().backward()


@both_kinds
def test_a_function_that_overwrites_what_it_saved_is_an_error(run):
    y = run(lambda x: x.exp().add_(1).sin(), leaf())
    with pytest.raises(RuntimeError, match=STALE):
        y.sum().backward()


def test_the_result_may_be_changed_because_it_is_recomputed():
    x = leaf()
    recorded(torch.exp, x).mul_(2).sum().backward()
    assert_allclose(x.grad.tolist(), (2 * x.exp()).tolist())


def test_a_scratch_buffer_that_the_function_refills_counts_as_changed():
    buffer, x = torch.zeros(1, dtype=torch.float64), leaf(1.0)
    scaled = lambda x, factor: x * buffer.fill_(factor)
    with pytest.raises(RuntimeError, match=STALE):
        recorded(scaled, x, 2.0).backward()


@both_kinds
def test_errors_reach_the_caller_and_leave_no_state(run):
    def fail(x):
        torch.rand(1)
        raise KeyError("step")

    with pytest.raises(KeyError):
        run(fail, leaf())
    y = run(changing(torch.sin, fail), leaf())
    torch.rand(2)
    state = torch.get_rng_state()
    with pytest.raises(KeyError):
        y.sum().backward()
    assert torch.get_rng_state().tolist() == state.tolist()
    with torch.autograd.graph.disable_saved_tensors_hooks("a hook block is still open"):
        assert torch.is_grad_enabled()


def test_reentrant_serves_only_a_plain_backward():
    x = leaf(1.0)
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        torch.autograd.grad(reentrant(wave, x), x)
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        reentrant(wave, x).backward(inputs=[x])
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        reentrant(wave, x).backward(create_graph=True)
    assert x.grad is None


def test_reentrant_needs_an_input_and_an_output_that_require_grad():
    with pytest.warns(UserWarning, match="requires_grad"):
        reentrant(wave, torch.ones(1))
    with pytest.raises(RuntimeError, match="requires_grad"):
        reentrant(lambda x: x.detach() * 2, leaf(1.0)).backward()


@pytest.mark.parametrize("second", [lambda x: (x * 1, x * 2), lambda x: x[:2] * 1])
def test_reentrant_reports_different_results(second):
    with pytest.raises(CheckpointError, match="returned"):
        reentrant(changing(torch.sin, second), leaf()).sum().backward()


def test_reentrant_is_the_default_with_a_warning():
    with pytest.warns(UserWarning, match="use_reentrant"):
        assert checkpoint(wave, leaf()).grad_fn.name() == "CheckpointFunctionBackward"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: reentrant(wave, x=leaf()), "x"),
        (lambda: reentrant(wave, leaf(), debug=True), "debug"),
        (lambda: reentrant(wave, leaf(), context_fn=print), "context_fn"),
        (lambda: recorded(wave, leaf(), determinism_check="some"), "determinism_check"),
        (lambda: checkpoint_sequential([wave], 1, leaf(), False, scale=2), "scale"),
        (lambda: checkpoint_sequential([wave], 2, leaf(), False), "segments"),
        (lambda: checkpoint_sequential([wave], 0, leaf(), False), "segments"),
    ],
)
def test_bad_options_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_sequential_recomputes_every_segment_but_the_last(use_reentrant):
    steps = [Counted(torch.sin) for _ in range(7)]
    x = expected = leaf()
    checkpoint_sequential(steps, 3, x, use_reentrant).sum().backward()
    assert [step.started for step in steps] == [2, 2, 2, 2, 1, 1, 1]
    for step in steps:
        expected = step(expected)
    assert_allclose(x.grad.tolist(), torch.autograd.grad(expected.sum(), x)[0].tolist())


def test_batched_gradients_pass_through_random_draws():
    x = leaf(1.0, 1.0)
    y = recorded(lambda x: x * torch.rand_like(x), x)
    (jacobian,) = torch.autograd.grad(y, x, torch.eye(2).double(), is_grads_batched=True)
    assert jacobian.tolist() == y.diag().tolist()


def test_transforms_work_inside_and_around_a_checkpoint():
    def slopes(call):
        x = leaf()
        step = lambda x: x.sin().exp()
        around = torch.func.vmap(torch.func.grad(partial(call, step)))(x)
        inside = call(torch.func.vmap(torch.func.grad(step)), x)
        pushed = call(lambda x: torch.func.jvp(step, (x,), (x,))[1], x)
        return torch.autograd.grad((around * inside * pushed).sum(), x)[0].tolist()

    assert_allclose(slopes(recorded), slopes(directly))


def test_backward_may_run_in_a_dual_level_that_forward_did_not():
    x = leaf()
    y = recorded(torch.sin, x)
    with forward_ad.dual_level():
        seed = forward_ad.make_dual(torch.ones_like(x), torch.full_like(x, 2))
        tangent = forward_ad.unpack_dual(torch.autograd.grad(y, x, seed)[0]).tangent
        assert_allclose(tangent.tolist(), (2 * x.cos()).tolist())


def test_a_retained_graph_holds_one_checkpoints_values_at_a_time():
    arrays, most_alive = [], []

    class Tracked(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            result = x.numpy(force=True) + 1
            arrays.append(weakref.ref(result))
            ctx.save_for_backward(x)
            return torch.from_numpy(result)

        @staticmethod
        def backward(ctx, grad):
            ctx.saved_tensors
            most_alive.append(sum(array() is not None for array in arrays[20:]))
            return grad

    y = leaf(1.0)
    for _ in range(10):
        y = recorded(lambda y: Tracked.apply(Tracked.apply(y)), y)
    y.backward(retain_graph=True)
    assert (len(arrays), max(most_alive)) == (40, 1)


def test_an_inference_tensor_may_be_an_argument():
    with torch.inference_mode():
        offset = torch.ones(1)
    x = leaf(-1.0)
    recorded(lambda x, offset: (x + offset).sin(), x, offset).backward()
    assert x.grad.item() == 1.0


def test_a_reentrant_result_that_is_its_input_or_unused_is_fine():
    x = leaf(1.0)
    same, _ = reentrant(lambda x: (x, x.sin()), x)
    (same * 3).backward()
    torch._C._functions.UndefinedGrad()(reentrant(torch.sin, x)).backward()
    assert x.grad.item() == 3.0


def test_nodes_that_run_out_of_order_get_their_values_again():
    def function(x):
        first, second = x.sin(), x.exp()
        second.grad_fn._set_sequence_nr(0)
        return first + second

    x = leaf()
    recorded(function, x).sum().backward()
    assert_allclose(x.grad.tolist(), (x.cos() + x.exp()).tolist())
