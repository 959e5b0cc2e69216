"""Run a function on a whole batch at once, as if on each example."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.levels import BatchLevel
from pyautograd._C.graph.observer import tell_access
from pyautograd._C.graph.tensor import has_handles, open_handles
from pyautograd._draws import Draws, global_streams_rewind, own_streams_rewind
from pyautograd._handles import for_tensors
from pyautograd._pytree import Structure, align, describe, flatten, is_container, unflatten
from pyautograd._transforms.arguments import standing_for

_MAPPED_DIM = "_mapped_dim"


def vmap(
    func: Callable[..., Any],
    in_dims: int | tuple[Any, ...] = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Return a function that maps ``func`` over a dimension of its arguments.

    The result is that of a loop and ``stack``, but ``func`` runs once and each operator in it works
    on the whole batch. Keyword arguments are not mapped.

    Args:
        in_dims: The dimension to map over, for all arguments or as a tuple with an entry for each.
            An entry is an int, None for an argument that is not mapped, or a container of those
            that is laid out like the argument.
        out_dims: Where the batch dimension goes in the results, given in the same way.
        randomness: What a random operator does: ``"error"``, draw ``"different"`` values for each
            example, or the ``"same"`` ones.
        chunk_size: Run at most this many examples at a time, to save memory.
    """
    check_randomness(randomness)
    check_chunk_size(chunk_size)

    def mapped(*args: Any, **kwargs: Any) -> Any:
        function = func
        if has_handles(args):
            function, args, kwargs = for_tensors(func, args, kwargs)
        leaves, structure = flatten(args)
        positions, size = _batch_first(leaves, structure, in_dims)

        def run(inputs: list[Any], size: int) -> tuple[list[Any], list[Any], Structure]:
            with BatchLevel(size, randomness) as level:
                for position, dim in positions.items():
                    inputs[position] = level.wrap(inputs[position])
                    if dim:
                        setattr(inputs[position], _MAPPED_DIM, dim)
                result = function(*unflatten(structure, inputs), **kwargs)
                outputs, layout = flatten(open_handles(result))
                dims = _output_dims(out_dims, layout)
                return _unwrap_outputs(level, outputs, dims), dims, layout

        if chunk_size is None or size <= chunk_size:
            outputs, dims, layout = run(leaves, size)
        else:
            pieces = _chunks(leaves, positions, chunk_size)
            if randomness == "same":
                chunks = _run_with_same_draws(run, pieces, own_streams_rewind(func, args, kwargs))
            else:
                chunks = [run(*piece) for piece in pieces]
            _, dims, layout = chunks[0]
            if any(chunk[2] != layout for chunk in chunks):
                raise ValueError("vmap: the function's results differ in structure between chunks.")
            columns = zip(*[chunk[0] for chunk in chunks], strict=True)
            outputs = [
                parts[0] if dim is None else pyautograd.cat(parts)
                for parts, dim in zip(columns, dims, strict=True)
            ]
        placed = [y.movedim(0, dim) if dim else y for y, dim in zip(outputs, dims, strict=True)]
        return unflatten(layout, placed)

    return standing_for(func, mapped)


def mapped_dim(wrapper: Tensor) -> int:
    """Where the caller of ``vmap`` had the batch, if ``wrapper`` is an argument; otherwise 0."""
    return min(getattr(wrapper, _MAPPED_DIM, 0), wrapper.ndim)


def check_randomness(randomness: str) -> None:
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"randomness is 'error', 'different' or 'same', not {randomness!r}.")


def check_chunk_size(chunk_size: int | None) -> None:
    if chunk_size is not None and not (isinstance(chunk_size, int) and chunk_size > 0):
        raise ValueError(f"chunk_size must be None or an int greater than 0, not {chunk_size!r}.")


def batch_size(sizes: list[int]) -> int:
    if not sizes:
        raise ValueError("vmap needs at least one tensor argument to map over.")
    if sizes.count(sizes[0]) != len(sizes):
        raise ValueError(f"vmap: the mapped dimensions must have the same size, but have {sizes}.")
    return sizes[0]


def _batch_first(
    leaves: list[Any], structure: Structure, in_dims: Any
) -> tuple[dict[int, int], int]:
    """Move the mapped dimensions to the front. Return them by leaf, and their size."""
    if type(in_dims) is int:
        dims = [in_dims] * len(leaves)
    else:
        dims = _spread("in_dims", in_dims, structure, "arguments")
    positions = {position: dim for position, dim in enumerate(dims) if dim is not None}
    for position, dim in positions.items():
        leaf = leaves[position]
        if not isinstance(leaf, Tensor):
            raise ValueError(
                f"vmap cannot map over input {position}, which is of type {type(leaf).__name__}, "
                "not a tensor. Give None for it in in_dims."
            )
        if not -leaf.ndim <= dim < leaf.ndim:
            raise ValueError(
                f"vmap cannot map over dimension {dim} of input {position}, which has shape "
                f"{tuple(leaf.shape)}. Check in_dims."
            )
        if dim:
            leaves[position] = leaf.movedim(dim, 0)
            positions[position] = dim % leaf.ndim
    return positions, batch_size([leaves[position].shape[0] for position in positions])


def _spread(name: str, dims: Any, structure: Structure, what: str) -> list[Any]:
    """Return the int or None that ``dims`` gives for each leaf."""
    spread = align(structure, dims, broadcast=True)
    if spread is None:
        raise ValueError(
            f"vmap: {name}={dims!r} does not fit the structure of the {what}, which is "
            f"{describe(structure)}."
        )
    if not all(dim is None or isinstance(dim, int) for dim in spread):
        raise ValueError(f"vmap: {name} may hold only ints and None, but it is {dims!r}.")
    return spread


def _output_dims(out_dims: Any, layout: Structure) -> list[Any]:
    if layout is None:
        if type(out_dims) is int:
            return [out_dims]
        if isinstance(out_dims, tuple) and len(out_dims) == 1 and not is_container(out_dims[0]):
            out_dims = out_dims[0]
    return _spread("out_dims", out_dims, layout, "results")


def _unwrap_outputs(level: BatchLevel, outputs: list[Any], dims: list[Any]) -> list[Any]:
    for position, (output, dim) in enumerate(zip(outputs, dims, strict=True)):
        if dim is None:
            if isinstance(output, Tensor) and level.owns(output):
                raise ValueError(
                    f"vmap: out_dims is None for result {position}, but that result depends on a "
                    "mapped argument. Give it a dimension."
                )
        elif isinstance(output, Tensor):
            outputs[position] = level.stacked(output)
        else:
            raise ValueError(
                f"vmap: result {position} is of type {type(output).__name__}, not a tensor. Give "
                "None for it in out_dims."
            )
    return outputs


def _run_with_same_draws(
    run: Callable[..., Any], pieces: Iterator[Any], rewind_own_streams: Callable[[], None]
) -> list[Any]:
    """Run each chunk with the generators where the first one found them."""
    tell_access(pyautograd.default_generator, "set_state")  # A recording cannot replay a rewind.
    draws, rewind_global_streams, results = Draws(), global_streams_rewind(), []
    with draws.recording():
        for piece in pieces:
            draws.rewind()
            rewind_global_streams()
            rewind_own_streams()
            results.append(run(*piece))
    return results


def _chunks(
    leaves: list[Any], positions: dict[int, int], chunk_size: int
) -> Iterator[tuple[list[Any], int]]:
    for pieces in zip(*[leaves[position].split(chunk_size) for position in positions], strict=True):
        chunk = dict(zip(positions, pieces, strict=True))
        yield [chunk.get(position, leaf) for position, leaf in enumerate(leaves)], len(pieces[0])
