"""Activations, layers and losses."""

import numpy as np
from scipy import signal, special

from tests.ops.rows import Attr, Case, Const, Error, T, Values

FLOATS = ("float64", "float32", "float16")
INEXACT = (*FLOATS, "complex128", "complex64")


def F(name, /, *args, **kwargs):
    return Case(f"nn.functional.{name}", *args, **kwargs).but(out=False)


def Refused(error, name, /, *args, **kwargs):
    return Error(error, f"nn.functional.{name}", *args, **kwargs)


def P(*shape, **options):
    """Probabilities, or positive weights."""
    return T(*shape, low=0.05, high=0.95, **options)


def in_place(name, *args, **kwargs):
    def call(lib, x):
        target = x.clone()
        assert getattr(lib.nn.functional, name)(target, *args, **kwargs) is target
        return target

    return F(name, T(2, 3)).but(call=call)


EXTREMES = Values([-1e4, -50.0, -1e-3, 0.0, 1e-3, 50.0, 1e4])
SMOOTH = ("sigmoid", "tanh", "gelu", "silu", "softplus", "logsigmoid")

ACTIVATIONS = [
    F("relu", T(2, 3)).but(reference=lambda x: np.maximum(x, 0)),
    F("sigmoid", T(2, 3)).but(reference=lambda x: 1 / (1 + np.exp(-x))),
    F("tanh", T(2, 3)).but(reference=np.tanh),
    F("leaky_relu", T(2, 3)).but(reference=lambda x: np.maximum(x, 0.01 * x)),
    F("leaky_relu", T(4), negative_slope=-0.3),
    F("elu", T(2, 3)).but(reference=lambda x: np.where(x > 0, x, np.expm1(x))),
    F("elu", T(4), alpha=0.3),
    F("gelu", T(2, 3)).but(reference=lambda x: x * special.ndtr(x)),
    F("gelu", T(2, 3), approximate="tanh"),
    F("gelu", EXTREMES, approximate="tanh").but(smooth=False, dtypes=FLOATS[:2]),
    F("silu", T(2, 3)).but(reference=lambda x: x / (1 + np.exp(-x))),
    F("softplus", T(2, 3)).but(reference=lambda x: np.logaddexp(x, 0)),
    F("softplus", T(6), beta=2.0, threshold=1.5),
    F("logsigmoid", T(2, 3)).but(reference=special.log_expit),
    F("softmax", T(2, 3), 1).but(reference=special.softmax),
    F("softmax", T(2, 3), dim=0, dtype=Attr("float64")).but(dtypes=FLOATS),
    F("log_softmax", T(2, 3), 0).but(reference=special.log_softmax),
    *(F(name, Values([0.0])) for name in SMOOTH),
    *(F(name, EXTREMES).but(smooth=False) for name in (*SMOOTH, "relu", "leaky_relu", "elu")),
    in_place("relu_"),
    in_place("leaky_relu_", 0.2),
    in_place("elu_", 0.5),
    in_place("silu", inplace=True),
]
# PyTorch has no right gradient for a complex silu.
ACTIVATIONS = [case.but(dtypes=FLOATS) if "silu" in case.name else case for case in ACTIVATIONS]
ACTIVATIONS += [F("silu", T(3)).but(dtypes=INEXACT[3:], differs=("gradients",))]


def standardise(x, shape):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


ROWS = Const([[0, 2, 2], [3, 2, 1]])

LAYERS = [
    F("linear", T(2, 3), T(4, 3), T(4)).but(reference=lambda x, w, b: x @ w.T + b),
    F("linear", T(3), T(2, 3)),
    F("linear", T(2, 2, 3), T(2, 3), T(2)),
    F("linear", T(2, 3), T(3)),
    F("linear", T(0, 3), T(2, 3), T(2)).but(dtypes=FLOATS),
    F("layer_norm", T(2, 4), (4,)).but(reference=standardise),
    F("layer_norm", T(2, 2, 3), [2, 3], T(2, 3), T(2, 3), eps=0.1),
    F("layer_norm", T(2, 19), (19,)).but(reference=standardise),
    F("layer_norm", T(2, 1), (1,)).but(slack=100),
    F("layer_norm", T(2, 0), (0,)),
    F("batch_norm", T(4, 3), None, None, training=True),
    F("batch_norm", T(2, 3, 2), None, None, T(3), T(3), training=True, eps=0.1),
    F("batch_norm", T(2, 3), T(3, grad=False), T(3, low=0.5, grad=False), T(3), T(3)),
    F("normalize", T(2, 3)).but(reference=lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
    F("normalize", T(2, 3), p=1, dim=0),
    F("normalize", Values([[0.0, 0.0]])).but(smooth=False, dtypes=("float64",)),
    F("embedding", ROWS, T(4, 2)).but(reference=lambda rows, table: table[rows], dtypes=FLOATS),
    F("embedding", Const(1, "int32"), T(4, 2)).but(dtypes=FLOATS),
    F("embedding", ROWS, T(4, 2), padding_idx=-2).but(smooth=False, dtypes=FLOATS),
    F("embedding", ROWS, T(4, 2), scale_grad_by_freq=True).but(smooth=False, dtypes=FLOATS),
    F("one_hot", ROWS, 5).but(reference=lambda rows, count: np.eye(count, dtype=int)[rows]),
    F("one_hot", ROWS).but(batches=False),
    F("dropout", T(2, 3), 0.3).but(deterministic=False, dtypes=FLOATS),
    F("dropout", T(2, 3), 0.3, training=False).but(reference=lambda x, p, training: x),
    F("dropout", T(2, 3), 1.0).but(batches=None, dtypes=FLOATS),
]


def numpy_pad(mode):
    return lambda x, pad, _: np.pad(x, [(0, 0), pad], mode)


PADDING = [
    F("pad", T(2, 3), (1, 2), "constant").but(reference=numpy_pad("constant")),
    F("pad", T(2, 3), (2, 1), "reflect").but(reference=numpy_pad("reflect")),
    F("pad", T(2, 3), (4, 1), "replicate").but(reference=numpy_pad("edge")),
    F("pad", T(2, 3), (3, 2), "circular").but(reference=numpy_pad("wrap")),
    F("pad", T(2, 3), (1, -1, 0, 2), value=1.0),
    F("pad", T(2, 3), (-1, -1)),
    F("pad", T(2, 3), ()),
    *(F("pad", T(1, 3, 4), (2, -1, 1, 1), mode) for mode in ("reflect", "replicate", "circular")),
]


def correlate(image, kernel):
    return signal.correlate(image, kernel[0].conj(), "valid")


def blocks(x):
    return x.reshape(1, 2, 2, 2, 2)


WINDOWS = [
    F("conv1d", T(2, 5), T(1, 2, 3)).but(reference=correlate),
    F("conv1d", T(2, 2, 6), T(4, 1, 2), T(4), stride=2, padding=1, dilation=2, groups=2),
    F("conv1d", T(1, 1, 5), T(2, 1, 4), padding="same"),
    F("conv1d", T(0, 1, 5), T(2, 1, 2), padding="valid"),
    F("conv2d", T(2, 3, 4), T(1, 2, 2, 2)).but(reference=correlate),
    F("conv2d", T(1, 2, 4, 3), T(2, 1, 2, 2), T(2), (2, 1), (1, 0), (1, 2), 2),
    F("conv2d", T(2, 1, 3, 3), T(1, 1, 2, 3), padding="same"),
    F("max_pool2d", T(1, 4, 4), 2).but(reference=lambda x, _: blocks(x).max((2, 4))),
    F("max_pool2d", T(2, 1, 4, 3), 3, 2, 1, return_indices=True),
    F("max_pool2d", T(1, 5, 4), (2, 3), dilation=(2, 1), ceil_mode=True),
    F("max_pool2d", Values([[[1, 1, np.nan, 2], [1, 0, 3, np.nan]]]), 2, return_indices=True).but(
        smooth=False, dtypes=FLOATS
    ),
    F("avg_pool2d", T(1, 4, 4), 2).but(reference=lambda x, _: blocks(x).mean((2, 4))),
    F("avg_pool2d", T(2, 1, 4, 3), 3, 2, 1, ceil_mode=True),
    F("avg_pool2d", T(1, 4, 3), 3, 2, 1, ceil_mode=True, count_include_pad=False),
    F("avg_pool2d", T(1, 3, 3), (2, 1), 1, divisor_override=3),
    F("conv3d", T(1, 3, 2, 3), T(1, 1, 2, 2, 2)).but(reference=correlate),
    F("max_pool1d", T(2, 5), 3, 2, 1, return_indices=True),
    F("max_pool3d", T(1, 3, 4, 2), 2, (1, 2, 1), (1, 0, 0), return_indices=True),
    F("avg_pool1d", T(2, 5), 3, 2, 1, True, False),
    F("avg_pool3d", T(1, 3, 2, 3), 2, ceil_mode=True).but(dtypes=FLOATS[:2]),
    F("adaptive_avg_pool1d", T(2, 5), 3),
    F("adaptive_avg_pool2d", T(1, 4, 3), (2, None)),
    F("adaptive_avg_pool3d", T(1, 3, 2, 2), (2, 3, 1)),
    F("interpolate", T(1, 2, 3), 5),
    F("interpolate", T(1, 1, 3, 2), scale_factor=1.5, mode="nearest-exact"),
    F("interpolate", T(1, 1, 5), 3, mode="area"),
    F("interpolate", T(2, 1, 3), 5, mode="linear", align_corners=True),
    F("interpolate", T(1, 1, 3, 2), scale_factor=(0.8, 1.7), mode="bilinear"),
    F("interpolate", T(1, 1, 2, 2, 2), (3, 1, 2), mode="trilinear"),
    F("interpolate", T(1, 1, 3, 3), (4, 2), mode="bicubic"),
    *(
        F("interpolate", T(1, 1, 5, 2), (2, 3), mode=mode, antialias=True).but(dtypes=FLOATS[:2])
        for mode in ("bilinear", "bicubic", "lanczos")
    ),
]
WINDOWS = [case if case.options.dtypes else case.but(dtypes=FLOATS) for case in WINDOWS]
WINDOWS += [F("conv1d", T(2, 4), T(2, 2, 2), T(2)).but(dtypes=INEXACT[3:])]

LABELS = Const([2, 0, 1, 2])
CLASS_WEIGHTS = P(3, grad=False)
OTHER = {"low": 2.1, "high": 3.0}  # never equal to the input, where the absolute error has a kink


def picked(x, labels):
    return -x[np.arange(len(labels)), labels].mean()


def bernoulli(p, y):
    return -(y * np.log(p) + (1 - y) * np.log1p(-p)).mean()


LOSSES = [
    F("mse_loss", T(2, 3), T(2, 3)).but(reference=lambda x, y: ((x - y) ** 2).mean()),
    F("l1_loss", T(2, 3), T(2, 3, **OTHER)).but(reference=lambda x, y: abs(x - y).mean()),
    F("huber_loss", T(6), T(6)).but(reference=lambda x, y: special.huber(1, x - y).mean()),
    F("huber_loss", T(6), T(6), delta=0.4),
    *(F("smooth_l1_loss", T(6), T(6), beta=beta) for beta in (0.0, 1.5)),
    F("poisson_nll_loss", T(4), T(4, low=0, high=4), full=True),
    F("poisson_nll_loss", P(4), P(4), log_input=False),
    F("gaussian_nll_loss", T(2, 3), T(2, 3), P(2), full=True).but(batches=None),
    F("gaussian_nll_loss", T(3), T(3), 0.5),
    *(F(name, T(4), T(4), weight=P(4)) for name in ("mse_loss", "l1_loss", "huber_loss")),
    F("nll_loss", T(4, 3), LABELS).but(reference=picked),
    F("nll_loss", T(4, 3), LABELS, CLASS_WEIGHTS, ignore_index=0),
    F("nll_loss", T(3), Const(1)),
    F("nll_loss", T(2, 3, 2), Const([[0, -100], [2, 1]]), CLASS_WEIGHTS),
    F("cross_entropy", T(4, 3), LABELS).but(
        reference=lambda x, labels: picked(special.log_softmax(x, 1), labels)
    ),
    F("cross_entropy", T(4, 3), LABELS, CLASS_WEIGHTS, ignore_index=1, label_smoothing=0.2),
    F("cross_entropy", T(2, 3, 2), P(2, 3, 2), CLASS_WEIGHTS, label_smoothing=0.1),
    F("cross_entropy", T(3), P(3)),
    F("cross_entropy", Values([[1e4, -1e4, 0.0]]), Const([2])).but(smooth=False),
    F("kl_div", T(2, 3), P(2, 3), reduction="batchmean").but(
        reference=lambda x, y, reduction: special.rel_entr(y, np.exp(x)).sum() / 2
    ),
    F("kl_div", T(2, 3), T(2, 3), reduction="sum", log_target=True),
    F("kl_div", T(2), Values([0.0, 1.0], grad=False), reduction="none"),
    F("binary_cross_entropy", P(2, 3), P(2, 3)).but(reference=bernoulli),
    F("binary_cross_entropy", P(2, 3), P(2, 3), P(3, grad=False)),
    F("binary_cross_entropy", Values([0, 0, 1, 1]), Values([0, 1, 0, 1], grad=False)).but(
        smooth=False, dtypes=FLOATS[:2]
    ),
    F("binary_cross_entropy_with_logits", T(2, 3), P(2, 3)).but(
        reference=lambda x, y: bernoulli(special.expit(x), y)
    ),
    F(
        "binary_cross_entropy_with_logits",
        T(2, 3),
        P(2, 3),
        CLASS_WEIGHTS,
        pos_weight=CLASS_WEIGHTS,
    ),
    F("binary_cross_entropy_with_logits", EXTREMES, P(7)).but(smooth=False, dtypes=FLOATS[:2]),
    *(
        F(name, *operands, reduction=reduction)
        for reduction in ("sum", "none")
        for name, *operands in [
            ("mse_loss", T(3), T(3)),
            ("l1_loss", T(3), T(3, **OTHER)),
            ("huber_loss", T(3), T(3)),
            ("cross_entropy", T(4, 3), LABELS, CLASS_WEIGHTS),
            ("binary_cross_entropy", P(3), P(3)),
            ("binary_cross_entropy_with_logits", T(3), P(3)),
        ]
    ),
]
LOSSES = [case if case.options.dtypes else case.but(dtypes=FLOATS) for case in LOSSES]

MORE_ACTIVATIONS = [
    F("glu", T(4, 2), 0),
    F("celu", T(5), 0.7),
    F("relu6", T(6, low=-4, high=9)),
    F("softmin", T(2, 3), 1),
    *(F(name, T(6)) for name in "selu mish hardtanh softshrink softsign tanhshrink".split()),
    *(F(name, Values([-1, -0.5, 0, 1])).but(smooth=False) for name in ("hardtanh", "softshrink")),
    *(in_place(name, inplace=True) for name in ("celu", "selu", "mish", "hardtanh")),
]
ACTIVATIONS += [case.but(dtypes=FLOATS) for case in MORE_ACTIVATIONS]

CASES = [*ACTIVATIONS, *LAYERS, *PADDING, *WINDOWS, *LOSSES]

ERRORS = [
    Refused(RuntimeError, "gelu", T(2), approximate="fast"),
    Refused(RuntimeError, "softplus", Const([1, 2])),
    Refused(TypeError, "elu", [1.0]),
    Refused(TypeError, "leaky_relu", T(2), "0.1"),
    Refused(IndexError, "softmax", T(2), dim=1),
    Refused(RuntimeError, "linear", T(2, 3), T(3, 2)),
    Refused(RuntimeError, "linear", T(2, 3), T(2, 3, dtype="float32")),
    Refused(RuntimeError, "linear", T(3), T(2, 3), T(3)),
    Refused(RuntimeError, "layer_norm", T(2, 3), (2,)),
    Refused(RuntimeError, "layer_norm", T(2, 3), (3,), T(1)),
    Refused(IndexError, "embedding", Const([4]), T(4, 2)),
    Refused(IndexError, "embedding", Const([-1]), T(4, 2)),
    Refused(RuntimeError, "embedding", T(2), T(4, 2)),
    Refused(NotImplementedError, "embedding", ROWS, T(4, 2), sparse=True).but(differs=("values",)),
    Refused(RuntimeError, "one_hot", Const([3]), 3),
    Refused(RuntimeError, "one_hot", Const([-1])),
    Refused(ValueError, "dropout", T(2), 1.5),
    Refused(RuntimeError, "pad", T(2, 3), (1,)),
    Refused(RuntimeError, "pad", T(2, 3), (-2, -2)),
    Refused(RuntimeError, "pad", T(2, 3), (3, 0), "reflect"),
    Refused(RuntimeError, "pad", T(2, 3), (1, 1), "circular", 1.0),
    Refused(NotImplementedError, "pad", T(2, 3), (1, 1), "mirror"),
    Refused(RuntimeError, "conv1d", T(1, 2, 5), T(1, 3, 2)),
    Refused(RuntimeError, "conv1d", T(1, 1, 2), T(1, 1, 3)),
    Refused(RuntimeError, "conv1d", T(1, 1, 5), T(1, 1, 2), stride=2, padding="same"),
    Refused(RuntimeError, "conv2d", T(1, 1, 3, 3), T(1, 1, 2, 2), stride=0),
    Refused(RuntimeError, "conv2d", T(3, 3), T(1, 1, 2, 2)),
    Refused(RuntimeError, "max_pool2d", T(1, 4, 4), 2, padding=2),
    Refused(RuntimeError, "max_pool2d", T(1, 2, 2), 3),
    Refused(RuntimeError, "max_pool2d", T(1, 2, 2), 2, 1, 1, 3).but(differs=("values",)),
    Refused(RuntimeError, "avg_pool2d", T(1, 4, 4), 2, divisor_override=0),
    Refused(RuntimeError, "max_pool3d", T(4, 4, 4), 2),
    Refused(RuntimeError, "glu", T(3)),
    Refused(ValueError, "interpolate", T(1, 1, 3)),
    Refused(ValueError, "interpolate", T(1, 1, 3), 2, 2.0),
    Refused(ValueError, "interpolate", T(1, 1, 3), (2, 2)),
    Refused(ValueError, "interpolate", T(1, 1, 3), 2, align_corners=True),
    Refused(ValueError, "interpolate", T(1, 1, 3), 2, mode="linear", antialias=True),
    Refused(RuntimeError, "interpolate", T(1, 1, 3), 0),
    Refused(NotImplementedError, "interpolate", T(1, 1, 3), 2, mode="bilinear"),
    Refused(NotImplementedError, "interpolate", T(2, 3), 2),
    Refused(ValueError, "mse_loss", T(2), T(2), reduction="average"),
    Refused(RuntimeError, "huber_loss", T(2), T(2), delta=0.0),
    Refused(IndexError, "nll_loss", T(2, 3), Const([0, 3])),
    Refused(IndexError, "cross_entropy", T(2, 3), Const([0, -1])),
    Refused(ValueError, "cross_entropy", T(2, 3), Const([0, 1, 2])),
    Refused(RuntimeError, "cross_entropy", T(2, 3), T(2)),
    Refused(RuntimeError, "cross_entropy", T(4, 3), LABELS, label_smoothing=1.5),
    Refused(RuntimeError, "binary_cross_entropy", Values([1.5]), P(1)),
    Refused(ValueError, "binary_cross_entropy", P(2, 1), P(2)),
    Refused(ValueError, "binary_cross_entropy_with_logits", T(2, 1), P(2)),
]
