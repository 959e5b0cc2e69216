"""Custom Functions in a program: their keys, and what a traced backward reads from its ctx."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pyautograd
from pyautograd._C.api.internals import wrapper_of
from pyautograd._C.engine.compiled_driver import Stepper
from pyautograd._C.graph.tensor import Tensor
from pyautograd._compiler import trees
from pyautograd._compiler.arguments import is_constant, leaf_key, structure_key
from pyautograd._compiler.recorder import Untraceable

_STATE = "_compiled_autograd_backward_state"
_SIZES = "_get_compiled_autograd_symints"
_MISSING = object()
# Members of a ctx that the key accounts for, or that do nothing while no graph is recorded.
_SAFE_MEMBERS = frozenset(
    """__class__ _autograd_function_id _compiled_autograd_should_lift _forward_cls _guard apply
    _is_compiled_autograd_tracing materialize_grads maybe_clear_saved_tensors name saved_tensors
    saved_variables""".split()
)


def is_lifted(ctx: Any) -> bool:
    owners = ctx, getattr(ctx, "_forward_cls", None)
    return all(getattr(owner, "_compiled_autograd_should_lift", True) for owner in owners)


def function_keys(stepper: Stepper) -> tuple[tuple[int, int, bool], ...]:
    """What each Function in the pass adds to the key."""
    keys = []
    for position in stepper.functions:
        ctx = stepper.node(position)
        key = ctx._compiled_autograd_key() if hasattr(type(ctx), "_compiled_autograd_key") else (0,)
        if not (isinstance(key, tuple) and key and all(isinstance(item, int) for item in key)):
            raise TypeError(
                f"_compiled_autograd_key of {ctx.name()} returned {key!r}, but must return a tuple "
                "of ints: the class's identity, then any dynamic sizes"
            )
        keys.append((key[0], len(key), is_lifted(ctx)))
    return tuple(keys)


def _is_record(name: str, value: object) -> bool:
    return name == _STATE and hasattr(value, "__dict__") and not isinstance(value, Tensor)


def _read(ctx: Any, name: str) -> Any:
    if name == _SIZES:  # in float64, so that 1 / size is as accurate as it is for an int
        sizes = ctx._get_compiled_autograd_symints()
        return [pyautograd.tensor(size, dtype=pyautograd.float64) for size in sizes]
    return getattr(ctx, name, _MISSING)


def _take_apart(name: str, value: Any) -> tuple[object, list[Tensor]]:
    """An attribute's tensors, and a description of all the rest."""
    leaves, structure = trees.flatten(vars(value) if _is_record(name, value) else value)
    tensors: list[Tensor] = []
    marks: list[object] = [type(value), structure_key(structure)]
    for leaf in leaves:
        if isinstance(leaf, Tensor) and wrapper_of(leaf) is None:
            tensors.append(leaf)
            marks.append((leaf.shape, leaf.dtype, leaf.requires_grad))
        elif is_constant(leaf) or leaf is _MISSING:
            marks.append(leaf_key(leaf))
        else:
            raise Untraceable
    return marks, tensors


def _duplicate(name: str, value: Any) -> Any:
    """A copy of an attribute, with new tensors over the same memory."""
    if _is_record(name, value):
        record = copy.copy(value)
        if record is value:
            raise Untraceable
        vars(record).update(_duplicate("", vars(value)))
        return record
    leaves, structure = trees.flatten(value)
    return trees.unflatten(
        structure,
        [
            leaf.detach().requires_grad_(leaf.requires_grad) if isinstance(leaf, Tensor) else leaf
            for leaf in leaves
        ],
    )


class CtxGuard(NamedTuple):
    """The attributes that a traced backward read from its ctx, as they were described then."""

    position: int
    expected: dict[str, object]

    def inputs(self, stepper: Stepper) -> list[Tensor] | None:
        """The tensors in those attributes of this pass's ctx, or None if anything else differs."""
        ctx = stepper.node(self.position)
        inputs: list[Tensor] = []
        for name, expected in self.expected.items():
            try:
                description, tensors = _take_apart(name, _read(ctx, name))
            except Untraceable:
                return None
            if description != expected:
                return None
            inputs += tensors
        return inputs


class Attributes:
    """Copies of a ctx's attributes for its stand-in, and a note of which it reads."""

    def __init__(
        self, ctx: Any, declare: Callable[[Tensor], object], omit: Callable[[str], None]
    ) -> None:
        self._ctx, self._declare = ctx, declare
        self._refuse = partial(omit, "it changes its ctx, or reads what no guard can compare")
        self._copies: dict[str, Any] = {}
        self._declared: list[Tensor] = []
        self.read: dict[str, object] = {}
        for name in (*vars(ctx), "needs_input_grad", _STATE, _SIZES):
            try:
                value = _read(ctx, name)
                _take_apart(name, value)
                self._copies[name] = _duplicate(name, value)
            except (Untraceable, RecursionError):
                pass  # which matters only if backward reads it

    def get(self, name: str) -> Any:
        if name not in self._copies and hasattr(self._ctx, name):
            self._refuse()
        value = self._copies.setdefault(name, _MISSING)
        if name not in self.read:
            self.read[name], tensors = _take_apart(name, value)
            self._declared += tensors
            for tensor in tensors:
                self._declare(tensor)
        if value is _MISSING:
            raise AttributeError(f"{type(self._ctx).__name__!r} object has no attribute {name!r}")
        return (lambda: list(value)) if name == _SIZES else value

    def check_unchanged(self) -> None:
        """A backward that changes its ctx has to be called, to change the real one."""
        found: list[Tensor] = []
        for name, expected in self.read.items():
            description, tensors = _take_apart(name, self._copies[name])
            found += tensors
            if description != expected:
                self._refuse()
        if list(map(id, found)) != list(map(id, self._declared)):
            self._refuse()

    def ctx_type(self) -> type:
        """The class of a stand-in for the ctx, whose attributes are these."""
        original = type(self._ctx)

        def get(stand_in: Any, name: str) -> Any:
            if name in _SAFE_MEMBERS:
                return object.__getattribute__(stand_in, name)
            return self.get(name)

        members = {
            "__getattribute__": get,
            "__setattr__": lambda *_: self._refuse(),
            "__delattr__": lambda *_: self._refuse(),
            "_is_compiled_autograd_tracing": lambda _: True,
        }
        return type(original.__name__, (original,), members)

    def close(self) -> None:
        """Let go of the ctx, since the stand-in's class lives until the collector runs."""
        vars(self).clear()
