"""Forward-mode transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.internals import counter_key
from pyautograd._C.dispatch.forward_ad import fitted_tangent
from pyautograd._C.dispatch.levels import DiffLevel
from pyautograd._pytree import Structure, unflatten
from pyautograd.func._arguments import ALL, BoundCall, describe_value, matching_tensors
from pyautograd.linalg._ties import warning_only_if_used


def jvp(
    func: Callable[..., Any],
    primals: Any,
    tangents: Any,
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Return ``func(*primals)`` and the product of its Jacobian with ``tangents``.

    Args:
        primals: The tuple of arguments, each a tensor or a nested container of tensors.
        tangents: The direction, laid out like ``primals``.
        strict: Whether an output that depends on no primal is an error. Otherwise its tangent is
            zeros.
        has_aux: Whether ``func`` returns ``(output, aux)``. ``aux`` comes back as a third item.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(
            f"jvp takes its primals in a tuple, as in jvp(f, (x,), (t,)), but got "
            f"{describe_value(primals)}."
        )
    call = BoundCall("jvp", func, primals, {}, ALL, refusal=RuntimeError)
    leaves = matching_tensors("jvp", "tangent", tangents, call.primals, call.structure)
    outputs, pushed, structure, aux = push(call, leaves, has_aux, strict)
    # Inside, tangents are never changed in place, so a rule may hand on the one that it was given.
    given = set(map(counter_key, leaves))
    pushed = [tangent.clone() if counter_key(tangent) in given else tangent for tangent in pushed]
    results = unflatten(structure, outputs), unflatten(structure, pushed)
    return (*results, aux) if has_aux else results


def push(
    call: BoundCall, tangents: Sequence[Tensor], has_aux: bool, strict: bool = False
) -> tuple[list[Tensor], list[Tensor], Structure, Any]:
    """Make the call in forward mode. Return the outputs, their tangents and structure, and aux."""
    if not call.primals:
        raise RuntimeError(f"{call.name} needs at least one tensor to differentiate by.")
    pairs = [(x, fitted_tangent(x, v)) for x, v in zip(call.primals, tangents, strict=True)]
    with warning_only_if_used() as found, DiffLevel(reverse=False) as level:
        duals = [level.wrap(primal, tangent=tangent) for primal, tangent in pairs]
        result, aux = call.run(level, duals, has_aux)
        leaves, structure = call.tensors_of(result, "output")
        found += [level.tangent(leaf) for leaf in leaves]
        outputs = [level.unwrap(leaf) for leaf in leaves]
    pushed = []
    for position, (output, tangent) in enumerate(zip(outputs, found, strict=True)):
        if tangent is None and strict:
            raise RuntimeError(
                f"{call.name}: output {position} is independent of the primals, which strict=True "
                "does not allow. With strict=False its tangent is zeros."
            )
        pushed.append(pyautograd.zeros_like(output) if tangent is None else tangent)
    return outputs, pushed, structure, aux
