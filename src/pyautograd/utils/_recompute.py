"""The checkpoint that records its graph as usual, and computes the saved tensors again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

from pyautograd._C.api.internals import call_outside_levels
from pyautograd._C.dispatch.meta import get_default_device
from pyautograd._C.engine.task import GraphTask, current_node, current_task
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.saved import kept_values, save_variable
from pyautograd._C.graph.tensor import Tensor
from pyautograd._inspection import checksum
from pyautograd.autograd.anomaly_mode import is_anomaly_enabled
from pyautograd.autograd.function import FunctionCtx
from pyautograd.autograd.grad_mode import enable_grad
from pyautograd.autograd.graph import saved_tensors_hooks
from pyautograd.utils._replay import (
    OTHER_VALUES_ADVICE,
    CheckpointError,
    RandomState,
    Unchanged,
    watch_tensors_in,
)

_LISTED = 10  # differences in one error


def _shape_and_values(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.dtype, checksum(tensor)


# What each check compares between the tensors that the two calls save.
DETERMINISM_CHECKS: dict[str, Callable[[Tensor], tuple[Any, ...]]] = {
    "default": _shape_and_values,
    "values": _shape_and_values,
    "metadata": attrgetter("shape", "dtype"),
    "none": lambda tensor: (),
}


class _Recomputed(Unchanged):
    """An array that is overwritten keeps what was saved of it."""

    __slots__ = ()

    def get(self) -> Tensor:
        kept = kept_values(self._tensor, self._version)
        return super().get() if kept is None else kept


class _Pass:
    """The values that one backward pass has recomputed and may still need."""

    def __init__(self) -> None:
        self._values: dict[CheckpointedCall, list[Unchanged]] = {}
        self._reader: object = None
        self._read: list[tuple[CheckpointedCall, int]] = []

    def read(self, region: CheckpointedCall, number: int) -> Tensor:
        node = current_node()
        if node is not self._reader:
            self._reader = node
            self._drop_what_was_read()
        elif isinstance(node, FunctionCtx) and (region, number) in self._read:
            raise CheckpointError(
                f"{node.name()} read a recomputed tensor that is already unpacked once; inside a "
                "checkpoint, backward may read ctx.saved_tensors only once"
            )
        if number >= len(self._values.get(region, ())):
            self._values[region] = call_outside_levels(region.recompute)
        self._read.append((region, number))
        return self._values[region][number].get()

    def _drop_what_was_read(self) -> None:
        # And all that was saved later, since the latest nodes run first. Should one not have run
        # yet, its region is computed again.
        while self._read:
            region, number = self._read.pop()
            if number == 0:
                self._values.pop(region, None)
            elif region in self._values:
                del self._values[region][number:]


_passes: WeakKeyDictionary[GraphTask, _Pass] = WeakKeyDictionary()


class _EnoughRecomputed(BaseException):
    """Leaves the second call. It is not an Exception, so the function's handlers let it pass."""


class _OperatorLog(Observer):
    def __init__(self) -> None:
        self.lines: list[str] = []

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> None:
        name = subject.name if kind == "op" else kind if subject is None else subject.name()
        shapes = [f"{x.dtype}{list(x.shape)}" for x in inputs if isinstance(x, Tensor)]
        self.lines.append(f"  {name}({', '.join(shapes)})\n")

    @contextmanager
    def listening(self) -> Iterator[None]:
        self.lines = []
        self.attach()
        try:
            yield
        finally:
            self.detach()


class CheckpointedCall:
    """One call of a function, whose saved tensors it can supply again. Its graph keeps it alive."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        *,
        recompute_context: AbstractContextManager[Any],
        determinism_check: str,
        debug: bool,
        early_stop: bool,
        preserve_rng_state: bool,
    ) -> None:
        self._function, self._kwargs = function, kwargs
        # Saved like any other tensor, so that an enclosing checkpoint drops these too.
        self._saved_args = {
            position: save_variable(arg)
            for position, arg in enumerate(args)
            if isinstance(arg, Tensor) and not arg.is_inference()
        }
        self._args = [None if i in self._saved_args else arg for i, arg in enumerate(args)]
        self._watched = watch_tensors_in(self._args) + watch_tensors_in(kwargs)
        self._random_state = RandomState(preserve_rng_state)
        self._device = get_default_device()
        self._context, self._early_stop = recompute_context, early_stop
        self._traits_of = DETERMINISM_CHECKS[determinism_check]
        self._allows_fresh_draws = determinism_check == "default" and not is_anomaly_enabled()
        self._logs = (_OperatorLog(), _OperatorLog()) if debug else None
        self._traits: list[tuple[Any, ...]] = []  # the graph keeps positions in this list
        self._complete = False  # until then, the function may run backward over its own graph

    @contextmanager
    def recording(self) -> Iterator[None]:
        """The block for the first call."""
        with (
            saved_tensors_hooks(self._pack, self._unpack),
            self._random_state.recording(),
            self._logging(0),
        ):
            yield
        self._complete = True

    def _logging(self, call: int) -> AbstractContextManager[None]:
        return nullcontext() if self._logs is None else self._logs[call].listening()

    def _pack(self, tensor: Tensor) -> int:
        self._traits.append(self._traits_of(tensor))
        return len(self._traits) - 1

    def _unpack(self, number: int) -> Tensor:
        task = current_task()
        if task is None:
            return _Pass().read(self, number)
        return (_passes.get(task) or _passes.setdefault(task, _Pass())).read(self, number)

    def recompute(self) -> list[Unchanged]:
        """Call the function again, and give what it saves."""
        values: list[Unchanged] = []
        traits: list[tuple[Any, ...]] = []
        expected = len(self._traits)

        def keep(tensor: Tensor) -> Tensor:
            alias = tensor.detach()
            values.append(_Recomputed(alias, "a tensor that a checkpointed function saved"))
            traits.append(self._traits_of(tensor))
            if len(values) == expected and self._early_stop:
                raise _EnoughRecomputed
            return alias

        for watched in self._watched:
            watched.get()
        args = self._args.copy()
        for position, saved in self._saved_args.items():
            args[position] = saved.unpack()
        with (
            saved_tensors_hooks(keep, lambda alias: alias),
            self._random_state.restored(),
            self._device,
            enable_grad(),
            self._logging(1),
            self._context,
            suppress(_EnoughRecomputed),
        ):
            self._function(*args, **self._kwargs)
        self._compare(traits if self._complete else traits[:expected])
        return values

    def _compare(self, traits: list[tuple[Any, ...]]) -> None:
        if traits == self._traits:
            return
        if len(traits) != len(self._traits):
            raise self._mismatch(
                "A different number of tensors was saved by the two calls of a checkpointed "
                f"function: the first saved {len(self._traits)} tensors, and the second saved "
                f"{len(traits)}."
            )
        same_metadata = [each[:2] for each in traits] == [each[:2] for each in self._traits]
        if same_metadata and self._allows_fresh_draws and self._random_state.draws_afresh:
            return
        differences = [
            f"\n  saved tensor {number}: {_describe(first)}, then {_describe(second)}"
            for number, (first, second) in enumerate(zip(self._traits, traits, strict=True))
            if first != second
        ]
        raise self._mismatch(
            "Recomputed values for the following tensors have different metadata than in the "
            f"first call of the checkpointed function:{''.join(differences[:_LISTED])}"
            + f"\n{OTHER_VALUES_ADVICE}"
            * same_metadata
        )

    def _mismatch(self, problem: str) -> CheckpointError:
        advice = "Pass debug=True to list the operators of both calls."
        if self._logs is not None:
            first, second = ("".join(log.lines) for log in self._logs)
            advice = f"\nOperators of the first call:\n{first}Those of the second call:\n{second}"
        return CheckpointError(f"{problem}\nIt must do the same thing both times. {advice}")


def _describe(traits: tuple[Any, ...]) -> str:
    shape, dtype, *digest = traits
    return f"shape {tuple(shape)}, {dtype}" + "".join(f", checksum {each:08x}" for each in digest)
