"""What distributions that take either `probs` or `logits` share. See Note [Subclasses]."""

from __future__ import annotations

from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._ops._arguments import as_inexact
from pyautograd.distributions import constraints
from pyautograd.distributions._members import derived
from pyautograd.distributions.distribution import Distribution, expanding
from pyautograd.distributions.utils import (
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)
from pyautograd.nn.functional._fused import LOG_SIGMOID


class Odds(Distribution):
    """Given by either `probs` or `logits`. The other is computed when it is needed."""

    arg_constraints: Any = {"probs": constraints.unit_interval, "logits": constraints.real}
    param_shape = derived(lambda d: d._param.shape)
    _is_binary = True

    @lazy_property
    def probs(self) -> Any:
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Any:
        return probs_to_logits(self.probs, self._is_binary)

    def _keep_odds(self, probs: Any, logits: Any, *others: Any) -> list[Tensor]:
        """Store whichever is given, and return `others` with its shape and dtype."""
        if (probs is None) == (logits is None):
            raise ValueError("Either `probs` or `logits` must be specified, but not both.")
        given = logits if probs is None else probs
        if others and not isinstance(given, Tensor):  # an integer count must not set its dtype
            given = pa.tensor(given, dtype=pa.result_type(others[0], float(given)))
        elif others:  # nor integer odds round a count
            given = as_inexact(given)
        self._param, *rest = broadcast_all(given, *others)
        setattr(self, "logits" if probs is None else "probs", self._param)
        return [x.to(self._param.dtype) for x in rest]

    def _enumerated(self, values: Tensor, expand: bool) -> Tensor:
        values = values.reshape((-1,) + (1,) * len(self.batch_shape))
        return values.expand((-1, *self.batch_shape)) if expand else values


def expanding_odds(*batched: str, shared: tuple[str, ...] = ()) -> Any:
    return expanding("probs", "logits", "_param", *batched, shared=shared)


def finite_logits(logits: Tensor) -> Tensor:
    """The largest numbers in place of infinities, so that a weight of zero removes them."""
    most = pa.finfo(logits.dtype).max
    return logits.clamp(-most, most)


def log_trials(successes: Tensor, failures: Tensor, logits: Tensor) -> Tensor:
    """The log probability of one sequence of independent trials."""
    logits = finite_logits(logits)
    return successes * LOG_SIGMOID(logits) + failures * LOG_SIGMOID(-logits)
