"""Arrays of `pyautograd.numpy` as the arguments of transforms. See Note [Two dialects]."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from pyautograd._C.api.internals import counter_key, is_builtin_container, map_builtin_leaves
from pyautograd._C.graph.tensor import Handle, Tensor, has_handles, open_handles
from pyautograd._pytree import flatten, map_branches, unflatten


def _array_of(tensor: Tensor, scalar: bool) -> Any:
    from pyautograd._C.api.ndarray import array_of  # loaded already, if there are arrays

    return array_of(tensor, scalar)


def for_tensors(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:
    """The same call with tensors for arguments. `function` still gets arrays where they were."""
    leaves, structure = flatten((args, kwargs))

    def on_tensors(*inner_args: Any, **inner_kwargs: Any) -> Any:
        inner = flatten((inner_args, inner_kwargs))[0]
        for position, leaf in enumerate(leaves):
            if isinstance(leaf, Handle):
                tensor = inner[position]
                # The graph cannot rewrite a leaf's history, and NumPy code writes to arguments.
                if tensor.requires_grad and tensor.is_leaf:
                    tensor = tensor.clone()
                inner[position] = _array_of(tensor, leaf._is_scalar)
        array_args, array_kwargs = unflatten(structure, inner)
        return open_handles(function(*array_args, **array_kwargs))

    return on_tensors, open_handles(args), open_handles(kwargs)


def on_copies(function: Callable[..., Any], inputs: Any) -> tuple[Callable[..., Any], Any]:
    """For tools that call `function(*inputs)` many times: the same function and inputs in tensors.

    Where an input was an array, `function` gets a fresh copy as an array, which it may overwrite.
    """
    given = tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)

    def on_tensors(*args: Any) -> Any:
        return open_handles(function(*map(_copy_like, args, given)))

    return on_tensors, open_handles(inputs)


def _copy_like(value: Any, model: Any) -> Any:
    if isinstance(model, Handle):
        return _array_of(value.clone(), model._is_scalar)
    if not has_handles(model):
        return value
    leaves, structure = flatten(value)
    return unflatten(structure, map(_copy_like, leaves, flatten(model)[0]))


def call_repeatably(
    run: Callable[..., Any], function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """`run(f, *tensors)`, where `f` repeats `function(*args, **kwargs)` whatever is overwritten."""
    leaves, structure = flatten((args, kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, (Handle, Tensor))]
    scalars = {i: leaves[i]._is_scalar for i in places if isinstance(leaves[i], Handle)}
    tensors = [open_handles(leaves[i]).clone() if i in scalars else leaves[i] for i in places]
    others = [None if i in places else leaf for i, leaf in enumerate(leaves)]
    result_structure = None

    def on_tensors(*inner: Tensor) -> tuple[Any, ...]:
        nonlocal result_structure
        given, copies = list(others), []
        for place, tensor in zip(places, inner, strict=True):
            if place in scalars:
                copies.append(tensor.clone())
            given[place] = _array_of(copies[-1], scalars[place]) if place in scalars else tensor
        array_args, array_kwargs = unflatten(structure, given)
        results, result_structure = flatten(marked(function(*array_args, **array_kwargs)))
        if any(copy._version for copy in copies):
            raise RuntimeError(
                "A checkpointed function runs twice, so it must not write into an array that it "
                "was given. Write into a copy, and return that."
            )
        return tuple(results)

    results = run(on_tensors, *tensors)
    return unmarked(unflatten(result_structure, map(_writable, results)))


def _writable(result: Any) -> Any:
    return result.clone() if isinstance(result, Tensor) and result.requires_grad else result


class _Array(NamedTuple):
    tensor: Tensor


class _Scalar(NamedTuple):
    tensor: Tensor


def _mark(leaf: Any) -> Any:
    if not isinstance(leaf, Handle):
        return leaf
    return (_Scalar if leaf._is_scalar else _Array)(open_handles(leaf))


def marked(tree: Any) -> Any:
    """`tree` with each array as a container of its tensor, so that its structure says which."""
    return map_builtin_leaves(_mark, tree)


def unmarked(tree: Any) -> Any:
    """Undo `marked`."""
    if isinstance(tree, (_Array, _Scalar)):
        return _array_of(tree.tensor, type(tree) is _Scalar)
    return map_branches(unmarked, tree) if is_builtin_container(tree) else tree


def on_marked(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, taking and returning marked trees."""

    @wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return marked(function(*unmarked(args), **unmarked(kwargs)))

    return call


def call_marked(compiled: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call what `on_marked` made, once it is compiled, as the original would be called."""
    args, kwargs = marked((args, kwargs))
    given = {counter_key(x) for x in flatten((args, kwargs))[0] if isinstance(x, Tensor)}

    def writable(leaf: Any) -> Any:
        """A compiled backward may read a result's memory, which the caller is free to overwrite."""
        is_fresh = isinstance(leaf, Tensor) and counter_key(leaf) not in given
        return leaf.clone() if is_fresh and leaf.requires_grad and leaf.ndim else leaf

    return unmarked(map_builtin_leaves(writable, compiled(*args, **kwargs)))
