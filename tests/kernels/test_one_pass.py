"""Loops that stand in for several operators give what those operators give."""

import math
import os
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyautograd as pa
from pyautograd.autograd.graph import saved_tensors_hooks
from pyautograd.derivatives import sparse_jacobian
from pyautograd.nn import functional as F
from pyautograd.nn.functional import _convolution

FLOATS = pytest.mark.parametrize("dtype", ["float32", "float64"])
SQUARE, IMAGES = (131, 257), (3, 8, 29, 31)
LAYOUTS = {
    "dense": lambda a: a,
    "turned": lambda a: np.flip(np.flip(a).copy("F")),
}


@contextmanager
def composed():
    """Hooks see each step of a composition, so no single loop stands in for it."""
    with (
        saved_tensors_hooks(lambda x: x, lambda x: x),
        mock.patch.object(_convolution, "CONVOLVES_DIRECTLY", False),
    ):
        yield


def draw(shapes, dtype, layout="dense", seed=0):
    rng = np.random.default_rng(seed)
    arrays = [LAYOUTS[layout](rng.standard_normal(shape).astype(dtype)) for shape in shapes]
    return [pa.from_numpy(array) for array in arrays]


def derivatives(function, operands, context, layout="dense", orders=1):
    leaves = [x.detach().requires_grad_() for x in operands]
    with context():
        found = results = [function(*leaves)]
        for order in range(orders):
            results = [x for x in results if x.requires_grad]
            seeds = draw([x.shape for x in results], operands[0].numpy().dtype, layout, seed=1)
            again = order + 1 < orders or context is composed
            results = (
                pa.autograd.grad(results, leaves, seeds, create_graph=again, materialize_grads=True)
                if results
                else []
            )
            found = [*found, *results]
    return [x.detach().numpy() for x in found]


def compare(function, operands, layout="dense", orders=1):
    ours = derivatives(function, operands, nullcontext, layout, orders)
    for found, expected in zip(
        ours, derivatives(function, operands, composed, layout, orders), strict=False
    ):
        tolerance = 50 * np.finfo(found.dtype).eps
        sizes = abs(expected[np.isfinite(expected) & (expected != 0)])
        typical = np.median(sizes) if sizes.size else 0
        assert found.dtype == expected.dtype
        assert_allclose(found, expected, tolerance, tolerance * typical)


UNARY = (
    "abs reciprocal rsqrt log1p expm1 sin cos sinh cosh erf erfc erfinv lgamma logit tanh sigmoid "
    "frac"
)
BINARY = "div maximum minimum clamp_min clamp_max remainder fmod logaddexp"
POINTWISE = {
    **{name: (getattr(pa, name), 1) for name in UNARY.split()},
    **{name: (getattr(pa, name), 2) for name in BINARY.split()},
    **{name: (getattr(F, name), 1) for name in "gelu elu leaky_relu softplus".split()},
    "saturated": (lambda x: (20 * x).tanh() + (40 * x).sigmoid(), 1),
    "ties": (lambda x, y: (x - x.detach() + x.round()).maximum(y.round()), 2),
    "broadcast": (lambda x, y: x[:, :1] / y[0].exp(), 2),
    "scalar": (lambda x, y: y * x[0, 0], 2),
    "rows": (lambda x, y: (y - x[0]) * x[1] * x[:, 9:10], 2),
    "shared": (lambda x, y: x * y * x + x.sin() * y, 2),
    "mixed": (lambda x, y: x.maximum(y[0, 1].float()), 2),
    "tanh_gelu": (lambda x: F.gelu(x, approximate="tanh"), 1),
    "huber": (lambda x, y: F.huber_loss(x, y, "none", 0.5), 2),
    "logits": (lambda x, y: F.binary_cross_entropy_with_logits(x, y, reduction="none"), 2),
    "add": (lambda x, y: x.add(y[0], alpha=3), 2),
    "sub_": (lambda x, y: x.clone().sub_(y, alpha=0.3), 2),
    "near": (lambda x, y: x.lerp(y, 0.3), 2),
    "far": (lambda x, y: x.lerp(y, 0.9), 2),
    "addcmul": (lambda x, y, z: x.addcmul(y[:, :1], z), 3),
    "addcmul_": (lambda x, y, z: x.clone().addcmul_(y, z.detach(), value=-0.7), 3),
    "addcdiv": (lambda x, y, z: x.addcdiv(y, z), 3),
    "clamp": (lambda x: x.clamp(0, 0.5), 1),
    "clamp_": (lambda x: x.clone().clamp_(-1, math.inf), 1),
    "nan_to_num": (lambda x: x.nan_to_num(1, 2), 1),
}


@FLOATS
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", POINTWISE)
def test_pointwise(name, layout, dtype):
    function, count = POINTWISE[name]
    operands = draw([(67, 257)] * count, dtype, layout)
    operands[0][5, :5] = pa.tensor([0, 0.5, math.inf, -math.inf, math.nan])
    compare(function, operands, layout)


def conv2d(filters, **how):
    return lambda x, w: F.conv2d(x, w, **how), [IMAGES, filters]


LARGER = {
    "addcdiv": (lambda x, y, z: x.addcdiv(y, z.exp()), [SQUARE] * 3),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, w.shape, w, b), [SQUARE, (257,), (257,)]),
    **{
        f"{name}-{shape}-{dim}": (lambda x, name=name, dim=dim: getattr(x, name)(dim), [shape])
        for name in ("softmax", "log_softmax", "logsumexp")
        for shape, dim in [(SQUARE, 0), (SQUARE, 1), ((5, 1500, 5), 2), ((3, 8192), 1)]
    },
    "prod": (lambda x: (1 + x / 9).prod(1), [SQUARE]),
    "prod-zeros": (lambda x: (1 + x / 3).relu().prod(0), [SQUARE]),
    "conv": conv2d((15, 8, 3, 3)),
    "conv-same": conv2d((16, 8, 2, 4), padding="same"),
    "conv-strided": conv2d((6, 4, 3, 5), stride=(2, 3), padding=(4, 1), groups=2),
    "conv-dilated": conv2d((5, 8, 3, 3), stride=(2, 4), dilation=(3, 2), padding=1),
    "conv-gaps": conv2d((8, 1, 2, 1), stride=(5, 2), groups=8),
    "conv-tiles": (lambda x, w: F.conv2d(x, w, padding=1), [(2, 23, 1100), (3, 2, 3, 3)]),
    "conv1d": (lambda x, w: F.conv1d(x, w, stride=2, padding=3), [(2, 3, 5001), (4, 3, 6)]),
}


@FLOATS
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", LARGER)
def test_larger_operators(name, layout, dtype):
    function, shapes = LARGER[name]
    orders = 2 if (layout, dtype) == ("dense", "float64") else 1
    for order in range(orders):
        compare(function, draw(shapes, dtype, layout), layout, order + 1)


@pytest.mark.parametrize("name", ["conv", "layer_norm", *[n for n in LARGER if "(131" in n]])
@pytest.mark.parametrize("value", [-math.inf, math.nan])
def test_a_value_that_is_not_finite_spreads_no_further(name, value):
    function, shapes = LARGER[name]
    for position in range(len(shapes)):
        operands = draw(shapes, "float64")
        operands[position].view(-1)[31] = value
        compare(function, operands)


@pytest.mark.parametrize("name", ["conv-strided", "layer_norm", "addcdiv"])
def test_a_recorded_node_takes_a_batch_of_gradients(name):
    function, shapes = LARGER[name]
    leaves = [x.requires_grad_() for x in draw(shapes, "float64")]
    result = function(*leaves)
    (seeds,) = draw([(2, *result.shape)], "float64")
    batched = pa.autograd.grad(result, leaves, seeds, retain_graph=True, is_grads_batched=True)
    for found, expected in zip(batched, pa.autograd.grad(result, leaves, seeds[1]), strict=True):
        assert_allclose(found[1], expected, 1e-11, 1e-11)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x, w: pa.func.jvp(f, (x, w), (x.cos(), w.cos()))[1],
        lambda f, x, w: pa.func.vmap(f, (None, 0))(x, pa.stack([w, w.cos()])),
        lambda f, x, w: pa.func.vmap(pa.func.grad(lambda w, x: f(x, w).sin().sum()), (None, 0))(
            w, x
        ),
        lambda f, x, w: [g(x, w) for g in [pa.compile(f, fullgraph=True)] * 3][-1],
        lambda f, x, w: pa.jit.trace(f, (x, w))(x.cos(), w),
        lambda f, x, w: pa.tensor(f(x.to("meta"), w.to("meta")).shape),
    ],
    ids=["jvp", "vmap", "per-sample", "compile", "trace", "meta"],
)
def test_a_large_convolution_under_transforms(transform):
    function, shapes = LARGER["conv-strided"]
    operands = draw(shapes, "float64")
    with mock.patch.object(_convolution, "CONVOLVES_DIRECTLY", False):
        expected = transform(function, *operands)
    assert_allclose(transform(function, *operands), expected, 1e-11, 1e-11)


@FLOATS
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sizes", [(1031, 5, 7), (21, 300, 31), (13, 17, 111), (9, 32, 32)])
def test_thin_products(sizes, layout, dtype):
    rows, inner, columns = sizes
    a, b = draw([(2, rows, inner), (2, columns, inner)], dtype, layout)
    for right in (b.mT, b.mT.contiguous(), b[0, :, :1].T.expand(inner, -1)):
        expected = a.numpy().astype("f8") @ right.numpy().astype("f8")
        assert_allclose(a @ right, expected, 0, inner * 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["clamp", "addcmul", "near", "nan_to_num"])
def test_unaligned_operands(name):
    function, count = POINTWISE[name]
    operands = draw([SQUARE] * count, "float64")
    shifted = [
        pa.from_numpy(np.frombuffer(bytearray(b"." + x.numpy().tobytes()), "f8", offset=1)).view(
            SQUARE
        )
        for x in operands
    ]
    assert_array_equal(
        derivatives(function, shifted, nullcontext), derivatives(function, operands, nullcontext)
    )


@FLOATS
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_a_triangular_system_with_many_columns(upper, unit, dtype):
    a, b = draw([(2, 7, 7), (2, 7, 131)], dtype)
    a = a / 9 + 2 * pa.eye(7)
    read = (a.triu(1) if upper else a.tril(-1)) + pa.eye(7) * (1 if unit else a)
    solution = pa.linalg.solve_triangular(a, b, upper=upper, unitriangular=unit)
    assert_allclose(read @ solution, b, 0, 30 * np.finfo(dtype).eps)


def test_a_long_transposed_operand_is_read_in_tiles():
    x, y = draw([(2, 4500, 3, 4), (2, 4, 3, 4500)], "float32")
    assert_array_equal(x.transpose(1, 3) - y, x.numpy().swapaxes(1, 3) - y.numpy())


@pytest.mark.parametrize("function", [pa.tanh, pa.sigmoid])
def test_a_large_tail_keeps_its_slope_whoever_holds_the_operand(function):
    def overwritten(x, view):
        operand = x * 1
        result = function(view(operand)) if view else function(operand)
        operand.zero_()
        return result

    x = pa.linspace(-30, 30, 20_000, dtype=pa.float64)
    expected = pa.func.jvp(function, (x,), (pa.ones_like(x),))[1]
    assert expected.min() > 0
    x.requires_grad_()
    for result in function(x * 1), overwritten(x, None), overwritten(x, lambda y: y[:]):
        assert_array_equal(pa.autograd.grad(result.sum(), x)[0], expected)


def test_a_large_convolution_has_a_sparse_jacobian():
    x, w = draw([(1, 130, 130), (1, 1, 3, 3)], "float64")
    found = sparse_jacobian(lambda x: F.conv2d(pa.as_tensor(x), w, padding=1).clamp(-99, 99))(
        x.numpy()
    )
    assert found.nnz == (3 * 130 - 2) ** 2
    assert_allclose(found @ x.numpy().ravel(), F.conv2d(x, w, padding=1).ravel(), 0, 1e-13)


@pytest.mark.parametrize("shape", [(5001,), (7, 1000), (1000, 6)])
def test_a_long_logcumsumexp(shape):
    (x,) = draw([shape], "float64")
    for dim in range(len(shape)):
        ours = derivatives(lambda x, dim=dim: x.logcumsumexp(dim), [x], nullcontext)
        plain = derivatives(lambda x, dim=dim: x.exp().cumsum(dim).log(), [x], nullcontext)
        assert_allclose(ours, plain, 1e-11, 1e-11)


@FLOATS
@pytest.mark.parametrize("shape", [(7001, 10), (2560, 16), (70001, 2), (2503, 3, 5), (3, 31, 601)])
def test_sums_and_extremes_of_short_rows_and_of_columns(shape, dtype):
    values = np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)
    for dim in range(len(shape)):
        assert_array_equal(pa.tensor(values).sum(dim), values.sum(dim))
    values.flat[::1013], values.flat[5::1511], values.flat[7::1999] = np.nan, np.inf, -np.inf
    for dim in range(len(shape)):
        assert_array_equal(pa.tensor(values).argmax(dim), values.argmax(dim))
        assert_array_equal(pa.tensor(values).argmin(dim), values.argmin(dim))


@pytest.mark.parametrize("name", [*POINTWISE, *LARGER])
def test_meta_tensors_record_the_same_node(name):
    function, shapes = LARGER.get(name) or (POINTWISE[name][0], [SQUARE] * POINTWISE[name][1])
    leaves = [pa.empty(shape, device="meta", requires_grad=True) for shape in shapes]
    found = function(*leaves)
    expected = function(*[x.requires_grad_() for x in draw(shapes, "float32")])
    assert (found.shape, found.grad_fn.name()) == (expected.shape, expected.grad_fn.name())
    assert [x.shape for x in pa.autograd.grad(found.sum(), leaves[0])] == [shapes[0]]


def test_a_product_whose_parts_leave_the_range():
    assert pa.tensor([2.0**600, 2.0**-600] * 64, dtype=pa.float64).prod() == 1


@pytest.mark.parametrize("descending", [False, True])
def test_a_large_sort_is_stable_on_zeros_and_nan(descending):
    values = np.random.default_rng(0).choice(
        [-np.inf, -1, -0.0, 0, 2, np.inf, np.nan, -np.nan], SQUARE
    )
    single, double = pa.tensor(values).float(), pa.tensor(values)
    for dim in (0, 1):
        assert_array_equal(single.argsort(dim, descending), double.argsort(dim, descending))


@pytest.mark.skipif("PYAUTOGRAD_VECTOR_BYTES" in os.environ, reason="this is that run")
@pytest.mark.parametrize("width", ["0", "32"])
def test_the_loops_of_other_machines(width, run_python, monkeypatch):
    monkeypatch.setenv("PYAUTOGRAD_VECTOR_BYTES", width)
    special = __file__.replace("one_pass", "special_loops")
    chosen = "special_loops or (dense and (conv or layer_norm or float32 or thin)) or (triangular)"
    run_python("-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, special, "-k", chosen)
