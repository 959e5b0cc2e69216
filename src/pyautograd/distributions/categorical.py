"""The categorical distribution."""

from __future__ import annotations

import math
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops._arguments import as_inexact
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions._odds import Odds, expanding_odds, finite_logits
from pyautograd.distributions.distribution import Distribution

__all__ = ["Categorical"]


class Categorical(Odds):
    """An index into the last dimension of `probs` or `logits`, which are normalized."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    expand = expanding_odds(shared=("_num_events",))
    mean = variance = derived(lambda d: d._param.new_full(d.batch_shape, math.nan))
    mode = derived(lambda d: d.probs.argmax(-1))
    _is_binary = False

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        if not all(x is None or getattr(x, "ndim", 0) for x in (probs, logits)):
            raise ValueError("`probs` or `logits` must be a tensor of at least one dimension.")
        self._keep_odds(
            None if probs is None else probs / probs.sum(-1, True),
            None if logits is None else as_inexact(logits).log_softmax(-1),
        )
        self._num_events = self._param.shape[-1]
        super().__init__(self._param.shape[:-1], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return constraints.integer_interval(0, self._num_events - 1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        if not shape.numel():
            return self._param.new_zeros(shape, dtype=pa.int64)
        rows = self.probs.detach().reshape(-1, self._num_events)
        return pa.multinomial(rows, math.prod(sample_shape), True).mT.reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        index, logits = self._validated(value).long(), self.logits
        if logits.ndim == 1:
            return logits.gather(0, index.reshape(-1)).reshape(index.shape)
        shape = pa.broadcast_shapes(index.shape, logits.shape[:-1])
        return logits.expand(*shape, -1).gather(-1, index.expand(shape).unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * finite_logits(self.logits)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(pa.arange(self._num_events, device=self._param.device), expand)


class _OfCategories(Distribution):
    """A distribution of vectors that holds its parameters in a `Categorical`."""

    arg_constraints = Categorical.arg_constraints
    probs = derived(lambda d: d._categorical.probs)
    logits = derived(lambda d: d._categorical.logits)
    param_shape = derived(lambda d: d._param.shape)
    _param = derived(lambda d: d._categorical._param)
    _categorical: Categorical
