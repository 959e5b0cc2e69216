"""`numpy.random`, with NumPy's own streams of numbers, in arrays."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from pyautograd.numpy._creation import asarray
from pyautograd.numpy._mirror import mirror
from pyautograd.numpy._plain import call_on_values, holds_derivative, refuse_call

# Draws that are a function of their parameters and of a standard draw, and so have a derivative.
_REPARAMETERISED: dict[str, Callable[..., Any]] = {
    "normal": lambda draw, loc=0.0, scale=1.0: loc + scale * draw(0.0, 1.0),
    "laplace": lambda draw, loc=0.0, scale=1.0: loc + scale * draw(0.0, 1.0),
    "logistic": lambda draw, loc=0.0, scale=1.0: loc + scale * draw(0.0, 1.0),
    "gumbel": lambda draw, loc=0.0, scale=1.0: loc + scale * draw(0.0, 1.0),
    "lognormal": lambda draw, mean=0.0, sigma=1.0: np.exp(mean) * draw(0.0, 1.0) ** sigma,
    "uniform": lambda draw, low=0.0, high=1.0: low + (high - low) * draw(0.0, 1.0),
    "exponential": lambda draw, scale=1.0: scale * draw(1.0),
}


_PICKING = ("choice", "permutation", "shuffle")


def _picked(real: Any, source: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Draw positions, and take the elements that are there."""
    values = asarray(source)
    positions = np.arange(values.size).reshape(values.shape)
    if not values.ndim:
        raise TypeError(f"{real.__name__} needs an integer or an array, not a float.")
    if real.__name__ != "shuffle":
        return values.ravel()[call_on_values(real, (positions, *args), kwargs)]
    real(positions, *args, **kwargs)
    source[...] = values.ravel()[positions]
    return None


def _reparameterised(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    formula = _REPARAMETERISED[real.__name__]
    names = [*inspect.signature(formula).parameters, "size"][1:]
    named = dict(zip(names[: len(args)], args, strict=True), **kwargs)
    size = named.pop("size", None)
    named = {name: asarray(value) for name, value in named.items()}
    if any((named[name] < 0).any() for name in named.keys() & {"scale", "sigma"}):
        raise ValueError("scale < 0")
    if size is None:
        size = np.broadcast_shapes(*(value.shape for value in named.values()))
    return formula(lambda *standard: asarray(real(*standard, size)), **named)


def _draw(real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = real.__name__
    if name in ("get_state", "set_state") or name == "shuffle" and args and type(args[0]) is list:
        return real(*args, **kwargs)
    if not holds_derivative((args, kwargs)):
        return call_on_values(real, args, kwargs, writes=name == "shuffle")
    if name in _PICKING and args and not holds_derivative((args[1:], kwargs)):
        return _picked(real, args[0], args[1:], kwargs)
    if name not in _REPARAMETERISED:
        refuse_call(f"numpy.random's {name}")
    return _reparameterised(real, args, kwargs)


def _with_draws(cls: type) -> type:
    """Pass each method of NumPy's class on to `_real`, so that none of them calls an override."""

    def method(name: str) -> Callable[..., Any]:
        @wraps(getattr(cls, name), updated=())
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            return _draw(getattr(self._real, name), args, kwargs)

        return call

    for name, member in vars(cls.__mro__[1]).items():
        if name[0] != "_" and callable(member) and name not in vars(cls):
            setattr(cls, name, method(name))
    return cls


@_with_draws
class Generator(np.random.Generator):
    """NumPy's `Generator`, which returns arrays."""

    def __init__(self, bit_generator: Any) -> None:
        super().__init__(bit_generator)
        self._real = np.random.Generator(bit_generator)

    def spawn(self, n_children: int) -> list[Any]:
        return list(map(Generator, self.bit_generator.spawn(n_children)))

    def __reduce__(self) -> Any:
        return Generator, (self.bit_generator,)


@_with_draws
class RandomState(np.random.RandomState):
    """NumPy's `RandomState`, which returns arrays."""

    def __init__(self, seed: Any = None) -> None:
        self._real: Any = np.random.RandomState(seed)
        super().__init__(self._real._bit_generator)

    def __reduce__(self) -> Any:
        return RandomState, (), self._real

    def __setstate__(self, real: Any) -> None:
        self._real = real
        super().__init__(real._bit_generator)


def default_rng(seed: Any = None) -> Generator:
    """A `Generator` with the stream of `numpy.random.default_rng(seed)`."""
    if isinstance(seed, Generator):
        return seed
    return Generator(call_on_values(np.random.default_rng, (seed,), {}).bit_generator)


def _convert(member: Any) -> Any:
    if isinstance(member, type) or not inspect.isroutine(member):
        return member
    return wraps(member, updated=())(lambda *args, **kwargs: _draw(member, args, kwargs))


__getattr__, __dir__, __all__ = mirror(__name__, np.random, _convert)
