"""A user's callback as a pure function of its arguments and of everything that it closes over.

    callback = Callback(lambda t, x: user_function(x), "scipy.optimize.root")
    f = Field(callback)                                     # see _fields.py

    def run(p, c):                                          # the closed-over values, packed
        return SOME_PRIMITIVE(x0, p, c, params=f)           # whose kernel uses f.bind(p, c)

    result = callback.settle(run)

`p` has the values that are being differentiated, with their history. `c` has those that vary in
another way, under `vmap` or `compile`. Both are float64 vectors, and grow when a new branch uses
a new value; `settle` then starts again. Afterwards `f(t, x, p, c)` is differentiable in every way.
"""

from __future__ import annotations

import math
import types
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np

import pyautograd as pa
from pyautograd import Tensor
from pyautograd._C.api.internals import raw_ndarray, wrapper_of
from pyautograd._C.api.ndarray import array_of, has_derivative
from pyautograd._C.dispatch.inplace import WrittenArrays
from pyautograd._C.graph.state import ThreadState, thread_state
from pyautograd._C.program import access
from pyautograd._C.program.access import GuardFailure
from pyautograd._compiler.ir import Operation
from pyautograd._compiler.recorder import Recorder
from pyautograd._compiler.validate import obstacles
from pyautograd.autograd import Function
from pyautograd.scipy._frame import NotCovered, as_double, holds_tensor
from pyautograd.scipy._paths import (
    Adopting,
    Path,
    Tracing,
    ValueRead,
    copy_of_state,
    example,
    in_state,
    layers,
)

Result = TypeVar("Result")
_NO_JVP = Function.jvp
_MOST_PATHS = 16  # that are kept; a callback with more is recorded again as it needs


class Place(NamedTuple):
    """Where a closed-over tensor is in `p` or `c`."""

    is_parameter: bool
    start: int
    stop: int
    shape: tuple[int, ...]
    dtype: Any

    def take(self, p: Tensor, c: Tensor) -> Tensor:
        part = (p if self.is_parameter else c)[self.start : self.stop]
        if self.dtype.is_complex:
            part = pa.complex(part[0::2], part[1::2])
        return part.reshape(self.shape).to(self.dtype)


class _Grown(Exception):
    """The callback has used a value that `p` and `c` lack."""


class Outdated(GuardFailure, RuntimeError):
    """A solve that `compile` or `vmap` repeats has gone another way. `compile` records again."""

    def __init__(self, message: str) -> None:
        super().__init__()  # the argument of a `GuardFailure` names a Function
        self._message = message

    def __str__(self) -> str:
        return self._message


def is_recorded() -> bool:
    """Whether what runs may be replayed on other values, as it is by `compile`."""
    return any(isinstance(each, Recorder) for each in thread_state().observers)


def as_now(function: Any, copies: dict[int, Any]) -> Any:
    """A copy of `function` that is not changed by rebinding its variables, as a loop does."""
    if isinstance(function, partial):
        arguments = [as_now(each, copies) for each in function.args]
        return partial(as_now(function.func, copies), *arguments, **function.keywords)
    if isinstance(function, types.MethodType):
        return types.MethodType(as_now(function.__func__, copies), function.__self__)
    if type(function) is not types.FunctionType:
        return function
    if id(function) not in copies:
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        names = dict(function.__globals__)
        copy = types.FunctionType(function.__code__, names, None, function.__defaults__, cells)
        copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
        copies[id(function)] = copy
        for new, old in zip(cells, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                new.cell_contents = as_now(old.cell_contents, copies)
        for name in names.keys() & function.__code__.co_names:
            if getattr(names[name], "__globals__", None) is function.__globals__:
                names[name] = as_now(names[name], copies)
    return copies[id(function)]


def _identity(tensor: Tensor) -> Any:
    if wrapper_of(tensor) or tensor.requires_grad or tensor._base is not None:  # as a dual has
        return id(tensor)
    if not access.is_borrowed(tensor) and access.foreign_owner(tensor) is None:
        return id(tensor)
    values = raw_ndarray(tensor)  # an ndarray operand becomes a new tensor each time
    return values.ctypes.data, values.shape, values.strides, values.dtype


class Callback:
    """`function(t, x)`, of a real scalar and a real vector, recorded one branch at a time.

    It gets arrays, or Tensors if `tensors`. Its result is made a float64 vector, and `shape` is
    the shape that it had. If it needs `t` as a plain float, as `math.sin(t)` does, it gets one:
    `reads_time` is then true, and nothing has a derivative in `t`.
    """

    def __init__(self, function: Callable[..., Any], user: str, tensors: bool = False) -> None:
        self.user, self.tensors = user, tensors
        self.returns_tensors = self.reads_time = self.has_switches = False
        self.lacks_forward_mode = False  # it applies a Function that has no jvp
        self.shape: tuple[int, ...] = ()
        self.paths: list[Path] = []
        self.recordings = 0
        self._function, self._later = function, as_now(function, {})
        self._caller: ThreadState | None = copy_of_state()  # until it is settled
        self._is_replayed = is_recorded()
        self._closed_over: dict[Any, tuple[Tensor, Place]] = {}
        self._constants: dict[int, Tensor] = {}
        self._sizes = [0, 0]  # of c and p
        self._witnesses: list[Any] = []  # the first and the last path, each with its arguments
        self._latest: Recorder | None = None
        self._carried = 0  # recordings that used a varying result of the one before
        self.is_checked = False  # by `verify`, since the user's code last had control

    def packed(self) -> tuple[Tensor, Tensor]:
        """`p` and `c`, as far as they are known."""
        parts: list[list[Tensor]] = [[pa.zeros(0, dtype=pa.float64)] for _ in range(2)]
        for tensor, place in self._closed_over.values():
            real = pa.stack([tensor.real, tensor.imag], -1) if tensor.is_complex() else tensor
            parts[place.is_parameter].append(real.reshape(-1).double())
        return pa.cat(parts[1]), pa.cat(parts[0])

    def settle(self, run: Callable[[Tensor, Tensor], Result]) -> Result:
        """`run(p, c)`, repeated until the callback uses nothing that they lack."""
        return settle([self], lambda packs: run(*packs[0]))

    def close(self) -> None:
        """End the call: from here on, `p` and `c` cannot grow."""
        self._caller = self._latest = None

    def path_at(self, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> Path:
        """The path that the callback takes at these values."""
        values = [example(each) for each in (t, x, p, c)]
        with in_state(), pa.no_grad():
            plain = [pa.tensor(each) for each in values]
            for path in reversed(self.paths):
                if path.time is None or path.time == values[0]:
                    with suppress(GuardFailure):
                        path(*plain)
                        return path
            if self._caller is None and not self.is_checked:
                self.verify()
            path = self._record(*plain)
            if self._sizes != [len(values[3]), len(values[2])]:
                raise _Grown
        self._witnesses[1:] = [(path, plain)]
        self.has_switches = self.has_switches or bool(path.switches)
        del self.paths[: -1 if self.reads_time else 1 - _MOST_PATHS]
        self.paths.append(path)
        return path

    def verify(self) -> None:
        """Check that the callback still does what was recorded."""
        self.is_checked = True
        for path, arguments in self._witnesses:
            with in_state(), pa.no_grad():
                then, now = path(*arguments), self._record(*arguments)(*arguments)
            if not np.array_equal(raw_ndarray(then), raw_ndarray(now), equal_nan=True):
                raise self._impure("gave two results for the same arguments")

    def _impure(self, sign: str) -> RuntimeError:
        return RuntimeError(
            f"{self.user} cannot be differentiated: its function {sign}. It must not draw random "
            "numbers or keep state, and what it reads must not change until the derivative has "
            "been taken."
        )

    def _refuse_state(self, tracing: Tracing) -> None:
        """A value kept from call to call, as a warm start is, would make `p` grow without end."""
        latest, self._latest = self._latest, tracing.recorder
        used = [tensor for tensor, _ in tracing.closed_over() if tensor.requires_grad]
        if latest and any(latest.is_new(k) and not self._known(k) for k in used):
            self._carried += 1
        if self._carried > _MOST_PATHS:
            raise self._impure("uses a result of its previous call")

    def _refuse_aliases(self, closed_over: list[Any], written: Any) -> None:
        """A path gets each value on its own, so a write into one would not show in another."""
        targets = [tensor for tensor, value in closed_over if value.storage in written]
        for target, (other, _) in product(targets, closed_over):
            is_same = _identity(target) == _identity(other)
            if not is_same and np.shares_memory(raw_ndarray(target), raw_ndarray(other)):
                raise NotImplementedError(
                    f"{self.user} cannot follow its function, which writes into memory that two "
                    "arrays from outside share. Take the view inside the function."
                )

    def _record(self, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> Path:
        self.recordings += 1
        if not self.reads_time:
            try:
                tracing, result = self._trace(t, x, p, c)
            except (ValueRead, TypeError, ValueError, RuntimeError, AttributeError, IndexError):
                self.reads_time = True  # an error that has another cause comes again
                self.paths.clear()
        if self.reads_time:
            tracing, result = self._trace(t, x, p, c)
        graph = tracing.recorder.graph
        if self._caller is not None:
            self._refuse_state(tracing)
        if (obstacle := next(obstacles(tracing.recorder), None)) is not None:
            raise NotImplementedError(f"{self.user} cannot follow its function: {obstacle}.")
        applied = [node.subject.cls for node in graph.nodes if node.kind == "function"]
        self.lacks_forward_mode |= any(getattr(cls, "jvp", None) is _NO_JVP for cls in applied)
        lasting = None
        if self._is_replayed and not all(self._known(k) for k, _ in tracing.closed_over()):
            # An ndarray that the callback makes for itself is elsewhere the second time.
            lasting = {_identity(k) for k, _ in self._trace(t, x, p, c)[0].closed_over()}
        places, written = [], graph.written_storages()
        self._refuse_aliases(tracing.closed_over(), written)
        has_moved = any(self._assumed(p, c, k) is not None for k, _ in tracing.closed_over())
        for tensor, value in tracing.closed_over():
            if place := self._place_of(tensor, lasting):
                places.append(place)
                graph.inputs.append(value)
                value.tensor = None
            elif value.storage in written:  # a work array, of which each run gets a copy
                copy = pa.tensor(example(tensor))
                graph.nodes.insert(0, Operation("constant", copy, (), outputs=[value]))
                value.origin, value.tensor = "result", None
            else:
                value.tensor = pa.tensor(example(tensor))
        path = Path(graph, places, t.item() if self.reads_time else None)
        is_checkable = written and self._sizes == [len(c), len(p)] and not has_moved
        if is_checkable and not np.allclose(raw_ndarray(path(t, x, p, c)), result, equal_nan=True):
            raise NotImplementedError(
                f"{self.user} cannot follow what its function writes into arrays from outside. "
                "Make the work arrays inside the function."
            )
        return path

    def _trace(self, t: Tensor, x: Tensor, p: Tensor, c: Tensor) -> tuple[Tracing, np.ndarray]:
        tracing = Tracing(partial(self._assumed, p, c), not self.reads_time)
        tracing.arguments, recorder = [t, x], tracing.recorder
        function = self._later if self._caller is None else self._function
        with in_state() as state, WrittenArrays() as written:
            inputs = [each.clone().requires_grad_() for each in (t, x)]
            time = t.item()
            for each in inputs:
                recorder.add_input(each)
            state.set_observers((recorder, tracing))
            try:
                given: list[Any] = [each.clone() for each in inputs]
                if not self.tensors:
                    given = [array_of(given[0], True), array_of(given[1])]
                returned = function(time if self.reads_time else given[0], given[1])
                self.returns_tensors |= holds_tensor(returned)
                if returned is None:
                    raise TypeError(f"The function given to {self.user} returned None.")
                shaped = as_double(returned)
                result = shaped.reshape(-1).clone()
                recorder.add_output(result)
            except NotCovered as error:
                raise TypeError(f"{self.user} has no derivative with {error.args[0]}.") from None
            finally:
                recorder.__exit__()
                with in_state():
                    tracing.restore_histories(written)
        self.shape = tuple(shaped.shape)
        return tracing, raw_ndarray(result)

    def _known(self, tensor: Tensor) -> Place | None:
        if entry := self._closed_over.get(_identity(tensor)):
            return entry[1]
        if self._caller is None and id(tensor) not in self._constants:
            # A transform that has ended has left what its wrapper held.
            for original, place in self._closed_over.values():
                if any(tensor is layer for layer in layers(original)):
                    return place
        return None

    def _assumed(self, p: Tensor, c: Tensor, tensor: Tensor) -> Tensor | None:
        """The values that `p` or `c` has for `tensor`, if they are not its own."""
        place = self._known(tensor)
        if place is None or place.stop > len(p if place.is_parameter else c):
            return None
        with in_state():
            packed = place.take(p, c)
        return None if np.array_equal(raw_ndarray(packed), example(tensor)) else packed

    def _place_of(self, tensor: Tensor, lasting: set[Any] | None) -> Place | None:
        """Where `tensor` is packed, or None if it is a constant."""
        if place := self._known(tensor):
            return place
        identity = _identity(tensor)
        is_borrowed = type(identity) is tuple
        with in_state(self._caller):
            is_parameter = id(tensor) not in self._constants and has_derivative(tensor)
        is_replayed = self._is_replayed and identity in (lasting or ())
        if not (is_parameter or is_replayed or wrapper_of(tensor)):
            if not is_borrowed:
                self._constants[id(tensor)] = tensor
            return None
        if self._caller is None:
            raise Outdated(
                f"The function given to {self.user} has used a value that it did not use during "
                "the call, so that value would miss its derivative. Keep what the function reads "
                "unchanged until the derivative has been taken, or pass the value in `args`."
            )
        start = self._sizes[is_parameter]
        self._sizes[is_parameter] += math.prod(tensor.shape) * (2 if tensor.is_complex() else 1)
        place = Place(
            is_parameter, start, self._sizes[is_parameter], (*tensor.shape,), tensor.dtype
        )
        self._closed_over[identity] = tensor, place
        return place


def settle(callbacks: list[Callback], run: Callable[[list[Any]], Result]) -> Result:
    """`run` of each callback's `(p, c)`, repeated until none uses anything that they lack."""
    state = thread_state()
    observers = state.observers
    # A recorder must not hear the attempts that are abandoned.
    state.set_observers(tuple(Adopting(each) for each in observers if isinstance(each, Tracing)))
    try:
        while True:
            with suppress(_Grown):
                result = run([callback.packed() for callback in callbacks])
                break
        for callback in callbacks:
            callback.verify()
    finally:
        state.set_observers(observers)
        for callback in callbacks:
            callback.close()
    if any(isinstance(each, Tracing) for each in observers):
        for callback in callbacks:
            for path in callback.paths:
                path.compare_closed_over(callback.packed)
    return run([callback.packed() for callback in callbacks]) if observers else result
