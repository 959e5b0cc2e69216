"""Memory that NumPy can also reach, and the one device."""

import math
import weakref

import numpy as np
import pytest

import pyautograd as pa
from pyautograd.autograd import forward_ad, grad
from tests._C.support import assert_values, const, function, grid, interior, leaf


def matrix():
    return np.arange(1.0, 13.0).reshape(3, 4)


def unaligned():
    array = np.zeros(97, np.uint8)[1:].view(np.float64).reshape(3, 4)
    array[...] = matrix()
    return array


def packed_field():
    records = np.zeros((3, 4), [("tag", "u1"), ("value", "f8")])
    records["value"] = matrix()
    return records["value"]


def read_only():
    array = matrix()
    array.flags.writeable = False
    return array


WRITABLE = {
    "reversed": lambda: matrix()[::-1, ::-1],
    "strided": lambda: np.arange(1.0, 49.0).reshape(6, 8)[::2, 1::2],
    "fortran": lambda: np.asfortranarray(matrix()),
    "unaligned": unaligned,
    "packed-field": packed_field,
}
LAYOUTS = {
    **WRITABLE,
    "read-only": read_only,
    "broadcast": lambda: np.broadcast_to(np.arange(1.0, 5.0), (3, 4)),
}


@pytest.mark.parametrize("convert", [pa.from_numpy, pa.as_tensor, pa.tensor])
@pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_is_valid_input(make, convert):
    array = make()
    x = convert(array).requires_grad_()
    assert_values(x.T[1:], array.T[1:])
    assert_values(x @ x.T, array @ array.T)
    assert_values(x.sum(0), array.sum(0))
    assert_values(x[[2, 0]].reshape(-1), array[[2, 0]].reshape(-1))
    x.sin().sum().backward()
    assert_values(x.grad, np.cos(array))


@pytest.mark.parametrize("make", WRITABLE.values(), ids=WRITABLE)
def test_any_writable_layout_can_join_a_graph_through_a_view(make):
    array, x = make(), leaf(2, 3)
    before = array.copy()
    base = pa.from_numpy(array)
    base[1, 1:3].mul_(x)
    assert array[1, 1:3].tolist() == (before[1, 1:3] * [2, 3]).tolist()
    assert_values(grad((base * grid(3, 4)).sum(), x)[0], before[1, 1:3] * [5, 6])


def test_slices_may_step_backwards():
    x = leaf(1, 2, 3, 4)
    y = x.clone()
    view = y[::-2]
    assert_values(view, [4, 2])
    view.mul_(const(10, 100))
    y[2::-2] = y[2::-2] * const(5, 7)
    assert_values(y, [7, 200, 15, 40])
    assert_values(grad(y.sum(), x)[0], [7, 100, 5, 10])


def test_from_numpy_shares_memory_and_keeps_the_array_alive():
    array = np.zeros(3)
    x, ref = pa.from_numpy(array), weakref.ref(array)
    array[0] = 1
    x[1] = 2
    assert array.tolist() == x.tolist() == [1, 2, 0]
    view = x[1:]
    del array, x
    assert ref() is not None
    del view
    assert ref() is None


def test_tensor_copies_and_as_tensor_shares():
    array = np.zeros(2)
    copied, shared = pa.tensor(array), pa.as_tensor(array)
    array[0] = 1
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [1, 0])


def test_numpy_shares_memory_and_outlives_the_tensor():
    x = const(1, 2)
    array = x.numpy()
    array[0] = 5
    assert x.tolist() == [5, 2]
    del x
    litter = [const(7, 7) for _ in range(50)]
    assert array.tolist() == [5, 2] != litter[0].tolist()


def test_reshaping_the_ndarray_does_not_reshape_the_tensor():
    array = np.zeros(4)
    x = pa.from_numpy(array)
    array.resize((2, 2), refcheck=False)
    x.numpy().resize((2, 2), refcheck=False)
    assert x.shape == x.numpy().shape == (4,)


def test_read_only_memory_stays_read_only_in_numpy():
    assert not pa.from_numpy(read_only())[1:].numpy().flags.writeable


def test_byte_swapped_data_is_converted_or_refused():
    swapped = np.array([1.0, 2.0], np.dtype(float).newbyteorder())
    assert_values(pa.tensor(swapped), [1, 2])
    assert_values(const(1, 1) * swapped, [1, 2])
    assert_values(const(5, 6)[np.array([1], np.dtype(np.int64).newbyteorder())], [6])
    with pytest.raises(ValueError, match="byte"):
        pa.from_numpy(swapped)


WITH_NDARRAY = {
    "right": (lambda x, a: x * a, [2, 4]),
    "left": (lambda x, a: a * x, [2, 4]),
    "function": (pa.mul, [2, 4]),
    "in-place": (lambda x, a: x.clone().mul_(a), [2, 4]),
    "divisor": (lambda x, a: x / a, [0.5, 0.25]),
    "dividend": (lambda x, a: a / x, [-2, -4]),
    "exponent": (lambda x, a: x**a, [2, 4]),
    "matmul-right": (lambda x, a: x @ a, [2, 4]),
    "matmul-left": (lambda x, a: a @ x, [2, 4]),
    "bound": (lambda x, a: pa.minimum(x, a), [1, 1]),
}


@pytest.mark.parametrize(("op", "expected"), WITH_NDARRAY.values(), ids=WITH_NDARRAY)
def test_an_ndarray_operand_is_copied_for_backward(op, expected):
    x, array = leaf(1, 1), np.array([2.0, 4.0])
    y = op(x, array)
    assert isinstance(y, pa.Tensor)
    array[:] = -100
    assert_values(grad(y.sum(), x)[0], expected)


@pytest.mark.parametrize("scalar", [np.float64(3), np.float32(3), np.int64(3), np.array(3.0)])
def test_a_numpy_scalar_works_on_either_side(scalar):
    x = leaf(1)
    assert_values(grad(scalar * x + x * scalar, x)[0], [6])


def returning(gradient):
    return function(forward=lambda ctx, x: x * 1, backward=lambda ctx, g: gradient())


def test_grad_takes_over_memory_that_nothing_else_can_reach():
    addresses = []

    def fresh():
        gradient = pa.ones(1000, dtype=pa.float64)
        addresses.append(gradient.data_ptr())
        return gradient

    x = pa.zeros(1000, dtype=pa.float64, requires_grad=True)
    returning(fresh).apply(x).sum().backward()
    assert x.grad.data_ptr() == addresses[0]


def test_grad_does_not_share_memory_with_the_seed_or_another_grad():
    a, b, seed = leaf(1, 2), leaf(1, 2), const(1, 1)
    for _ in range(2):
        (a + b).backward(seed)
    a.grad.zero_()
    assert (b.grad.tolist(), seed.tolist()) == ([2, 2], [1, 1])


def test_a_retained_grad_shares_no_memory_with_a_leafs():
    x = leaf(1, 2)
    y = x + 0
    y.retain_grad()
    (y * 3).sum().backward()
    x.grad.zero_()
    assert_values(y.grad, [3, 3])


def test_a_broadcast_gradient_becomes_a_dense_grad():
    x = leaf(1, 2)
    x.sum().backward()
    x.grad[0] = 5
    assert_values(x.grad, [5, 1])


REFUSED_WRITES = {
    "leaf": (leaf, lambda x: x.add_(1)),
    "view-of-leaf": (leaf, lambda x: x[1:].add_(1)),
    "assignment-to-leaf": (leaf, lambda x: x.__setitem__([0], 9.0)),
    "would-broadcast": (interior, lambda x: x.add_(grid(2, 3))),
    "would-turn-complex": (interior, lambda x: x.mul_(1j)),
    "would-turn-floating": (lambda: pa.tensor([1, 2, 3]), lambda x: x.div_(2)),
    "overlapping-target": (interior, lambda x: x.expand(2, 3).add_(1)),
    "late-bad-index": (interior, lambda x: x.__setitem__([0, 1, 7], 9.0)),
    "wrong-value-shape": (interior, lambda x: x.__setitem__([0, 1], const())),
    "late-zero-divisor": (lambda: pa.tensor([4, 5, 6]), lambda x: x.floor_divide_(x - 6)),
    "negative-power": (lambda: pa.tensor([4, 5, 6]), lambda x: x.pow_(-1)),
    "out-while-recording": (const, lambda x: pa.add(leaf(), 1, out=x)),
}


@pytest.mark.parametrize(("make", "write"), REFUSED_WRITES.values(), ids=REFUSED_WRITES)
def test_a_refused_write_changes_nothing(make, write):
    x = make()
    before = x.tolist(), x._version, x.grad_fn, x.requires_grad
    with pytest.raises((RuntimeError, IndexError)):
        write(x)
    assert (x.tolist(), x._version, x.grad_fn, x.requires_grad) == before


TO_NDARRAY = {
    "numpy": lambda x: x.numpy(),
    "asarray": np.asarray,
    "array": np.array,
    "array-of-list": lambda x: np.array([x, x]),
    "assignment": lambda x: np.zeros(3).__setitem__(slice(None), x),
}


@pytest.mark.parametrize("convert", TO_NDARRAY.values(), ids=TO_NDARRAY)
def test_leaving_for_numpy_never_drops_a_gradient(convert):
    with pytest.raises(RuntimeError, match="detach"):
        convert(leaf())
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="detach"):
        convert(forward_ad.make_dual(const(), const()))
    convert(leaf().detach())
    with pa.no_grad():
        convert(leaf())


def test_numpy_can_be_forced():
    assert leaf(1, 2).numpy(force=True).tolist() == [1, 2]


@pytest.mark.parametrize("convert", [float, complex, math.sin])
def test_turning_into_a_python_number_warns(convert):
    with pytest.warns(UserWarning, match="detach"):
        convert(leaf(1)[0])
    with forward_ad.dual_level(), pytest.warns(UserWarning, match="detach"):
        convert(forward_ad.make_dual(const(1), const(1))[0])


@pytest.mark.parametrize("build", [pa.tensor, pa.as_tensor])
def test_building_a_tensor_from_recorded_elements_warns(build):
    x = leaf(1, 2)
    with pytest.warns(UserWarning):
        build([x[0], x[1]])


@pytest.mark.filterwarnings("error")
def test_deliberate_conversions_are_silent():
    x = leaf(1.5)
    assert (x.item(), x.tolist(), float(x.detach()), bool(x)) == (1.5, [1.5], 1.5, True)
    assert f"{x[0]:.1f}" == "1.5"
    with pa.no_grad():
        assert float(x) == 1.5


def test_tensors_live_on_the_cpu():
    x = leaf()
    assert x.device == pa.device("cpu") and hash(x.device) == hash(pa.device("cpu"))
    assert (str(x.device), x.device.type, x.is_cuda) == ("cpu", "cpu", False)
    assert x.cpu() is x and x.to("cpu") is x and x.to(x.device) is x
    assert x.to("cpu", pa.float32).dtype == pa.float32
    for device in ("cpu", x.device, None):
        assert pa.zeros(1, device=device).device == x.device


@pytest.mark.parametrize(
    "move",
    [
        lambda: pa.zeros(1, device="cuda"),
        lambda: pa.tensor([1.0], device="cuda:0"),
        lambda: pa.ones_like(const(), device="cuda"),
        lambda: const().new_zeros(1, device="cuda"),
        lambda: const().to("cuda"),
        lambda: const().to(device="cuda"),
    ],
)
def test_another_device_is_refused_by_name(move):
    with pytest.raises(RuntimeError, match="cuda"):
        move()


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
def test_the_protocols_export_without_a_copy(export):
    x = grid(2, 3).T
    array = export(x)
    assert array.ctypes.data == x.data_ptr()
    assert array.tolist() == x.tolist()


def test_dlpack_imports_without_a_copy():
    array = matrix()
    assert pa.from_dlpack(array).data_ptr() == array.ctypes.data


def test_a_function_that_saves_a_view_of_an_ndarray_operand_copies_it():
    x, weights = leaf(1, 2), np.array([3.0, 4.0])

    def forward(ctx, x, w):
        ctx.save_for_backward(w)
        return x * w

    scale = function(forward=forward, backward=lambda ctx, g: (g * ctx.saved_tensors[0], None))
    y = scale.apply(x, pa.reshape(weights, (2,)))
    weights[:] = 0
    y.sum().backward()
    assert_values(x.grad, [3, 4])
