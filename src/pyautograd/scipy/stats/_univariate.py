"""What all univariate distributions share: arguments, location and scale, the support, freezing.

A `Family` has the formulas of the standard distribution, which need only hold inside its support.
Outside it a result is a constant, and for invalid parameters it is NaN, as are its derivatives.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from pkgutil import resolve_name
from typing import Any

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._densities.continuous import located, rescale, standardize
from pyautograd._densities.masking import shield, surely, violated
from pyautograd.scipy._frame import (
    NotCovered,
    Routine,
    as_double,
    as_tensors,
    holds_tensor,
    in_dialect,
    piecewise_constant,
)
from pyautograd.scipy._mirror import StandIn, call_plain, for_plain_values, original


@dataclass(frozen=True)
class Tails:
    """Functions of `(upper, z, *shapes)`, about the mass above `z` if `upper` and else below."""

    mass: Routine
    log_mass: Routine
    quantile: Routine | None = None  # takes the mass in the place of `z`


def _positive(*shapes: Any) -> Any:
    return functools.reduce(operator.and_, [x > 0 for x in shapes]) if shapes else True


def without_formula(*shapes: Any) -> Any:
    """In a `Family`, what only SciPy computes."""
    raise NotCovered("no closed form")


@dataclass(frozen=True)
class Family:
    """A standard distribution. Its functions take the shape parameters last."""

    shapes: str
    log_density: Routine
    tails: Tails
    entropy: Routine
    moments: Routine  # the mean, variance, skewness and excess kurtosis
    support: Any = (-math.inf, math.inf)  # or a function that gives the two ends
    valid: Routine = _positive
    tail_index: Routine | None = None  # the moments of this order and above do not exist
    is_open: bool = False  # whether the density is zero at the ends, where its formula is NaN
    discrete: bool = False

    def ends(self, *shapes: Any) -> tuple[Any, Any]:
        return self.support(*shapes) if callable(self.support) else self.support


def _operand(value: Any) -> Any:
    return float(value) if isinstance(value, (int, float)) else as_double(value)


def _all(conditions: Sequence[Any]) -> Any:
    return functools.reduce(operator.and_, conditions)


def or_nan(result: Tensor, valid: Any) -> Tensor:
    if surely(valid):
        return result
    return result * pa.where(pa.as_tensor(valid), result.new_ones(()), math.nan)


def masked(
    formula: Routine, operands: Sequence[Any], inside: Sequence[Any], outside: Callable[[], Any]
) -> Tensor:
    """`formula(*operands)`, and `outside()` where a condition in `inside` fails.

    Those elements have no derivative, and neither have infinite ones. A NaN operand gives NaN.
    """
    result = formula(*operands)
    if surely(result.isfinite()) and all(map(surely, inside)):
        return result
    within = _all([pa.ones_like(result, dtype=pa.bool), *inside])
    constant = pa.where(within, result, outside()).detach()
    known = _all([x == x for x in operands])
    keep = within & ~result.isinf() | ~known
    return or_nan(pa.where(keep, formula(*shield(keep, *operands)), constant), known)


class Member:
    """A family with its parameters. The methods are SciPy's, on tensors."""

    def __init__(self, family: Family, name: str, parameters: Sequence[Any]) -> None:
        if family.discrete:
            parameters = (*parameters, 1)
        *shapes, self.loc, self.scale = map(_operand, parameters)
        self.family, self.name, self.shapes = family, name, list(map(as_double, shapes))
        self.valid = family.valid(*shapes) & (self.scale > 0) if shapes else self.scale > 0

    def _operands(self, x: Tensor) -> tuple[Any, ...]:
        return (x, self.loc, self.scale, *self.shapes)

    def _moved(self, z: Tensor) -> Tensor:
        return z * self.scale + self.loc

    def _finish(self, result: Tensor) -> Tensor:
        """With the shape of all the parameters, and NaN where they are invalid."""
        parameters = [x for x in self._operands(result) if isinstance(x, Tensor)]
        return or_nan(pa.broadcast_tensors(*parameters)[0].clone(), self.valid)

    def _density(self, x: Any, logarithm: bool) -> Tensor:
        family, x = self.family, as_double(x)
        operands = self._operands(x)
        low, high = family.ends(*self.shapes)
        inside = []
        if family.support != (-math.inf, math.inf):
            z = standardize(x, self.loc, self.scale)
            inside.append(z > low if family.is_open else z >= low)
            if isinstance(high, Tensor) or high < math.inf:
                inside.append(z <= high)
            if family.discrete:
                inside.append(z == z.floor())
            result = rescale(family.log_density(z, *self.shapes), self.scale)
        else:
            result = located(family.log_density, *operands)
        if not (surely(result.isfinite()) and all(map(surely, inside))):
            inside.append(standardize(x, self.loc, self.scale).isfinite())
            formula = functools.partial(located, family.log_density)
            result = masked(formula, operands, inside, lambda: -math.inf)
        return or_nan(result if logarithm else result.exp(), self.valid)

    def logpdf(self, x: Any) -> Tensor:
        return self._density(x, True)

    def pdf(self, x: Any) -> Tensor:
        return self._density(x, False)

    def _tail(self, x: Any, upper: bool, logarithm: bool) -> Tensor:
        family, x = self.family, as_double(x)
        mass = family.tails.log_mass if logarithm else family.tails.mass
        low, high = family.ends(*self.shapes)
        z = standardize(x, self.loc, self.scale)
        below_end = z < high

        def formula(x: Tensor, loc: Any, scale: Any, *shapes: Tensor) -> Tensor:
            z = standardize(x, loc, scale)
            return mass(upper, z.floor() if family.discrete else z, *shapes)

        def outside() -> Tensor:
            whole = (below_end if upper else ~below_end).double()
            return whole.log() if logarithm else whole

        inside = [z >= low if family.discrete else z > low, below_end]
        return or_nan(masked(formula, self._operands(x), inside, outside), self.valid)

    def cdf(self, x: Any) -> Tensor:
        return self._tail(x, False, False)

    def sf(self, x: Any) -> Tensor:
        return self._tail(x, True, False)

    def logcdf(self, x: Any) -> Tensor:
        return self._tail(x, False, True)

    def logsf(self, x: Any) -> Tensor:
        return self._tail(x, True, True)

    def _end(self, end: Any) -> Tensor:
        """An end of the standard support, moved. An infinite one has no derivative."""
        operands = (as_double(end), self.loc, self.scale)
        return masked(lambda z, loc, scale: z * scale + loc, operands, [], lambda: math.nan)

    def _quantile(self, q: Any, upper: bool) -> Tensor:
        q, quantile = as_double(q), self.family.tails.quantile
        if quantile is None:  # a step function of everything but the location
            method = getattr(original(f"scipy.stats.{self.name}"), "isf" if upper else "ppf")
            return piecewise_constant(method, q, *self.shapes) + self.loc

        def formula(q: Tensor, loc: Any, scale: Any, *shapes: Tensor) -> Tensor:
            return quantile(upper, q, *shapes) * scale + loc

        inside = (q > 0) & (q < 1)
        result = masked(formula, self._operands(q), [inside], lambda: math.nan)
        if not surely(inside):
            low, high = map(self._end, self.family.ends(*self.shapes))
            result = pa.where(q == int(upper), low, pa.where(q == int(not upper), high, result))
        return or_nan(result, self.valid)

    def ppf(self, q: Any) -> Tensor:
        return self._quantile(q, False)

    def isf(self, q: Any) -> Tensor:
        return self._quantile(q, True)

    def median(self) -> Tensor:
        return self.ppf(0.5)

    def interval(self, confidence: Any) -> tuple[Tensor, Tensor]:
        confidence = as_double(confidence)
        if violated(~((confidence < 0) | (confidence > 1))):
            raise ValueError("confidence must be between 0 and 1 inclusive")
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def support(self) -> tuple[Tensor, ...]:
        return tuple(self._finish(self._end(end)) for end in self.family.ends(*self.shapes))

    def entropy(self) -> Tensor:
        standard = as_double(self.family.entropy(*self.shapes))
        return self._finish(-rescale(-standard, self.scale))

    def _standard_moment(self, order: int) -> Tensor:
        family, letter = self.family, "mvsk"[order - 1]

        def formula(*shapes: Tensor) -> Tensor:
            return as_double(family.moments(*shapes)[order - 1])

        def divergent() -> Tensor:  # infinite or NaN, as SciPy has it
            stats = original(f"scipy.stats.{self.name}").stats
            return piecewise_constant(functools.partial(stats, moments=letter), *self.shapes)

        if family.tail_index is None:
            return formula(*self.shapes)
        return masked(formula, self.shapes, [family.tail_index(*self.shapes) > order], divergent)

    def stats(self, moments: str = "mv") -> Any:
        found = []
        for order, letter in enumerate("mvsk", 1):
            if letter in moments:
                value = self._standard_moment(order)
                if order < 3:
                    value = self._moved(value) if order == 1 else value * self.scale**2
                found.append(self._finish(value))
        return found[0] if len(found) == 1 else tuple(found)

    def mean(self) -> Tensor:
        return self.stats("m")

    def var(self) -> Tensor:
        return self.stats("v")

    def std(self) -> Tensor:
        return self.var().sqrt()

    def moment(self, order: Any) -> Tensor:
        if not isinstance(order, int) or not 0 <= order <= 4:
            raise NotCovered(f"order={order!r}")
        found = [self.stats(letter) for letter in "mvsk"[:order]]
        if any(violated(x.isfinite()) for x in found):
            raise NotCovered("a moment that does not exist")
        mean, variance, skewness, kurtosis = found + [self._finish(as_double(1.0))] * (4 - order)
        central = [1, 0, variance, skewness * variance**1.5, (kurtosis + 3) * variance**2]
        terms = [math.comb(order, k) * central[k] * mean ** (order - k) for k in range(order + 1)]
        return functools.reduce(operator.add, terms)


# The name of the argument that each method takes before the parameters, if it has one.
_LEADING = {
    **dict.fromkeys(["pdf", "logpdf", "cdf", "sf", "logcdf", "logsf"], "x"),
    **dict.fromkeys(["median", "support", "entropy", "stats", "mean", "var", "std"]),
    "ppf": "q",
    "isf": "q",
    "interval": "confidence",
    "moment": "order",
}


class Distribution(StandIn):
    """One of SciPy's univariate distributions. Its other methods take plain values."""

    def __init__(self, name: str, family: Family) -> None:
        self.name, self._family = name, family
        self._defaults = {"loc": 0} if family.discrete else {"loc": 0, "scale": 1}
        self._names = (*family.shapes.split(), *self._defaults)
        for method, leading in _LEADING.items():
            public = method.replace("pdf", "pmf") if family.discrete else method
            leading = "k" if family.discrete and leading == "x" else leading
            setattr(self, public, _Method(self, public, getattr(Member, method), leading))

    def _original(self) -> Any:
        return original(f"scipy.stats.{self.name}")

    def _parameters(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        names = self._names[len(args) :]
        given = self._defaults | kwargs
        if len(args) > len(self._names) or not set(kwargs) <= set(names) <= set(given):
            kind = Parameter.POSITIONAL_OR_KEYWORD
            default = self._defaults.get
            formal = [Parameter(n, kind, default=default(n, Parameter.empty)) for n in self._names]
            Signature(formal).bind(*args, **kwargs)  # raises Python's own error
        return [*args, *map(given.__getitem__, names)]

    def __call__(self, *args: Any, **kwds: Any) -> Frozen:
        self._parameters(args, kwds)
        return Frozen(self, args, kwds)

    freeze = __call__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return borrowed(self, name, f"scipy.stats.{self.name}")

    def __reduce__(self) -> Any:
        return resolve_name, (f"pyautograd.scipy.stats:{self.name}",)

    def __repr__(self) -> str:
        return f"<pyautograd.scipy.stats.{self.name}>"


def borrowed(ours: StandIn, name: str, path: str) -> Any:
    """An attribute of the object that `ours` stands for. A method takes plain values."""
    theirs = ours._original()
    if "random_state" in vars(ours):  # The user assigned it, perhaps as a seed.
        theirs.random_state = vars(ours)["random_state"]
        vars(ours)["random_state"] = theirs.random_state
    value = getattr(theirs, name)
    return for_plain_values(value, f"{path}.{name}") if callable(value) else value


@dataclass(frozen=True, repr=False)
class _Method:
    distribution: Distribution
    name: str
    routine: Routine
    leading: str | None

    def _on_tensors(self, *args: Any, **kwargs: Any) -> Any:
        owner, rest, options = self.distribution, args, dict(kwargs)
        own = []
        if self.leading in options:
            own = [options.pop(self.leading)]
        elif self.leading:
            own, rest = list(args[:1]), args[1:]
        elif self.name == "stats":
            count = len(owner._names)
            own, rest = [options.pop("moments")] if "moments" in options else [], args[:count]
            own += args[count:]
        try:
            member = Member(owner._family, owner.name, owner._parameters(rest, options))
            return self.routine(member, *own)
        except NotCovered as error:
            user = f"scipy.stats.{owner.name}.{self.name} with {error.args[0]}"
        return as_tensors(call_plain(getattr(owner._original(), self.name), user, args, kwargs))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors = holds_tensor(args) or holds_tensor(kwargs)
        return in_dialect(tensors, self._on_tensors, args, kwargs)


class Frozen(StandIn):
    """A distribution with its parameters, which keep their derivatives."""

    def __init__(self, dist: Distribution, args: tuple, kwds: dict[str, Any]) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def _original(self) -> Any:
        user = f"This use of a frozen scipy.stats.{self.dist.name}"
        return call_plain(self.dist._original(), user, self.args, self.kwds)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method = vars(self.dist).get(name)
        if not isinstance(method, _Method):
            return borrowed(self, name, f"scipy.stats.{self.dist.name}")
        return functools.partial(self._call, method)

    def _call(self, method: _Method, *args: Any, **kwargs: Any) -> Any:
        if method.name == "stats" and args:
            args, kwargs = args[1:], {"moments": args[0], **kwargs}
        parameters = self.dist._parameters(self.args, self.kwds)
        return method(*args, **kwargs, **dict(zip(self.dist._names, parameters, strict=True)))
