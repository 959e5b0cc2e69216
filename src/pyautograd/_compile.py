"""`compile`: record a function once, and run it as flat programs from then on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pyautograd._compiler.frontends.function import CompiledFunction
from pyautograd._compiler.state.libraries import is_module


def standing_in_for(original: Any, captured: Any) -> Any:
    """`captured`, as a module if `original` is one, so that it can take its place in a model."""
    if not is_module(original):
        return captured
    from pyautograd.nn._captured import CapturedModule

    return CapturedModule(original, captured)


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
    check: bool = False,
) -> Any:
    """Make a function of tensors faster for the calls after its first. It is also a decorator.

    The first call runs eagerly and is recorded. Later ones run its forward and its backward as flat
    programs, without its Python, for as long as the Python state that it could read is unchanged.
    With `check`, each call also runs eagerly and raises if the results differ. What cannot be
    captured runs eagerly with one warning or, with `fullgraph`, is an error. `dynamic`, `backend`,
    `mode` and `options` are PyTorch's, and must keep their defaults.
    """
    for name, supported in {
        "dynamic": not dynamic,
        "backend": backend == "inductor",
        "mode": mode in (None, "default"),
        "options": not options,
    }.items():
        if not supported:
            raise NotImplementedError(f"compile does not support `{name}`; leave it out")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable, check=check)
    if not callable(model):
        raise TypeError(f"compile expected a callable, but got {type(model).__name__}")
    if disable:
        return model
    if hasattr(type(model), "_with_compile") and not (fullgraph or check):
        return model._with_compile()  # type: ignore[attr-defined]
    return standing_in_for(model, CompiledFunction(model, fullgraph, check))


compile.__module__ = "pyautograd"
