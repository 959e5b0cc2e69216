"""Trade time for memory: keep a function's inputs, and run it again during backward."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar, cast

from pyautograd._C.graph.state import is_grad_enabled, thread_state
from pyautograd._C.graph.tensor import has_handles
from pyautograd._handles import call_repeatably
from pyautograd._public import publish
from pyautograd.utils._footprint import SavedMemory, saved_memory
from pyautograd.utils._recompute import DETERMINISM_CHECKS, CheckpointedCall
from pyautograd.utils._reentrant import CheckpointFunction, check_backward_validity, detach_variable
from pyautograd.utils._replay import CheckpointError

__all__ = [
    "CheckpointError",
    "CheckpointFunction",
    "SavedMemory",
    "check_backward_validity",
    "checkpoint",
    "checkpoint_sequential",
    "detach_variable",
    "noop_context_fn",
    "saved_memory",
    "set_checkpoint_debug_enabled",
    "set_checkpoint_early_stop",
]
publish(__name__)

_Result = TypeVar("_Result")
_Contexts = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]

_early_stop: ContextVar[bool | None] = ContextVar("checkpoint_early_stop", default=None)
_debug: ContextVar[bool | None] = ContextVar("checkpoint_debug", default=None)


def noop_context_fn() -> _Contexts:
    """Return two contexts that do nothing: the default `context_fn` of `checkpoint`."""
    return nullcontext(), nullcontext()


def checkpoint(
    function: Callable[..., _Result],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], _Contexts] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> _Result:
    """Call `function(*args, **kwargs)` without keeping the tensors that it saves for backward.

    Backward calls `function` again to get them, so it must do the same thing both times.

    Args:
        use_reentrant: False records the graph as usual and drops only its saved tensors. True
            records one node for the whole call, which saves more when tensors are small, but
            serves only a plain first-order `backward()` and takes none of the options below
            except `preserve_rng_state`.
        context_fn: returns two context managers, for the first call and for the second.
        determinism_check: what must match between the calls' saved tensors: "default" or
            "values" (shapes, dtypes and a checksum), "metadata" (no checksum) or "none". A
            reentrant checkpoint always compares the calls' results.
        debug: list the operators of both calls when they do not match.
        early_stop: leave the second call as soon as it has saved its last tensor.
        preserve_rng_state: give the second call the random numbers that the first one drew.
    """
    if has_handles((args, kwargs)):
        run = partial(
            checkpoint,
            use_reentrant=use_reentrant,
            context_fn=context_fn,
            determinism_check=determinism_check,
            debug=debug,
            early_stop=early_stop,
            preserve_rng_state=preserve_rng_state,
        )
        return cast("_Result", call_repeatably(run, function, args, kwargs))
    if _is_reentrant(use_reentrant, "checkpoint"):
        refused = list(kwargs)
        refused += ["context_fn"] * (context_fn is not noop_context_fn) + ["debug"] * bool(debug)
        if refused:
            raise ValueError(
                f"Unexpected keyword arguments for a reentrant checkpoint: {', '.join(refused)}. "
                "Pass use_reentrant=False to use them."
            )
        check_backward_validity(args)
        result: _Result = CheckpointFunction.apply(function, preserve_rng_state, *args)
        return result

    if determinism_check not in DETERMINISM_CHECKS:
        raise ValueError(
            f"determinism_check must be one of {list(DETERMINISM_CHECKS)}, not "
            f"{determinism_check!r}."
        )
    forward_context, recompute_context = context_fn()
    state = thread_state()
    # A transform or dual level may have ended by backward, and then no call could be the same.
    if not is_grad_enabled() or state.level is not None or state.dual is not None:
        with forward_context:
            return function(*args, **kwargs)
    region = CheckpointedCall(
        function,
        args,
        kwargs,
        recompute_context=recompute_context,
        determinism_check=determinism_check,
        debug=_overridden(_debug, debug),
        early_stop=_overridden(_early_stop, early_stop),
        preserve_rng_state=preserve_rng_state,
    )
    with region.recording(), forward_context:
        return function(*args, **kwargs)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    **kwargs: Any,
) -> Any:
    """Pass `input` through `functions` in order, as `segments` runs of equal length.

    Every run but the last is checkpointed; the last also takes the functions left over.
    `functions` may be an `nn.Sequential`. The only other keyword is `preserve_rng_state`.
    """
    preserve_rng_state = kwargs.pop("preserve_rng_state", True)
    if kwargs:
        raise ValueError(
            f"Unexpected keyword arguments for checkpoint_sequential: {', '.join(kwargs)}."
        )
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(
            f"segments must be between 1 and the number of functions, {len(steps)}, "
            f"but it is {segments}."
        )
    use_reentrant = _is_reentrant(use_reentrant, "checkpoint_sequential")
    length = len(steps) // segments
    last = length * (segments - 1)
    for start in range(0, last, length):
        input = checkpoint(
            partial(_run_in_order, steps[start : start + length]),
            input,
            use_reentrant=use_reentrant,
            preserve_rng_state=preserve_rng_state,
        )
    return _run_in_order(steps[last:], input)


@contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """Override `early_stop` for the checkpoints that this block makes."""
    yield from _override(_early_stop, enable)


@contextmanager
def set_checkpoint_debug_enabled(enabled: bool | None) -> Iterator[None]:
    """Override `debug` for the checkpoints that this block makes; None leaves it to each call."""
    yield from _override(_debug, enabled)


def _override(setting: ContextVar[bool | None], value: bool | None) -> Iterator[None]:
    token = setting.set(value)
    try:
        yield
    finally:
        setting.reset(token)


def _overridden(setting: ContextVar[bool | None], argument: bool) -> bool:
    override = setting.get()
    return argument if override is None else override


def _is_reentrant(use_reentrant: bool | None, caller: str) -> bool:
    if use_reentrant is None:
        warnings.warn(
            f"{caller}: the use_reentrant parameter should be passed explicitly. True is assumed; "
            "False also supports grad(), higher derivatives and keyword arguments.",
            stacklevel=3,
        )
        return True
    return use_reentrant


def _run_in_order(steps: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for step in steps:
        value = step(value)
    return value
