"""Building complex tensors and taking them apart."""

from __future__ import annotations

import math

import pyautograd as pa
from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import as_inexact, require_ndim, require_same_dtype


def _check_parts(name: str, first: Tensor, second: Tensor) -> None:
    require_same_dtype(name, first, second)
    if first.dtype not in (pa.float32, pa.float64):
        raise RuntimeError(f"{name} needs float32 or float64 tensors, but got {first.dtype}.")


@export(name="complex")
def from_parts(real: Tensor, imag: Tensor) -> Tensor:
    """The complex tensor with these real and imaginary parts."""
    _check_parts("complex", real, imag)
    return pa.view_as_complex(pa.stack(pa.broadcast_tensors(real, imag), -1))


@export()
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """The complex tensor with these magnitudes and angles."""
    _check_parts("polar", abs, angle)
    return from_parts(abs * angle.cos(), abs * angle.sin())


@export(method=True)
def angle(input: Tensor) -> Tensor:
    """The angle in the complex plane, in radians. Its gradient at zero is zero."""
    if not input.is_complex():
        sign = as_inexact(input).sign()
        return pa.where(input.isnan(), math.nan, pa.where(input < 0, sign * -math.pi, 0))
    input = pa.where(input == 0, input.detach(), input)
    return pa.atan2(input.imag, input.real)


@export(method=True)
def resolve_conj(input: Tensor) -> Tensor:
    """`input` itself, since `conj` is never lazy here."""
    return input


@export(method=True)
def resolve_neg(input: Tensor) -> Tensor:
    """`input` itself, since negation is never lazy here."""
    return input


@export(method=True)
def is_conj(input: Tensor) -> bool:
    """False, since `conj` is never lazy here."""
    return False


@export(method=True)
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of the last two dimensions."""
    require_ndim("adjoint", input, 2)
    return input.mH
