"""The derivatives with `compile=True`. Plain values go straight to a program, in one call."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from pyautograd._C.api.ndarray import array_of, is_scalar
from pyautograd._C.dispatch.levels import DiffLevel
from pyautograd._C.program.access import has_active_modes
from pyautograd._C.program.program import CompiledShortcut, CompiledShortcuts, Pattern
from pyautograd._transforms.batched_seeds import implicit
from pyautograd.derivatives._calls import RUNNING, ArgNums, Call
from pyautograd.derivatives._compiled import Compiled, joined
from pyautograd.derivatives._operators import Derivative, Jacobian, ValueAndGradient
from pyautograd.derivatives._trees import map_matching
from pyautograd.derivatives._values import OURS, as_plain, opened

_MOST_SHORTCUTS = 8
_PATIENCE = 16  # slow calls; after so many, only one in so many looks for a shortcut


class _Direct(CompiledShortcuts, Derivative):
    _function: Compiled
    _shortcuts: tuple[CompiledShortcut, ...] = ()
    _slow_calls = 0

    def explain(self) -> str:
        """Say what was captured, what stayed a call, what is guarded, and what ran eagerly."""
        return self._function.compiled.explain()

    def _with_compile(self) -> Callable[..., Any]:
        return self

    def _learn(self, args: tuple[Any, ...], arrange: Callable[..., Pattern] | None) -> None:
        self._slow_calls += 1
        if has_active_modes() or RUNNING.get():
            return
        if self._slow_calls < _PATIENCE or self._slow_calls % _PATIENCE == 0:
            shortcut = self._function.shortcut(args, arrange)
            if shortcut is not None:
                self._shortcuts = (shortcut, *self._shortcuts)[:_MOST_SHORTCUTS]
                self._set_shortcuts(self._shortcuts, RUNNING)


class CompiledValueAndGradient(_Direct, ValueAndGradient):
    def _call_slowly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._evaluate(args, kwargs)
        if not kwargs:
            self._learn(args, self._arrange)
        return self._select(*result)

    def _select(self, value: Any, gradient: Any) -> Any:
        return value, gradient

    def _arrange(self, value: Pattern, aux: Pattern | None, gradient: Pattern) -> Pattern:
        return joined(value if aux is None else joined(value, aux), gradient)


class CompiledGradient(CompiledValueAndGradient):
    def _select(self, value: Any, gradient: Any) -> Any:
        return (gradient, value[1]) if self._has_aux else gradient

    def _arrange(self, value: Pattern, aux: Pattern | None, gradient: Pattern) -> Pattern:
        return gradient if aux is None else joined(gradient, aux)


def _in_levels(derivative: Callable[..., Any]) -> Callable[..., Any]:
    """Inside a transform, a derivative takes a level, where a recorder can follow all of it."""

    @wraps(derivative, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        with DiffLevel(reverse=False) as level, implicit(level):

            def unwrap(leaf: Any) -> Any:
                return array_of(level.unwrap(opened(leaf)), is_scalar(leaf))

            return map_matching(unwrap, OURS, derivative(*args, **kwargs))

    return call


class CompiledJacobian(_Direct):
    """The whole of the eager Jacobian, every pass of it, as one program."""

    def __init__(
        self, f: Callable[..., Any], argnums: ArgNums, has_aux: bool, compile: bool
    ) -> None:
        Derivative.__init__(self, f, argnums, has_aux, False)
        self._eager = Jacobian(f, argnums, has_aux, False)
        self._function = Compiled(_in_levels(self._eager), argnums)
        self._takes_levels = True  # until something in f, such as a Function, refuses one

    def _call_slowly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call = Call(self._function, args, kwargs, self._argnums, False)
        if not self._takes_levels or has_active_modes() or RUNNING.get():
            return self._eager(*args, **kwargs)
        try:
            result = call.apply([primal.clone() for primal in call.primals])
        except Exception as error:
            refusal = f"{type(error).__name__}: {error}"
        else:
            compiled = self._function.compiled
            self._takes_levels = not compiled._refusals
            # A second run would repeat f's effects, but on the plain tape a Function is audited.
            if self._takes_levels or compiled._refused_plain:
                return self._exported(call, result)
            return self._eager(*args, **kwargs)
        result = self._eager(*args, **kwargs)  # which raises it again, if it is f's own error
        self._takes_levels = False
        self._function.compiled._refuse(f"it does not run under a transform ({refusal})")
        return result

    def _exported(self, call: Call, result: Any) -> Any:
        leaves: list[Any] = []
        map_matching(leaves.append, OURS, result)
        tensors = list(map(opened, leaves))
        export = call.exporter(tensors)
        if export is as_plain:
            if not self._has_warned and any(tensor.isnan().any() for tensor in tensors):
                result = self._eager(*call.args, **call.kwargs)  # which knows whether to warn
                self._has_warned = self._eager._has_warned
                return result
            if not call.kwargs:
                self._learn(call.args, None)
        return map_matching(lambda leaf: export(opened(leaf), is_scalar(leaf)), OURS, result)
