"""Conjugation, which is never lazy here."""

from __future__ import annotations

from pyautograd._C.dispatch.export import export
from pyautograd._C.graph.tensor import Tensor
from pyautograd._operators._arguments import require_ndim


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


@export(function=False, method=True)
def conj_physical_(input: Tensor) -> Tensor:
    """The in-place form of `conj_physical`."""
    return input.copy_(input.conj()) if input.is_complex() else input
