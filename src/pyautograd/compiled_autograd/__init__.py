"""Backward passes as flat programs, cached by the structure of their graph."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from pyautograd._C.function.stepper import Stepper
from pyautograd._C.function.task import GraphTask
from pyautograd._capture.listing import Listing
from pyautograd._capture.plan import Plan
from pyautograd._locks import freed_in_child
from pyautograd.autograd.engine import _runner
from pyautograd.compiled_autograd._building import build
from pyautograd.compiled_autograd._functions import Guard, function_keys
from pyautograd.compiled_autograd._steps import Diverged

__all__ = ["CacheInfo", "cache_clear", "cache_info", "enable"]

_Compiler = Callable[[Listing], Callable[..., Any]]
_MAX_PROGRAMS = 128
_MAX_VARIANTS = 16  # of one structure, which are tried in turn


class CacheInfo(NamedTuple):
    """How many passes found their program or built one, and how many programs are kept."""

    hits: int
    misses: int
    maxsize: int
    currsize: int


class _Program(NamedTuple):
    compiler: _Compiler | None
    guards: list[Guard]
    run: Callable[..., Any]


class _Cache:
    """Programs by structure. The structure that was used least recently goes first."""

    def __init__(self) -> None:
        # Reentrant, since dropping a program may run a finalizer that calls backward.
        self.lock = freed_in_child(threading.RLock())
        self.programs: OrderedDict[object, list[_Program]] = OrderedDict()
        self.hits = self.misses = 0

    def size(self) -> int:
        return sum(map(len, self.programs.values()))

    def find(self, key: object, compiler: _Compiler | None, stepper: Stepper) -> _Program | None:
        with self.lock:
            for program in self.programs.get(key, ()):
                if program.compiler == compiler and all(
                    guard.inputs(stepper) is not None for guard in program.guards
                ):
                    self.programs.move_to_end(key)
                    self.hits += 1
                    return program
            self.misses += 1
            return None

    def add(self, key: object, program: _Program) -> None:
        with self.lock:
            self.programs[key] = [program, *self.programs.pop(key, ())][:_MAX_VARIANTS]
            while self.size() > _MAX_PROGRAMS:
                self.programs.popitem(last=False)


_cache = _Cache()


@contextmanager
def _running_with(runner: Callable[[GraphTask], None] | None) -> Iterator[None]:
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


def _compile(compiler: _Compiler | None, stepper: Stepper) -> _Program:
    with _running_with(None):
        graph, guards = build(stepper)
        listing = Listing(graph, Plan)
        run = listing if compiler is None else compiler(listing)
    if not callable(run):
        raise TypeError(
            f"the compiler of a backward pass returned {type(run).__name__}, but must return a "
            "callable, such as the graph that it was given"
        )
    return _Program(compiler, guards, run)


def _run(compiler: _Compiler | None, task: GraphTask) -> None:
    stepper = Stepper(task)
    try:
        key = stepper.key, function_keys(stepper)
        program = _cache.find(key, compiler, stepper)
        if program is None:
            program = _compile(compiler, stepper)
            _cache.add(key, program)
        try:
            program.run(stepper)
        except Diverged:
            diverged = True
        else:
            diverged = False
        if stepper.remaining and not diverged:
            raise RuntimeError(
                "the callable that the compiler returned left gradients uncomputed; it must run "
                "every node of the graph, as calling the graph with the same arguments does"
            )
        for position in stepper.unfinished() if diverged else ():
            stepper.evaluate(position)
    finally:
        stepper.close()


@contextmanager
def enable(compiler: _Compiler | None = None) -> Iterator[None]:
    """Run this thread's backward passes as cached programs, inside a `with` block.

    `compiler` gets each new program as a callable graph, and returns the callable to run instead.
    """
    if compiler is not None and not callable(compiler):
        raise TypeError(f"compiler must be callable or None, but got {type(compiler).__name__}")
    with _running_with(partial(_run, compiler)):
        yield


def cache_info() -> CacheInfo:
    """The counts of the cache of programs, which all threads share."""
    with _cache.lock:
        return CacheInfo(_cache.hits, _cache.misses, _MAX_PROGRAMS, _cache.size())


def cache_clear() -> None:
    """Drop every program, and reset the counts."""
    with _cache.lock:
        _cache.programs.clear()
        _cache.hits = _cache.misses = 0
