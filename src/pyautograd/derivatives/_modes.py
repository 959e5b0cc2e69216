"""Reverse and forward mode for one call.

Reverse mode runs on the plain tape, nested too. Each call differentiates by nodes of its own, so no
two can confuse their perturbations. Its leaves stop requiring grad as soon as the function returns.
Any leaf in the graph that still does is therefore someone else's, and the results must keep a
history for it. Only inside a transform does a call need a level.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyautograd import Tensor, zeros_like
from pyautograd._C.api.internals import gradient_edge
from pyautograd._C.dispatch.inplace import WrittenArrays
from pyautograd._C.dispatch.levels import DiffLevel
from pyautograd._C.engine.task import GraphTask, survey
from pyautograd._C.graph.edge import GradientEdge
from pyautograd._C.graph.state import thread_state
from pyautograd._transforms.batched_seeds import implicit
from pyautograd.autograd.engine import _run
from pyautograd.derivatives._audit import audit_graph, audit_tangents, report_suspects
from pyautograd.derivatives._calls import RUNNING, Call, Exporter
from pyautograd.derivatives._values import as_array


def kept_from_reset(outputs: list[Tensor], written: WrittenArrays) -> list[Tensor]:
    """An output may be a work array, which `release` is about to reset."""
    return [output.clone() for output in outputs] if written.survivors() else outputs


def release(leaves: list[Tensor], written: WrittenArrays) -> None:
    """End a call on the tape: its leaves, and the work arrays that it wrote, become constants."""
    for leaf in leaves:
        leaf.requires_grad = False
    for base in written.survivors():
        if not survey([base])[0]:
            written.forget(base)


class Recording:
    """The graph of one call."""

    __slots__ = ("_ends", "_is_followed", "_sources", "call", "outputs", "unwrap")

    def __init__(self, call: Call, made: tuple[Any, list[Tensor]] | None = None) -> None:
        """`made` is the one primal's edge and the outputs, if the function has run already."""
        self.call = call
        self.unwrap: Callable[[Tensor], Tensor] | None = None
        # Whether a derivative outside this call needs the results' history; None until known.
        self._is_followed = None if call.may_be_followed else False
        self._sources: list[Any] = []
        state = thread_state()
        if made is not None:
            self._sources.append(GradientEdge(*made[0]))
            self._end_at(made[1])
        elif call.is_transformed or state.inference:
            self._record_in_level()
        else:
            with WrittenArrays() as written:
                self._record_on_tape(written)
        if call.suspects:
            audit_graph(call, self.outputs, self.pull)

    def _record_on_tape(self, written: WrittenArrays) -> None:
        call, state = self.call, thread_state()
        leaves, inputs = [], []
        was_enabled, state.grad_enabled = state.grad_enabled, True
        try:
            for primal in call.primals:
                if was_enabled and primal.requires_grad:
                    self._is_followed = True
                    source = primal.clone()
                else:
                    source = primal.detach().requires_grad_()
                    leaves.append(source)
                self._sources.append(GradientEdge(*gradient_edge(source)))
                inputs.append(source.clone())
            self._end_at(kept_from_reset(call.run(inputs), written))
        finally:
            state.grad_enabled = was_enabled
            release(leaves, written)

    def _end_at(self, outputs: list[Tensor]) -> None:
        self.outputs = outputs
        self._ends = {i: y for i, y in enumerate(outputs) if y.requires_grad}

    def _record_in_level(self) -> None:
        call = self.call
        with DiffLevel() as level, implicit(level):
            self._sources = [level.wrap(primal, requires_grad=True) for primal in call.primals]
            outputs = call.run([source.clone() for source in self._sources])
            self._ends = {i: y for i, y in enumerate(outputs) if level.owns(y) and y.requires_grad}
            self.outputs = list(map(level.unwrap, outputs))
        self.unwrap, self._is_followed = level.unwrap, call.is_transformed

    @property
    def is_followed(self) -> bool:
        if self._is_followed is None:
            self._is_followed = survey(self.outputs)[0]
        return self._is_followed

    @property
    def export(self) -> Exporter:
        return as_array if self.is_followed else self.call.unfollowed

    def source_edges(self) -> list[Any]:
        """The (node, number) at which each primal's gradient arrives."""
        return [
            each[:2] if isinstance(each, tuple) else gradient_edge(each) for each in self._sources
        ]

    def largest_size(self) -> int:
        """The most elements that a value in the graph has."""
        return survey(list(self._ends.values()))[1]

    def aux(self) -> Any:
        return self.call.exported_aux(self.unwrap)

    def pull(
        self, cotangents: Sequence[Tensor | None], keep: bool = True, record: bool = False
    ) -> list[Tensor]:
        """The gradient of each primal, given that of each output.

        The graph is freed unless `keep`. With `record`, the results have a history in any case.
        """
        primals = self.call.primals
        if not (self._ends and primals):
            return list(map(zeros_like, primals))
        roots = tuple(self._ends.values())
        ends = roots, tuple([cotangents[i] for i in self._ends]), tuple(self._sources)
        if self._is_followed is None and not record:
            task = GraphTask(*ends, keep, False, False)
            self._is_followed = task.reaches_tracked_leaf()  # which spares `survey` its walk
            if self._is_followed:
                task = GraphTask(*ends, True, True, False)
        else:
            record = (record or self.is_followed) and thread_state().grad_enabled
            task = GraphTask(*ends, keep or record or self.is_followed, record, False)
        nodes = task.nodes() if task.create_graph and RUNNING.get() is not None else None
        gradients: list[Any] = _run(task)
        if nodes:
            report_suspects(nodes)
        for position, gradient in enumerate(gradients):
            if gradient is None:
                gradients[position] = zeros_like(primals[position])
        return gradients


def push(
    call: Call, tangents: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor], Callable[[Tensor], Tensor]]:
    """Make the call in forward mode. Returns the outputs, their tangents, and how to unwrap aux."""
    with DiffLevel(reverse=False) as level, implicit(level):
        pairs = zip(call.primals, tangents, strict=True)
        outputs = call.run([level.wrap(x, tangent=v).clone() for x, v in pairs])
        found = list(map(level.tangent, outputs))
        outputs = list(map(level.unwrap, outputs))
    pushed = [zeros_like(y) if v is None else v for y, v in zip(outputs, found, strict=True)]
    if call.suspects:
        audit_tangents(call, list(tangents), pushed)
    return outputs, pushed, level.unwrap
