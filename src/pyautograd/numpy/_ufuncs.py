"""Our ufuncs. Most are one primitive, for the kinds of dtype where it has NumPy's meaning."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd._C.api.ndarray import UFUNCS, Ufunc
from pyautograd._C.ops.pointwise.core import Pointwise
from pyautograd._C.ops.pointwise.power import POW
from pyautograd._C.ops.pointwise.transcendental import HYPOT


def _check_exponent(exponent: np.ndarray) -> None:
    if (exponent < 0).any():
        raise ValueError("Integers to negative integer powers are not allowed.")


def _route(name: str, kinds: str, function: Any, on_integers: Pointwise | None = None) -> Ufunc:
    """The ufunc of this name, served by the primitive behind one of the package's functions."""
    operators = {kinds: function.direct if hasattr(function, "direct") else function}
    return Ufunc(getattr(np, name), operators | ({"iu": on_integers} if on_integers else {}))


add = _route("add", "biufc", pa.add)
subtract = _route("subtract", "iufc", pa.sub)
multiply = _route("multiply", "biufc", pa.mul)
divide = _route("divide", "fc", pa.div)
negative = _route("negative", "iufc", pa.neg)
absolute = _route("absolute", "iufc", pa.abs)
matmul = Ufunc(np.matmul, {})
power = _route(
    "power",
    "fc",
    POW,
    Pointwise("pow", 2, loops="power", accepts="i", integer_check=_check_exponent),
)
# An integer that is divided by zero gives zero in NumPy, and an error in PyTorch.
floor_divide = _route(
    "floor_divide", "f", pa.floor_divide, Pointwise("floor_divide", 2, accepts="i")
)
remainder = _route("remainder", "f", pa.remainder, Pointwise("remainder", 2, accepts="i"))

equal = _route("equal", "biufc", pa.eq)
not_equal = _route("not_equal", "biufc", pa.ne)
less = _route("less", "biuf", pa.lt)
less_equal = _route("less_equal", "biuf", pa.le)
greater = _route("greater", "biuf", pa.gt)
greater_equal = _route("greater_equal", "biuf", pa.ge)

bitwise_and = _route("bitwise_and", "biu", pa.bitwise_and)
bitwise_or = _route("bitwise_or", "biu", pa.bitwise_or)
bitwise_xor = _route("bitwise_xor", "biu", pa.bitwise_xor)
invert = _route("invert", "biu", pa.bitwise_not)
left_shift = _route("left_shift", "iu", pa.bitwise_left_shift)
right_shift = _route("right_shift", "iu", pa.bitwise_right_shift)

for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _route(_name, "fc", getattr(pa, _name))
    _route(f"arc{_name}", "fc", getattr(pa, f"a{_name}"))
for _kinds, _names in {
    "fc": "exp exp2 expm1 log log2 log10 log1p sqrt square reciprocal isfinite isinf isnan",
    "f": "ceil floor trunc copysign logaddexp maximum minimum",
    "b": "logical_and logical_or logical_xor logical_not",
}.items():
    for _name in _names.split():
        _route(_name, _kinds, getattr(pa, _name))
_route("arctan2", "f", pa.atan2)
_route("hypot", "f", HYPOT)
_route("fmod", "f", pa.fmod)
_route("fabs", "f", pa.abs)

Callable.register(Ufunc)  # type: ignore[attr-defined]
for _real in vars(np).values():
    if isinstance(_real, np.ufunc) and _real not in UFUNCS:
        Ufunc(_real, {})
