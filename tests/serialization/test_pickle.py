"""pickle, copy and deepcopy."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import pyautograd as torch
from pyautograd.serialization import rebuild_tensor
from tests.ops.harness import DTYPES

# Written by release 0.1.0. They must load for ever, so they are never regenerated.
SAMPLE = Path(__file__).with_name("format_1.pickle")
SAVED_SAMPLE = SAMPLE.with_suffix(".zip")


class Tagged(torch.Tensor):
    pass


def through_pickle(value, protocol=pickle.HIGHEST_PROTOCOL):
    return pickle.loads(pickle.dumps(value, protocol))


def facts(tensor):
    return type(tensor), tensor.dtype, tensor.shape, tensor.requires_grad, tensor.tolist()


duplicators = pytest.mark.parametrize("duplicate", [through_pickle, copy.copy, copy.deepcopy])


@duplicators
@pytest.mark.parametrize("dtype", DTYPES)
def test_values_dtype_and_flag_survive_in_any_layout(duplicate, dtype):
    base = torch.from_numpy(np.arange(12).reshape(3, 4).astype(dtype))
    for view in (base, base.T, base[::-1, ::2], base[1, 1], base[:0], base[0].expand(2, 4)):
        tensor = view.detach().requires_grad_(dtype[0] in "fc")
        assert facts(duplicate(tensor)) == facts(tensor)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_keeps_the_bits_and_gives_writable_memory(protocol):
    values = np.array([np.nan, -0.0, np.inf, 5e-324])
    for writable in (True, False):
        values.flags.writeable = writable
        loaded = through_pickle(torch.from_numpy(values), protocol)
        assert loaded.numpy().tobytes() == values.tobytes()
        assert loaded.fill_(1).sum().item() == 4


def test_protocol_5_sends_the_elements_out_of_band():
    tensor, buffers = torch.arange(10_000.0), []
    stream = pickle.dumps(tensor, 5, buffer_callback=buffers.append)
    assert len(stream) < 200
    assert np.shares_memory(np.asarray(buffers[0]), tensor.numpy())
    received = bytearray(buffers[0].raw())
    loaded = pickle.loads(stream, buffers=[received])
    assert loaded.equal(tensor) and np.shares_memory(loaded.numpy(), np.asarray(received))


@duplicators
def test_class_and_attributes_survive(duplicate):
    for tensor in (torch.ones(2), torch.nn.Parameter(torch.ones(2)), Tagged([1.0, 2.0])):
        tensor.unit = "metre"
        other = duplicate(tensor)
        assert (facts(other), other.unit) == (facts(tensor), "metre")


@pytest.mark.parametrize("duplicate", [through_pickle, copy.deepcopy])
def test_identity_and_cycles_survive(duplicate):
    tensor = torch.ones(2)
    tensor.itself = tensor
    first, second = duplicate([tensor, tensor])
    assert first is second is first.itself is not tensor


def test_copy_shares_memory_and_version_while_deepcopy_takes_the_gradient_along():
    x = torch.ones(2, requires_grad=True)
    (3 * x).sum().backward()
    shallow, deep = copy.copy(x), copy.deepcopy(x)
    with torch.no_grad():
        x += 1
        x.grad += 1
    assert (shallow.tolist(), shallow._version, shallow.grad) == ([2, 2], x._version, None)
    assert (deep.tolist(), deep.grad.tolist()) == ([1, 1], [3, 3])


@duplicators
def test_a_derivative_in_progress_is_never_dropped(duplicate):
    x, forward_ad = torch.ones(()), torch.autograd.forward_ad
    for transform in (torch.func.grad, torch.func.jacfwd):
        with pytest.raises(RuntimeError, match="clone"):
            transform(duplicate)(x)
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="tangent"):
        duplicate(forward_ad.make_dual(x, x))
    assert torch.func.grad(lambda y: y * duplicate(x))(torch.zeros(())).item() == 1


def test_history_is_not_copied():
    y = torch.ones(2, requires_grad=True) * 2
    assert through_pickle(y).is_leaf
    with pytest.raises(RuntimeError, match="MulBackward0"):
        copy.deepcopy(y)


@pytest.mark.parametrize(
    "read", [lambda: pickle.loads(SAMPLE.read_bytes()), lambda: torch.load(SAVED_SAMPLE)]
)
def test_the_stored_samples_load(read):
    loaded = read()
    assert {name: facts(tensor) for name, tensor in loaded.items()} == {
        "weight": (torch.nn.Parameter, torch.float32, (2, 2), True, [[1.5, -2], [0.25, 8]]),
        "phase": (torch.Tensor, torch.complex128, (), True, 1 - 2j),
        "counts": (torch.Tensor, torch.int16, (3,), False, [1, -300, 7]),
        "mask": (torch.Tensor, torch.bool, (2,), False, [True, False]),
        "empty": (torch.Tensor, torch.float16, (0, 3), False, []),
    }
    assert loaded["counts"].unit == "hares"


@pytest.mark.parametrize(
    ("position", "value", "words"),
    [
        (0, 2, "version 2, which is newer"),
        (0, "1", "damaged"),
        (1, dict, "damaged"),
        (1, "Tensor", "damaged"),
        (2, "int32", "damaged"),
        (3, (2, 1), "damaged"),
        (4, True, "damaged"),
        (5, bytes(8), "damaged"),
        (5, None, "damaged"),
        (6, 0, "damaged"),
    ],
)
def test_a_newer_or_damaged_record_is_a_clear_error(position, value, words):
    record = list(torch.ones(2).__reduce_ex__(4)[1])
    record[position] = value
    with pytest.raises(pickle.UnpicklingError, match=words):
        rebuild_tensor(*record)


def test_any_flipped_bit_among_the_elements_is_noticed():
    tensor = torch.tensor([1.5, -2.25])
    stream = pickle.dumps(tensor)
    start = stream.index(tensor.numpy().tobytes())
    for bit in range(64):
        damaged = bytearray(stream)
        damaged[start + bit // 8] ^= 1 << bit % 8
        with pytest.raises(pickle.UnpicklingError, match="checksum"):
            pickle.loads(damaged)
