"""Every kernel gives on any layout what it gives on a contiguous copy."""

import numpy as np
import pytest

import pyautograd as pa
from tests.ops.cases.elementwise import UNARY as SMOOTH_UNARY
from tests.ops.dtypes import DTYPES

UNARY = [
    *SMOOTH_UNARY,
    *"isnan isinf isfinite signbit logical_not bitwise_not conj angle clone".split(),
]
BINARY = """
    add sub mul div floor_divide remainder fmod pow maximum minimum clamp_min clamp_max copysign
    nextafter atan2 hypot xlogy logaddexp fmax fmin heaviside eq ne lt gt le ge logical_and
    logical_or logical_xor bitwise_and bitwise_or bitwise_xor bitwise_left_shift
    bitwise_right_shift
""".split()
ALONG_A_DIMENSION = """
    sum mean prod amax amin max min argmax argmin all any count_nonzero var std logsumexp softmax
    log_softmax cumsum cumprod cummax cummin sort argsort median nansum
""".split()

# Rows and columns on both sides of the sizes at which a walk sorts its dimensions (1,024), releases
# the GIL (16,384) and is shared among threads (65,536), and of the length of a buffer (512).
NARROW = [(37, columns) for columns in range(1, 18)]
MEDIUM = [(511, 2), (513, 2), (3, 300)]
LARGE = [(5461, 3), (5462, 3), (32767, 2), (32769, 2)]
# Each gives a view of this shape, from a flat array with room for it.
LAYOUTS = {
    "cut": lambda flat, m, n: flat[: m * (n + 3)].reshape(m, -1)[:, 1 : n + 1],
    "transposed": lambda flat, m, n: flat[: m * n].reshape(n, m).T,
    "reversed": lambda flat, m, n: flat[: m * n].reshape(m, n)[::-1, ::-1],
    "stepped": lambda flat, m, n: flat[: 4 * m * n].reshape(2 * m, 2 * n)[::-2, ::2],
    "same row": lambda flat, m, n: np.broadcast_to(flat[:n], (m, n)),
    "same column": lambda flat, m, n: np.broadcast_to(flat[:m, None], (m, n)),
}


def pool(dtype, seed):
    """Values to cut operands from. Seed 1 gives valid divisors, exponents and shifts."""
    rng, kind, size = np.random.default_rng(seed), np.dtype(dtype).kind, 270_000
    if kind in "biu":
        return rng.integers(*((1, 4) if seed else (-1 - (kind != "b"), 2)), size).astype(dtype)
    values = rng.uniform(-2, 2, size)
    values[rng.integers(size, size=size // 16)] = rng.choice([np.nan, np.inf, -np.inf], size // 16)
    return (values + 1j * rng.uniform(-2, 2, size) if kind == "c" else values).astype(dtype)


POOLS = {dtype: (pool(dtype, 0), pool(dtype, 1)) for dtype in DTYPES}


def cases(function, arity, turn):
    """Dtypes, shapes and layouts. Large shapes cost more, so they take turns with the layouts."""
    refused = 0
    for dtype in DTYPES:
        try:
            function(*(pa.ones(2, 2, dtype=getattr(pa, dtype)) for _ in range(arity)))
        except (RuntimeError, ValueError):  # the table of cases holds operators to their dtypes
            refused += 1
            assert refused < 9, "every operator takes at least the floats or the integers"
            continue
        for shape in NARROW + MEDIUM:
            turn += 1
            yield dtype, shape, "cut"
            yield dtype, shape, list(LAYOUTS)[1 + turn % 5]
        turn += 1
        yield dtype, LARGE[turn % 4], list(LAYOUTS)[turn // 4 % 6]


def assert_same(actual, expected, what, units=8):
    several = isinstance(expected, tuple)
    for ours, theirs in zip(actual, expected, strict=True) if several else [(actual, expected)]:
        ours, theirs = ours.numpy(), theirs.numpy()
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), what
        if ours.tobytes() == theirs.tobytes():
            continue
        assert ours.dtype.kind in "fc", what
        slack = (
            units * np.finfo(ours.dtype).resolution
        )  # the order of a sum, or a fused multiply-add
        assert np.allclose(ours, theirs, slack, slack, equal_nan=True), what


def check_elementwise(name, arity):
    function, in_place = getattr(pa, name), getattr(pa.Tensor, name + "_", None)
    for dtype, (m, n), layout in cases(function, arity, sum(name.encode())):
        cut, what = LAYOUTS[layout], (dtype, m, n, layout)
        arrays = [cut(flat, m, n) for flat in POOLS[dtype][:arity]]
        strided = [pa.from_numpy(array) for array in arrays]
        dense = [pa.from_numpy(array.copy()) for array in arrays]
        expected = function(*dense)
        assert_same(function(*strided), expected, what)
        if in_place and expected.dtype is dense[0].dtype:
            if arrays[0].flags.writeable:
                memory, wanted = (POOLS[dtype][0][: 4 * m * n].copy() for _ in range(2))
                target = in_place(pa.from_numpy(cut(memory, m, n)), *strided[1:])
                cut(wanted, m, n)[...] = target.numpy()
                assert memory.tobytes() == wanted.tobytes(), what  # the gaps are untouched
            else:
                target = in_place(dense[0], *strided[1:])
            assert_same(target, expected, what)


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    check_elementwise(name, 1)


@pytest.mark.parametrize("name", BINARY)
def test_binary(name):
    check_elementwise(name, 2)


@pytest.mark.parametrize("name", ALONG_A_DIMENSION)
def test_reductions_scans_and_sorts(name):
    function = getattr(pa, name)
    for turn, (dtype, (m, n), layout) in enumerate(cases(lambda x: function(x, 0), 1, len(name))):
        array, dim = LAYOUTS[layout](POOLS[dtype][0], m, n), turn // 2 % 2
        if array.shape[dim] > 1:
            actual, expected = (function(pa.from_numpy(a), dim) for a in (array, array.copy()))
            assert_same(actual, expected, (dtype, m, n, layout, dim))


def misaligned(array):
    memory = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


@pytest.mark.parametrize("dtype", ["int32", "float16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("layout", [*LAYOUTS, "misaligned"])
def test_products_and_transforms(layout, dtype):
    flat = POOLS[dtype][1][:50_000]
    flat = (np.nan_to_num(flat, posinf=1, neginf=-1) * 2).round()  # so that sums are exact
    for m, n in [(1, 200), (200, 1), (3, 3), (37, 17), (70, 65)]:
        array = LAYOUTS.get(layout, LAYOUTS["cut"])(flat, m, n)
        strided = pa.from_numpy(misaligned(array) if layout == "misaligned" else array)
        functions = [
            lambda x: (x @ x.T, x.T @ x, x @ x[0], x[:, 0] @ x, x[:, 0] @ x[:, -1]),
            lambda x: x.expand(2, -1, -1) @ x.T,
            lambda x: (x.isnan(), -x, x.sum(0), x.to(pa.complex64), x.to(pa.bool)),
        ]
        if dtype == "float64":
            functions += [lambda x: (pa.fft.rfft(x), pa.fft.fft(x, dim=0), pa.fft.irfft(x, 9))]
        for function in functions:
            actual, expected = function(strided), function(pa.from_numpy(array.copy()))
            assert_same(actual, expected, (m, n), 1000 if dtype == "float64" else 0)


@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite", "signbit", "neg", "abs"])
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_compiled_programs(name, dtype):
    def function(x):
        return getattr(pa, name)(x[:, :2]), getattr(pa, name)(x.T)

    for width in (2, 3, 4, 8):
        compiled = pa.compile(function, fullgraph=True)
        for start in (0, 1000, 2000):
            array = POOLS[dtype][0][start : start + 100 * width].reshape(100, width)
            expected = [getattr(pa, name)(pa.tensor(a.copy())) for a in (array[:, :2], array.T)]
            assert_same(compiled(pa.tensor(array)), tuple(expected), width)


@pytest.mark.parametrize("dtype", [pa.int32, pa.int64], ids=str)
@pytest.mark.parametrize("width", range(1, 18))
def test_negating_one_column(dtype, width):
    x = pa.arange(100 * width, dtype=dtype).view(100, width)
    expected = (-x.numpy()[:, :2].copy()).tolist()
    assert (-x[:, :2]).tolist() == x[:, :2].neg_().tolist() == expected


def test_slope_of_nan_to_num_on_two_columns():
    x = pa.ones(100, 4, dtype=pa.float64, requires_grad=True)
    pa.nan_to_num(x[:, :2]).sum().backward()
    assert x.grad.sum() == 200


def test_jacobian_through_an_empty_complex_view():
    def function(x):
        return pa.view_as_real(pa.complex(x, x)[:0, -2:].clone()).sum() + 0 * x[0]

    assert pa.func.jacrev(function)(pa.ones(3, 4)).equal(pa.zeros(4, 3, 4))
    z = pa.ones(3, 4, dtype=pa.complex128)
    parts = pa.func.jacrev(lambda x: pa.view_as_real((x * z)[:0, -2:].clone()))(z.real)
    assert parts.shape == (0, 2, 2, 3, 4)
