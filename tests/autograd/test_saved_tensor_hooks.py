import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyautograd as torch
from pyautograd.autograd.graph import (
    allow_mutation_on_saved_tensors,
    disable_saved_tensors_hooks,
    save_on_cpu,
    saved_tensors_hooks,
)
from tests.autograd.helpers import Square, collector_off, leaf

STALE = "modified by an inplace operation"


def identity(tensor):
    return tensor


def logging_hooks(log, label=""):
    def pack(tensor):
        log.append(f"pack{label}")
        return tensor.detach()

    def unpack(packed):
        log.append(f"unpack{label}")
        return packed

    return saved_tensors_hooks(pack, unpack)


@pytest.mark.parametrize("operator", [torch.sin, torch.exp, Square.apply])
def test_each_saved_tensor_is_packed_once_and_unpacked_once_per_pass(operator):
    log = []
    with logging_hooks(log):
        y = operator(leaf()).sum()
    assert log == ["pack"]
    y.backward(retain_graph=True)
    y.backward()
    assert log == ["pack", "unpack", "unpack"]


def test_backward_uses_what_unpack_returns():
    x = leaf(1.0, 2.0)
    with saved_tensors_hooks(lambda t: t.tolist(), lambda values: leaf(*values).detach() * 10):
        y = Square.apply(x)
    y.sum().backward()
    assert x.grad.tolist() == [20.0, 40.0]


def test_saved_tensors_can_live_on_disk(tmp_path):
    def pack(tensor):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, tensor.detach().numpy())
        return path

    def function(x):
        with saved_tensors_hooks(pack, lambda path: torch.from_numpy(np.load(path))):
            return Square.apply(x.sin()).exp()

    assert torch.autograd.gradcheck(function, leaf())
    assert torch.autograd.gradgradcheck(function, leaf())


def test_only_the_innermost_block_applies():
    log = []
    x = leaf()
    with logging_hooks(log, " outer"):
        with logging_hooks(log, " inner"):
            x.sin()
        x.sin()
    x.sin()
    assert log == ["pack inner", "pack outer"]


def test_nothing_is_packed_when_nothing_is_recorded():
    log = []
    with logging_hooks(log):
        torch.ones(2).sin()
        Square.apply(torch.ones(2))
        with torch.no_grad():
            leaf().sin()
    assert log == []


def test_a_block_belongs_to_its_thread():
    log, results = [], []
    with logging_hooks(log):
        thread = threading.Thread(target=lambda: results.append(leaf().sin()))
        thread.start()
        thread.join()
    assert results[0].requires_grad
    assert log == []


def test_errors_from_hooks_reach_the_caller_and_end_the_block():
    def fail(_):
        raise KeyError("hook")

    x = leaf()
    with pytest.raises(KeyError), saved_tensors_hooks(fail, identity):
        x.sin()
    with saved_tensors_hooks(torch.detach, fail):
        y = x.sin()
    with pytest.raises(KeyError):
        y.sum().backward()
    x.sin().sum().backward()
    assert_allclose(x.grad.tolist(), np.cos(x.tolist()))


def test_hooks_must_be_callable():
    with pytest.raises(TypeError, match="callable"), saved_tensors_hooks(identity, None):
        pass


def test_unpack_must_return_a_tensor():
    with saved_tensors_hooks(torch.detach, lambda packed: 3):
        y = leaf().sin()
    with pytest.raises(TypeError):
        y.sum().backward()


def test_pack_may_not_change_its_argument():
    with pytest.raises(RuntimeError), saved_tensors_hooks(lambda t: t.mul_(2), identity):
        (leaf() * 1).sin()


def test_a_packed_copy_survives_a_change_to_the_original():
    x = leaf(3.0)
    y = x * 1
    with saved_tensors_hooks(lambda t: t.detach().clone(), identity):
        z = Square.apply(y)
    y.zero_()
    z.backward()
    assert x.grad.item() == 6.0


@pytest.mark.parametrize(
    "block", [lambda: saved_tensors_hooks(torch.detach, identity), save_on_cpu]
)
def test_a_packed_alias_is_still_checked_for_changes(block):
    y = leaf(3.0) * 1
    with block():
        z = Square.apply(y)
    y.zero_()
    with pytest.raises(RuntimeError, match=STALE):
        z.backward()


def test_backward_frees_what_was_packed():
    packed = []

    def pack(tensor):
        copy = tensor.detach().clone()
        packed.append(weakref.ref(copy))
        return copy

    with collector_off():
        with saved_tensors_hooks(pack, identity):
            y = leaf().exp().sum()
        assert packed[0]() is not None
        y.backward()
        assert packed[0]() is None


def test_a_pack_hook_that_returns_its_argument_is_collected():
    with saved_tensors_hooks(identity, identity):
        output = weakref.ref(leaf().exp())
    gc.collect()
    assert output() is None


def test_register_hooks_packs_one_saved_tensor_at_once_and_only_once():
    x = leaf(3.0)
    y = Square.apply(x)
    (saved,) = y.grad_fn._raw_saved_tensors
    log = []
    saved.register_hooks(lambda t: log.append("pack") or t * 2, identity)
    assert log == ["pack"]
    with pytest.raises(RuntimeError):
        saved.register_hooks(identity, identity)
    y.backward()
    assert x.grad.item() == 12.0


@pytest.mark.parametrize("pin_memory", [False, True])
def test_save_on_cpu_keeps_derivatives_right(pin_memory):
    def function(x):
        with save_on_cpu(pin_memory=pin_memory):
            return x.sin().exp()

    assert torch.autograd.gradgradcheck(function, leaf())


def test_disabling_refuses_blocks_with_the_innermost_message():
    log = []
    with disable_saved_tensors_hooks("outer"):
        with disable_saved_tensors_hooks("inner"):
            with pytest.raises(RuntimeError, match="inner"), logging_hooks(log):
                pass
        with pytest.raises(RuntimeError, match="outer"), save_on_cpu():
            pass
        leaf().sin()
    assert log == []
    with logging_hooks(log):
        leaf().sin()
    assert log == ["pack"]


def test_disabling_inside_a_block_is_refused():
    with save_on_cpu():
        with pytest.raises(RuntimeError, match="not here"), disable_saved_tensors_hooks("not here"):
            pass
        with logging_hooks([]):
            pass


def change_without_grad(y):
    with torch.no_grad():
        y.mul_(3)


MUTATIONS = {
    "method": lambda y: y.mul_(3),
    "twice": lambda y: y.mul_(3).add_(1),
    "saves-itself": lambda y: y.sin_(),
    "by-itself": lambda y: y.mul_(y),
    "view": lambda y: y[1:].zero_(),
    "item": lambda y: y.__setitem__(0, 7.0),
    "mask": lambda y: y.__setitem__(y > 0, 7.0),
    "copy": lambda y: y.copy_(torch.ones(3)),
    "detached": lambda y: y.detach().fill_(4),
    "data": lambda y: y.data.fill_(4),
    "out": lambda y: torch.add(torch.ones_like(y), 1, out=y.detach()),
    "no-grad": change_without_grad,
}


@pytest.mark.parametrize("mutate", MUTATIONS.values(), ids=MUTATIONS)
def test_allow_mutation_keeps_the_value_that_was_saved(mutate):
    x = leaf()
    with allow_mutation_on_saved_tensors():
        y = x * 1
        z = y.sin().sum() + Square.apply(y[::2]).sum()
        mutate(y)
        z.backward()
    values = np.array(x.tolist())
    assert_allclose(x.grad.tolist(), np.cos(values) + 2 * values * [1, 0, 1])


def test_allow_mutation_keeps_each_version_for_higher_derivatives():
    def function(x):
        y = x.exp()
        total = y.sin()
        for _ in range(2):
            y.mul_(x)
            total = total + y * y
        return total

    with allow_mutation_on_saved_tensors():
        assert torch.autograd.gradcheck(function, leaf())
        assert torch.autograd.gradgradcheck(function, leaf())


def test_allow_mutation_copies_nothing_until_a_write():
    with allow_mutation_on_saved_tensors():
        y = leaf() * 1
        z = Square.apply(y)
        assert z.grad_fn.saved_tensors[0].data_ptr() == y.data_ptr()
        y.add_(1)
        assert z.grad_fn.saved_tensors[0].data_ptr() != y.data_ptr()


def test_allow_mutation_cannot_hide_a_write_that_it_learns_of_too_late():
    with allow_mutation_on_saved_tensors():
        y = leaf() * 1
        z = y.sin().sum()
        y.detach().numpy()[:] = 0
        torch.autograd.graph.increment_version(y)
        with pytest.raises(RuntimeError, match=STALE):
            z.backward()


def test_allow_mutation_needs_backward_inside_the_same_block():
    with allow_mutation_on_saved_tensors():
        y = leaf().sin().sum()
    with pytest.raises(AssertionError, match="outside"):
        y.backward(retain_graph=True)
    with allow_mutation_on_saved_tensors(), pytest.raises(AssertionError, match="outside"):
        y.backward()


def test_allow_mutation_does_not_nest_and_ends_with_its_block():
    with pytest.raises(RuntimeError, match="nested"):
        with allow_mutation_on_saved_tensors(), allow_mutation_on_saved_tensors():
            pass
    y = leaf().exp()
    y.add_(1)
    with pytest.raises(RuntimeError, match=STALE):
        y.sum().backward()
