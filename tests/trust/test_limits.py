"""At a limit things work, and past it comes a clear error after which they still do."""

import numpy as np
import pytest

import pyautograd as pa
from tests._C.support import assert_values, const, function, leaf

MOST_DIMENSIONS = 32


def test_a_tensor_may_have_the_most_dimensions():
    x = pa.ones(2, *[1] * (MOST_DIMENSIONS - 2), 3, requires_grad=True)
    (x.transpose(0, -1) * 2).sum(0, keepdim=True).flip(-1).sum().backward()
    assert x.grad.flatten().tolist() == [2] * 6


@pytest.mark.parametrize(
    "source",
    [
        "pa.ones(*x.shape, 1)",
        "pa.tensor([x.tolist()])",
        "x[None]",
        "x.unsqueeze(0)",
        "x.view(1, *x.shape)",
        "x.expand(1, *x.shape)",
        "x.unfold(0, 1, 1)",
        "x[x.long() * 0]",
        "pa.stack([x])",
        "pa.view_as_real(x * 1j)",
        "pa.vmap(lambda row: row + x)(pa.ones(2))",
    ],
)
def test_one_more_dimension_is_refused(source):
    with pytest.raises((RuntimeError, ValueError, IndexError), match=f"most {MOST_DIMENSIONS}"):
        eval(source, {"pa": pa, "x": pa.ones([1] * MOST_DIMENSIONS)})


@pytest.mark.parametrize(
    "source",
    [
        "pa.empty(2**59)",
        "pa.empty(2**32, 2**32)",
        "pa.empty(0, 2**62)",
        "x.expand(2**31, 2**31, 3)",
        "x[0].expand(2**40, 1) + x[0].expand(2**40)",
        "x.as_strided((2**20,), (2**50,))",
        "pa.cat([x[0].expand(2**56)] * 300)",
    ],
)
def test_a_size_that_overflows_is_refused(source):
    with pytest.raises(RuntimeError, match="too large"):
        eval(source, {"pa": pa, "x": const()})


HUGE = 2**54  # elements: more than any address space holds


@pytest.mark.parametrize(
    "source",
    [
        "pa.empty(HUGE)",
        "wide.clone()",
        "wide + 1",
        "wide.float()",
        "pa.cat([wide, wide])",
        "wide[:, None] @ x[None]",
        "x[pa.tensor(0).expand(HUGE)]",
        "wide[0].backward()",
    ],
)
def test_a_failed_allocation_is_a_memory_error_and_no_more(source):
    x = leaf()
    with pytest.raises(MemoryError):
        eval(source, {"pa": pa, "x": x, "wide": x[0].expand(HUGE), "HUGE": HUGE})
    assert x.grad is None and pa.is_grad_enabled()
    (x * x).sum().backward()
    assert_values(x.grad, [2, 4, 6])


def test_positions_past_32_bits_are_addressed():
    view = pa.tensor([1, 2, 3]).expand(2**33, 3)
    assert view.numel() == 3 * 2**33
    assert view[2**33 - 1].tolist() == view[np.array([2**32 + 5])][0].tolist() == [1, 2, 3]


def test_endlessly_nested_backward_is_a_recursion_error():
    def descend(_=None):
        x = leaf(1)
        x.register_hook(descend)
        x.backward()

    with pytest.raises(RecursionError, match="10000"):
        descend()
    with pa.autograd.set_multithreading_enabled(False), pytest.raises(RecursionError):
        descend()
    assert pa.is_grad_enabled()


def test_endlessly_nested_transforms_are_refused():
    def endless(x):
        return pa.func.grad(endless)(x)

    with pytest.raises(RuntimeError, match="at most 64"):
        endless(pa.tensor(1.0))
    assert pa.func.grad(pa.square)(pa.tensor(3.0)).item() == 6


def test_a_node_may_have_thousands_of_inputs_and_outputs():
    xs = [leaf(1) for _ in range(3000)]
    double = lambda ctx, *tensors: tuple(2 * t for t in tensors)
    ys = function(forward=double, backward=double).apply(*xs)
    pa.cat(ys).sum().backward()
    assert {x.grad.item() for x in xs} == {2}
