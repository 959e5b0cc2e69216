"""Dtypes, their inference and their promotion."""

import math

import numpy as np
import pytest

import pyautograd as pa
from pyautograd.autograd import grad
from tests._C.support import assert_values, const

NAMES = [
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]


@pytest.mark.parametrize("name", NAMES)
def test_an_ndarray_keeps_its_dtype(name):
    dtype, array = getattr(pa, name), np.ones(2, name)
    x = pa.tensor(array)
    assert isinstance(dtype, pa.dtype) and x.dtype is dtype
    assert x.numpy().dtype == array.dtype and dtype.itemsize == array.itemsize
    assert pa.is_floating_point(x) is dtype.is_floating_point is name.startswith("float")
    assert pa.is_complex(x) is dtype.is_complex is name.startswith("complex")


def test_aliases():
    assert (pa.half, pa.float, pa.double) == (pa.float16, pa.float32, pa.float64)
    assert (pa.short, pa.int, pa.long) == (pa.int16, pa.int32, pa.int64)
    assert (pa.cfloat, pa.cdouble) == (pa.complex64, pa.complex128)


def test_limits_and_constants():
    assert pa.finfo(pa.float32).eps == 2**-23 and pa.finfo(pa.float16).max == 65504
    assert pa.finfo(pa.float64).tiny == 2**-1022 and pa.finfo().bits == 32
    assert (pa.iinfo(pa.int8).min, pa.iinfo(pa.uint8).max) == (-128, 255)
    assert (pa.inf, pa.pi) == (math.inf, math.pi) and math.isnan(pa.nan)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (True, pa.bool),
        ([True, 2], pa.int64),
        ([1, 2.0], pa.float32),
        ([1, 2j], pa.complex64),
        ([], pa.float32),
        (range(3), pa.int64),
        (np.float64(1), pa.float64),
        ([np.float64(1), 2.0], pa.float64),
        ([const(1)[0], 2.0], pa.float64),
    ],
)
def test_dtype_is_inferred_from_python_data(data, dtype):
    assert pa.tensor(data).dtype == dtype


def test_the_default_dtype_can_be_changed():
    pa.set_default_dtype(pa.float64)
    try:
        results = pa.tensor(0.1), pa.zeros(1), pa.tensor(1) / 2, pa.tensor(1).sin(), pa.Tensor([1])
        assert {x.dtype for x in results} == {pa.get_default_dtype()} == {pa.float64}
        assert pa.tensor(1j).dtype == pa.complex128
    finally:
        pa.set_default_dtype(pa.float32)
    with pytest.raises(TypeError, match="floating"):
        pa.set_default_dtype(pa.int64)


def operand(description):
    """'int8' is a vector, 'int8()' has no dimensions, and a number is itself."""
    if not isinstance(description, str):
        return description
    shape = () if description.endswith("()") else (2,)
    return pa.ones(shape, dtype=getattr(pa, description.rstrip("()")))


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("uint8", "int8", "int16"),
        ("int64", "float16", "float16"),
        ("float64", "complex64", "complex128"),
        ("bool", "bool", "bool"),
        ("bool", 2, "int64"),
        ("int8", 2, "int8"),
        ("int8", 2.0, "float32"),
        ("float16", 2.0, "float16"),
        ("float64", 2j, "complex128"),
        ("float32", "float64()", "float32"),
        ("int32", "float64()", "float64"),
        ("int8", "int64()", "int8"),
        ("float32()", "float64()", "float64"),
        ("float32", "complex128()", "complex64"),
    ],
)
def test_promotion(left, right, expected):
    a, b, dtype = operand(left), operand(right), getattr(pa, expected)
    assert (a * b).dtype == (b * a).dtype == pa.result_type(a, b) == dtype


def test_promote_types_ignores_dimensions():
    assert pa.promote_types(pa.float32, pa.float64) == pa.float64
    assert pa.promote_types(pa.int64, pa.float16) == pa.float16


def test_a_python_number_keeps_its_precision():
    assert (const(1) * 0.1).item() == 0.1
    assert (pa.tensor([2**62]) + 1).item() == 2**62 + 1
    assert (pa.tensor([1], dtype=pa.int8) < 200.5).item()


def test_each_operand_gets_a_gradient_of_its_own_dtype():
    dtypes = pa.float16, pa.float32, pa.float64, pa.complex128
    operands = [pa.full((1,), 2, dtype=dtype, requires_grad=True) for dtype in dtypes]
    for dtype, result in zip(dtypes, grad(math.prod(operands).real, operands), strict=True):
        assert result.dtype == dtype
        assert_values(result, [8])


def test_complex_gradients_are_conjugated():
    z = pa.tensor([1 + 2j], requires_grad=True)
    assert_values(grad((z * z.conj()).real, z)[0], [2 + 4j])
    assert_values(grad(z * 1j, z, pa.ones_like(z))[0], [-1j])


@pytest.mark.filterwarnings("error")
def test_kernels_give_inf_and_nan_without_warnings():
    with np.errstate(all="raise"):
        assert (const(1) / 0).item() == const(1e3).exp().item() == math.inf
        assert const(1e300).float().item() == const(1e308, 1e308).sum().item() == math.inf
        assert math.isnan(const(-1).log().item())
        assert (np.ones(1) + 1).item() == 2  # No floating-point flag was left for NumPy to find.
