"""The front end of `compiled_autograd`: a backward pass as a graph, cached by its structure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from pyautograd._C.engine.compiled_driver import Stepper
from pyautograd._C.engine.task import GraphTask
from pyautograd._compiler.cache import Cache
from pyautograd._compiler.executor import Executor
from pyautograd._compiler.frontends.backward.building import Diverged, PassBuilder
from pyautograd._compiler.frontends.backward.ctx import CtxGuard, function_keys
from pyautograd._compiler.printer import Listing
from pyautograd.autograd.engine import _runner

Compiler = Callable[[Listing], Callable[..., Any]]
cache = Cache(keys=128, per_key=16, entries=128)
counts: Counter[str] = Counter()  # of hits and misses


class _Program(NamedTuple):
    compiler: Compiler | None
    guards: list[CtxGuard]
    run: Callable[..., Any]


@contextmanager
def running_with(runner: Callable[[GraphTask], None] | None) -> Iterator[None]:
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


def _compile(compiler: Compiler | None, stepper: Stepper) -> _Program:
    with running_with(None):
        built = PassBuilder(stepper)
        listing = Listing(built.graph, Executor)
        run = listing if compiler is None else compiler(listing)
    if not callable(run):
        raise TypeError(
            f"the compiler of a backward pass returned {type(run).__name__}, but must return a "
            "callable, such as the graph that it was given"
        )
    return _Program(compiler, built.guards, run)


def run_pass(compiler: Compiler | None, task: GraphTask) -> None:
    stepper = Stepper(task)

    def fits(program: _Program) -> bool:
        guards = program.guards
        return program.compiler == compiler and all(g.inputs(stepper) is not None for g in guards)

    try:
        key = stepper.key, function_keys(stepper)
        with cache.lock:
            program = cache.find(key, fits)
            counts["misses" if program is None else "hits"] += 1
        if program is None:
            program = _compile(compiler, stepper)
            cache.add(key, program)
        diverged = True
        with suppress(Diverged):
            program.run(stepper)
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
