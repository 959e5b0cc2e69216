"""Whole Jacobians and Hessians: one mode of differentiation, mapped over unit vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.levels import BatchLevel
from pyautograd._pytree import Structure, map_leaves, unflatten
from pyautograd._transforms.arguments import standing_for
from pyautograd._transforms.batched_seeds import cut_blocks, unit_rows
from pyautograd._transforms.vmap import check_chunk_size, check_randomness
from pyautograd.func._arguments import ArgNums, BoundCall
from pyautograd.func._forward import push
from pyautograd.func._reverse import LevelGraph


def jacrev(
    func: Callable[..., Any],
    argnums: ArgNums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Return a function that computes the Jacobian of ``func`` by reverse mode.

    It is the faster way when there are fewer outputs than inputs. The result is laid out like the
    outputs, with the layout of the inputs in place of each; a block has the shape of its output
    followed by that of its input. ``argnums`` and ``has_aux`` are as for ``grad``.

    Args:
        chunk_size: Compute at most this many rows at a time. With 1, backward runs in a plain loop
            and need not work under ``vmap``.
    """
    check_chunk_size(chunk_size)

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = BoundCall("jacrev", func, args, kwargs, argnums)
        _require_real(call, "input", call.primals)
        recording = LevelGraph(call, has_aux)
        recording.require_differentiable_outputs()
        outputs = recording.outputs
        _require_real(call, "output", outputs)
        count = sum(output.numel() for output in outputs)
        if chunk_size is None or count <= chunk_size:
            stacks = _rows(recording, 0, count)
        else:
            starts = range(0, count, chunk_size)
            chunks = [_rows(recording, i, min(i + chunk_size, count)) for i in starts]
            stacks = [pyautograd.cat(parts) for parts in zip(*chunks, strict=True)]
        by_input = cut_blocks(stacks, outputs, first=True)
        blocks = [[column[row] for column in by_input] for row in range(len(outputs))]
        result = _nest(blocks, recording.structure, call.structure)
        return (result, recording.aux) if has_aux else result

    return standing_for(func, jacobian)


def _rows(recording: LevelGraph, start: int, stop: int) -> list[Tensor]:
    units = unit_rows(recording.outputs, start, stop)
    if stop - start == 1:
        return [row.unsqueeze(0) for row in recording.pull([unit[0] for unit in units])]
    with BatchLevel(stop - start, "error") as level:
        return [level.stacked(row) for row in recording.pull([level.wrap(u) for u in units])]


def jacfwd(
    func: Callable[..., Any],
    argnums: ArgNums = 0,
    has_aux: bool = False,
    *,
    randomness: str = "error",
) -> Callable[..., Any]:
    """Return a function that computes the Jacobian of ``func`` by forward mode.

    It is the faster way when there are fewer inputs than outputs, and it keeps no graph. The result
    is that of ``jacrev``. ``func`` runs under ``vmap``, which is given ``randomness``.
    """
    check_randomness(randomness)

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = BoundCall("jacfwd", func, args, kwargs, argnums)
        _require_real(call, "input", call.primals)
        units = unit_rows(call.primals)
        with BatchLevel(sum(primal.numel() for primal in call.primals), randomness) as level:
            outputs, tangents, structure, aux = push(call, [level.wrap(u) for u in units], has_aux)
            _require_real(call, "output", outputs)
            stacks = [level.stacked(tangent) for tangent in tangents]
            if has_aux:
                # Only "different" randomness can make it vary between the columns.
                aux = map_leaves(lambda x: level.unwrap(x)[0] if level.owns(x) else x, aux)
        result = _nest(cut_blocks(stacks, call.primals, first=False), structure, call.structure)
        return (result, aux) if has_aux else result

    return standing_for(func, jacobian)


def hessian(func: Callable[..., Any], argnums: ArgNums = 0) -> Callable[..., Any]:
    """Return a function that computes the Hessian of ``func``, as ``jacfwd(jacrev(func))``."""
    return jacfwd(jacrev(func, argnums), argnums)


def _nest(blocks: list[list[Tensor]], outputs: Structure, inputs: Structure) -> Any:
    return unflatten(outputs, [unflatten(inputs, row) for row in blocks])


def _require_real(call: BoundCall, role: str, tensors: list[Tensor]) -> None:
    for position, tensor in enumerate(tensors):
        if tensor.dtype.is_complex:
            raise RuntimeError(
                f"{call.name} needs real tensors, but {role} {position} is complex. Split it into "
                "its parts with view_as_real."
            )
