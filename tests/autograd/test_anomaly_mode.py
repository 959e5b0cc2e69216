import threading
import weakref

import pytest

import pyautograd as torch
from pyautograd.autograd import detect_anomaly, set_detect_anomaly
from tests.autograd.helpers import FailsInBackward, Square, collector_off, leaf

STALE = "modified by an inplace operation"


class NanForSecond(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        return a + b

    @staticmethod
    def backward(ctx, grad):
        return grad, grad * torch.nan


def modes():
    return torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()


def test_blocks_nest_and_restore_the_mode_after_an_error():
    with pytest.warns(UserWarning, match="(?i)anomaly detection"):
        block = detect_anomaly(check_nan=False)
    assert modes() == (False, True)
    with pytest.raises(KeyError), block:
        with set_detect_anomaly(False):
            assert modes() == (False, True)
        assert modes() == (True, False)
        raise KeyError
    assert modes() == (False, True)


def test_set_detect_anomaly_also_works_as_a_call():
    set_detect_anomaly(True)
    try:
        assert "traceback_" in leaf().sin().grad_fn.metadata
    finally:
        set_detect_anomaly(False)
    assert leaf().sin().grad_fn.metadata == {}


def test_the_mode_must_be_a_bool():
    with pytest.raises(TypeError, match="bool"):
        set_detect_anomaly(1)
    assert modes() == (False, True)


def test_the_mode_belongs_to_its_thread():
    seen = []
    with set_detect_anomaly(True):
        thread = threading.Thread(target=lambda: seen.append(torch.is_anomaly_enabled()))
        thread.start()
        thread.join()
    assert seen == [False]


@pytest.mark.parametrize("operator", [torch.sin, torch.mean, Square.apply])
def test_a_node_keeps_the_traceback_that_ends_in_the_users_line(operator):
    with set_detect_anomaly(True):
        y = operator(leaf())
    lines = y.grad_fn.metadata["traceback_"]
    assert "y = operator(leaf())" in lines[-1]
    assert len(lines) > 1


def test_a_failing_node_shows_its_forward_line_and_keeps_its_error():
    with set_detect_anomaly(True):
        y = FailsInBackward.apply(leaf(1.0))
        shown = r"(?s)FailsInBackwardBackward.*y = FailsInBackward\.apply"
        with pytest.raises(KeyError), pytest.warns(UserWarning, match=shown):
            y.backward()


@pytest.mark.filterwarnings("error")
def test_the_error_is_not_replaced_when_warnings_are_errors(capsys):
    with set_detect_anomaly(True), pytest.raises(KeyError):
        FailsInBackward.apply(leaf(1.0)).backward()
    assert "FailsInBackward.apply(leaf(1.0))" in capsys.readouterr().err


def test_the_first_nan_stops_backward():
    a, b = leaf(1.0), leaf(1.0)
    with set_detect_anomaly(True):
        y = NanForSecond.apply(a, b.sin())
        with pytest.raises(RuntimeError, match="NanForSecondBackward.*nan.*1th output"):
            with pytest.warns(UserWarning, match="NanForSecond.apply"):
                y.backward()
    assert b.grad is None


def test_a_nan_from_a_built_in_node_is_caught_without_a_forward_traceback():
    y = leaf(0.0).sqrt() * 0
    with set_detect_anomaly(True), pytest.raises(RuntimeError, match="SqrtBackward0.*nan"):
        with pytest.warns(UserWarning, match="forward"):
            y.backward()


def test_check_nan_can_be_switched_off():
    x = leaf(0.0)
    with set_detect_anomaly(True, check_nan=False):
        (x.sqrt() * 0).backward()
    assert x.grad.isnan().item()


def test_a_nan_is_found_in_batched_gradients():
    x = leaf(0.0, 1.0)
    with set_detect_anomaly(True), pytest.raises(RuntimeError, match="SqrtBackward0.*nan"):
        with pytest.warns(UserWarning):
            torch.autograd.grad(x.sqrt(), x, torch.eye(2).double(), is_grads_batched=True)


def test_a_node_made_by_backward_also_shows_the_call_behind_it():
    class Outer(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return FailsInBackward.apply(*ctx.saved_tensors)

    x = leaf(1.0)
    with set_detect_anomaly(True):
        y = Outer.apply(x)
        (slope,) = torch.autograd.grad(y, x, create_graph=True)
        assert slope.grad_fn.metadata["parent_"] is y.grad_fn
        shown = r"(?s)return FailsInBackward\.apply.*OuterBackward.*y = Outer\.apply"
        with pytest.raises(KeyError), pytest.warns(UserWarning, match=shown):
            slope.backward()


@pytest.mark.filterwarnings("ignore:Error detected")
@pytest.mark.parametrize("operator", [torch.sin, Square.apply])
def test_the_version_error_shows_the_line_that_made_the_first_change(operator):
    with set_detect_anomaly(True):
        y = leaf() * 1
        y.mul_(2)
        z = operator(y).sum()
        y[1:].add_(1)
        y.sub_(1)
        with pytest.raises(RuntimeError, match=STALE) as caught:
            z.backward()
    assert "y[1:].add_(1)" in str(caught.value)
    assert "y.mul_(2)" not in str(caught.value)
    assert "y.sub_(1)" not in str(caught.value)


@pytest.mark.filterwarnings("ignore:Error detected")
@pytest.mark.parametrize(
    "change",
    [lambda y: y.detach().numpy().fill(0), lambda y: y.data.mul_(2)],
    ids=["numpy", "data"],
)
@pytest.mark.parametrize("operator", [torch.sin, Square.apply, lambda y: y[::2].sin()])
def test_a_change_behind_the_version_counter_is_caught(operator, change):
    with set_detect_anomaly(True):
        y = leaf() * 1
        z = operator(y).sum()
        change(y)
        with pytest.raises(RuntimeError, match="Backward.*version counter"):
            z.backward()


def test_untouched_tensors_raise_no_alarm():
    with set_detect_anomaly(True):
        y = leaf(1.0, 2.0, 3.0) * 1
        z = y[::2].sin().sum()
        y.data[1] = 5
        with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.half, torch.Tensor.double):
            z = z + (y / 7).sin().sum()
        z.backward()
        assert torch.autograd.gradgradcheck(lambda x: Square.apply(x).sin_(), leaf())


def test_transforms_work_in_anomaly_mode():
    x = leaf().detach()
    with set_detect_anomaly(True):
        slopes = torch.func.vmap(torch.func.grad(torch.sin))(x)
        curvature = torch.func.hessian(lambda x: x.sin().sum())(x)
    assert slopes.tolist() == x.cos().tolist()
    assert curvature.diagonal().tolist() == (-x.sin()).tolist()


def test_tracebacks_keep_no_local_variables_alive():
    def step(x):
        local = torch.ones(1)
        return x.exp(), weakref.ref(local)

    with collector_off(), set_detect_anomaly(True):
        y, local = step(leaf())
        assert local() is None
        result = weakref.ref(y)
        del y
        assert result() is None
