"""Arithmetic, transcendental functions, comparisons and complex numbers."""

import numpy as np
from numpy import inf, nan
from scipy import special

from tests.ops.dtypes import ANY, BOOL, FLOATING, REAL_NUMERIC, taken_by
from tests.ops.rows import Case, Const, Error, T, Values

POSITIVE, UNIT, CHANCE = {"low": 0.3}, {"low": -0.9, "high": 0.9}, {"low": 0.1, "high": 0.9}
SPECIAL = [-inf, -1, -0.0, 0, 1, inf, nan]
REAL = ("float64",)
MASK = Const([True, False, True])


def numpy_for(name):
    return getattr(np, name, None) or getattr(special, name)


# name: (NumPy's or SciPy's name or a function, domain)
UNARY = {
    "neg": ("negative", {}),
    "positive": ("positive", {}),
    "abs": ("abs", {}),
    "sign": ("sign", {}),
    "sgn": (lambda x: x / abs(x), {}),
    "reciprocal": ("reciprocal", POSITIVE),
    "square": ("square", {}),
    "sqrt": ("sqrt", POSITIVE),
    "rsqrt": (lambda x: x**-0.5, POSITIVE),
    "floor": ("floor", {}),
    "ceil": ("ceil", {}),
    "round": ("round", {}),
    "trunc": ("trunc", {}),
    "frac": (lambda x: np.modf(x)[0], {}),
    "deg2rad": ("deg2rad", {}),
    "rad2deg": ("rad2deg", {}),
    "nan_to_num": ("nan_to_num", {}),
    "relu": (lambda x: np.maximum(x, 0), {}),
    "exp": ("exp", {}),
    "exp2": ("exp2", {}),
    "expm1": ("expm1", {}),
    "log": ("log", POSITIVE),
    "log2": ("log2", POSITIVE),
    "log10": ("log10", POSITIVE),
    "log1p": ("log1p", POSITIVE),
    "sin": ("sin", {}),
    "cos": ("cos", {}),
    "tan": ("tan", UNIT),
    "asin": ("arcsin", UNIT),
    "acos": ("arccos", UNIT),
    "atan": ("arctan", {}),
    "sinh": ("sinh", {}),
    "cosh": ("cosh", {}),
    "tanh": ("tanh", {}),
    "asinh": ("arcsinh", {}),
    "acosh": ("arccosh", {"low": 1.2}),
    "atanh": ("arctanh", UNIT),
    "sinc": ("sinc", {}),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), {}),
    "logit": ("logit", CHANCE),
    "erf": ("erf", {}),
    "erfc": ("erfc", {}),
    "erfinv": ("erfinv", UNIT),
    "lgamma": ("gammaln", POSITIVE),
    "digamma": ("digamma", POSITIVE),
    "conj_physical": ("conj", {}),
    "angle": ("angle", {}),
    "logical_not": ("logical_not", {}),
}
# name: (NumPy's or SciPy's name, the domains, whether the second may be a number)
BINARY = {
    "add": ("add", {}, {}, True),
    "sub": ("subtract", {}, {}, True),
    "mul": ("multiply", {}, {}, True),
    "div": ("divide", {}, POSITIVE, True),
    "true_divide": ("divide", {}, POSITIVE, True),
    "remainder": ("remainder", {}, POSITIVE, True),
    "fmod": ("fmod", {}, POSITIVE, True),
    "pow": ("power", POSITIVE, POSITIVE, True),
    "float_power": ("float_power", POSITIVE, POSITIVE, True),
    "copysign": ("copysign", {}, {}, True),
    "xlogy": ("xlogy", {}, POSITIVE, True),
    "maximum": ("maximum", {}, {}, False),
    "minimum": ("minimum", {}, {}, False),
    "max": ("maximum", {}, {}, False),
    "min": ("minimum", {}, {}, False),
    "fmax": ("fmax", {}, {}, False),
    "fmin": ("fmin", {}, {}, False),
    "atan2": ("arctan2", {}, {}, False),
    "hypot": ("hypot", {}, {}, False),
    "logaddexp": (lambda a, b: np.log(np.exp(a) + np.exp(b)), {}, {}, False),
    "logaddexp2": ("logaddexp2", {}, {}, False),
    "eq": ("equal", {}, {}, True),
    "ne": ("not_equal", {}, {}, True),
    "lt": ("less", {}, {}, True),
    "le": ("less_equal", {}, {}, True),
    "gt": ("greater", {}, {}, True),
    "ge": ("greater_equal", {}, {}, True),
    "logical_and": ("logical_and", {}, {}, False),
    "logical_or": ("logical_or", {}, {}, False),
    "logical_xor": ("logical_xor", {}, {}, False),
}
UNARY_ALIASES = {
    "negative": "neg",
    "absolute": "abs",
    "fix": "trunc",
    **{"arc" + name: "a" + name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
BINARY_ALIASES = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "arctan2": "atan2",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}


def with_order(order):
    return lambda lib, x: (lib.polygamma(order, x), x.polygamma(order), x.clone().polygamma_(order))


def unary(name, reference, domain):
    reference = reference if callable(reference) else numpy_for(reference)
    return Case(name, T(2, 3, **domain)).but(reference=reference)


def binary(name, reference, left, right, _):
    reference = reference if callable(reference) else numpy_for(reference)
    return Case(name, T(2, 3, **left), T(3, **right)).but(reference=reference)


def kink(name, *args, **kwargs):
    return Case(name, *args, **kwargs).but(smooth=False, dtypes=REAL)


def python_operator(name, *args):
    return Case(f"__{name}__", *args)


INTEGERS = ("int64", "bool", "uint8", "int8", "int16", "int32")
EXACT = Values([-1, 0, 0, 1, 2]), Values([-1, 0, 1, 1, 0])

CASES = [
    *(unary(name, *row) for name, row in UNARY.items()),
    *(unary(alias, *UNARY[name]) for alias, name in UNARY_ALIASES.items()),
    *(Case(name, T(**domain)).but(dtypes=REAL) for name, (_, domain) in UNARY.items()),
    *(kink(name, Values(SPECIAL)).but(differs=("gradients",)) for name in UNARY),
    *(binary(name, *row) for name, row in BINARY.items()),
    *(binary(alias, *BINARY[name]) for alias, name in BINARY_ALIASES.items()),
    *(
        Case(name, T(2, 1, **a), T(2, **b)).but(dtypes=REAL)
        for name, (_, a, b, _) in BINARY.items()
    ),
    # PyTorch takes the logarithm of a number in float32, hence the slack here and for "rpow".
    *(
        Case(name, T(3, **row[1]), n).but(
            slack=100 if name == "xlogy" else 1, takes=taken_by(name) | BOOL
        )
        for name, row in BINARY.items()
        if row[3]
        for n in (2, 0.7)
    ),
    *(Case(name, T(0, 2)).but(dtypes=REAL) for name in ("exp", "abs", "sinc", "logit")),
    *(Case(name, T(0, 2), T(2)).but(dtypes=REAL) for name in ("mul", "maximum", "pow", "lt")),
    # Promotion between a vector, a scalar tensor and a number.
    *(
        Case(name, T(3, **POSITIVE), T(*shape, **POSITIVE, dtype=dtype, grad=False))
        for name in ("add", "div", "maximum")
        for shape in ((), (3,))
        for dtype in ("int16", "float32")
    ),
    Case("mul", T(3), 2j).but(dtypes=("float64", "float32", "int64", "bool", "complex64")),
    Case("add", T(3), True),
    Case("add", T(3), T(3), alpha=2).but(reference=lambda a, b, alpha: a + alpha * b),
    Case("sub", T(3), T(3), alpha=2).but(reference=lambda a, b, alpha: a - alpha * b),
    Case("rsub", T(3), T(3), alpha=2).but(reference=lambda a, b, alpha: b - alpha * a, out=False),
    Case("rsub", T(3), 1).but(takes=ANY, out=False),
    Case("div", T(4), T(4, **POSITIVE), rounding_mode="floor").but(takes=REAL_NUMERIC),
    Case("div", T(4), T(4, **POSITIVE), rounding_mode="trunc").but(takes=REAL_NUMERIC),
    Case("floor_divide", T(4), T(4, **POSITIVE)).but(
        reference=np.floor_divide, differs=("gradients",)
    ),
    Case("remainder", T(4), T(4, high=-0.3)).but(reference=np.remainder),
    Case("remainder", 2.1, T(3, **POSITIVE)).but(
        takes=REAL_NUMERIC | BOOL, out=False, differs=("gradients",)
    ),
    Case("pow", 2, T(3, **POSITIVE)).but(takes=ANY, reference=np.power),
    *(
        Case("pow", T(3, **POSITIVE), power).but(takes=ANY)
        for power in (0, 1, 3, 0.5, -0.5, -1.0, -2.0)
    ),
    *(Case("pow", Values([-1, 0, 2]), power).but(dtypes=REAL) for power in (0, 1, 2, 3)),
    kink("pow", Values([0, 0, 0, 2]), Values([0, 1, 2.5, 0])),
    kink("pow", 0, Values([0, 1, 2.5])),
    kink("pow", Values([0, 1]), 0.5),
    Case("round", T(4), decimals=1).but(takes=FLOATING, reference=np.round),
    kink("round", Values([-1.5, -0.5, 0.5, 1.5, 2.5])).but(reference=np.round),
    Case("ldexp", T(3), T(3)).but(reference=lambda a, b: a * 2**b),
    Case("ldexp", T(3), Const([1, 0, -2])).but(differs=("gradients",)),
    kink("nextafter", T(3), T(3)).but(reference=np.nextafter),
    kink("heaviside", *EXACT).but(reference=np.heaviside, differs=("gradients",)),
    Case("clamp", T(2, 3), -1, 1).but(reference=np.clip),
    Case("clamp", T(2, 3), min=-0.5),
    Case("clamp", T(2, 3), max=1),
    Case("clamp", T(2, 3), T(3, high=0), T(2, 1, low=0)).but(reference=np.clip),
    Case("clamp", T(3), T(3, low=1), T(3, high=-1)).but(reference=np.clip),
    Case("clamp", T(3), max=T(3)),
    Case("clip", T(2, 3), -1, 1).but(reference=np.clip),
    *(Case(name, T(4), bound) for name in ("clamp_min", "clamp_max") for bound in (0.1, T(4))),
    kink("clamp", Values([-1, 0, 1, nan]), -1, 1),
    *(kink(name, *EXACT) for name in ("maximum", "minimum", "fmax", "fmin", "copysign")),
    *(kink(name, *EXACT) for name in ("clamp_min", "clamp_max", "atan2", "eq", "le", "ge")),
    *(
        kink(name, Values([1, nan, nan]), Values([nan, 1, nan])).but(reference=numpy_for(name))
        for name in ("maximum", "minimum", "fmax", "fmin")
    ),
    *(kink(name, Values([-1, 0, 1])) for name in ("abs", "relu", "sign", "sgn", "angle")),
    *(kink(name, Values([0, 1])) for name in ("sqrt", "log", "logit")),
    *(kink(name, Values([0, 1j])).but(dtypes=("complex128",)) for name in ("abs", "sgn", "angle")),
    # Along input = 0 the result is constant, where PyTorch's gradient is NaN.
    kink("xlogy", Values([0, 0, 1]), Values([0, 2, 0])).but(
        reference=special.xlogy, differs=("gradients",)
    ),
    *(
        Case("polygamma", order, T(2, 3, **POSITIVE)).but(reference=special.polygamma, slack=10)
        for order in (0, 1, 2, 3)
    ),
    Case("mvlgamma", T(2, 3, low=1.5, high=4), 3).but(reference=special.multigammaln, slack=10),
    Case("polygamma", T(3, **POSITIVE)).but(call=with_order(2), takes=FLOATING),
    Case("digamma", Values([-7.3, -2.5, -0.4, 30, 1e5])).but(
        reference=special.digamma, dtypes=REAL
    ),
    Case("add", T(3), Const([1, 2, 3]), alpha=0.1).but(
        reference=lambda a, b, alpha: a + alpha * b,
        dtypes=("float64", "float32", "int64"),
        takes=FLOATING,
    ),
    Case("xlogy", 2, T(3, **POSITIVE)),
    kink("logaddexp", Values([-inf, 1e3, -1e3]), Values([1, 1e3, 0])).but(reference=np.logaddexp),
    Case("sigmoid", Values([-800, -40, 0, 40, 800])).but(reference=special.expit, dtypes=REAL),
    Case("sinc", Values([0, 1e-9, 0.15, 0.17])).but(reference=np.sinc, differs=("gradients",)),
    Case("logit", T(6, low=-0.2, high=1.2), 0.15).but(dtypes=("float64", "float32")),
    kink("logit", Values([0, 0.25, 0.75, 1]), eps=0.25),
    kink("nan_to_num", Values(SPECIAL), 1.0, 2.0, -3.0),
    Case("lerp", T(2, 3), T(3), 0.3).but(reference=lambda a, b, w: a + w * (b - a)),
    Case("lerp", T(3), T(2, 1), T(3)).but(reference=lambda a, b, w: a + w * (b - a)),
    Case("lerp", T(3), T(3), T()),
    Case("lerp", Values([1e16, 1]), Values([1, 1e16]), Values([1, 0])).but(
        reference=lambda a, b, w: np.ones(2), smooth=False, dtypes=REAL
    ),
    Case("addcmul", T(2, 3), T(3), T(2, 1)).but(reference=lambda a, b, c: a + b * c),
    Case("addcmul", T(3), T(3), T(3), value=2),
    Case("addcdiv", T(2, 3), T(3), T(3, **POSITIVE)).but(reference=lambda a, b, c: a + b / c),
    Case("addcdiv", T(), T(3), T(3, **POSITIVE), value=-0.5),
    Case("where", MASK, T(2, 3), T(2, 1)).but(reference=np.where),
    Case("where", MASK, T(3), 1).but(out=False),
    Case("where", MASK, 0.5, T(3)).but(out=False, methods=False),
    Case("where", MASK, 1, 0.5).but(out=False, methods=False),
    Case("where", Const([[1, 0], [1, 1]], bool)).but(
        reference=np.where, batches=False, methods=False, out=False
    ),
    Case("masked_fill", T(2, 3), MASK, 1).but(reference=lambda x, m, v: np.where(m, v, x)),
    Case("masked_fill", T(2, 3), MASK, T()).but(reference=lambda x, m, v: np.where(m, v, x)),
    Case("masked_fill", T(2, 1), MASK, 2.5),
    kink("masked_fill", T(3), MASK, -inf),
    *(
        Case(name, Values(SPECIAL)).but(reference=numpy_for(name), smooth=False)
        for name in ("isnan", "isinf", "isfinite", "isposinf", "isneginf", "isreal", "signbit")
    ),
    Case("isclose", T(2, 3), T(3), 0.5, 0.25).but(reference=np.isclose),
    kink("isclose", Values(SPECIAL), Values([[inf], [nan], [1 + 1e-7]])).but(reference=np.isclose),
    kink("isclose", Values(SPECIAL), Values(SPECIAL), equal_nan=True).but(reference=np.isclose),
    Case("allclose", T(3), T(3), atol=30.0).but(reference=np.allclose, batches=False),
    Case("allclose", T(3), T(3)).but(reference=np.allclose, batches=False),
    Case("equal", Values([1, 2]), Values([1, 2])).but(
        reference=np.array_equal, batches=False, smooth=False
    ),
    Case("equal", T(2), T(2)).but(reference=np.array_equal, batches=False),
    Case("equal", T(2), T(2, 1)).but(reference=np.array_equal, batches=None),
    *(
        Case(name, T(2, 3), other).but(reference=numpy_for(name), dtypes=INTEGERS)
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor")
        for other in (T(3), 5)
    ),
    *(
        Case(f"bitwise_{side}_shift", T(2, 3), Const([0, 1, 2], "int8")).but(
            reference=numpy_for(f"{side}_shift"), dtypes=INTEGERS
        )
        for side in ("left", "right")
    ),
    Case("bitwise_not", T(3)).but(reference=np.invert, dtypes=INTEGERS),
    Case("real", T(2, 3)).but(reference=np.real),
    Case("imag", T(2, 3, dtype="complex")).but(reference=np.imag),
    Case("conj", T(2, 3)).but(reference=np.conj),
    *(Case(name, T(3)).but(reference=np.array) for name in ("resolve_conj", "resolve_neg")),
    Case("complex", T(2, 1), T(3)).but(reference=lambda a, b: a + 1j * b, differs=("dtypes",)),
    Case("polar", T(3, **POSITIVE), T(3)).but(reference=lambda r, a: r * np.exp(1j * a)),
    Case("view_as_real", T(3, dtype="complex")).but(
        reference=lambda z: np.stack([z.real, z.imag], -1)
    ),
    Case("view_as_complex", T(3, 2)).but(
        call=lambda lib, x: lib.view_as_complex(x.contiguous()),
        takes=FLOATING,
        reference=lambda x: x[:, 0] + 1j * x[:, 1],
        dtypes=("float64", "float32", "int32"),
    ),
    *(
        python_operator(name, T(3, **POSITIVE), 1.5).but(slack=100 if name == "rpow" else 1)
        for name in ("radd", "rsub", "rmul", "rtruediv", "rpow", "mod")
    ),
    python_operator("neg", T(3)),
    python_operator("abs", T(3)),
    python_operator("invert", T(3)).but(dtypes=INTEGERS),
    *(python_operator(name, T(3), T(3)).but(dtypes=INTEGERS) for name in ("and", "or", "xor")),
]

ERRORS = [
    *(Error(RuntimeError, name, T(2), T(3)) for name in BINARY),
    *(Error(TypeError, name, "1") for name in UNARY),
    Error(TypeError, "add", T(2), None),
    Error(RuntimeError, "add_", T(2), T(2, 2)),
    Error(RuntimeError, "mul_", Const([1, 2]), 0.5),
    Error(RuntimeError, "add", Const([1]), Const([1]), alpha=0.5),
    Error(RuntimeError, "div", T(2), T(2), rounding_mode="up"),
    Error(RuntimeError, "floor_divide", Const([1]), Const([0])),
    Error(RuntimeError, "remainder", Const([1]), 0),
    Error(RuntimeError, "pow", Const([2]), -1),
    Error(RuntimeError, "clamp", T(2)),
    Error(RuntimeError, "polygamma", -1, T(2)),
    Error(RuntimeError, "mvlgamma", T(2), 0),
    Error(RuntimeError, "add", T(2), T(2), alpha=1j),
    Error(RuntimeError, "where", T(2), T(2), T(2)),
    Error(RuntimeError, "lerp", T(2), T(2, dtype="float32"), 0.5),
    Error(RuntimeError, "lerp", T(2), T(3), 0.5),
    Error(RuntimeError, "addcmul", T(2), T(2), T(3)),
    Error(RuntimeError, "addcdiv", Const([1]), Const([1]), Const([1])),
    Error(RuntimeError, "masked_fill", T(3), Const([1, 0, 1]), 0),
    Error(RuntimeError, "masked_fill", T(2), MASK, 0),
    Error(RuntimeError, "masked_fill", T(3), MASK, T(3)),
    Error(RuntimeError, "masked_fill", T(3), MASK, 1j),
    Error(RuntimeError, "masked_fill", Const([1, 2, 3]), MASK, inf),
    Error(RuntimeError, "masked_fill_", T(1), MASK, 0),
    Error(RuntimeError, "isclose", T(2), T(2, dtype="float32")),
    Error(RuntimeError, "allclose", T(2), T(2), -1.0),
    Error(RuntimeError, "bitwise_and", T(2), T(2)),
    Error(RuntimeError, "imag", T(2)),
    Error(RuntimeError, "complex", T(2), T(2, dtype="float32")),
    Error(RuntimeError, "view_as_real", T(2)),
    Error(RuntimeError, "view_as_complex", T(2, 3)),
]
