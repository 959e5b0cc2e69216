"""The checkpoint that records its graph as usual, and computes the saved tensors again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any
from weakref import WeakKeyDictionary, ref

from pyautograd._C.api.internals import call_outside_levels
from pyautograd._C.function.task import GraphTask, current_node, current_task
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.saved import save_variable
from pyautograd._C.graph.tensor import Tensor
from pyautograd.autograd._inspection import checksum
from pyautograd.autograd.anomaly_mode import is_anomaly_enabled
from pyautograd.autograd.function import FunctionCtx
from pyautograd.autograd.grad_mode import enable_grad
from pyautograd.autograd.graph import saved_tensors_hooks
from pyautograd.utils._replay import CheckpointError, RandomState, Unchanged, watch_tensors_in

DETERMINISM_CHECKS = ("default", "values", "none")


class _Slot:
    """Stands in the graph for a saved tensor, and holds what must match when it comes again."""

    __slots__ = ("__weakref__", "number", "traits")

    def __init__(self, number: int, traits: tuple[Any, ...]) -> None:
        self.number, self.traits = number, traits


class _Recomputed:
    """The values that one backward pass has recomputed and may still need."""

    def __init__(self) -> None:
        self.values: WeakKeyDictionary[_Slot, Unchanged] = WeakKeyDictionary()
        self._reader = 0
        self._read: set[ref[_Slot]] = set()

    def note_reading(self, slot: _Slot) -> None:
        """Drop what earlier nodes read, since a retained graph never releases its slots."""
        node = current_node()
        if id(node) != self._reader:
            self._reader = id(node)
            while self._read:
                if (earlier := self._read.pop()()) is not None:
                    self.values.pop(earlier, None)
        elif isinstance(node, FunctionCtx) and ref(slot) in self._read:
            raise CheckpointError(
                f"{node.name()} read a recomputed tensor that is already unpacked once; inside a "
                "checkpoint, backward may read ctx.saved_tensors only once"
            )
        self._read.add(ref(slot))


_passes: WeakKeyDictionary[GraphTask, _Recomputed] = WeakKeyDictionary()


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


class Region:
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
        self._context, self._early_stop = recompute_context, early_stop
        thorough = determinism_check == "default" and is_anomaly_enabled()
        self._check = "values" if thorough else determinism_check
        self._logs = (_OperatorLog(), _OperatorLog()) if debug else None
        self._slots: list[ref[_Slot]] = []
        self._complete = False  # until then, the function may run backward over its own graph

    @contextmanager
    def recording(self) -> Iterator[None]:
        """The block for the first call."""
        with saved_tensors_hooks(self._pack, self._unpack), self._logging(0):
            yield
        self._complete = True

    def _logging(self, call: int) -> AbstractContextManager[None]:
        return nullcontext() if self._logs is None else self._logs[call].listening()

    def _traits(self, tensor: Tensor) -> tuple[Any, ...]:
        if self._check == "none":
            return ()
        if self._check == "default":
            return tensor.shape, tensor.dtype
        return tensor.shape, tensor.dtype, checksum(tensor)

    def _pack(self, tensor: Tensor) -> _Slot:
        slot = _Slot(len(self._slots), self._traits(tensor))
        self._slots.append(ref(slot))
        return slot

    def _unpack(self, slot: _Slot) -> Tensor:
        task = current_task()
        if task is not None and task not in _passes:
            _passes[task] = _Recomputed()
        recomputed = _Recomputed() if task is None else _passes[task]
        recomputed.note_reading(slot)
        if slot not in recomputed.values:
            recomputed.values.update(call_outside_levels(self._recompute))
        return recomputed.values[slot].get()

    def _recompute(self) -> dict[_Slot, Unchanged]:
        values: dict[_Slot, Unchanged] = {}
        count, expected = 0, len(self._slots)

        def keep(tensor: Tensor) -> Tensor:
            nonlocal count
            slot = self._slots[count]() if count < expected else None
            count += 1
            alias = tensor.detach()
            if slot is not None:
                values[slot] = Unchanged(alias, "a tensor that a checkpointed function saved")
                traits[slot] = self._traits(tensor)
            if count == expected and self._early_stop:
                raise _EnoughRecomputed
            return alias

        traits: dict[_Slot, tuple[Any, ...]] = {}
        for watched in self._watched:
            watched.get()
        args = self._args.copy()
        for position, saved in self._saved_args.items():
            args[position] = saved.unpack()
        with (
            saved_tensors_hooks(keep, lambda alias: alias),
            self._random_state.restored(),
            enable_grad(),
            self._logging(1),
            self._context,
            suppress(_EnoughRecomputed),
        ):
            self._function(*args, **self._kwargs)
        if count < expected or (count > expected and self._complete):
            raise self._mismatch(
                "A different number of tensors was saved by the two calls of a checkpointed "
                f"function: the first saved {expected} tensors, and the second saved {count}."
            )
        differences = [
            f"\n  saved tensor {slot.number}: {_describe(slot.traits)}, then {_describe(found)}"
            for slot, found in traits.items()
            if found != slot.traits
        ]
        if differences:
            raise self._mismatch(
                "Recomputed values for the following tensors have different metadata than in the "
                f"first call of the checkpointed function:{''.join(differences)}"
            )
        return values

    def _mismatch(self, problem: str) -> CheckpointError:
        advice = "Pass debug=True to list the operators of both calls."
        if self._logs is not None:
            first, second = ("".join(log.lines) for log in self._logs)
            advice = f"\nOperators of the first call:\n{first}Those of the second call:\n{second}"
        return CheckpointError(f"{problem}\nIt must do the same thing both times. {advice}")


def _describe(traits: tuple[Any, ...]) -> str:
    shape, dtype, *digest = traits
    return f"shape {tuple(shape)}, {dtype}" + "".join(f", checksum {each:08x}" for each in digest)
