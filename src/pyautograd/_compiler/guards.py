"""The guards of a recording, and the undoing of a run in which one of them fails."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor
from pyautograd._C.program.access import RANDOM, Checkpoint, GuardFailure, signature_of, snapshot
from pyautograd._C.program.program import BoundSegment, GuardedSegment
from pyautograd._compiler.arguments import ResultTemplate
from pyautograd._compiler.executor import Executor
from pyautograd._compiler.ir import Graph
from pyautograd._compiler.state.snapshot import Guards
from pyautograd._compiler.trees import flatten
from pyautograd.autograd.grad_mode import enable_grad
from pyautograd.random import Generator

MISS: Any = object()  # the result of a run that changed nothing, because a guard failed
Tensors = tuple[Tensor, ...]


class GuardedGraph:
    """A recording that runs only if its guards hold. `written` has the storages that it changes."""

    def __init__(
        self,
        graph: Graph,
        template: ResultTemplate,
        captured: Tensors,
        written: set[int],
        guards: Guards,
    ) -> None:
        self.graph, self.captured = graph, captured
        self.guards, self.state = guards, guards.core
        self.named: set[int] = set()  # the ids of the tensors that it took from Python state
        self.read_arguments = 0  # the number of ndarray arguments whose contents are guarded
        self.conditions: list[Callable[[Tensors], bool]] = []
        # Arguments that the function may also have reached by another name, with their positions.
        self.pins: list[tuple[int, Tensor]] = []
        self.refusal: str | None = None
        self._signature = signature_of(captured)
        self.template = template
        self._length = graph.size()
        self.executor = Executor(graph, guarded=True)
        self._run = self.executor.run
        if not thread_state().grad_enabled and graph.enables_grad():
            self._run = enable_grad()(self._run)  # each node has the mode in which it was recorded
        self._note_effects(graph, written)

    def _note_effects(self, graph: Graph, written: set[int]) -> None:
        values = {value for node in graph.walk() for value in node.inputs}
        # The views that a "call" takes of an ndarray argument have storages of their own.
        sources = {
            node.outputs[0].storage: node.inputs[0]
            for node in graph.nodes
            if node.kind == "call" and node.outputs
        }
        outside = {v.storage for v in values if v.origin != "result"} | sources.keys()
        written = written | {source.storage for key, source in sources.items() if key in written}
        self._written_arguments = [value.storage in written for value in graph.inputs]
        self._changed = [
            (value.tensor, value.storage in written)
            for value in values
            if value.origin == "captured"
        ]
        self._generators = list(
            {
                id(item): item
                for node in graph.walk()
                if node.kind == "op" and node.subject.traits & RANDOM
                for item in node.params
                if isinstance(item, Generator)
            }.values()
        )
        self._calls_functions = self._changes_tensors = self._guards_after_changes = False
        for node in graph.nodes:
            if node.is_guard():
                self._guards_after_changes |= self._changes_tensors
            elif node.kind == "function":
                self._calls_functions = True
            elif node.kind in ("hook", "requires_grad"):
                self._changes_tensors |= node.inputs[0].origin != "result"
            elif node.kind == "write":
                self._changes_tensors |= not outside.isdisjoint(node.written_storages())

    def unpin_beside(self, other: GuardedGraph) -> bool:
        """Drop the pins if `other`, recorded with other arguments, did not use them by name.

        Returns whether this entry then does the work of `other`.
        """
        named = other.named | {id(pin[1]) for pin in other.pins}
        if (
            not self.pins
            or self._length != other._length
            or any(id(t) in named for _, t in self.pins)
        ):
            return False
        self.pins = []
        return bool(other.pins)

    def _undo(self, tensors: Tensors, with_tensors: bool) -> list[Callable[[], object]]:
        """What restores the present state."""
        steps: list[Callable[[], object]] = [generator._undo() for generator in self._generators]
        if with_tensors:
            pairs = [*zip(tensors, self._written_arguments, strict=True), *self._changed]
            steps += [Checkpoint(*pair).restore for pair in pairs]
        return steps

    def is_self_contained(self) -> bool:
        """Whether `state`, `conditions` and the layouts of `captured` are all that `run` needs."""
        has_extras = self.refusal or self.pins or self.state.lifts or self._generators
        return not has_extras and signature_of(self.captured) == self._signature

    def guarded_segment(self, tensors: Tensors) -> GuardedSegment | None:
        """What does all of `run` but `template.fill` in the core, for a call that has just hit."""
        if isinstance(self._run, BoundSegment) and not self.conditions and self.is_self_contained():
            return GuardedSegment(self._run, self.state, tensors, self.captured)
        return None

    def run(self, tensors: Tensors, roots: tuple[Any, ...] = ()) -> Any:
        """The function's result, or MISS. `roots` has the objects among the arguments."""
        lifted = self.state.match(roots)
        if lifted is None:
            return MISS
        tensors += lifted
        if self.refusal or self.captured and signature_of(self.captured) != self._signature:
            return MISS
        if self.pins and any(tensors[position] is not pinned for position, pinned in self.pins):
            return MISS
        for condition in self.conditions:
            if not condition(tensors):
                return MISS
        undo: Sequence[Callable[[], object]] = ()
        if self._generators or self._guards_after_changes:
            undo = self._undo(tensors, self._guards_after_changes)
        try:
            outputs = self._run(*tensors)
        except Exception as error:
            self._check_repeatable(error)
            for step in undo:
                step()
            return MISS  # if it was no guard, the function raises it again, or catches it
        return self.template.fill(outputs)

    def _check_repeatable(self, error: Exception) -> None:
        if not isinstance(error, GuardFailure):
            if self._calls_functions or self._changes_tensors and not self._guards_after_changes:
                raise error
        elif error.args:  # a Function has run, and cannot run again
            self.refusal = f"the shapes that {error.args[0]} returns vary"
            raise RuntimeError(
                f"{error.args[0]} returned other shapes or dtypes than when compile recorded it, "
                "so this call cannot go on. Later calls will run eagerly."
            ) from None

    def check(
        self, arguments: Tensors, roots: tuple[Any, ...], run_eagerly: Callable[[], Any]
    ) -> Any:
        """Like `run`, but then undo that, and return the eager result if it is the same."""
        from pyautograd.testing import assert_close

        lifted = self.state.match(roots)
        if lifted is None:
            return MISS
        tensors = arguments + lifted
        written = [t for t, flag in zip(tensors, self._written_arguments, strict=True) if flag]
        written += [tensor for tensor, flag in self._changed if flag]
        undo = self._undo(tensors, True)
        result = self.run(arguments, roots)
        if result is MISS:
            return MISS
        leaves, structure = flatten(result)
        compiled = [
            snapshot(each) if isinstance(each, Tensor) else each for each in leaves + written
        ]
        for step in undo:
            step()
        result = run_eagerly()
        leaves, eager_structure = flatten(result)
        compare = functools.partial(assert_close, equal_nan=True)
        try:
            if structure != eager_structure:
                raise AssertionError("The results have different structures.")
            for ours, eager in zip(compiled, leaves + written, strict=True):
                if isinstance(ours, Tensor) and isinstance(eager, Tensor):
                    compare(ours, snapshot(eager))
                elif repr(ours) != repr(eager):
                    raise AssertionError(f"{ours!r} is not {eager!r}.")
        except AssertionError as error:
            raise RuntimeError(
                "compile(check=True): the compiled function differs from an eager run. It may "
                f"read state that no guard can follow; pass that as an argument. {error}"
            ) from None
        return result
