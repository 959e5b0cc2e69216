"""`scan` as one operator, whose body is recorded once.

Its derivatives are scans too. The reverse one runs from the last step to the first, over the saved
carries, and repeats each step before it differentiates it:

    c, y = step(c, x, k)        ->        (dc, dk), dx = back((dc, dk), (c, x, dy), k)

Here `k` stands for the tensors that the step closes over.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import compress, islice
from typing import Any

import pyautograd
from pyautograd import Tensor, zeros_like
from pyautograd._C.api.internals import raw_ndarray, wrapper_of
from pyautograd._C.dispatch.levels import DiffLevel
from pyautograd._C.dispatch.op import OpNode
from pyautograd._C.graph.state import thread_state
from pyautograd._C.program import access
from pyautograd._C.program.program import SCAN, LoopProgram, swap_modes
from pyautograd._compiler.blocks import TapeRecorder
from pyautograd._compiler.ir import Graph, Value
from pyautograd._compiler.recorder import Policy, Untraceable
from pyautograd._compiler.replay import Replay
from pyautograd._transforms.arguments import is_differentiable

_Step = Callable[..., Sequence[Tensor]]
_Slopes = Sequence[Tensor | None]

_MOST_PEELED = 8  # reverse steps, each of which is a program of its own


def rolling_recorder() -> TapeRecorder | None:
    """The recorder of `compile`, if a scan here can be one of its operators."""
    state = thread_state()
    recorder = state.observers[0] if len(state.observers) == 1 else None
    if not isinstance(recorder, TapeRecorder) or recorder._busy or recorder._calls:
        return None
    return None if state.dual or state.save_hooks or state.inference else recorder


@contextmanager
def _isolated() -> Iterator[None]:
    """Run as a new thread would: outside every transform, observer and backward pass."""
    before = swap_modes()
    try:
        yield
    finally:
        swap_modes(before)


class _BodyRecorder(TapeRecorder):
    """Stops before any side effect, and takes the tensors of outer transforms for constants."""

    adopts = True

    def __init__(self, level: Any) -> None:
        super().__init__(Policy(pure=True))
        self._outer_levels = []
        while level is not None:
            self._outer_levels.append(level)
            level = level.parent
        self._stand_ins: dict[int, Tensor] = {}
        self._originals: dict[Value, Tensor] = {}

    def intercept(self, use: Any, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(map(self.adopted, tensors))

    def adopted(self, tensor: Tensor) -> Tensor:
        wrapper = wrapper_of(tensor)
        if wrapper is None or wrapper[0] not in self._outer_levels:
            return tensor
        if id(tensor) not in self._stand_ins:
            stand_in = self._stand_ins[id(tensor)] = _example(tensor)
            self._originals[self._capture(stand_in)] = tensor
        return self._stand_ins[id(tensor)]

    def operand_for(self, value: Value) -> Tensor:
        """What the scan takes for a captured value."""
        if value in self._originals:
            return self._originals[value]
        if self.is_new(value.tensor) and not access.is_borrowed(value.tensor):  # by from_numpy
            return access.share(raw_ndarray(value.tensor), True)
        return value.tensor

    def _is_pure(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> bool:
        if kind == "backward":
            return isinstance(subject, OpNode)
        return super()._is_pure(kind, subject, inputs, params)


def _example(tensor: Tensor) -> Tensor:
    """A plain copy. It requires grad if it can, so that the step keeps every derivative right."""
    with _isolated():
        return access.snapshot(tensor).requires_grad_(is_differentiable(tensor))


def trace(
    step: _Step, arguments: Sequence[Tensor], carries: int, sequences: int
) -> tuple[Body, list[Tensor]]:
    """Record `step(*carries, *items, *constants)`. Returns it, and what else it takes.

    It raises if the step cannot stand for all steps, and has then changed nothing.
    """
    level = thread_state().level
    with _isolated():
        examples = list(map(_example, arguments))
        recorder = _BodyRecorder(level)
        for example in examples:
            recorder.add_input(example)
        with recorder:
            own = [example.clone() for example in examples[:carries]]
            outputs = list(map(recorder.adopted, step(*own, *examples[carries:])))
            for output in outputs:
                recorder.add_output(output)
        graph = recorder.graph
        if recorder.contents.overwritten:
            raise Untraceable("NumPy changes an ndarray that it uses")
        _check(graph, recorder.captured, {access.describe(each)[4] for each in own})
        graph.inputs += recorder.captured
        captured = list(map(recorder.operand_for, recorder.captured))
        examples += [value.tensor for value in recorder.captured]
        for value in recorder.captured:
            value.origin, value.tensor = "input", None
        return Body(Replay(graph), examples, outputs, carries, sequences), captured


def _check(graph: Graph, captured: list[Value], carries: set[int]) -> None:
    outside = {value.storage for value in graph.inputs + captured}
    written, results = graph.written_storages(), {value.storage for value in graph.outputs}
    if graph.omissions or written & outside:
        raise Untraceable("it has a side effect")
    if written & carries and (results & outside or len(results) < len(graph.outputs)):
        raise Untraceable("it writes to a carry that may share memory")


def _split(items: Sequence[Any], *counts: int) -> list[list[Any]]:
    """Lists of these lengths, and one of the rest."""
    supply = iter(items)
    return [list(islice(supply, count)) for count in (*counts, None)]


def _spread(flags: Sequence[bool], items: Sequence[Tensor]) -> list[Tensor | None]:
    """Undo `compress`, with None for what it dropped."""
    supply = iter(items)
    return [next(supply) if flag else None for flag in flags]


def _only(flags: Sequence[int], slopes: _Slopes) -> _Slopes:
    return [slope if flag else None for flag, slope in zip(flags, slopes, strict=True)]


def _present(slopes: _Slopes) -> list[bool]:
    return [slope is not None for slope in slopes]


def _or_zeros(slopes: _Slopes, like: Sequence[Tensor], flags: Sequence[bool]) -> list[Tensor]:
    pairs = compress(zip(slopes, like, strict=True), flags)
    return [zeros_like(partner) if slope is None else slope for slope, partner in pairs]


class Body:
    """A step without side effects, with its program and its derivatives."""

    def __init__(
        self,
        replay: Replay,
        arguments: Sequence[Tensor],
        results: Sequence[Tensor],
        carries: int,
        sequences: int,
    ) -> None:
        self._replay, self._carries, self._sequences = replay, carries, sequences
        self._arguments = tuple(map(access.snapshot, arguments))
        self._results = tuple(map(access.snapshot, results))
        self._derived: dict[Any, Any] = {}
        run_eagerly = _isolated()(replay.again)
        self.program = LoopProgram(
            replay, run_eagerly, self._arguments, self._results, carries, sequences
        )

    def __repr__(self) -> str:
        return f"<a step of {self.size()} operators>"

    def size(self) -> int:
        return self._replay.graph.size()

    @_isolated()
    def unrolled(self, steps: int, reverse: bool, keeps_history: bool) -> LoopProgram | None:
        """The program of so many steps. Its items and ys are stacks, and the history is more ys."""
        carries, sequences = self._carries, self._sequences
        order = range(steps)[:: -1 if reverse else 1]

        def several(*arguments: Tensor) -> list[Tensor]:
            c, stacks, k = _split(arguments, carries, sequences)
            rows = []
            for index in order:
                after, ys = _split(self._replay(*c, *[x[index] for x in stacks], *k), carries)
                rows.append(ys + c if keeps_history else ys)
                c = after
            return c + [pyautograd.stack([y[i] for i in order]) for y in zip(*rows, strict=True)]

        def stacked(examples: list[Tensor]) -> list[Tensor]:
            return [x.expand(steps, *x.shape) for x in examples]

        c, x, k = _split(self._arguments, carries, sequences)
        ys = [*self._results[carries:], *(c if keeps_history else ())]
        arguments, results = (*c, *stacked(x), *k), (*c, *stacked(ys))
        try:
            return LoopProgram(several, None, arguments, results, carries, sequences)
        except Exception:  # the examples are fit for one step, but may fail a later one
            return None

    def scan(self, operands: Sequence[Tensor], length: int, reverse: bool = False) -> list[Tensor]:
        """The last carries and the stacked ys."""
        keeps = pyautograd.is_grad_enabled() and any(each.requires_grad for each in operands)
        results = access.apply(SCAN, tuple(operands), (self, length, reverse, keeps))
        return list(results[: len(self._results)])

    def _grown(self, flags: list[bool], reached: Callable[[list[bool]], list[bool]]) -> list[bool]:
        """`flags`, and also the carries that they reach in any number of steps."""
        flags = list(flags)
        with _isolated():
            while more := [
                i for i, flag in enumerate(reached(flags)[: self._carries]) if flag > flags[i]
            ]:
                for index in more:
                    flags[index] = True
        return flags

    def _pull(self, arguments: Sequence[Tensor], wanted: list[bool], seeds: _Slopes) -> _Slopes:
        with DiffLevel() as level:
            given = [level.wrap(x, flag) for x, flag in zip(arguments, wanted, strict=True)]
            pairs = zip(self._replay(*given), seeds, strict=True)
            ends = [(y, g) for y, g in pairs if g is not None and y.requires_grad and level.owns(y)]
        if not ends:
            return [None] * len(arguments)
        roots, grads = zip(*ends, strict=True)
        sources = list(compress(given, wanted))
        found = pyautograd.autograd.grad(
            roots, sources, grads, create_graph=True, allow_unused=True
        )
        return _spread(wanted, found)

    def _push(self, arguments: Sequence[Tensor], tangents: _Slopes) -> tuple[list[Tensor], _Slopes]:
        with DiffLevel(reverse=False) as level:
            pairs = zip(arguments, tangents, strict=True)
            outputs = self._replay(*[level.wrap(x, tangent=v) for x, v in pairs])
            return list(map(level.unwrap, outputs)), list(map(level.tangent, outputs))

    def _varying(self, wanted: list[bool]) -> list[bool]:
        with DiffLevel() as level:
            given = [level.wrap(x, flag) for x, flag in zip(self._arguments, wanted, strict=True)]
            return [y.requires_grad for y in self._replay(*given)]

    def _transposed(
        self, length: int, needed: list[bool], seeded: list[bool], kept: list[bool]
    ) -> Any:
        """The reverse steps with their counts, and which arguments they have gradients for.

        `seeded` says which results have gradients, and `kept` which histories do. Only what a
        gradient can reach gets one, since a zero times an infinite slope is NaN. So the last steps
        are peeled, until the same carries have gradients from one step to the next.
        """
        carries, sequences = self._carries, self._sequences
        wanted = self._grown(needed, self._varying)
        kept = [flag and is_wanted for flag, is_wanted in zip(kept, wanted, strict=False)]

        def reached(flags: list[bool]) -> list[bool]:
            seeds = _spread(flags, [zeros_like(y) for y in compress(self._results, flags)])
            return _present(self._pull(self._arguments, wanted, seeds))

        first = [(seeded[i] or kept[i]) and wanted[i] for i in range(carries)]
        arrived = [seeded[i] and wanted[i] for i in range(carries)]
        seeded = self._grown(first + seeded[carries:], reached)
        live, given = _split(seeded, carries)
        with _isolated():
            _, items, constants = _split(reached(seeded), carries, sequences)
        counts = sum(live), sum(constants), sum(given), sum(kept)

        def back(arrived: list[bool], *tensors: Tensor) -> list[Tensor]:
            dc, totals, dy, dh, arguments = _split(tensors, *counts)
            seeds = _only(arrived + given, _spread(seeded, dc + dy))
            found = self._pull(arguments, wanted, seeds)
            before, dx, dk = _split(found, carries, sequences)
            extras = compress(_spread(kept, dh), live)
            c, x, k = _split(arguments, carries, sequences)
            dc = _or_zeros(before, c, live)
            return [
                *(g if extra is None else g + extra for g, extra in zip(dc, extras, strict=True)),
                *(total + g for total, g in zip(totals, _or_zeros(dk, k, constants), strict=True)),
                *_or_zeros(dx, x, items),
            ]

        c, _, k = _split(self._arguments, carries, sequences)
        ys = self._results[carries:]
        like = *compress(c, live), *compress(k, constants), *compress(ys, given), *compress(c, kept)
        with _isolated():
            examples = [*map(zeros_like, like), *self._arguments]
        stacked = counts[2] + counts[3] + carries + sequences
        stages: list[tuple[Body, list[Tensor], int]] = []
        while length and any(live + items + constants):
            is_final = len(stages) == _MOST_PEELED
            arrived = live if is_final else arrived
            with _isolated():
                after = [a or b for a, b in zip(reached(arrived + given), kept, strict=False)]
            steps = length if is_final or arrived == after else 1
            step = trace(partial(back, arrived), examples, counts[0] + counts[1], stacked)
            stages.append((*step, steps))
            arrived, length = after, length - steps
        return stages, live, items, constants, kept, arrived

    def vjp(
        self,
        length: int,
        reverse: bool,
        operands: list[Tensor],
        history: list[Tensor],
        grads: _Slopes,
        needed: bytes,
    ) -> _Slopes:
        carries = self._carries
        last, dy, dh = _split(grads, carries, len(self._results) - carries)
        dh = dh or [None] * carries
        key = length, needed, *_present(grads)
        if key not in self._derived:
            flags = list(map(bool, needed)), _present(last + dy), _present(dh)
            self._derived[key] = self._transposed(length, *flags)
        stages, live, items, constants, kept, arrived = self._derived[key]
        if not stages:
            return [None] * len(operands)
        if carries and not history:
            history = access.apply(SCAN, tuple(operands), (self, length, reverse, True))[-carries:]
        c, x, k = _split(operands, carries, self._sequences)
        totals = map(zeros_like, compress(k, constants))
        stacks = *compress(dy, _present(dy)), *compress(dh, kept), *history, *x
        carried, pieces, done = [*_or_zeros(last, c, live), *totals], [], 0
        for back, captured, steps in stages:
            start, done = done if reverse else length - done - steps, done + steps
            part = stacks if steps == length else [each.narrow(0, start, steps) for each in stacks]
            results = back.scan([*carried, *part, *k, *captured], steps, not reverse)
            carried, piece = _split(results, len(carried))
            pieces.append(piece)
        columns = zip(*(pieces if reverse else reversed(pieces)), strict=True)
        dx = [pyautograd.cat(column) if len(column) > 1 else column[0] for column in columns]
        dc, dk = _split(carried, sum(live))
        found = _spread(live + items + constants, dc + dx + dk)
        return _only(needed, _only(arrived + items + constants, found))

    def _linearised(self, given: list[bool], keeps_history: bool) -> Any:
        """The step with its tangents, and which arguments and ys have one."""
        carries, sequences = self._carries, self._sequences

        def reached(flags: list[bool]) -> list[bool]:
            zeros = [zeros_like(x) for x in compress(self._arguments, flags)]
            return _present(self._push(self._arguments, _spread(flags, zeros))[1])

        moving = self._grown(given, reached)
        live, items, constants = _split(moving, carries, sequences)
        with _isolated():
            ys = reached(moving)[carries:]
        counts = carries, sum(live), sequences, sum(items), len(constants)

        def forth(*tensors: Tensor) -> list[Tensor]:
            c, dc, x, dx, k, dk = _split(tensors, *counts)
            outputs, pushed = self._push(c + x + k, _spread(moving, dc + dx + dk))
            after = _or_zeros(pushed[:carries], outputs[:carries], live)
            dy: Any = compress(pushed[carries:], ys)
            return [*outputs[:carries], *after, *dy, *(dc if keeps_history else ())]

        with _isolated():
            examples = self._interleaved(self._arguments, [None] * len(moving), moving)
        return trace(forth, examples, carries + sum(live), sequences + sum(items)), moving, ys

    def _interleaved(
        self, arguments: Sequence[Tensor], tangents: _Slopes, moving: list[bool]
    ) -> list[Tensor]:
        """The carries, the sequences and the constants, each group followed by its tangents."""
        groups = [_split(x, self._carries, self._sequences) for x in (arguments, tangents, moving)]
        return [
            tensor
            for values, slopes, flags in zip(*groups, strict=True)
            for tensor in (*values, *_or_zeros(slopes, values, flags))
        ]

    def jvp(
        self,
        length: int,
        reverse: bool,
        keeps_history: bool,
        operands: list[Tensor],
        tangents: _Slopes,
    ) -> _Slopes:
        key = "jvp", keeps_history, *_present(tangents)
        if key not in self._derived:
            self._derived[key] = self._linearised(_present(tangents), keeps_history)
        (forth, captured), moving, ys = self._derived[key]
        given = self._interleaved(operands, tangents, moving) + captured
        live = moving[: self._carries]
        pushed = forth.scan(given, length, reverse)[self._carries :]
        return _spread(live + ys + (live if keeps_history else []), pushed)
