"""Kullback-Leibler divergences, chosen by the classes of both distributions."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from pyautograd import Tensor
from pyautograd.distributions._divergences import RULES, Rule
from pyautograd.distributions.distribution import Distribution
from pyautograd.distributions.independent import Independent
from pyautograd.distributions.transformed_distribution import TransformedDistribution
from pyautograd.distributions.utils import _sum_rightmost

__all__ = ["kl_divergence", "register_kl"]

_KL_REGISTRY = RULES


def register_kl(type_p: type, type_q: type) -> Callable[[Rule], Rule]:
    """Decorate `rule(p, q)` as the divergence between these classes and their subclasses."""
    for kind in (type_p, type_q):
        if not isinstance(kind, type):
            raise TypeError(f"register_kl takes subclasses of Distribution, but got {kind!r}.")

    def enter(rule: Rule) -> Rule:
        _KL_REGISTRY[type_p, type_q] = rule
        _find_rule.cache_clear()
        return rule

    return enter


def _most_specific(pairs: list[tuple[type, type]], first: int) -> Rule:
    """The rule whose class at `first` is the most derived. The other class breaks ties."""
    for side in (first, 1 - first):
        classes = [pair[side] for pair in pairs]
        best = next(a for a in classes if not any(b is not a and issubclass(b, a) for b in classes))
        pairs = [pair for pair in pairs if pair[side] is best]
    return _KL_REGISTRY[pairs[0]]


@functools.lru_cache(maxsize=1024)
def _find_rule(type_p: type, type_q: type) -> Rule:
    names = f"{type_p.__name__}, {type_q.__name__}"
    pairs = [(p, q) for p, q in _KL_REGISTRY if issubclass(type_p, p) and issubclass(type_q, q)]
    if not pairs:
        raise NotImplementedError(f"No KL(p || q) is known for {names}. Add one with register_kl.")
    rule = _most_specific(pairs, 0)
    if rule is not _most_specific(pairs, 1):
        message = f"Ambiguous kl_divergence({names}). Settle it with register_kl({names})."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return rule


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """`E[log p(x) - log q(x)]` for `x` drawn from `p`, over the broadcast of their batches."""
    kinds: tuple[type, type] = type(p), type(q)
    return _find_rule(*kinds)(p, q)


@register_kl(Independent, Independent)
def _independents(p: Any, q: Any) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("A KL divergence needs equal reinterpreted_batch_ndims.")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: Any, q: Any) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("A KL divergence needs equal transforms and event shapes.")
    return kl_divergence(p.base_dist, q.base_dist)
