"""Comparisons, logic and bits. None has a derivative."""

from __future__ import annotations

from pyautograd._C.ops.pointwise.forms import binary, unary

EQ = binary("eq", "Where `input == other`.", loops="equal")
NE = binary("ne", "Where `input != other`.", loops="not_equal", aliases=["not_equal"])
LT = binary("lt", "Where `input < other`.", loops="less", accepts="bif", aliases=["less"])
GT = binary("gt", "Where `input > other`.", loops="greater", accepts="bif", aliases=["greater"])
LE = binary(
    "le", "Where `input <= other`.", loops="less_equal", accepts="bif", aliases=["less_equal"]
)
GE = binary(
    "ge", "Where `input >= other`.", loops="greater_equal", accepts="bif", aliases=["greater_equal"]
)
unary("isnan", "Where `input` is NaN.", inplace=False)
unary("isinf", "Where `input` is infinite.", inplace=False)
unary("isfinite", "Where `input` is neither infinite nor NaN.", inplace=False)
unary("signbit", "Where the sign bit is set.", accepts="bif", integers="float", inplace=False)
binary("logical_and", "Where both are nonzero.", integers="bool")
binary("logical_or", "Where either is nonzero.", integers="bool")
binary("logical_xor", "Where exactly one is nonzero.", integers="bool")
unary("logical_not", "Where `input` is zero.", integers="bool")
AND = binary("bitwise_and", "`input & other`.", accepts="bi")
OR = binary("bitwise_or", "`input | other`.", accepts="bi")
XOR = binary("bitwise_xor", "`input ^ other`.", accepts="bi")
NOT = unary("bitwise_not", "`~input`.", loops="invert", accepts="bi")
LEFT_SHIFT = binary("bitwise_left_shift", "`input << other`.", loops="left_shift", accepts="i")
RIGHT_SHIFT = binary("bitwise_right_shift", "`input >> other`.", loops="right_shift", accepts="i")
