"""Switching the recording of gradients on and off, in the calling thread only."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from pyautograd._C.graph.state import (
    FORWARD,
    GRAD,
    INFERENCE,
    MULTITHREADING,
    ModeSwitch,
    thread_state,
)
from pyautograd._C.graph.tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Mode(ModeSwitch):
    """Sets modes of the thread for a `with` block or for each call of a function."""

    _mask: int
    _values: int

    def clone(self) -> _Mode:
        """The same mode, as a block of its own."""
        fresh = _Mode()
        fresh._mask, fresh._values = self._mask, self._values
        return fresh

    def __call__(self, function: _Function) -> _Function:
        if inspect.isclass(function) or not callable(function):
            raise TypeError(f"{type(self).__name__} decorates functions, but got {function!r}")
        mode = self.clone()
        if inspect.isgeneratorfunction(function):

            @functools.wraps(function)
            def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
                return (yield from mode._drive(function(*args, **kwargs)))

            return cast(_Function, generate)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with mode:
                return function(*args, **kwargs)

        return cast(_Function, call)

    def _drive(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Resume `generator` in this mode each time, leaving its consumer's mode alone."""
        resume: Callable[[Any], Any] = generator.send
        message = None
        while True:
            try:
                with self:
                    item = resume(message)
            except StopIteration as stop:
                return stop.value
            try:
                resume, message = generator.send, (yield item)
            except GeneratorExit:
                with self:
                    generator.close()
                raise
            except BaseException as error:
                resume, message = generator.throw, error


class _BareDecorator(_Mode):
    """A mode that also decorates without parentheses."""

    def __new__(cls, function: Any = None) -> Any:
        return ModeSwitch.__new__(cls) if function is None else cls()(function)


class no_grad(_BareDecorator):
    """Record no history."""

    _mask, _values = GRAD, 0


class enable_grad(_BareDecorator):
    """Record history, even inside `no_grad`."""

    _mask, _values = GRAD, GRAD


def _checked(mode: bool, user: str) -> bool:
    if not isinstance(mode, bool):
        raise TypeError(f"{user} takes a bool, but got {type(mode).__name__}")
    return mode


class _Setter(_Mode):
    """A mode that takes effect as soon as it is made, so that it also works as a plain call."""

    def __init__(self, mask: int, mode: bool) -> None:
        self.mode = _checked(mode, type(self).__name__)
        self._mask, self._values = mask, mask * mode
        self._entered_early = True
        super().__enter__()

    def __enter__(self) -> None:
        self._undo_early_entry()
        super().__enter__()

    def _undo_early_entry(self) -> None:
        if self._entered_early:
            self._entered_early = False
            self.__exit__(None, None, None)

    def __call__(self, function: _Function) -> _Function:
        self._undo_early_entry()
        return super().__call__(function)


class set_grad_enabled(_Setter):
    """Record history, or not: from now on, for a block, or for a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(GRAD, mode)


class set_multithreading_enabled(_Setter):
    """Allow or forbid the engine to continue deeply nested backward passes on another thread."""

    def __init__(self, mode: bool) -> None:
        super().__init__(MULTITHREADING, mode)


class inference_mode(_Mode):
    """Like `no_grad`, without tangents either. Its new tensors can never be saved for backward."""

    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else ModeSwitch.__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        self.mode = _checked(mode, "inference_mode")
        self._mask, self._values = INFERENCE | GRAD | FORWARD, INFERENCE if mode else GRAD | FORWARD


def is_multithreading_enabled() -> bool:
    """Whether the engine may use another thread."""
    return thread_state().multithreading


def is_inference(input: Tensor) -> bool:
    """Whether `input` was made under `inference_mode`."""
    return Tensor.is_inference(input)
