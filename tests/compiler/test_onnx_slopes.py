"""Exported gradients whose rules use operators of their own."""

import pytest
from scipy import special

import pyautograd as pa
import pyautograd.nn.functional as F
from tests.onnx.test_onnx import check

FUNCTIONS = {
    **{name: getattr(pa, name) for name in ("tanh", "sigmoid", "atan", "asinh", "erf", "sinc")},
    **{name: getattr(F, name) for name in ("silu", "gelu", "softplus")},
    "asin": lambda x: (x.sin() / 2).asin(),
    "atanh": lambda x: (x.sin() / 2).atanh(),
    "logit": lambda x: (x.sin() / 4 + 0.5).logit(),
    "hypot": lambda x: x.hypot(x.cos()),
    "atan2": lambda x: x.atan2(x.cos()),
    "logaddexp": lambda x: x.logaddexp(x.cos()),
    "logaddexp2": lambda x: x.logaddexp2(x.cos()),
    "complex abs": lambda x: pa.complex(x, x.cos()).abs(),
    "gelu tanh": lambda x: F.gelu(x, "tanh"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_value_and_gradient(name):
    function = FUNCTIONS[name]
    check(lambda x: (function(x), pa.func.grad(lambda x: function(x).sum())(x)), (12,))


def test_boxcox_and_exprel():
    def transforms(x, power):
        return special.boxcox(x.exp(), power), special.boxcox1p(x * x, 0 * power), special.exprel(x)

    check(transforms, (6,), (6,))
