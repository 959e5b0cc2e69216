"""Ufuncs on arrays, where the compiled path does not do: rare operands, keywords and methods."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyautograd import Tensor
from pyautograd._C.api.ndarray import UFUNCS, Ufunc, call_with_tensors, has_derivative, ndarray
from pyautograd._C.memory.foreign import check_operand, has_own_protocols
from pyautograd.numpy._creation import array, asarray, from_real, read_dtype
from pyautograd.numpy._dispatch import (
    FAILURES,
    PYTHON_NUMBERS,
    Function,
    after_failure,
    counterpart,
    is_foreign,
    needs_tensors,
    store,
)
from pyautograd.numpy._plain import as_result, call_on_values, leaves_of, read, refuse_conversion
from pyautograd.numpy._routines.conversion import NotCovered
from pyautograd.numpy._routines.ufunc_table import OPERATORS
from pyautograd.numpy._routines.ufuncs import ACCUMULATIONS, METHODS, REDUCTIONS, SIGNS_AT

_FLOAT64 = np.dtype(float)
# The operators of the ufuncs that have a loop for float64.
_ON_FLOATS = {
    ufunc: operator
    for name, operator in OPERATORS.items()
    if (ufunc := getattr(np, name, None))
    and any(loop.startswith("d" * ufunc.nin + "->") for loop in ufunc.types)
}


def _as_operand(value: Any) -> Any:
    if type(value) is ndarray or type(value) in PYTHON_NUMBERS:
        return value
    check_operand(value)
    return asarray(value)


def _on_values(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    """Let NumPy compute a result that has no derivative."""
    result = call_on_values(ufunc, operands, {})
    if any(map(has_derivative, operands)) and np.asarray(read(result)).dtype.kind != "b":
        refuse_conversion(f"numpy.{ufunc.__name__} with these operands")
    return result


def _on_tensors(ufunc: np.ufunc, method: str, operands: Sequence[Any], options: Any) -> Any:
    """Run a ufunc or one of its methods as operators, if they have NumPy's meaning here."""
    real = getattr(ufunc, method)
    dtypes = [x.dtype for x in operands if type(x) is ndarray]
    if options.get("dtype") is not None:
        options = options | {"dtype": read_dtype(options["dtype"])}
        dtypes.append(options["dtype"])
    is_exact = not any(dtype.kind in "fc" for dtype in dtypes)
    if any(isinstance(x, np.ndarray) for x in operands) or (
        (ufunc is np.reciprocal and is_exact or any(dtype.kind == "u" for dtype in dtypes))
        and not needs_tensors(operands, options)
    ):
        error: Exception = NotCovered("these operands")
    else:
        try:
            return call_with_tensors(METHODS[method], (ufunc, *operands), options)
        except FAILURES as failure:
            error = failure
    name = f"The ufunc {ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
    return after_failure(error, real, name, operands, options)


def call_ufunc(ours: Ufunc, inputs: tuple[Any, ...]) -> Any:
    """A call without keywords that the compiled path could not take as it was."""
    operator = _ON_FLOATS.get(ours.ufunc)
    first, last = inputs[0], inputs[-1]
    if operator and type(first) is type(last) is ndarray and first.dtype is last.dtype is _FLOAT64:
        try:
            return call_with_tensors(operator, inputs)
        except FAILURES:
            pass  # The general path raises NumPy's exception.
    if type(first) in PYTHON_NUMBERS and type(last) in PYTHON_NUMBERS:
        return as_result(ours.ufunc(*inputs))
    if any(map(is_foreign, inputs)) and not any(
        isinstance(x, (ndarray, Tensor)) for x in leaves_of(inputs)
    ):
        return ours.ufunc(*inputs)  # a pandas column keeps its type
    operands = [_as_operand(value) for value in inputs]
    if any(isinstance(x, np.ndarray) for x in operands):
        return _on_values(ours.ufunc, operands)
    if any(type(x) is ndarray and x.dtype.kind in "fc" for x in operands):
        operands = [float(x) if type(x) is int and x.bit_length() > 63 else x for x in operands]
    if any(new is not old for new, old in zip(operands, inputs, strict=True)):
        return ours(*operands)
    return _on_tensors(ours.ufunc, "__call__", operands, {})


def call_with_keywords(ufunc: np.ufunc, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Any call of a ufunc."""
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(
            f"{ufunc.__name__}() takes from {ufunc.nin} to {ufunc.nargs} positional arguments but "
            f"{len(args)} were given"
        )
    inputs, options = args[: ufunc.nin], dict(kwargs)
    out = options.pop("out", None)
    if len(args) > ufunc.nin:
        if out is not None:
            raise TypeError("cannot specify 'out' as both a positional and keyword argument")
        out = (*args[ufunc.nin :], *[None] * (ufunc.nargs - len(args)))
    outs = out if isinstance(out, tuple) else (out,) * ufunc.nout
    if out is Ellipsis:
        return asarray(call_with_keywords(ufunc, inputs, options))
    if any(map(is_foreign, (*inputs, *outs))) and not needs_tensors((args, outs), options):
        return call_on_values(ufunc, inputs, options | {"out": outs})
    if not options and ufunc in UFUNCS:
        found = UFUNCS[ufunc](*inputs)
    else:
        found = _on_tensors(ufunc, "__call__", list(map(_as_operand, inputs)), options)
    results = []
    for result, target in zip(found if ufunc.nout > 1 else [found], outs, strict=True):
        if target is not None:
            if options.get("where", True) is not True:
                result = counterpart(np.where)(options["where"], result, target)
            result = store(target, result, options.get("casting", "same_kind"))
        results.append(result)
    return tuple(results) if ufunc.nout > 1 else results[0]


def _running(ufunc: np.ufunc, a: ndarray, axis: int, dtype: Any, *first: Any) -> list[Any]:
    """Each partial result of a fold that has no operator of its own."""
    partials: list[Any] = []
    for item in (*first, *counterpart(np.moveaxis)(asarray(a, dtype), axis, 0)):
        partials.append(call_with_keywords(ufunc, (partials[-1], item), {}) if partials else item)
    return partials


def _finish(result: Any, out: Any) -> Any:
    out = out[0] if isinstance(out, tuple) else out
    return result if out is None else store(out, result, "unsafe")


def _reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = np._NoValue,
    where: Any = True,
) -> Any:
    a = asarray(_as_operand(array))
    first = [] if initial is np._NoValue or initial is None else [initial]
    by_steps = where is True and not isinstance(axis, tuple) and a.ndim and a.size
    if ufunc in REDUCTIONS or not (by_steps and needs_tensors((a, first), {})):
        options = {"axis": axis, "dtype": dtype, "keepdims": keepdims, "where": where}
        options |= {"initial": first[0]} if first else {}
        return _finish(_on_tensors(ufunc, "reduce", [a], options), out)
    rows = a.ravel() if axis is None else a
    result = _running(ufunc, rows, axis or 0, dtype, *first)[-1].copy()
    if keepdims:
        result = counterpart(np.expand_dims)(result, tuple(range(a.ndim)) if axis is None else axis)
    return _finish(result, out)


def _accumulate(ufunc: np.ufunc, a: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
    a = asarray(_as_operand(a))
    if ufunc in ACCUMULATIONS or not (a.ndim and a.size and needs_tensors(a, {})):
        return _finish(_on_tensors(ufunc, "accumulate", [a], {"axis": axis, "dtype": dtype}), out)
    return _finish(counterpart(np.stack)(_running(ufunc, a, axis, dtype), axis), out)


def _reduceat(
    ufunc: np.ufunc, a: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Any:
    a = asarray(_as_operand(a))
    if not needs_tensors(a, {}):
        return _finish(call_on_values(ufunc.reduceat, (a, indices, axis, dtype), {}), out)
    rows = counterpart(np.moveaxis)(a, axis, 0)
    starts = np.asarray(read(indices)).tolist()
    if not all(0 <= start < len(rows) for start in starts):
        raise IndexError(f"an index of {ufunc.__name__}.reduceat is outside [0, {len(rows)})")
    parts = [
        _reduce(ufunc, rows[start : max(stop, start + 1)], 0, dtype)
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False)
    ]
    result = counterpart(np.moveaxis)(array(parts) if parts else rows[:0].copy(), 0, axis)
    return _finish(result, out)


def _outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    a, b = asarray(_as_operand(a)), asarray(_as_operand(b))
    return call_with_keywords(ufunc, (a.reshape(a.shape + (1,) * b.ndim), b), options)


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    others = [] if b is None else [b]
    if isinstance(a, Tensor):
        a = asarray(a)
    if type(a) is not ndarray:
        if needs_tensors(others, {}):
            refuse_conversion(f"{ufunc.__name__}.at on a real ndarray")
        call_on_values(ufunc.at, (a, indices, *others), {})
        return
    if not a.ndim:
        return _at(ufunc, a[None], (0, *(indices if isinstance(indices, tuple) else [indices])), b)
    # The coordinates of the elements that are picked, at a cost in proportion to their number.
    key = call_on_values(lambda key: _coordinates(a.shape, key), (indices,), {})
    positions = np.ravel_multi_index([read(each) for each in key], a.shape)
    terms = [counterpart(np.broadcast_to)(x, positions.shape).ravel() for x in others]
    places, slots = np.unique(positions.ravel(), return_inverse=True)
    picked = np.unravel_index(places, a.shape)
    values = a[picked]
    is_exact = a.dtype.kind == "i" and all(term.dtype.kind in "bi" for term in terms)
    if ufunc in SIGNS_AT and (a.dtype.kind in "fc" or is_exact):
        call_with_tensors(METHODS["at"], (ufunc, values, from_real(slots), *terms))
    elif not needs_tensors((values, terms), {}):
        given = others if type(b) in PYTHON_NUMBERS else terms  # a number promotes weakly
        call_on_values(ufunc.at, (values, slots, *given), {}, writes=True)
    else:
        waiting = np.arange(len(slots))
        while len(waiting):  # Each round applies the next term of every element.
            targets, first = np.unique(slots[waiting], return_index=True)
            operands = [values[targets], *(x[waiting[first]] for x in terms)]
            values[targets] = call_with_keywords(ufunc, operands, {})
            waiting = np.delete(waiting, first)
    a[picked] = values


def _coordinates(shape: tuple[int, ...], key: Any) -> list[np.ndarray]:
    return [np.broadcast_to(grid, shape)[key] for grid in np.indices(shape, sparse=True)]


_METHODS: dict[str, Function] = {
    "__call__": lambda ufunc, *args, **kwargs: call_with_keywords(ufunc, args, kwargs),
    "reduce": _reduce,
    "accumulate": _accumulate,
    "reduceat": _reduceat,
    "outer": _outer,
    "at": _at,
}


def array_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    foreign: list[type] = [type(x) for x in (*inputs, *kwargs.get("out", ())) if is_foreign(x)]
    if any(map(has_own_protocols, foreign)):
        return NotImplemented
    return _METHODS[method](ufunc, *inputs, **kwargs)


def ufunc_member(ufunc: np.ufunc, name: str) -> Any:
    return functools.partial(_METHODS[name], ufunc) if name in _METHODS else getattr(ufunc, name)
