"""What the differentiating transforms share: choosing arguments and checking results."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pyautograd import Tensor
from pyautograd._C.dispatch.levels import DiffLevel, follow
from pyautograd._C.graph.tensor import has_handles, open_handles
from pyautograd._handles import for_tensors
from pyautograd._pytree import Structure, align, describe, flatten, map_leaves, unflatten

ArgNums = int | tuple[int, ...]
ALL: Any = object()  # as argnums: every argument


class BoundCall:
    """A function with its arguments, some of which are to be differentiated."""

    __slots__ = ("args", "argnums", "func", "kwargs", "name", "primals", "structure")

    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        argnums: ArgNums,
        refusal: type[Exception] = ValueError,
    ) -> None:
        if has_handles(args) or has_handles(kwargs):
            func, args, kwargs = for_tensors(func, args, kwargs)
        self.name = name
        self.func = func
        self.args = args
        self.kwargs = kwargs
        self.argnums = argnums
        chosen: Any
        if argnums is ALL:
            chosen = args
        elif isinstance(argnums, tuple):
            if not argnums:
                raise RuntimeError(f"{name}: argnums must name at least one argument.")
            if len({self._position(number) for number in argnums}) < len(argnums):
                raise RuntimeError(f"{name}: argnums={argnums} names an argument twice.")
            chosen = tuple(args[number] for number in argnums)
        else:
            chosen = args[self._position(argnums)]
        self.primals, self.structure = flatten(chosen)
        for primal in self.primals:
            if not isinstance(primal, Tensor):
                raise refusal(
                    f"{name} differentiates with respect to tensors, but was given a value of "
                    f"type {type(primal).__name__}. Convert it with pyautograd.tensor."
                )

    def _position(self, number: object) -> int:
        count = len(self.args)
        if not isinstance(number, int):
            raise RuntimeError(
                f"{self.name}: argnums must be an int or a tuple of ints, not {self.argnums!r}."
            )
        if not -count <= number < count:
            raise RuntimeError(
                f"{self.name}: argnums names argument {number}, but the call has {count} "
                "positional arguments."
            )
        return number % count

    def run(self, level: DiffLevel, inputs: list[Tensor], has_aux: bool) -> tuple[Any, Any]:
        """Call the function with ``inputs`` for the primals. Return its result and the aux."""
        chosen = unflatten(self.structure, inputs)
        if self.argnums is ALL:
            result = self.func(*chosen)
        elif len(self.args) == 1 and not self.kwargs and isinstance(self.argnums, int):
            result = self.func(chosen)
        else:
            # The other tensors join the level too, so that the function can write into them.
            lift = partial(_lift, level)
            args = [map_leaves(lift, arg) for arg in self.args]
            if isinstance(self.argnums, int):
                args[self.argnums] = chosen
            else:
                for number, value in zip(self.argnums, chosen, strict=True):
                    args[number] = value
            result = self.func(*args, **map_leaves(lift, self.kwargs))
        if not has_aux:
            return result, None
        if not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError(
                f"{self.name} with has_aux=True needs a function that returns a tuple "
                f"(output, aux), but it returned {describe_value(result)}."
            )
        leaves, structure = self.tensors_of(result[1], "aux")
        return result[0], unflatten(structure, [level.unwrap(leaf) for leaf in leaves])

    def tensors_of(self, tree: Any, what: str) -> tuple[list[Tensor], Structure]:
        """Flatten a result of the function, which must consist of tensors."""
        leaves, structure = flatten(open_handles(tree))
        for leaf in leaves:
            if not isinstance(leaf, Tensor):
                raise RuntimeError(
                    f"{self.name}: the function's {what} must consist of tensors, but has a value "
                    f"of type {type(leaf).__name__}."
                )
        if not leaves and what == "output":
            raise RuntimeError(f"{self.name}: the function returned no tensor.")
        return list(map(follow, leaves)), structure


def _lift(level: DiffLevel, value: Any) -> Any:
    return level.wrap(value) if isinstance(value, Tensor) else value


def describe_value(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    structure = flatten(value)[1]
    return f"a value of type {type(value).__name__}" if structure is None else describe(structure)


def matching_tensors(
    name: str, what: str, tree: Any, partners: list[Tensor], structure: Structure
) -> list[Tensor]:
    """Flatten tangents or cotangents, which must be laid out like the tensors they go with."""
    leaves = align(structure, open_handles(tree))
    if leaves is None:
        raise RuntimeError(
            f"{name}: the {what}s must have the structure {describe(structure)}, but have "
            f"{describe(flatten(tree)[1])}."
        )
    for position, (leaf, partner) in enumerate(zip(leaves, partners, strict=True)):
        if not isinstance(leaf, Tensor) or leaf.shape != partner.shape:
            raise RuntimeError(
                f"{name}: {what} {position} must be {describe_value(partner)}, but is "
                f"{describe_value(leaf)}."
            )
    return leaves
