"""Complex tensors, on which ONNX has no operators, as pairs of real ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyautograd._C.dispatch.op import OperatorTable
from pyautograd.onnx._pointwise import atan2, expm1, hypot
from pyautograd.onnx._rules import RULES, OpCall
from pyautograd.onnx._terms import BOOL, Inexpressible, Term, concat, where


class Pair(NamedTuple):
    """The two parts, of one shape."""

    real: Term
    imag: Term

    def map(self, function: Callable[[Term], Term]) -> Pair:
        return Pair(function(self.real), function(self.imag))


def as_pair(value: Term | Pair, dtype: np.dtype) -> Pair:
    """`value` with parts of the precision of `dtype`."""
    part = np.finfo(dtype).dtype
    if isinstance(value, Pair):
        return value.map(lambda term: term.cast(part))
    real = value.cast(part)
    return Pair(real, real.like(0).expand_as(real))


def _bilinear(product: Callable[[Term, Term], Term], x: Pair, y: Pair) -> Pair:
    return Pair(
        product(x.real, y.real) - product(x.imag, y.imag),
        product(x.real, y.imag) + product(x.imag, y.real),
    )


def _times(x: Pair, y: Pair) -> Pair:
    return _bilinear(Term.__mul__, x, y)


def _reciprocal(x: Pair) -> Pair:
    size = hypot(*x)
    return Pair(x.real / size / size, -x.imag / size / size)


def _polar(size: Term, angle: Term) -> Pair:
    return Pair(size * angle.op("Cos"), size * angle.op("Sin"))


def _sqrt(x: Pair) -> Pair:
    return _polar(hypot(*x).sqrt(), atan2(x.imag, x.real) / 2)


def _exp(x: Pair) -> Pair:
    return _polar(x.real.exp(), x.imag)


def _log(x: Pair) -> Pair:
    return Pair(hypot(*x).log(), atan2(x.imag, x.real))


def _power(x: Pair, y: Pair) -> Pair:
    at_zero, general = x.real.equals(0) & x.imag.equals(0), _exp(_times(y, _log(x)))
    one = (y.real.equals(0) & y.imag.equals(0)).cast(x.real.dtype)
    return Pair(where(at_zero, one, general.real), where(at_zero, 0, general.imag))


def _cosh_sinh(x: Pair) -> tuple[Pair, Pair]:
    up, down = expm1(x.real), expm1(-x.real)
    cosh, sinh, (cos, sin) = (up + down) / 2 + 1, (up - down) / 2, _polar(up.like(1), x.imag)
    return Pair(cosh * cos, sinh * sin), Pair(sinh * cos, cosh * sin)


def _tanh(x: Pair) -> Pair:
    # Beyond 20 the result no longer changes, and the ratio's terms would overflow.
    cosh, sinh = _cosh_sinh(Pair(x.real.maximum(-20).minimum(20), x.imag))
    return _times(sinh, _reciprocal(cosh))


def _turned(x: Pair, quarters: int) -> Pair:
    return Pair(-x.imag, x.real) if quarters > 0 else Pair(x.imag, -x.real)


def _equal(x: Pair, y: Pair) -> Term:
    return x.real.equals(y.real) & x.imag.equals(y.imag)


_FORMULAS: dict[str, Callable[..., Term | Pair]] = {
    "add": lambda x, y: Pair(x.real + y.real, x.imag + y.imag),
    "sub": lambda x, y: Pair(x.real - y.real, x.imag - y.imag),
    "neg": lambda x: x.map(Term.__neg__),
    "conj": lambda x: Pair(x.real, -x.imag),
    "mul": _times,
    "square": lambda x: _times(x, x),
    "div": lambda x, y: _times(x, _reciprocal(y)),
    "reciprocal": _reciprocal,
    "abs": lambda x: hypot(*x),
    "angle": lambda x: atan2(x.imag, x.real),
    "sqrt": _sqrt,
    "rsqrt": lambda x: _reciprocal(_sqrt(x)),
    "exp": _exp,
    "log": _log,
    "log2": lambda x: _log(x).map(lambda part: part / math.log(2)),
    "log10": lambda x: _log(x).map(lambda part: part / math.log(10)),
    "exp2": lambda x: _exp(x.map(lambda part: part * math.log(2))),
    "pow": _power,
    "cosh": lambda x: _cosh_sinh(x)[0],
    "sinh": lambda x: _cosh_sinh(x)[1],
    "tanh": _tanh,
    "tan": lambda x: _turned(_tanh(_turned(x, 1)), -1),
    "cos": lambda x: _cosh_sinh(_turned(x, 1))[0],
    "sin": lambda x: _turned(_cosh_sinh(_turned(x, 1))[1], -1),
    "eq": _equal,
    "ne": lambda x, y: ~_equal(x, y),
    "isnan": lambda x: x.real.isnan() | x.imag.isnan(),
    "isinf": lambda x: x.real.isinf() | x.imag.isinf(),
    "isfinite": lambda x: ~(x.real.isnan() | x.imag.isnan() | x.real.isinf() | x.imag.isinf()),
}


def _interleaved(x: Pair) -> Term:
    return concat(x.map(lambda part: part.unsqueeze(-1)), -1)


def _separated(x: Term) -> Pair:
    return Pair(x.take(-1, 0), x.take(-1, 1))


def _resized(x: Term, shape: tuple[int, ...], dim: int, size: int) -> Term:
    if shape[dim] >= size:
        return x if shape[dim] == size else x.slice(dim, 0, size)
    gap = list(shape)
    gap[dim] = size - shape[dim]
    return concat([x, x.builder.full(gap, 0, x.dtype)], dim)


def _fourier(call: OpCall, x: Pair) -> Term | Pair:
    size, dim, norm = call.params.n, call.params.dim, call.params.norm
    half, inverse = size // 2 + 1, call.name in ("fft.ifft", "fft.irfft")
    length = half if call.name == "fft.irfft" else size
    x = x.map(lambda part: _resized(part, call.shape(), dim, length))
    if call.name == "fft.irfft":  # the other half mirrors this one, conjugated
        mirror = np.minimum(np.arange(size), size - np.arange(size))
        signs = np.where(np.arange(size) < half, 1, -1).reshape(-1, *[1] * (-dim - 1))
        x = Pair(x.real.take(dim, mirror), x.imag.take(dim, mirror) * x.imag.like(signs))
    # DFT takes its first dimension for a batch.
    signal, axis = _interleaved(x).unsqueeze(0), 1 + len(call.shape()) + dim
    if call.builder.opset >= 20:
        ints = call.builder.ints
        spectrum = signal.op("DFT", ints(size), ints(axis), inverse=int(inverse))
    else:
        spectrum = signal.op("DFT", axis=axis, inverse=int(inverse))
    scale = {"backward": 1, "ortho": math.sqrt(size), "forward": size}[norm]
    spectrum = spectrum.squeeze(0) * (scale if inverse else 1 / scale)
    result = _separated(spectrum)
    if call.name == "fft.rfft":
        return result.map(lambda part: part.slice(dim, 0, half))
    return result.real if call.name == "fft.irfft" else result


def _complex_dtype(call: OpCall) -> np.dtype:
    if call.name in ("eq", "ne"):
        return call.promoted()
    values = (*call.node.outputs, *call.node.inputs)
    return next(value.dtype.numpy for value in values if value.dtype.is_complex)


def _pairs(call: OpCall, operands: list[Any]) -> list[Pair]:
    return [as_pair(operand, _complex_dtype(call)) for operand in operands]


def _part_by_part(call: OpCall, operands: list[Any]) -> Any:
    """The real rule, applied to each part alone, gives that part of the result."""
    dtype = _complex_dtype(call)
    first_index = {"index": 1, "index_put": 2, "gather": 1}.get(call.name, len(operands))
    others = {"where": 0, "scatter": 1, "scatter_add": 1}.get(call.name)
    pairs = [
        (each, each) if number >= first_index or number == others else as_pair(each, dtype)
        for number, each in enumerate(operands)
    ]
    real, imag = (RULES[call.name](call, *parts) for parts in zip(*pairs, strict=True))
    return list(map(Pair, real, imag)) if isinstance(real, list) else Pair(real, imag)


def truth(x: Term | Pair) -> Term:
    """Where `x` is not zero."""
    return x.real.cast(BOOL) | x.imag.cast(BOOL) if isinstance(x, Pair) else x.cast(BOOL)


def _window(call: OpCall, operands: list[Any]) -> Any:
    """A window may see a last dimension of size two as complex numbers, or the reverse."""
    frame, view = call.params.frame, call.params.view
    whole, parts = (frame, view) if frame.dtype.is_complex else (view, frame)
    strides = (*whole.byte_strides, parts.dtype.numpy.itemsize)
    is_pairs = (parts.shape, parts.byte_strides) == ((*whole.shape, 2), strides)
    if is_pairs and not call.params.offset and not parts.dtype.is_complex:
        return (_interleaved if isinstance(operands[0], Pair) else _separated)(operands[0])
    return (_part_by_part if call.name in RULES else _refuse)(call, operands)


def _refuse(call: OpCall, operands: list[Any]) -> Any:
    raise Inexpressible("it has no translation for complex tensors")


# The rules for an operator that has a complex operand or result: `rule(call, operands)`.
COMPLEX_RULES = OperatorTable(
    {
        " ".join(_FORMULAS): lambda call, xs: _FORMULAS[call.name](*_pairs(call, xs)),
        "complex": lambda _, xs: Pair(xs[0].expand_as(xs[1]), xs[1].expand_as(xs[0])),
        "view_as_real view_as_complex unwindow isolated_window": _window,
        "all any mask_positions nonzero logical_and logical_not logical_or logical_xor": (
            lambda call, xs: RULES[call.name](call, *map(truth, xs))
        ),
        "dot vm mv mm bmm outer": lambda call, xs: _bilinear(
            partial(RULES[call.name], call), *_pairs(call, xs)
        ),
        "fft.fft fft.ifft fft.rfft fft.irfft": lambda call, xs: _fourier(call, *_pairs(call, xs)),
        """alias as_strided cat clone cumsum data delay detach diag_embed diagonal expand flip
        gather index index_put mean permute reshape roll scatter scatter_add select slice split
        squeeze stack sum t to transpose tril triu unbind unfold unsqueeze unstride where
        window_write""": _part_by_part,
    },
    default=_refuse,
)
