"""Special functions, under the names of `torch.special`.

Those that are also at the top level, with `expit`, `gammaln` and `multigammaln`, need no SciPy.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import pyautograd as pa
from pyautograd import (
    Tensor,
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    polygamma,
    round,
    sinc,
    softmax,
    xlogy,
)
from pyautograd import digamma as psi
from pyautograd import lgamma as gammaln
from pyautograd import sigmoid as expit
from pyautograd._C.dispatch.export import export
from pyautograd._special import OPERATORS, bessel, call, gamma

_Operator = Callable[..., Tensor]


def _floats(*operands: Tensor | float) -> list[Tensor]:
    """The operands as real tensors of their common floating dtype."""
    first, last = operands[0], operands[-1]
    if len(operands) == 1 and isinstance(first, Tensor) and first.is_floating_point():
        return [first]
    dtype = pa.result_type(first, last)
    if dtype.is_complex:
        raise NotImplementedError(f"This special function is not defined for {dtype} tensors")
    dtype = dtype if dtype.is_floating_point else pa.get_default_dtype()
    return [
        x.to(dtype) if isinstance(x, Tensor) else pa.as_tensor(x, dtype, "cpu") for x in operands
    ]


def _publish(name: str, doc: str, function: Callable[..., Tensor]) -> _Operator:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    __all__.append(name)
    return export(function=False)(function)


def _unary(name: str, doc: str, formula: _Operator | str | None = None) -> _Operator:
    """`formula` is SciPy's name for the function if that differs, or a function of tensors."""
    apply = formula if callable(formula) else OPERATORS[formula or name]

    def function(input: Tensor) -> Tensor:
        return apply(*_floats(input))

    return _publish(name, doc, function)


def _binary(name: str, doc: str, formula: _Operator) -> _Operator:
    def function(input: Tensor | float, other: Tensor | float) -> Tensor:
        return formula(*_floats(input, other))

    return _publish(name, doc, function)


def _polynomial(name: str, doc: str, formula: _Operator) -> _Operator:
    def function(x: Tensor | float, n: Tensor | float) -> Tensor:
        points, degree = _floats(x, n)
        degree = degree.long()
        return pa.where(degree < 0, 0.0, formula(degree.clamp(min=0), points))

    return _publish(name, f"The {doc} of degree `n`, and zero if that is negative.", function)


def _chebyshev(kind: str, ordinal: str, formula: _Operator) -> tuple[_Operator, _Operator]:
    name, doc = f"chebyshev_polynomial_{kind}", f"Chebyshev polynomial of the {ordinal} kind"
    return (
        _polynomial(name, doc, formula),
        _polynomial(f"shifted_{name}", f"shifted {doc}", lambda n, x: formula(n, 2 * x - 1)),
    )


def _mixed_second_kind(sign: int, n: Tensor, x: Tensor) -> Tensor:
    return call("eval_chebyu", n, x) + sign * call("eval_chebyu", n - 1, x)


__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammaln",
    "log1p",
    "log_softmax",
    "logit",
    "logsumexp",
    "multigammaln",
    "polygamma",
    "psi",
    "round",
    "sinc",
    "softmax",
    "xlogy",
]


@export(function=False)
def multigammaln(input: Tensor, p: int) -> Tensor:
    """The logarithm of the gamma function of dimension `p`, for `input > (p - 1) / 2`."""
    if p < 1:
        raise RuntimeError(f"multigammaln needs a dimension of 1 or more, but got {p}")
    return _floats(input)[0].mvlgamma(p)


airy_ai = _unary("airy_ai", "The Airy function Ai.", lambda x: call("airy", x)[0])
bessel_j0 = _unary("bessel_j0", "The Bessel function J of order 0.", "j0")
bessel_j1 = _unary("bessel_j1", "The Bessel function J of order 1.", "j1")
bessel_y0 = _unary("bessel_y0", "The Bessel function Y of order 0.", "y0")
bessel_y1 = _unary("bessel_y1", "The Bessel function Y of order 1.", "y1")
entr = _unary("entr", "`-input * log(input)`: zero at zero, and minus infinity below.")
erfcx = _unary("erfcx", "`exp(input**2) * erfc(input)`, without overflow.")
i0 = _unary("i0", "The modified Bessel function I of order 0.")
i0e = _unary("i0e", "`exp(-abs(input)) * i0(input)`, without overflow.")
i1 = _unary("i1", "The modified Bessel function I of order 1.")
i1e = _unary("i1e", "`exp(-abs(input)) * i1(input)`, without overflow.")
log_ndtr = _unary("log_ndtr", "The logarithm of `ndtr`, without underflow.")
modified_bessel_i0 = _unary("modified_bessel_i0", "The same as `i0`.", "i0")
modified_bessel_i1 = _unary("modified_bessel_i1", "The same as `i1`.", "i1")
modified_bessel_k0 = _unary("modified_bessel_k0", "The Bessel function K of order 0.", "k0")
modified_bessel_k1 = _unary("modified_bessel_k1", "The Bessel function K of order 1.", "k1")
ndtr = _unary("ndtr", "The standard normal distribution function.")
ndtri = _unary("ndtri", "The inverse of `ndtr`.")
scaled_modified_bessel_k0 = _unary("scaled_modified_bessel_k0", "`exp(input) * K0(input)`.", "k0e")
scaled_modified_bessel_k1 = _unary("scaled_modified_bessel_k1", "`exp(input) * K1(input)`.", "k1e")
spherical_bessel_j0 = _unary(
    "spherical_bessel_j0",
    "`sin(input) / input`.",
    lambda x: bessel.SPHERICAL["jn"](pa.tensor(0, device="cpu"), x),
)

gammainc = _binary("gammainc", "The regularized lower incomplete gamma.", OPERATORS["gammainc"])
gammaincc = _binary("gammaincc", "`1 - gammainc(input, other)`.", OPERATORS["gammaincc"])
xlog1py = _binary("xlog1py", "`input * log1p(other)`, or 0 if `input` is.", OPERATORS["xlog1py"])
zeta = _binary("zeta", "Hurwitz's zeta function, differentiable in `other`.", gamma.zeta)

chebyshev_polynomial_t, shifted_chebyshev_polynomial_t = _chebyshev(
    "t", "first", OPERATORS["eval_chebyt"]
)
chebyshev_polynomial_u, shifted_chebyshev_polynomial_u = _chebyshev(
    "u", "second", OPERATORS["eval_chebyu"]
)
chebyshev_polynomial_v, shifted_chebyshev_polynomial_v = _chebyshev(
    "v", "third", functools.partial(_mixed_second_kind, -1)
)
chebyshev_polynomial_w, shifted_chebyshev_polynomial_w = _chebyshev(
    "w", "fourth", functools.partial(_mixed_second_kind, 1)
)
hermite_polynomial_h = _polynomial(
    "hermite_polynomial_h", "physicists' Hermite polynomial", OPERATORS["eval_hermite"]
)
hermite_polynomial_he = _polynomial(
    "hermite_polynomial_he", "probabilists' Hermite polynomial", OPERATORS["eval_hermitenorm"]
)
laguerre_polynomial_l = _polynomial(
    "laguerre_polynomial_l", "Laguerre polynomial", OPERATORS["eval_laguerre"]
)
legendre_polynomial_p = _polynomial(
    "legendre_polynomial_p", "Legendre polynomial", OPERATORS["eval_legendre"]
)
