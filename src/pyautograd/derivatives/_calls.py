"""One call of the user's function, seen as a function from tensors to tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from pyautograd import Tensor
from pyautograd._C.api.ndarray import array_of, is_scalar
from pyautograd._C.dispatch.levels import follow
from pyautograd._C.engine.task import survey
from pyautograd._C.graph.state import thread_state
from pyautograd.derivatives._trees import Tree, map_matching
from pyautograd.derivatives._values import (
    OURS,
    as_array,
    as_constant,
    as_plain,
    inexact_tensor,
    is_number,
    opened,
)

ArgNums: TypeAlias = "int | Sequence[int]"
Exporter: TypeAlias = Callable[[Tensor, bool], Any]

_INTEGERS = (int, np.integer)


class Running:
    """A call whose function is running. `suspects` is what `_audit` tells it."""

    suspects: Set[str] = frozenset()


RUNNING: ContextVar[Running | None] = ContextVar("running", default=None)  # the innermost


def _positions(argnums: ArgNums, count: int) -> list[int]:
    numbers = argnums if isinstance(argnums, (tuple, list, range)) else (argnums,)
    if not numbers or not all(
        isinstance(each, _INTEGERS) and -count <= each < count for each in numbers
    ):
        raise ValueError(f"argnums={argnums!r} must name some of the {count} positional arguments.")
    positions = [int(number) % count for number in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums!r} names an argument twice.")
    return positions


class Call(Running):
    """A function with its arguments. `primals` are the leaves of those that `argnums` names.

    After `run`, `outputs` is the tree of the result and `aux` is what came with it.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        argnums: ArgNums,
        has_aux: bool,
    ) -> None:
        self.function, self.args, self.kwargs, self.has_aux = function, args, kwargs, has_aux
        self.argnums: int | list[int]
        if type(argnums) is int and 0 <= argnums < len(args):
            self.argnums, chosen = argnums, args[argnums]
        elif isinstance(argnums, _INTEGERS):
            (self.argnums,), chosen = _positions(argnums, len(args)), args[argnums]
        else:
            self.argnums = _positions(argnums, len(args))
            chosen = tuple(args[position] for position in self.argnums)
        self.inputs = inputs = Tree(chosen)
        self.primals = [inexact_tensor(leaf, "argument") for leaf in inputs.leaves]
        self.scalars = list(map(is_number, inputs.leaves))

        state = thread_state()
        self.is_transformed = state.level is not None or state.dual is not None
        self.may_be_followed = state.grad_enabled and not state.inference
        # How to return a result that no enclosing derivative follows.
        self.unfollowed: Exporter = as_plain
        if self.may_be_followed and RUNNING.get() is not None:
            self.unfollowed = as_constant  # the caller may write what it differentiates into it
        elif state.observers and any(isinstance(leaf, OURS) for leaf in inputs.leaves):
            self.unfollowed = as_constant  # a recorder must see where the result came from

    def apply(self, tensors: Sequence[Tensor]) -> Any:
        """Call the function on `tensors`, which it may overwrite, in place of the primals."""
        chosen = self.inputs.build(map(array_of, tensors, self.scalars))
        args = list(self.args)
        if isinstance(self.argnums, int):
            args[self.argnums] = chosen
        else:
            for position, value in zip(self.argnums, chosen, strict=True):
                args[position] = value
        token = RUNNING.set(self)
        try:
            return self.function(*args, **self.kwargs)
        finally:
            RUNNING.reset(token)

    def run(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """`apply`, with the result as tensors."""
        return self.take(self.apply(tensors))

    def take(self, result: Any) -> list[Tensor]:
        """The tensors of what the function returned."""
        if self.has_aux:
            if not (isinstance(result, (tuple, list)) and len(result) == 2):
                raise TypeError("With has_aux=True, the function must return (value, aux).")
            result, self.aux = result
        if result is None:
            raise TypeError("Cannot differentiate a function that returns None.")
        self.outputs = Tree(result)
        return [follow(inexact_tensor(leaf, "result")) for leaf in self.outputs.leaves]

    def exporter(self, tensors: list[Tensor]) -> Exporter:
        """How to return these: with their history if a derivative outside this call needs it."""
        is_followed = self.is_transformed or (self.may_be_followed and survey(tensors)[0])
        return as_array if is_followed else self.unfollowed

    def like_inputs(self, export: Exporter, tensors: Sequence[Tensor]) -> Any:
        return self.inputs.build(map(export, tensors, self.scalars))

    def like_outputs(self, export: Exporter, tensors: Sequence[Tensor]) -> Any:
        return self.outputs.build([export(tensor, True) for tensor in tensors])

    def exported_aux(self, unwrap: Callable[[Tensor], Tensor] | None) -> Any:
        """`aux` for the caller. `unwrap` takes a tensor out of the level that the call ran in."""

        def tensor(leaf: Any) -> Tensor:
            return opened(leaf) if unwrap is None else unwrap(opened(leaf))

        leaves: list[Any] = []
        map_matching(leaves.append, OURS, self.aux)
        export = self.exporter(list(map(tensor, leaves)))
        return map_matching(lambda leaf: export(tensor(leaf), is_scalar(leaf)), OURS, self.aux)
