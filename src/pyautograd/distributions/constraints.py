"""Sets of valid values, for the parameters and supports of distributions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyautograd as pa
from pyautograd import Tensor, linalg
from pyautograd._ops._arguments import as_inexact
from pyautograd.distributions._members import derived, lacks

__all__ = """
    Constraint MixtureSameFamilyConstraint boolean cat corr_cholesky dependent dependent_property
    greater_than greater_than_eq half_open_interval independent integer_interval interval
    is_dependent less_than lower_cholesky lower_triangular multinomial nonnegative
    nonnegative_integer one_hot positive positive_definite positive_integer positive_semidefinite
    real real_vector simplex square stack symmetric unit_interval
""".split()


class Constraint:
    """A set. `check(value)` says which events, in the last `event_dim` dimensions, belong to it."""

    is_discrete: Any = False
    event_dim: Any = 0

    def check(self, value: Any) -> Tensor:
        """A bool for each event."""
        raise lacks(self, "check")

    def __repr__(self) -> str:
        fields = ", ".join(f"{k}={v}" for k, v in vars(self).items() if k[0] != "_")
        return f"{type(self).__name__.lstrip('_')}({fields})"


def _known(value: Any, name: str) -> Any:
    if value is NotImplemented:
        raise NotImplementedError(f"The {name} of a dependent constraint is not known.")
    return value


class _Dependent(Constraint):
    """A set that depends on other values."""

    is_discrete = derived(lambda self: _known(self._is_discrete, "is_discrete"))
    event_dim = derived(lambda self: _known(self._event_dim, "event_dim"))

    def __init__(self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented):
        self._is_discrete, self._event_dim = is_discrete, event_dim

    def __call__(self, **traits: Any) -> Any:
        known = {"is_discrete": self._is_discrete, "event_dim": self._event_dim}
        return _Dependent(**known | traits)

    def check(self, value: Any) -> Tensor:
        raise ValueError("A dependent constraint cannot be checked.")


def is_dependent(constraint: Any) -> bool:
    """Whether the set depends on other values."""
    return isinstance(constraint, _Dependent)


class _DependentProperty(property, _Dependent):
    """A property that is a dependent constraint when it is read from the class."""

    def __init__(self, fn: Any = None, **traits: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **traits)

    def __call__(self, fn: Any) -> Any:  # type: ignore[override]
        return _DependentProperty(fn, is_discrete=self._is_discrete, event_dim=self._event_dim)


class _IndependentConstraint(Constraint):
    """Joins the last batch dimensions of a constraint into its events."""

    is_discrete = derived(lambda self: self.base_constraint.is_discrete)
    event_dim = derived(
        lambda self: self.base_constraint.event_dim + self.reinterpreted_batch_ndims
    )

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        if reinterpreted_batch_ndims < 0:
            raise ValueError("reinterpreted_batch_ndims must not be negative.")
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    def check(self, value: Any) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"Expected value.dim() >= {self.event_dim} but got {value.ndim}")
        valid, count = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        return valid.flatten(-count).all(-1) if count else valid


class MixtureSameFamilyConstraint(Constraint):
    """The values that every component of a mixture admits."""

    is_discrete = derived(lambda self: self.base_constraint.is_discrete)
    event_dim = derived(lambda self: self.base_constraint.event_dim)

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint

    def check(self, value: Any) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)


class _Boolean(Constraint):
    is_discrete = True

    def check(self, value: Any) -> Tensor:
        return (value == 0) | (value == 1)


class _OneHot(Constraint):
    is_discrete, event_dim = True, 1

    def check(self, value: Any) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Real(Constraint):
    def check(self, value: Any) -> Tensor:
        return value == value


class _LowerBounded(Constraint):
    def __init__(self, lower_bound: Any) -> None:
        self.lower_bound = lower_bound


class _UpperBounded(Constraint):
    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound


class _Bounded(Constraint):
    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound


class _GreaterThan(_LowerBounded):
    def check(self, value: Any) -> Tensor:
        return value > self.lower_bound


class _GreaterThanEq(_LowerBounded):
    def check(self, value: Any) -> Tensor:
        return value >= self.lower_bound


class _LessThan(_UpperBounded):
    def check(self, value: Any) -> Tensor:
        return value < self.upper_bound


class _Interval(_Bounded):
    def check(self, value: Any) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class _HalfOpenInterval(_Bounded):
    def check(self, value: Any) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class _IntegerInterval(_Bounded):
    is_discrete = True

    def check(self, value: Any) -> Tensor:
        return (value % 1 == 0) & (value >= self.lower_bound) & (value <= self.upper_bound)


class _IntegerLessThan(_UpperBounded):
    is_discrete = True

    def check(self, value: Any) -> Tensor:
        return (value % 1 == 0) & (value <= self.upper_bound)


class _IntegerGreaterThan(_LowerBounded):
    is_discrete = True

    def check(self, value: Any) -> Tensor:
        return (value % 1 == 0) & (value >= self.lower_bound)


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Any) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)


class _Multinomial(_UpperBounded):
    is_discrete, event_dim = True, 1

    def check(self, value: Any) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Any) -> Tensor:
        return (value.tril() == value).flatten(-2).all(-1)


class _LowerCholesky(Constraint):
    event_dim = 2

    def check(self, value: Any) -> Tensor:
        return lower_triangular.check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _CorrCholesky(Constraint):
    event_dim = 2

    def check(self, value: Any) -> Tensor:
        tolerance = 10 * value.shape[-1] * pa.finfo(value.dtype).eps
        lengths = value.detach().square().sum(-1).sqrt()
        return lower_cholesky.check(value) & ((lengths - 1).abs() <= tolerance).all(-1)


class _Square(Constraint):
    event_dim = 2

    def check(self, value: Any) -> Tensor:
        return value.new_full(value.shape[:-2], value.shape[-2] == value.shape[-1], dtype=pa.bool)


class _Symmetric(_Square):
    def check(self, value: Any) -> Tensor:
        if value.shape[-2] != value.shape[-1]:
            return super().check(value)
        return pa.isclose(value, value.mT, atol=1e-6).flatten(-2).all(-1)


def _is_symmetric_and(test: Callable[[Tensor], Tensor], value: Tensor) -> Tensor:
    valid = symmetric.check(value)
    if value.shape[-2] != value.shape[-1]:
        return valid
    return valid & test(as_inexact(value.detach()).nan_to_num(0.0, 0.0, 0.0))


class _PositiveSemidefinite(_Symmetric):
    def check(self, value: Any) -> Tensor:
        def test(matrix: Tensor) -> Tensor:
            values = linalg.eigvalsh(matrix)
            rounding = matrix.shape[-1] * pa.finfo(matrix.dtype).eps * values[..., -1]
            return values[..., 0] >= -rounding

        return _is_symmetric_and(test, value)


class _PositiveDefinite(_Symmetric):
    def check(self, value: Any) -> Tensor:
        return _is_symmetric_and(lambda matrix: linalg.cholesky_ex(matrix)[1] == 0, value)


class _Cat(Constraint):
    """One constraint for each run of `lengths` elements along `dim`."""

    is_discrete = derived(lambda self: any(each.is_discrete for each in self.cseq))
    event_dim = derived(lambda self: max(each.event_dim for each in self.cseq))

    def __init__(self, cseq: Any, dim: int = 0, lengths: Any = None) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.lengths = [1] * len(self.cseq) if lengths is None else list(lengths)

    def check(self, value: Any) -> Tensor:
        pairs = zip(self.cseq, value.split(self.lengths, self.dim), strict=True)
        return pa.cat([each.check(part) for each, part in pairs], self.dim)


class _Stack(Constraint):
    """One constraint for each slice along `dim`."""

    is_discrete = derived(lambda self: any(each.is_discrete for each in self.cseq))

    def __init__(self, cseq: Any, dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        inner = max(each.event_dim for each in self.cseq)
        self.event_dim = inner + (dim + inner < 0)

    def check(self, value: Any) -> Tensor:
        pairs = zip(self.cseq, value.unbind(self.dim), strict=True)
        return pa.stack([each.check(part) for each, part in pairs], self.dim)


dependent = _Dependent()
dependent_property: Any = _DependentProperty
independent = _IndependentConstraint
boolean = _Boolean()
one_hot = _OneHot()
nonnegative_integer = _IntegerGreaterThan(0)
positive_integer = _IntegerGreaterThan(1)
integer_interval = _IntegerInterval
real = _Real()
real_vector = independent(real, 1)
positive = _GreaterThan(0.0)
nonnegative = _GreaterThanEq(0.0)
greater_than = _GreaterThan
greater_than_eq = _GreaterThanEq
less_than = _LessThan
multinomial = _Multinomial
unit_interval = _Interval(0.0, 1.0)
interval = _Interval
half_open_interval = _HalfOpenInterval
simplex = _Simplex()
lower_triangular = _LowerTriangular()
lower_cholesky = _LowerCholesky()
corr_cholesky = _CorrCholesky()
square = _Square()
symmetric = _Symmetric()
positive_semidefinite = _PositiveSemidefinite()
positive_definite = _PositiveDefinite()
cat = _Cat
stack = _Stack
