"""Transforms from unconstrained space: `biject_to` is one to one, `transform_to` is cheaper."""

from __future__ import annotations

from functools import partial
from typing import Any

from pyautograd import Tensor
from pyautograd.distributions import constraints, transforms

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]


class ConstraintRegistry:
    """Gives a transform onto a constraint, by the constraint's class."""

    def __init__(self) -> None:
        self._registry: dict[type, Any] = {}

    def register(self, constraint: Any, factory: Any = None) -> Any:
        """Make `factory(constraint)` the answer for this class. Also a decorator."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, constraints.Constraint):
            raise TypeError(f"Expected a Constraint or a subclass of it, but got {constraint}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Any) -> Any:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints")
        return self._registry[type(constraint)](constraint)


biject_to, transform_to = ConstraintRegistry(), ConstraintRegistry()


def _onto_line(constraint: Any) -> Any:
    return transforms.identity_transform


def _onto_ray(constraint: Any) -> Any:
    rises = hasattr(constraint, "lower_bound")
    bound = constraint.lower_bound if rises else constraint.upper_bound
    shift = transforms.AffineTransform(bound, 1 if rises else -1)
    return transforms.ComposeTransform([transforms.ExpTransform(), shift])


def _onto_interval(constraint: Any) -> Any:
    low, high = constraint.lower_bound, constraint.upper_bound
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and (low, high) == (0, 1):
        return transforms.SigmoidTransform()
    stretch = transforms.AffineTransform(low, high - low)
    return transforms.ComposeTransform([transforms.SigmoidTransform(), stretch])


def _onto_parts(onto: ConstraintRegistry, constraint: Any) -> Any:
    if isinstance(constraint, constraints.cat):
        parts = [onto(each) for each in constraint.cseq]
        return transforms.CatTransform(parts, constraint.dim, constraint.lengths)
    if isinstance(constraint, constraints.stack):
        return transforms.StackTransform([onto(each) for each in constraint.cseq], constraint.dim)
    base = onto(constraint.base_constraint)
    return transforms.IndependentTransform(base, constraint.reinterpreted_batch_ndims)


def _always(transform: type, constraint: Any) -> Any:
    return transform()


_kind: type
for _onto in (biject_to, transform_to):
    _onto.register(constraints.real, _onto_line)
    for _kind in (constraints.greater_than, constraints.greater_than_eq, constraints.less_than):
        _onto.register(_kind, _onto_ray)
    for _kind in (constraints.interval, constraints.half_open_interval):
        _onto.register(_kind, _onto_interval)
    for _kind in (constraints.independent, constraints.cat, constraints.stack):
        _onto.register(_kind, partial(_onto_parts, _onto))
    _onto.register(constraints.corr_cholesky, partial(_always, transforms.CorrCholeskyTransform))

biject_to.register(constraints.simplex, partial(_always, transforms.StickBreakingTransform))
for _constraint, _transform in [
    (constraints.simplex, transforms.SoftmaxTransform),
    (constraints.lower_cholesky, transforms.LowerCholeskyTransform),
    (constraints.positive_definite, transforms.PositiveDefiniteTransform),
    (constraints.positive_semidefinite, transforms.PositiveDefiniteTransform),
]:
    transform_to.register(_constraint, partial(_always, _transform))
