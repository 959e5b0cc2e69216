"""Apply a custom Function inside a transform: take one level's step, then apply it below."""

from __future__ import annotations

from typing import Any, NamedTuple
from warnings import warn

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.levels import BatchLevel, DiffLevel, follow
from pyautograd._C.function.apply import apply_function, apply_with
from pyautograd._pytree import align, describe, flatten, is_container, map_leaves, unflatten
from pyautograd._transforms.batched_seeds import is_implicit
from pyautograd._transforms.vmap import mapped_dim
from pyautograd.autograd._derived_rules import Generated, Keywords, Replayed, call_with, unbatched
from pyautograd.autograd.function import Function

_Moved = dict[tuple[Tensor, int], Tensor]  # what a view with the batch at some dimension came from


class VmapInfo(NamedTuple):
    """What a Function's ``vmap`` method is told about the map."""

    batch_size: int
    randomness: str


def apply_under(
    level: DiffLevel | BatchLevel, cls: type[Function], args: tuple[Any, ...], keywords: Keywords
) -> Any:
    """``cls.apply`` while ``level`` is the innermost transform."""
    takes_ctx = cls.setup_context is Function.setup_context
    if takes_ctx and not is_implicit(level):
        raise RuntimeError(
            f"{cls.__name__} must define setup_context to be used in a func transform (grad, jvp, "
            "vmap, ...). Take ctx out of its forward, and save what backward needs in a "
            "staticmethod setup_context(ctx, inputs, output)."
        )
    if isinstance(level, BatchLevel):
        return _batch(level, cls, args, keywords, takes_ctx)
    args = tuple(map(follow, args))
    if takes_ctx:
        return Replayed(cls, keywords, args).apply(args)

    def unwrapped(leaf: Any) -> Any:
        if not level.owns(leaf):
            return leaf
        if level.tangent(leaf) is not None:
            warn(
                f"a container given to {cls.__name__}.apply holds a tensor whose tangent will be "
                "lost; pass each such tensor as an argument of its own",
                stacklevel=2,
            )
        return level.unwrap(leaf)

    def forward(*inner: Any) -> Any:
        inner = tuple(map_leaves(unwrapped, x) if is_container(x) else x for x in inner)
        return apply_function(cls, inner, keywords)

    return apply_with(cls._backward_cls(), args, forward)


def _batch(
    level: BatchLevel,
    cls: type[Function],
    args: tuple[Any, ...],
    keywords: Keywords,
    takes_ctx: bool,
) -> Any:
    has_rule = cls.vmap is not Function.vmap
    if has_rule and cls.generate_vmap_rule:
        raise RuntimeError(
            f"{cls.__name__} has both generate_vmap_rule=True and a vmap staticmethod; keep one."
        )
    inputs, in_dims = unbatched(level, args)
    wrappers = {id(level.unwrap(leaf)): leaf for leaf in flatten(args)[0] if level.owns(leaf)}
    implicit = is_implicit(level)
    moved: _Moved = {}
    with level.peeled():
        if cls.generate_vmap_rule and not takes_ctx:
            rules = Generated(cls, keywords, level, args, in_dims)
            result = rules.apply(inputs), rules.result_dims
        elif not wrappers:
            return apply_function(cls, args, keywords)
        elif has_rule:
            result = _call_rule(level, cls, args, keywords, moved)
        elif implicit and level.size:
            result = _loop(level, cls, args, keywords)
        else:
            raise RuntimeError(
                f"{cls.__name__} has no vmap rule. If its methods use only tensor operators, set "
                "generate_vmap_rule = True on it; otherwise add a staticmethod "
                "vmap(info, in_dims, *args) that returns (output, out_dims)."
            )
        outputs, structure = _batch_first(level, cls, result, moved)
    for position, (output, is_batch) in enumerate(outputs):
        if is_batch:  # an input that was changed in place comes back as itself
            output = wrappers[id(output)] if id(output) in wrappers else level.wrap(output)
        outputs[position] = output
    return unflatten(structure, outputs)


def _call_rule(
    level: BatchLevel, cls: type[Function], args: tuple[Any, ...], keywords: Keywords, moved: _Moved
) -> Any:
    """Call ``cls.vmap``, with each batch where the caller of ``vmap`` had it."""
    leaves, structure = flatten(args)
    dims = [mapped_dim(leaf) if level.owns(leaf) else None for leaf in leaves]
    inputs = [level.unwrap(leaf) if level.owns(leaf) else leaf for leaf in leaves]
    for position, (batch, dim) in enumerate(zip(inputs, dims, strict=True)):
        if dim:
            inputs[position] = batch.movedim(0, dim)
            moved[inputs[position], dim] = batch
    info = VmapInfo(level.size, level.randomness)
    arguments = (info, unflatten(structure, dims), *unflatten(structure, inputs))
    return call_with(cls.vmap, arguments, keywords)


def _batch_first(
    level: BatchLevel, cls: type[Function], result: Any, moved: _Moved
) -> tuple[list[Any], Any]:
    """Flatten a rule's result into pairs of an output and whether it has the batch in front."""
    where = f"{cls.__name__}.vmap"
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(
            f"{where} must return two values, (output, out_dims), but returned "
            f"{describe(flatten(result)[1])}."
        )
    leaves, structure = flatten(result[0])
    dims = align(structure, result[1], broadcast=True)
    if dims is None:
        raise RuntimeError(
            f"{where} returned out_dims={result[1]!r}, which is incompatible with the structure of "
            f"its output, {describe(structure)}."
        )
    outputs = []
    for position, (leaf, dim) in enumerate(zip(leaves, dims, strict=True)):
        is_batch = dim is not None and isinstance(leaf, Tensor)
        if is_batch and not (
            isinstance(dim, int) and -leaf.ndim <= dim < leaf.ndim and leaf.shape[dim] == level.size
        ):
            raise RuntimeError(
                f"{where} returned {dim!r} as the batch dimension of output {position}, but that "
                f"has shape {tuple(leaf.shape)} and the batch has size {level.size}."
            )
        if is_batch and dim:
            leaf = moved[leaf, dim] if (leaf, dim) in moved else leaf.movedim(dim, 0)
        outputs.append((leaf, is_batch))
    return outputs, structure


def _loop(
    level: BatchLevel, cls: type[Function], args: tuple[Any, ...], keywords: Keywords
) -> tuple[Any, int]:
    """Apply a Function that has no rule to one example at a time."""

    def example(row: int) -> tuple[list[Any], Any]:
        inputs = map_leaves(lambda x: level.unwrap(x)[row] if level.owns(x) else x, args)
        return flatten(apply_function(cls, inputs, keywords))

    rows, structures = zip(*map(example, range(level.size)), strict=True)
    outputs = [
        pyautograd.stack(column) if isinstance(column[0], Tensor) else column[0]
        for column in zip(*rows, strict=True)
    ]
    return unflatten(structures[0], outputs), 0
