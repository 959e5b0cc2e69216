"""`autograd.misc`: flattening, first-order optimisers and fixed points."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from pyautograd import _pytree
from pyautograd._C.api.ndarray import ndarray
from pyautograd.compat._hips.mirrors import Mirrored
from pyautograd.compat._hips.operators import make_vjp
from pyautograd.compat._hips.primitives import Primitive, defvjp
from pyautograd.compat._hips.spaces import metadata, vspace

_Function = Callable[..., Any]
_concatenate = Mirrored("numpy.concatenate", np.concatenate)


def _in_key_order(value: Any) -> list[Any]:
    if not _pytree.is_container(value):
        return [value]
    branches, keys, _ = _pytree.open_container(value)
    items = branches if keys is None else [value[key] for key in sorted(keys)]
    return [leaf for item in items for leaf in _in_key_order(item)]


def flatten(value: Any) -> tuple[Any, _Function]:
    """A nest of arrays as one vector, with dicts in the order of their keys, and the inverse."""
    leaves, structure = _pytree.flatten(value)
    order = _in_key_order(_pytree.unflatten(structure, range(len(leaves))))
    parts = [np.ravel(leaves[place]) for place in order]
    stops = np.cumsum([0, *(part.size for part in parts)]).tolist()
    slices = {place: slice(stops[i], stops[i + 1]) for i, place in enumerate(order)}
    described = list(map(metadata, leaves))

    def unflatten(vector: Any) -> Any:
        vector = vector.copy() if type(vector) is ndarray else np.array(vector)
        if vector.shape != (stops[-1],):
            raise ValueError(f"unflatten takes shape ({stops[-1]},), but got {vector.shape}.")
        pieces = []
        for place, (shape, _, _, is_complex) in enumerate(described):
            piece = vector[slices[place]].reshape(shape)
            pieces.append(piece.real if vector.dtype.kind == "c" and not is_complex else piece)
        return _pytree.unflatten(structure, pieces)

    return _concatenate(parts) if parts else np.zeros(0), unflatten


def flatten_func(func: _Function, example: Any) -> tuple[_Function, _Function, Any]:
    """`func` from vectors to vectors, the `unflatten` of its argument, and `example` flattened."""
    vector, unflatten = flatten(example)
    return lambda x, *args: flatten(func(unflatten(x), *args))[0], unflatten, vector


def unflatten_optimizer(optimize: _Function) -> _Function:
    """An optimiser of nests, from one of vectors."""

    @wraps(optimize)
    def on_nests(grad: _Function, x0: Any, callback: Any = None, *args: Any, **kwargs: Any) -> Any:
        flat_grad, unflatten, start = flatten_func(grad, x0)

        def report(x: Any, i: int, g: Any) -> None:
            callback(unflatten(x), i, unflatten(g))

        return unflatten(optimize(flat_grad, start, callback and report, *args, **kwargs))

    return on_nests


def _observed(grad: _Function, callback: Any, x: Any, i: int) -> Any:
    g = grad(x, i)
    if callback:
        callback(x, i, g)
    return g


@unflatten_optimizer
def sgd(
    grad: _Function,
    x: Any,
    callback: Any = None,
    num_iters: int = 200,
    step_size: float = 0.1,
    mass: float = 0.9,
) -> Any:
    """Gradient descent with momentum. It calls `grad(x, i)` and `callback(x, i, g)`."""
    mean = 0.0
    for i in range(num_iters):
        mean = mass * mean + (1 - mass) * _observed(grad, callback, x, i)
        x = x - step_size * mean
    return x


@unflatten_optimizer
def rmsprop(
    grad: _Function,
    x: Any,
    callback: Any = None,
    num_iters: int = 100,
    step_size: float = 0.1,
    gamma: float = 0.9,
    eps: float = 1e-8,
) -> Any:
    """RMSProp, called as `sgd` is."""
    square = 1.0
    for i in range(num_iters):
        g = _observed(grad, callback, x, i)
        square = gamma * square + (1 - gamma) * g**2
        x = x - step_size * g / (np.sqrt(square) + eps)
    return x


@unflatten_optimizer
def adam(
    grad: _Function,
    x: Any,
    callback: Any = None,
    num_iters: int = 100,
    step_size: float = 0.001,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
) -> Any:
    """Adam, called as `sgd` is."""
    mean = square = 0.0
    for steps in range(1, num_iters + 1):
        g = _observed(grad, callback, x, steps - 1)
        mean, square = b1 * mean + (1 - b1) * g, b2 * square + (1 - b2) * g**2
        x = x - step_size * (mean / (1 - b1**steps)) / (np.sqrt(square / (1 - b2**steps)) + eps)
    return x


@Primitive
def fixed_point(f: _Function, a: Any, x0: Any, distance: _Function, tol: float) -> Any:
    """Iterate `f(a)` from `x0` until a step is within `tol`. Only `a` has a derivative."""
    step, last = f(a), x0
    while distance(x := step(last), last) > tol:
        last = x
    return x


def _fixed_point_vjp(ans: Any, f: _Function, a: Any, x0: Any, distance: Any, tol: float) -> Any:
    def adjoint_step(parameters: tuple[Any, Any, Any]) -> _Function:
        a, x, g = parameters
        pull = make_vjp(f(a))(x)[0]
        return lambda w: vspace(x).add(g, pull(w))

    def vjp(g: Any) -> Any:
        adjoint = fixed_point(adjoint_step, (a, ans, g), vspace(ans).zeros(), distance, tol)
        return make_vjp(lambda a: f(a)(ans))(a)[0](adjoint)

    return vjp


defvjp(fixed_point, None, _fixed_point_vjp, None)
