"""No operator drops an argument, a part of one, or its derivative in silence."""

import math

import pytest

import pyautograd as pa
from pyautograd import func

MATRIX, BATCH, VECTOR = pa.ones(2, 2), pa.ones(1, 2, 2), pa.ones(2)


@pytest.mark.parametrize("value", [0.0, 1.0, 2.0])
@pytest.mark.parametrize(
    ("function", "operands", "slopes"),
    [
        (pa.addmm, (MATRIX, MATRIX, MATRIX), (4, 8)),
        (pa.addmv, (VECTOR, MATRIX, VECTOR), (2, 4)),
        (pa.addr, (MATRIX, VECTOR, VECTOR), (4, 4)),
        (pa.addbmm, (MATRIX, BATCH, BATCH), (4, 8)),
        (pa.baddbmm, (BATCH, BATCH, BATCH), (4, 8)),
    ],
)
def test_the_factors_of_a_product_keep_their_derivatives(function, operands, slopes, value):
    def total(factors):
        return function(*operands, beta=factors[0], alpha=factors[1]).sum()

    factors = pa.full((2,), value, requires_grad=True)
    assert tuple(pa.autograd.grad(total(factors), factors)[0].tolist()) == slopes
    assert func.jvp(total, (factors.detach(),), (pa.ones(2),))[1].item() == sum(slopes)


def test_arange_warns_of_a_dropped_gradient():
    with pytest.warns(UserWarning, match="drops its gradient"):
        assert pa.arange(0, 5, pa.tensor(2.0, requires_grad=True)).tolist() == [0, 2, 4]


@pytest.mark.parametrize("put", [pa.index_put, pa.index_put_])
def test_index_put_drops_no_imaginary_part(put):
    with pytest.raises(RuntimeError, match="complex values"):
        put(pa.zeros(3), (pa.tensor([0]),), pa.tensor([1j]))


def test_sizes_are_given_once():
    with pytest.raises(TypeError, match="twice"):
        MATRIX.split(1, split_size=2)
    with pytest.raises(TypeError, match="twice"):
        MATRIX.sum_to_size(1, 2, size=(2, 1))


@pytest.mark.parametrize(
    "make",
    [
        lambda dtype: pa.hann_window(4, dtype=dtype),
        lambda dtype: pa.frombuffer(bytearray(8), dtype=dtype),
        lambda dtype: pa.fft.fftfreq(4, dtype=dtype),
        lambda dtype: pa.linalg.norm(MATRIX, dtype=dtype),
    ],
)
def test_a_dtype_is_read_as_the_core_reads_it(make):
    assert make(float).dtype is pa.float64
    with pytest.raises(TypeError, match="expected a dtype"):
        make("float64")


@pytest.mark.parametrize(("reduce", "best"), [("amax", math.inf), ("amin", -math.inf)])
def test_an_infinite_extreme_of_scatter_reduce_has_its_gradient(reduce, best):
    target = pa.tensor([0.0, -best], requires_grad=True)
    source = pa.tensor([best, 1.0, best], requires_grad=True)
    result = target.scatter_reduce(0, pa.tensor([0, 0, 0]), source, reduce)
    result.backward(pa.ones(2))
    assert result.tolist() == [best, -best]
    assert (target.grad.tolist(), source.grad.tolist()) == ([0, 1], [0.5, 0, 0.5])


@pytest.mark.parametrize("count", [200, 256])
def test_scatter_reduce_counts_past_the_range_of_its_dtype(count):
    source, index = (pa.arange(count) < 100).to(pa.int8), pa.zeros(count, dtype=pa.int64)
    mean = source.new_zeros(1).scatter_reduce(0, index, source, "mean", include_self=False)
    assert (mean.tolist(), mean.dtype) == ([0], pa.int8)
