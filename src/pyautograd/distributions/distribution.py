"""The base class of distributions."""

from __future__ import annotations

import warnings
from typing import Any

import pyautograd as pa
from pyautograd import Size, Tensor
from pyautograd._densities.masking import violated
from pyautograd.distributions import constraints
from pyautograd.distributions._members import lacks
from pyautograd.distributions.utils import lazy_property

__all__ = ["Distribution"]

_SCALAR = Size()


# Note [Subclasses]
# Libraries call `super(Normal, new).__init__(batch_shape)` to reach `Distribution.__init__`, and
# `super(LogNormal, self).expand` likewise. So a private base class defines neither method.
class Distribution:
    """A batch of distributions over tensors of `event_shape`."""

    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__

    def __init__(
        self,
        batch_shape: Any = _SCALAR,
        event_shape: Any = _SCALAR,
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape = batch_shape if type(batch_shape) is Size else Size(batch_shape)
        self._event_shape = event_shape if type(event_shape) is Size else Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in (self._declared("arg_constraints") or {}).items():
                if not constraints.is_dependent(constraint) and not _is_pending(self, name):
                    _require(self, constraint, getattr(self, name), f"parameter {name}", "")
        super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Whether distributions check their parameters and values, unless told otherwise."""
        if value not in (True, False):
            raise ValueError(f"Expected True or False, but got {value!r}.")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one distribution of the batch."""
        return self._event_shape

    @property
    def arg_constraints(self) -> Any:
        """The constraint on each parameter, by name."""
        raise lacks(self, "arg_constraints")

    @property
    def support(self) -> Any:
        """The constraint on values."""
        raise lacks(self, "support")

    @property
    def mean(self) -> Any:
        raise lacks(self, "mean")

    @property
    def mode(self) -> Any:
        raise lacks(self, "mode")

    @property
    def variance(self) -> Any:
        raise lacks(self, "variance")

    @property
    def stddev(self) -> Any:
        return self.variance.sqrt()

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        """This distribution with a larger batch shape, sharing its parameters' memory."""
        raise lacks(self, "expand")

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """A sample of shape `sample_shape + batch_shape + event_shape`, without a derivative."""
        with pa.no_grad():
            return self.rsample(sample_shape).detach()

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        """A sample that is differentiable in the parameters."""
        raise lacks(self, "rsample")

    def sample_n(self, n: int) -> Tensor:
        """`sample((n,))`."""
        return self.sample(Size((n,)))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or of the probability, for each event in `value`."""
        raise lacks(self, "log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        raise lacks(self, "cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise lacks(self, "icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every value, along a new first dimension. `expand` repeats them over the batch."""
        raise lacks(self, "enumerate_support")

    def entropy(self) -> Tensor:
        """In nats, for each distribution of the batch."""
        raise lacks(self, "entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def _extended_shape(self, sample_shape: Any = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _declared(self, name: str) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            message = f"{type(self)} does not define `{name}`. Set it, or pass validate_args=False."
            warnings.warn(message, stacklevel=3)
            return None

    def _validate_sample(self, value: Any) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"The value must be a Tensor, but it is a {type(value).__name__}.")
        shape, event = value.shape, self._event_shape
        if (event and shape[-len(event) :] != event) or not broadcastable(
            shape, self._batch_shape + event
        ):
            raise ValueError(
                f"A value of shape {tuple(shape)} does not fit batch_shape "
                f"{tuple(self._batch_shape)} and event_shape {tuple(event)}."
            )
        if (support := self._declared("support")) is not None:
            _require(self, support, value, "value argument", " and be within the support")

    def _validated(self, value: Any) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _get_checked_instance(self, cls: Any, _instance: Any = None) -> Any:
        if _instance is not None:
            return _instance
        if type(self).__init__ != cls.__init__:
            raise NotImplementedError(
                f"{type(self).__name__} has its own __init__, so it must also define expand()."
            )
        return self.__new__(type(self))

    def __repr__(self) -> str:
        shown = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        fields = (f"{name}: {x if x.numel() == 1 else x.shape}" for name, x in shown.items())
        return f"{type(self).__name__}({', '.join(fields)})"


def broadcastable(first: Any, second: Any) -> bool:
    if not second or first == second:
        return True
    return not any(1 != a != b != 1 for a, b in zip(first[::-1], second[::-1], strict=False))


def _is_pending(distribution: Distribution, name: str) -> bool:
    """Whether this is a lazy attribute that has not been computed."""
    return name not in distribution.__dict__ and isinstance(
        getattr(type(distribution), name, None), lazy_property
    )


def _require(
    distribution: Distribution, constraint: Any, value: Any, subject: str, demand: str
) -> None:
    if violated(constraint.check(value)):
        raise ValueError(
            f"Expected {subject} of {type(distribution).__name__} to satisfy the constraint "
            f"{constraint!r}{demand}, but found invalid values:\n{value}"
        )


def finish_expanding(old: Distribution, new: Any, batch_shape: Any) -> Any:
    """Give `new` its shapes, without checking parameters that `old` has checked."""
    Distribution.__init__(new, batch_shape, old._event_shape, False)
    new._validate_args = old._validate_args
    return new


class _Expander:
    """Puts an `expand` in its place, once it knows its class."""

    def __init__(self, batched: tuple[str, ...], shared: tuple[str, ...]) -> None:
        self.batched, self.shared = batched, shared

    def __set_name__(self, owner: type, attribute: str) -> None:
        batched, shared = self.batched, self.shared

        def expand(self: Any, batch_shape: Any, _instance: Any = None) -> Any:
            new, rank = self._get_checked_instance(owner, _instance), len(self._batch_shape)
            grows = tuple(batch_shape) != self._batch_shape
            # Two names of one tensor must stay so: `_param is logits` tells which was given.
            grown: dict[Tensor, Tensor] = {}
            for name in batched:
                if name in self.__dict__ or not _is_pending(self, name):
                    part = getattr(self, name)
                    if not isinstance(part, Tensor):
                        part = part.expand(Size((*batch_shape, *part.batch_shape[rank:])))
                    elif grows:
                        if part not in grown:
                            grown[part] = part.expand((*batch_shape, *part.shape[rank:]))
                        part = grown[part]
                    setattr(new, name, part)
            for name in shared:
                setattr(new, name, getattr(self, name))
            return finish_expanding(self, new, batch_shape)

        expand.__doc__ = Distribution.expand.__doc__
        setattr(owner, attribute, expand)


def expanding(*batched: str, shared: tuple[str, ...] = ()) -> Any:
    """An `expand` method, from the names of the attributes that have the batch shape or lack it."""
    return _Expander(batched, shared)
