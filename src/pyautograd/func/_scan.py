"""`scan`: a loop with a carry."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.ndarray import array_of
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Handle, open_handles
from pyautograd._C.program.access import describe as describe_tensor
from pyautograd._pytree import Structure, describe, flatten, map_leaves, unflatten

_NUMBERS = (int, float, complex, np.number, np.bool_)
_TRACKED = (Tensor, Handle)
_Advance = Callable[[Any, Sequence[Any]], tuple[Any, Any]]

_FEWEST_ROLLED = 8  # steps; `compile` unrolls fewer
_MOST_PEELED = 4  # steps that may run until one has left the carry's shapes and dtypes alone


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
) -> tuple[Any, Any]:
    """Run ``carry, y = step(carry, x)`` for each ``x`` along the first dimension of ``xs``.

    Returns the last carry and the stacked ``y``s, or None if ``y`` is. The carry, ``xs`` and ``y``
    may be nested containers. Without ``xs``, ``x`` is None and ``length`` counts the steps.

    The carry starts as a copy of ``init``. Numbers and ndarrays in ``init`` and ``xs`` become
    tensors if there is a tensor beside them, and otherwise arrays of ``pyautograd.numpy``.

    ``compile`` records ``step`` once, whatever the length, so keep what varies in the carry.
    """
    if not callable(step):
        raise TypeError(f"scan takes a function, but got {type(step).__name__}.")
    given = flatten((init, xs))[0]
    length = _length(flatten(xs)[0], length)
    carry = map_leaves(lambda leaf: _copy(_tracked(leaf, given)), init)
    sequences, structure = flatten(map_leaves(lambda leaf: _sequence(leaf, given), xs))

    def advance(carry: Any, items: Sequence[Any]) -> tuple[Any, Any]:
        return checked(step(carry, unflatten(structure, items)))

    def checked(result: Any) -> tuple[Any, Any]:
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(
                "scan: step must return a pair (carry, y); return (carry, None) if there is no y."
            )
        # A later step may write to the memory of y.
        return result[0], map_leaves(lambda leaf: _copy(_tracked(leaf, given)), result[1])

    if length == 0:  # a step on zeros tells the shapes of the empty stacks
        zeros = [
            _apply(lambda x: x.new_zeros((1, *x.shape[1:])), sequence) for sequence in sequences
        ]
        y = advance(map_leaves(_copy, carry), _items(zeros, 0))[1]
        return carry, map_leaves(lambda leaf: _apply(lambda x: x[None][:0], leaf), y)

    ys = []
    may_roll = bool(thread_state().observers)
    for index in range(length):
        left = length - index - 1
        if not (may_roll and index < _MOST_PEELED and left >= _FEWEST_ROLLED):
            carry, y = advance(carry, _items(sequences, index))
            ys.append(y)
            continue
        before = unflatten(*reversed(flatten(carry)))  # the step may change the containers
        form = _form(before)
        result, may_roll = _watched(step, carry, unflatten(structure, _items(sequences, index)))
        carry, y = checked(result)
        ys.append(y)
        if not may_roll or _form(carry) != form:
            continue  # given another form, the next step may take another path through its Python
        rest = [_apply(lambda x: x[-left:], sequence) for sequence in sequences]  # noqa: B023
        if rolled := _rolled(advance, carry, rest, left):
            return rolled[0], _joined(pyautograd.cat, [_joined(pyautograd.stack, ys), rolled[1]])
        may_roll = False
    return carry, _joined(pyautograd.stack, ys)


def _watched(step: Callable[..., Any], carry: Any, x: Any) -> tuple[Any, bool]:
    """The result of a step, and whether a recording may stand for the steps after it."""
    from pyautograd._compiler.state.monitor import changes_state
    from pyautograd.func._rolled import rolling_recorder

    if rolling_recorder() is None:
        return step(carry, x), False
    objects = [leaf for leaf in flatten(carry)[0] if not isinstance(leaf, _TRACKED)]
    result, changed = changes_state(step, (carry, x), tuple(objects))
    return result, not changed


def _form(tree: Any) -> Any:
    """Equal for two trees that differ only in the values of their tensors and arrays."""
    leaves, structure = flatten(tree)
    return structure, [
        (type(leaf), getattr(leaf, "_is_scalar", False), *describe_tensor(open_handles(leaf))[:2])
        if isinstance(leaf, _TRACKED)
        else id(leaf)
        for leaf in leaves
    ]


def _tensors(tree: Any) -> list[Tensor]:
    return [open_handles(leaf) for leaf in flatten(tree)[0] if isinstance(leaf, _TRACKED)]


def _refilled(tree: Any, tensors: Iterable[Tensor]) -> Any:
    """Undo `_tensors`, with other tensors."""
    supply = iter(tensors)
    return map_leaves(lambda leaf: _apply(lambda _: next(supply), leaf), tree)


def _rolled(advance: _Advance, carry: Any, sequences: list[Any], length: int) -> Any:
    """The last carry and the stacked ys, by one operator. None if the steps may not be alike."""
    from pyautograd.func._rolled import trace

    items = _items(sequences, 0)
    carries, stacks = _tensors(carry), _tensors(sequences)
    seen = []

    def step(*tensors: Tensor) -> list[Tensor]:
        after, y = advance(*_refilled((carry, items), tensors))
        if _form(after) != _form(carry):
            raise TypeError("the carry changes its form")
        seen.append(y)
        return _tensors((after, y))

    try:
        body, constants = trace(step, _tensors((carry, items)), len(carries), len(stacks))
    except Exception:  # The plain loop raises it again, if it is an error of the step's own.
        return None
    operands = carries + stacks + constants
    return _refilled((carry, seen[0]), body.scan(operands, length)) if operands else None


def _length(sequences: list[Any], length: int | None) -> int:
    lengths = set() if length is None else {operator.index(length)}
    for sequence in sequences:
        if isinstance(sequence, (*_TRACKED, np.ndarray)) and open_handles(sequence).ndim:
            lengths.add(open_handles(sequence).shape[0])
        elif sequence is not None:
            raise TypeError(
                "scan: xs must hold tensors or arrays with at least one dimension, but has a "
                f"{type(sequence).__name__} with none. A list counts as a container; stack it."
            )
    if len(lengths) != 1 or min(lengths) < 0:
        raise ValueError(
            "scan needs one number of steps, 0 or more, from length or the first dimension of "
            f"everything in xs, but got {sorted(lengths) or 'none'}."
        )
    return lengths.pop()


def _tracked(leaf: Any, beside: list[Any]) -> Any:
    """A number or an ndarray, in the dialect and the precision of the values `beside` it."""
    if not isinstance(leaf, (*_NUMBERS, np.ndarray)):
        return leaf
    if isinstance(leaf, np.ndarray):
        tensor = pyautograd.as_tensor(leaf)
    else:
        tensor = pyautograd.tensor(leaf, dtype=_dtype_of(leaf, beside))
    if any(isinstance(each, Tensor) for each in beside):
        return tensor
    return array_of(tensor, not isinstance(leaf, np.ndarray))


def _sequence(leaf: Any, beside: list[Any]) -> Any:
    """An ndarray is copied, since NumPy could change it unseen before the backward reads it."""
    return _copy(_tracked(leaf, beside)) if isinstance(leaf, np.ndarray) else leaf


def _dtype_of(number: Any, beside: list[Any]) -> pyautograd.dtype | None:
    if type(number) is not float:
        return pyautograd.complex128 if type(number) is complex else None
    dtypes = {open_handles(each).dtype for each in beside if isinstance(each, _TRACKED)}
    is_single = pyautograd.float32 in dtypes and pyautograd.float64 not in dtypes
    return pyautograd.float32 if is_single else pyautograd.float64


def _apply(function: Callable[[Tensor], Tensor], leaf: Any) -> Any:
    """A function of a tensor, in the dialect of `leaf`. Any other leaf is left as it is."""
    if isinstance(leaf, Handle):
        tensor = function(open_handles(leaf))
        return array_of(tensor, leaf._is_scalar and tensor.ndim == 0)
    return function(leaf) if isinstance(leaf, Tensor) else leaf


def _copy(leaf: Any) -> Any:
    return _apply(Tensor.clone, leaf)


def _items(sequences: list[Any], index: int) -> list[Any]:
    return [None if sequence is None else sequence[index] for sequence in sequences]


def _joined(join: Callable[[list[Tensor]], Tensor], trees: list[Any]) -> Any:
    """One tree, each of whose leaves joins those that `trees` have in its place."""
    structure: Structure = flatten(trees[0])[1]
    rows = []
    for leaves, other in map(flatten, trees):
        if other != structure:
            raise ValueError(
                f"scan: every y must have one structure, but got {describe(structure)} and "
                f"{describe(other)}."
            )
        rows.append(leaves)
    joined: list[Any] = []
    for column in zip(*rows, strict=True):
        if all(leaf is None for leaf in column):
            joined.append(None)
        elif all(isinstance(leaf, _TRACKED) for leaf in column):
            tensor = join(list(map(open_handles, column)))
            is_array = all(isinstance(leaf, Handle) for leaf in column)
            joined.append(array_of(tensor, False) if is_array else tensor)
        else:
            kinds = sorted({type(leaf).__name__ for leaf in column})
            raise TypeError(f"scan cannot stack a y of {' and '.join(kinds)}; return tensors.")
    return unflatten(structure, joined)
