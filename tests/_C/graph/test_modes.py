"""Grad mode and inference mode."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

import pyautograd as pa
from pyautograd.autograd import forward_ad, grad, grad_mode
from tests._C.support import Boom, Square, assert_values, const, interior, leaf

SWITCHES_OFF = {
    "no_grad": pa.no_grad,
    "set_grad_enabled": lambda: pa.set_grad_enabled(False),
    "inference_mode": pa.inference_mode,
}
every_switch = pytest.mark.parametrize("off", SWITCHES_OFF.values(), ids=SWITCHES_OFF)


def recording():
    return pa.is_grad_enabled()


@pytest.mark.parametrize("name", ["no_grad", "enable_grad", "set_grad_enabled", "inference_mode"])
def test_the_modes_are_also_in_grad_mode(name):
    assert getattr(grad_mode, name) is getattr(pa, name)


@every_switch
def test_a_block_records_nothing_and_restores_the_mode_after_an_exception(off):
    x = leaf()
    with pytest.raises(Boom), off():
        assert not (x * 2).requires_grad and not Square.apply(x).requires_grad
        assert pa.ones(1, requires_grad=True).requires_grad
        raise Boom
    assert (x * 2).requires_grad


def test_blocks_nest():
    with pa.no_grad():
        with pa.enable_grad():
            assert (leaf() * 2).requires_grad
            with pa.no_grad():
                assert not recording()
            assert recording()
        assert not recording()


def test_set_grad_enabled_also_works_as_a_call():
    pa.set_grad_enabled(False)
    was_recording = recording()
    pa.set_grad_enabled(True)
    assert not was_recording
    with pytest.raises(TypeError, match="bool"):
        pa.set_grad_enabled("no")


@every_switch
def test_a_decorator_acts_on_calls_only_and_may_recurse(off):
    @off()
    def descend(depth):
        """Documented."""
        return [*descend(depth - 1), recording()] if depth else []

    assert recording()
    assert descend(3) == [False] * 3
    assert (descend.__name__, descend.__doc__) == ("descend", "Documented.")


@pytest.mark.parametrize("mode", [pa.no_grad, pa.inference_mode])
def test_a_decorator_needs_no_parentheses(mode):
    assert mode(recording)() is False
    assert mode(pa.enable_grad(recording))() is True


@every_switch
def test_a_decorated_generator_has_its_mode_only_while_it_runs(off):
    seen = []

    @off()
    def generator():
        try:
            seen.append(((yield recording()), recording()))
            yield
        except Boom:
            yield recording()
        finally:
            seen.append(recording())
        return "result"

    assert inspect.isgeneratorfunction(generator)
    running = generator()
    assert next(running) is False and recording()
    running.send("sent")
    assert running.throw(Boom()) is False and recording()
    with pytest.raises(StopIteration, match="result"):
        next(running)
    closed = generator()
    next(closed)
    closed.close()
    assert seen == [("sent", False), False, False]


@every_switch
def test_a_mode_belongs_to_its_thread(off):
    with off(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: (leaf() * 2).requires_grad).result()


def test_a_leaf_can_be_updated_under_no_grad():
    x = leaf(1, 2)
    with pa.no_grad():
        x -= 1
        x[0] = 5
    assert x.is_leaf and x.requires_grad and x._version == 2
    assert_values(x, [5, 1])


def test_a_view_made_under_no_grad_passes_no_gradient():
    x = leaf(1, 2)
    with pa.no_grad():
        view = x[:1]
    assert view._base is x and view.grad_fn is None
    assert_values(grad((x * view).sum(), x)[0], [1, 1])


def test_backward_works_inside_no_grad():
    x = leaf(3)
    y = x * x
    with pa.no_grad():
        y.backward()
    assert_values(x.grad, [6])


def test_multithreading_is_a_flag_with_a_block():
    before = pa.autograd.is_multithreading_enabled()
    with pa.autograd.set_multithreading_enabled(not before):
        assert pa.autograd.is_multithreading_enabled() is not before
    assert pa.autograd.is_multithreading_enabled() is before


def inference_tensor(*values, requires_grad=False):
    with pa.inference_mode():
        return const(*values).requires_grad_(requires_grad)


def test_what_is_made_in_inference_mode_is_an_inference_tensor():
    x = leaf()
    with pa.inference_mode():
        assert pa.is_inference_mode_enabled()
        assert all(pa.is_inference(t) for t in (const(), x * 2, x.clone(), const()[1:]))
        assert not x.is_inference() and not x[1:].is_inference() and not x.detach().is_inference()


def test_inference_mode_can_be_suspended():
    with pa.inference_mode(), pa.inference_mode(False):
        assert recording() and not pa.is_inference_mode_enabled()
        assert not const().is_inference() and (leaf() * 2).requires_grad


def test_enable_grad_does_not_record_in_inference_mode():
    x = leaf()
    with pa.inference_mode(), pa.enable_grad():
        assert not (x * 2).requires_grad


def test_inference_mode_computes_no_tangents():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(const(), const())
        with pa.inference_mode():
            y = dual * 2
        assert forward_ad.unpack_dual(y).tangent is None


def test_inference_tensors_can_be_changed_inside_the_mode():
    x = inference_tensor(1, 2, requires_grad=True)
    with pa.inference_mode():
        x.add_(1)[0] = 7
    assert_values(x, [7, 3])


def test_outside_the_mode_results_are_normal_and_views_are_not():
    x = inference_tensor()
    assert not (x * 2).is_inference() and not x.clone().is_inference()
    assert x[1:].is_inference() and x.detach().is_inference()
    assert not x[1:]._is_view()


def test_an_inference_tensor_may_be_an_operand_that_is_not_saved():
    x = leaf(1)
    assert_values(grad(x + inference_tensor(5), x)[0], [1])


MISUSES = {
    "in-place": lambda x: x.add_(1),
    "in-place-under-no_grad": pa.no_grad()(lambda x: x.add_(1)),
    "in-place-on-view": lambda x: x[1:].add_(1),
    "assignment": lambda x: x.__setitem__([0], 9.0),
    "out": lambda x: pa.add(const(), 1, out=x),
    "saved": lambda x: x * leaf(),
    "saved-view": lambda x: x[:] * leaf(),
    "requires_grad": lambda x: x.requires_grad_(),
    "version": lambda x: x._version,
}


@pytest.mark.parametrize("misuse", MISUSES.values(), ids=MISUSES)
def test_an_inference_tensor_is_kept_out_of_graphs(misuse):
    x = inference_tensor(1, 2, 3)
    with pytest.raises(RuntimeError, match="(?i)inference"):
        misuse(x)
    assert_values(x, [1, 2, 3])


def test_a_function_cannot_save_an_inference_tensor():
    with pytest.raises(RuntimeError, match="(?i)inference"):
        Square.apply(inference_tensor(requires_grad=True))


def test_a_normal_tensor_changed_in_inference_mode_is_still_watched():
    x = leaf(1)
    y = x * x
    with pa.inference_mode():
        x[:].add_(1)
    assert x.requires_grad and not x.is_inference()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_a_view_made_in_inference_mode_cannot_be_changed_while_recording():
    base = interior()
    with pa.inference_mode():
        view = base[1:]
    assert view.requires_grad and view.grad_fn is None and view._base is base
    for target in (view, view[:1]):
        with pytest.raises(RuntimeError, match="(?i)inference"):
            target.add_(1)
