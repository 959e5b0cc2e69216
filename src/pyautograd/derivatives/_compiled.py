"""What `compile=True` does to the function that is differentiated."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from itertools import count
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.ndarray import array_of, is_scalar
from pyautograd._C.program.access import is_shareable
from pyautograd._C.program.program import BoundSegment, CompiledShortcut, Pattern, shortcut_to
from pyautograd._compiler.frontends.function import CompiledFunction
from pyautograd._compiler.validate import NotCaptured
from pyautograd._handles import marked, on_marked, unmarked
from pyautograd._pytree import is_container, map_leaves
from pyautograd.derivatives._trees import map_matching, pack, unpack
from pyautograd.derivatives._values import OURS, as_array, as_plain, opened


class _NoShortcut(Exception):
    """A value has a form that the core cannot match or make."""


def _pattern(value: Any, leaf: Callable[[Any], Pattern]) -> Pattern:
    if type(value) in (tuple, list, dict):
        items = value.values() if type(value) is dict else value
        return Pattern(value, None, tuple(_pattern(item, leaf) for item in items))
    if is_container(value):
        raise _NoShortcut
    return leaf(value)


def _differentiated(positions: Iterator[int], leaf: Any) -> Pattern:
    if leaf is None:
        return Pattern(leaf)
    is_array = type(leaf) is np.ndarray and leaf.dtype.kind in "fc" and is_shareable(leaf)
    if not (is_array or isinstance(leaf, float)):
        raise _NoShortcut
    pattern = Pattern(leaf, next(positions))
    pattern.may_copy = True
    return pattern


def _passed_on(positions: Iterator[int], leaf: Any) -> Pattern:
    if type(leaf) is np.ndarray and is_shareable(leaf):
        return Pattern(leaf, next(positions))
    if isinstance(leaf, (*OURS, np.ndarray, np.void)):  # a record is a view, which may change
        raise _NoShortcut
    return Pattern(leaf)


def _returned(positions: Iterator[int], leaf: Any) -> Pattern:
    if not isinstance(leaf, OURS):
        if hasattr(leaf, "__dataclass_fields__"):
            raise _NoShortcut
        return Pattern(leaf)
    plain = as_plain(opened(leaf), is_scalar(leaf))
    if not isinstance(plain, (float, np.ndarray)):
        raise _NoShortcut
    return Pattern(plain, next(positions))


def _own(leaf: Any) -> Any:
    return leaf.clone() if isinstance(leaf, Tensor) else as_array(opened(leaf), is_scalar(leaf))


class Compiled:
    """`compile(function)`, which also looks into the dataclasses that are differentiated."""

    def __init__(self, function: Callable[..., Any], argnums: Any) -> None:
        self._argnums = argnums
        self._numbers = numbers = argnums if isinstance(argnums, Iterable) else [argnums]

        @wraps(function, updated=())
        def on_packed(*args: Any, **kwargs: Any) -> Any:
            result = function(*_converted(unpack, numbers, args), **kwargs)
            # With copies, no result is computed from another, which would cut the program in two.
            return pack(map_matching(_own, OURS, result))

        self.compiled = CompiledFunction(on_marked(on_packed), False, False)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = marked((_converted(pack, self._numbers, args), kwargs))
        return unpack(unmarked(self.compiled(*args, **kwargs)))

    def shortcut(
        self, args: tuple[Any, ...], arrange: Callable[..., Any] | None
    ) -> CompiledShortcut | None:
        """A way past tensors for calls like this one, which has just been made, if there is one.

        It gives the function's result, or `arrange(value, aux, gradient)` of its Patterns.
        """
        chosen = [number % len(args) for number in self._numbers]
        positions = count()
        try:
            parts = [
                _pattern(arg, partial(_differentiated if i in chosen else _passed_on, positions))
                for i, arg in enumerate(args)
            ]
            return self._shortcut(args, Pattern(args, None, tuple(parts)), next(positions), arrange)
        except (_NoShortcut, NotCaptured):
            return None

    def _shortcut(
        self, args: tuple[Any, ...], pattern: Pattern, leaves: int, arrange: Any
    ) -> CompiledShortcut | None:
        def example(leaf: Any) -> Any:
            if leaf is None:
                return None
            tensor = pyautograd.from_numpy(np.array(leaf, order="C"))
            return array_of(tensor.requires_grad_(arrange is not None), isinstance(leaf, float))

        given = _converted(lambda arg: pack(map_leaves(example, arg)), self._numbers, args)
        with pyautograd.set_grad_enabled(arrange is not None or pyautograd.is_grad_enabled()):
            arguments, entry = self.compiled._latest_recording(marked(tuple(given)))
        if entry is None:
            return None
        bound = entry.executor.run
        if (
            not isinstance(bound, BoundSegment)
            or len(arguments.tensors) != leaves
            or not entry.executor.segments[0].instruction_counts()  # a single call builds nothing
            or pyautograd.is_grad_enabled()
            and any(tensor.requires_grad for tensor in entry.captured)
        ):
            return None
        outputs = [
            pyautograd.zeros(value.shape, dtype=value.dtype) for value in entry.graph.outputs
        ]
        result = unpack(unmarked(entry.template.fill(outputs)))

        def make_result(slopes: list[int]) -> Pattern:
            if arrange is None:
                return _pattern(result, partial(_returned, count()))
            return arrange(*self._gradient_patterns(args, result, slopes))

        return shortcut_to(
            *(bound, arguments.tensors, pattern, make_result, arrange is not None),
            *(entry.state, arguments.objects, entry.conditions),
        )

    def _gradient_patterns(
        self, args: tuple[Any, ...], result: Any, slopes: list[int]
    ) -> tuple[Pattern, Pattern | None, Pattern]:
        value, *aux = result if isinstance(result, (tuple, list)) else (result,)
        if not isinstance(value, OURS):
            raise _NoShortcut
        supply = iter(slopes)

        def slope(is_chosen: bool, leaf: Any) -> Pattern:
            has_tensor = type(leaf) is np.ndarray or is_chosen and leaf is not None
            return Pattern(leaf, next(supply)) if has_tensor else Pattern(leaf)

        chosen = [number % len(args) for number in self._numbers]
        every = [_pattern(arg, partial(slope, i in chosen)) for i, arg in enumerate(args)]
        gradients = [every[number] for number in chosen]
        return (
            Pattern(0.0, 0),
            _pattern(aux[0], partial(_returned, count(1))) if aux else None,
            joined(*gradients) if isinstance(self._argnums, Iterable) else gradients[0],
        )


def joined(*patterns: Any) -> Pattern:
    """The pattern of a tuple."""
    return Pattern(patterns, None, patterns)


def _converted(convert: Callable[[Any], Any], numbers: Any, args: tuple[Any, ...]) -> list[Any]:
    result = list(args)
    for number in numbers:
        result[number] = convert(args[number])
    return result
