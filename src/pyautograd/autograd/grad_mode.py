"""Switching the recording of gradients on and off, in the calling thread only."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Mode:
    """Sets attributes of the thread's state for a `with` block or for each call of a function."""

    _settings: dict[str, bool]

    def __init__(self) -> None:
        self._outside: list[dict[str, bool]] = []

    def __enter__(self) -> None:
        state = thread_state()
        outside = {}
        for name, value in self._settings.items():
            outside[name] = getattr(state, name)
            setattr(state, name, value)
        self._outside.append(outside)

    def __exit__(self, *error: object) -> None:
        state = thread_state()
        for name, value in self._outside.pop().items():
            setattr(state, name, value)

    def clone(self) -> _Mode:
        """The same mode, with a memory of its own of what it replaced."""
        fresh = _Mode()
        fresh._settings = self._settings
        return fresh

    def __call__(self, function: _Function) -> _Function:
        if inspect.isclass(function) or not callable(function):
            raise TypeError(f"{type(self).__name__} decorates functions, but got {function!r}")
        if inspect.isgeneratorfunction(function):

            @functools.wraps(function)
            def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
                return (yield from self._drive(function(*args, **kwargs)))

            return cast(_Function, generate)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self.clone():
                return function(*args, **kwargs)

        return cast(_Function, call)

    def _drive(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Resume `generator` in this mode each time, leaving its consumer's mode alone."""
        resume: Callable[[Any], Any] = generator.send
        message = None
        while True:
            try:
                with self.clone():
                    item = resume(message)
            except StopIteration as stop:
                return stop.value
            try:
                resume, message = generator.send, (yield item)
            except GeneratorExit:
                with self.clone():
                    generator.close()
                raise
            except BaseException as error:
                resume, message = generator.throw, error


class _BareDecorator(_Mode):
    """A mode that also decorates without parentheses."""

    def __new__(cls, function: Any = None) -> Any:
        return super().__new__(cls) if function is None else cls()(function)


class no_grad(_BareDecorator):
    """Record no history."""

    _settings = {"grad_enabled": False}


class enable_grad(_BareDecorator):
    """Record history, even inside `no_grad`."""

    _settings = {"grad_enabled": True}


def _checked(mode: bool, user: str) -> bool:
    if not isinstance(mode, bool):
        raise TypeError(f"{user} takes a bool, but got {type(mode).__name__}")
    return mode


class _Setter(_Mode):
    """A mode that takes effect as soon as it is made, so that it also works as a plain call."""

    def __init__(self, name: str, mode: bool) -> None:
        super().__init__()
        self.mode = _checked(mode, type(self).__name__)
        self._settings = {name: mode}
        self._entered_early = True
        super().__enter__()

    def __enter__(self) -> None:
        super().__enter__()
        if self._entered_early:
            self._outside.pop()
            self._entered_early = False

    def __call__(self, function: _Function) -> _Function:
        if self._entered_early:
            self.__exit__()
            self._entered_early = False
        return super().__call__(function)


class set_grad_enabled(_Setter):
    """Record history, or not: from now on, for a block, or for a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__("grad_enabled", mode)


class set_multithreading_enabled(_Setter):
    """Allow or forbid the engine to continue deeply nested backward passes on another thread."""

    def __init__(self, mode: bool) -> None:
        super().__init__("multithreading", mode)


class inference_mode(_Mode):
    """Like `no_grad`, without tangents either. Its new tensors can never be saved for backward."""

    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self.mode = _checked(mode, "inference_mode")
        self._settings = {"inference": mode, "grad_enabled": not mode, "forward_enabled": not mode}


def is_multithreading_enabled() -> bool:
    """Whether the engine may use another thread."""
    return thread_state().multithreading


def is_inference(input: Tensor) -> bool:
    """Whether `input` was made under `inference_mode`."""
    return Tensor.is_inference(input)
