"""Clipping gradients, and moving parameters to and from one vector."""

from __future__ import annotations

from collections.abc import Iterable

import pyautograd
from pyautograd import Tensor, no_grad

__all__ = """
    clip_grad_norm_ clip_grad_value_ clip_grads_with_norm_ get_total_norm parameters_to_vector
    vector_to_parameters
""".split()

_Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: _Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: _Tensors) -> list[Tensor]:
    return [each.grad for each in _listed(parameters) if each.grad is not None]


@no_grad()
def get_total_norm(
    tensors: _Tensors,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of the tensors as one vector. `foreach` picks an implementation; there is one."""
    norms = [pyautograd.linalg.vector_norm(x, float(norm_type)) for x in _listed(tensors)]
    if not norms:
        return pyautograd.tensor(0.0)
    total = pyautograd.linalg.vector_norm(pyautograd.stack(norms), float(norm_type))
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"The total norm is non-finite ({total.item()}), so nothing is clipped.")
    return total


@no_grad()
def clip_grads_with_norm_(
    parameters: _Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients by `max_norm / (total_norm + 1e-6)`, if that is under one."""
    factor = (max_norm / (total_norm + 1e-6)).clamp(max=1.0)
    for gradient in _gradients(parameters):
        gradient.mul_(factor)


def clip_grad_norm_(
    parameters: _Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`. Returns what it was."""
    parameters = _listed(parameters)
    total = get_total_norm(_gradients(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return total


@no_grad()
def clip_grad_value_(parameters: _Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of the gradients to ±`clip_value`."""
    for gradient in _gradients(parameters):
        gradient.clamp_(-clip_value, clip_value)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters end to end, with their history."""
    return pyautograd.cat([each.reshape(-1) for each in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter's `.data` its part of `vec`, whose memory they then share."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vec must be a tensor, not {type(vec).__name__}.")
    targets = list(parameters)
    parts = vec.detach().split([each.numel() for each in targets])
    for parameter, part in zip(targets, parts, strict=True):
        parameter.data = part.view(parameter.shape)
