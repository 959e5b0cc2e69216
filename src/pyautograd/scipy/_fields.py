"""Functions `(t, x, p, c) -> vector` that are derived from a callback, and run as programs.

A field is a rule applied to the callback, such as "its product with a tangent". It is compiled
once for each path, and the programs serve every later callback that has the same paths.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.dispatch.levels import DiffLevel
from pyautograd._C.dispatch.primitive import INPUTS, Primitive
from pyautograd._C.program.access import GuardFailure
from pyautograd._compiler.executor import Executor
from pyautograd._compiler.recorder import Policy, Recorder
from pyautograd._compiler.validate import obstacles
from pyautograd._transforms.batched_seeds import implicit, implicit_batch
from pyautograd.scipy._closures import Callback
from pyautograd.scipy._frame import restacked
from pyautograd.scipy._paths import Path, in_state

Function = Callable[[Tensor, Tensor, Tensor], Tensor]  # of t, x and p
Rule = tuple[Any, ...]  # `rule(*settings, function, t, x, p)`, as (rule, *settings)

_MOST_PROGRAMS = 128
_MOST_RECORDINGS = 64  # beyond it, paths do not come again often enough to be worth compiling
_programs: OrderedDict[Any, Any] = OrderedDict()


def push(
    function: Callable[..., Tensor], primals: Sequence[Tensor], tangents: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """The result of `function` and its tangent."""
    with DiffLevel(reverse=False) as level, implicit(level):
        pairs = zip(primals, tangents, strict=True)
        result = function(*[level.wrap(x, tangent=v) for x, v in pairs])
        tangent, result = level.tangent(result), level.unwrap(result)
    return result, pa.zeros_like(result) if tangent is None else tangent


def push_rows(
    function: Callable[..., Tensor], primals: Sequence[Tensor], rows: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """The result of `function`, and its tangent for each row of the tangents."""
    with implicit_batch(len(rows[0]), "error") as level:
        result, tangent = push(function, primals, [level.wrap(each) for each in rows])
        return level.stacked(result)[0], level.stacked(tangent)


def pull(function: Callable[..., Tensor], primals: Sequence[Tensor], grad: Tensor) -> list[Tensor]:
    """The gradient of each primal, given that of the result."""
    with pa.enable_grad(), DiffLevel() as level, implicit(level):
        leaves = [level.wrap(x, requires_grad=True) for x in primals]
        result = function(*leaves)
        if not (level.owns(result) and result.requires_grad):
            return [pa.zeros_like(level.unwrap(x)) for x in leaves]
        found = pa.autograd.grad(result, leaves, grad, True, True, materialize_grads=True)
        return [level.unwrap(each) for each in found]


def identity(size: int) -> Tensor:
    return pa.eye(size, dtype=pa.float64)


def jacobian_rule(f: Function, t: Tensor, x: Tensor, p: Tensor) -> Tensor:
    """The derivative in `x`, with a row for each element of `x`."""
    return push_rows(lambda x: f(t, x, p), [x], [identity(len(x))])[1].reshape(-1)


def jvp_rule(timed: bool, n: int, f: Function, t: Tensor, x: Tensor, p: Tensor) -> Tensor:
    """For `x` of (x, dt, dx, dp), where the first has `n` elements."""
    x, dt, dx, dp = x[:n], x[n], x[n + 1 : 2 * n + 1], x[2 * n + 1 :]
    if timed:
        return push(f, [t, x, p], [dt, dx, dp])[1]
    return push(partial(f, t), [x, p], [dx, dp])[1]


def vjp_rule(timed: bool, n: int, f: Function, t: Tensor, x: Tensor, p: Tensor) -> Tensor:
    """For `x` of (x, grad): the gradients of t, x and p."""
    if timed:
        dt, dx, dp = pull(f, [t, x[:n], p], x[n:])
    else:
        dt, (dx, dp) = pa.zeros_like(t), pull(partial(f, t), [x[:n], p], x[n:])
    return pa.cat([dt.reshape(1), dx, dp])


class Field:
    """The callback under some rules; with `switches`, its `Path.switch_values` in its place."""

    def __init__(
        self, callback: Callback, rules: tuple[Rule, ...] = (), switches: bool = False
    ) -> None:
        self.callback, self._rules, self._switches = callback, rules, switches
        self._derived: dict[Rule, Field] = {}
        self._programs: dict[Any, list[Any]] = {}  # by the sizes of x, p and c
        self._refused: set[Path] = set()

    @cached_property
    def switches(self) -> Field:
        return Field(self.callback, self._rules, True)

    def derive(self, *rule: Any) -> Field:
        if rule not in self._derived:
            self._derived[rule] = Field(self.callback, (*self._rules, rule), self._switches)
        return self._derived[rule]

    def __call__(self, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> Tensor:
        """Evaluate as an operator, over any leading dimensions."""
        return _EVALUATE(*broadcast_rows(t[..., None], x, p, c), params=self)

    def bind(self, p: np.ndarray, c: np.ndarray, size: int) -> Callable[[Any, Any], np.ndarray]:
        """A function of a float and an ndarray of `size`, for SciPy. Call it in `numerically`."""
        arguments = [pa.tensor(each) for each in (np.zeros(()), np.zeros(size), p, c)]
        self.callback.is_checked = False
        time, point = map(raw_ndarray, arguments[:2])
        programs = self._programs.setdefault((size, len(p), len(c)), [])

        def evaluate(t: Any, x: Any) -> np.ndarray:
            time[()], point[:] = t, x
            for position, program in enumerate(programs):
                try:
                    result = program(*arguments)[0]
                except GuardFailure:
                    continue
                if position:
                    programs.insert(0, programs.pop(position))
                return raw_ndarray(result)
            return raw_ndarray(self._on_new_path(programs, arguments)).copy()

        return evaluate

    def _apply(self, choose: Callable[..., Path], *arguments: Tensor) -> Tensor:
        *arguments_of_rules, c = arguments

        def base(t: Tensor, x: Tensor, p: Tensor) -> Tensor:
            path = choose(t, x, p, c)
            return (path.switch_values if self._switches else path)(t, x, p, c)

        function: Any = base
        for rule, *settings in self._rules:
            function = partial(rule, *settings, function)
        return function(*arguments_of_rules)

    def _on_new_path(self, programs: list[Any], arguments: list[Tensor]) -> Tensor:
        callback = self.callback
        if callback.reads_time or callback.recordings > _MOST_RECORDINGS:
            return self._apply(callback.path_at, *arguments)
        path = self._path_at(arguments)
        if not (callback.reads_time or path in self._refused):
            key = path.key, self._rules, self._switches, tuple(x.shape for x in arguments)
            program = _programs.pop(key, None) or self._compile(path, arguments)
            if program is not None:
                if path.key is not None:
                    _programs[key] = program
                    if len(_programs) > _MOST_PROGRAMS:
                        _programs.popitem(last=False)
                with suppress(GuardFailure):  # a program may round differently
                    result = program(*arguments)[0]
                    programs.insert(0, program)
                    return result
            else:
                self._refused.add(path)
        return self._apply(lambda *_: path, *arguments)

    def _path_at(self, arguments: list[Tensor]) -> Path:
        def stop(*given: Tensor) -> Path:
            raise _Found(self.callback.path_at(*given))

        try:
            self._apply(stop, *arguments)
        except _Found as found:
            return found.args[0]
        raise AssertionError("every rule calls its function")

    def _compile(self, path: Path, arguments: list[Tensor]) -> Any:
        inputs = [each.clone() for each in arguments]
        with Recorder(Policy(guarded=True)) as recorder:
            for each in inputs:
                recorder.add_input(each)
            recorder.add_output(self._apply(lambda *_: path, *inputs).clone())
        return None if any(obstacles(recorder)) else Executor(recorder.graph, guarded=True).run


class _Found(Exception):
    """Carries the path out of a rule, which alone knows the callback's share of its arguments."""


def numerically(function: Callable[..., Any], *operands: np.ndarray) -> Any:
    """`function` of vectors, for each index of their leading dimensions, outside every mode."""
    lead = operands[0].shape[:-1]
    with in_state() as state:
        state.grad_enabled = False
        if not lead:
            return function(*operands)
        results = [function(*[each[i] for each in operands]) for i in np.ndindex(lead)]
    return restacked(results, lead)


def broadcast_rows(*vectors: Tensor) -> list[Tensor]:
    """The vectors, with the same leading dimensions."""
    lead = np.broadcast_shapes(*[tuple(each.shape)[:-1] for each in vectors])
    return [each.expand(*lead, each.shape[-1]) if lead else each for each in vectors]


def joined(*vectors: Tensor) -> Tensor:
    return pa.cat(broadcast_rows(*vectors), -1)


def or_zeros(tangents: Sequence[Tensor | None], primals: Sequence[Tensor]) -> list[Tensor]:
    return [pa.zeros_like(x) if v is None else v for v, x in zip(tangents, primals, strict=False)]


def refuse_constants(callback: Callback, is_wanted: bool, c: Tensor) -> None:
    if is_wanted and c.shape[-1]:
        raise RuntimeError(
            f"{callback.user} was recorded while a value that its function uses was constant, and "
            "that value is being differentiated. Compile the function that takes the derivative."
        )


class _Evaluate(Primitive):
    name = "scipy_callback"
    saves = INPUTS

    def kernel(self, field: Field, *operands: np.ndarray) -> np.ndarray:
        return numerically(lambda t, x, p, c: field.bind(p, c, len(x))(t[0], x), *operands)

    def _checked(self, call: Any, timed: bool, constants: bool) -> list[Tensor]:
        callback = call.params.callback
        if timed and callback.reads_time:
            raise TypeError(
                f"This derivative of {callback.user} needs that of its function in the time or the "
                "variable of integration, which the function reads as a plain float. Use the "
                "functions of pyautograd.numpy on it, in place of those of math or SciPy."
            )
        refuse_constants(callback, constants, call.input(3))
        return [call.input(i) for i in range(4)]

    def vjp(self, call: Any, grad: Tensor) -> Any:
        t, x, p, c = self._checked(call, call.needs(0), call.needs(3))
        n, field = x.shape[-1], call.params
        grads = field.derive(vjp_rule, call.needs(0), n)(t[..., 0], joined(x, grad), p, c)
        return grads[..., :1], grads[..., 1 : n + 1], grads[..., n + 1 :]

    def jvp(self, call: Any, *tangents: Tensor | None) -> Tensor:
        timed = tangents[0] is not None
        t, x, p, c = self._checked(call, timed, tangents[3] is not None)
        field = call.params.derive(jvp_rule, timed, x.shape[-1])
        return field(t[..., 0], joined(x, *or_zeros(tangents, [t, x, p])), p, c)


class _Vanishing(Primitive):
    name = "scipy_limit"
    saves = INPUTS

    def kernel(self, params: tuple[int, str], x: np.ndarray) -> np.ndarray:
        return np.zeros_like(x)

    def vjp(self, call: Any, grad: Tensor) -> Tensor:
        order, message = call.params
        if order == 1:
            raise RuntimeError(message)
        return grad * vanishing(call.input(0), order - 1, message)

    jvp = vjp


_EVALUATE, _VANISHING = _Evaluate(), _Vanishing()


def vanishing(x: Tensor, order: int, message: str) -> Tensor:
    """Zeros, whose derivatives in `x` are zero below `order`. That one is an error."""
    return _VANISHING(x, params=(order, message))
