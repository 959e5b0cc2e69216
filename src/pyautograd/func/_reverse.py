"""Reverse-mode transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyautograd
from pyautograd import Tensor
from pyautograd._C.dispatch.levels import DiffLevel
from pyautograd._pytree import unflatten
from pyautograd._transforms.arguments import is_differentiable, standing_for
from pyautograd.func._arguments import ALL, ArgNums, BoundCall, describe_value, matching_tensors


def grad(
    func: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that computes the gradient of ``func``, whose result is a 0-d tensor.

    Args:
        argnums: The positional argument to differentiate by, or a tuple of them for a tuple of
            gradients. An argument may be a nested container of tensors; its gradient is one too.
        has_aux: Whether ``func`` returns ``(output, aux)``. The result is then ``(gradient, aux)``.
    """

    def gradient(*args: Any, **kwargs: Any) -> Any:
        gradients, _, aux = _differentiate(BoundCall("grad", func, args, kwargs, argnums), has_aux)
        return (gradients, aux) if has_aux else gradients

    return standing_for(func, gradient)


def grad_and_value(
    func: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like ``grad``, but the result is ``(gradient, output)`` or ``(gradient, (output, aux))``."""

    def gradient_and_value(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = BoundCall("grad_and_value", func, args, kwargs, argnums)
        gradients, value, aux = _differentiate(call, has_aux)
        return gradients, ((value, aux) if has_aux else value)

    return standing_for(func, gradient_and_value)


def _differentiate(call: BoundCall, has_aux: bool) -> tuple[Any, Tensor, Any]:
    recording = LevelGraph(call, has_aux)
    value = recording.outputs[0]
    if recording.structure is not None or value.ndim:
        raise RuntimeError(
            f"{call.name} needs a function that returns a scalar (0-d) tensor, but it returned "
            f"{describe_value(recording.result())}. Sum it, or use vjp or jacrev."
        )
    gradients = recording.pull([None], retain_graph=None)
    return unflatten(call.structure, gradients), value, recording.aux


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return ``func(*primals)`` and a function that multiplies by its Jacobian from the left.

    That function takes cotangents laid out like the result, and returns a tuple with a gradient for
    each primal. It can be called many times, unless it is given ``retain_graph=False``. Its results
    have history when grad mode is on, unless ``create_graph`` says otherwise.

    With ``has_aux``, ``func`` returns ``(output, aux)`` and ``aux`` comes back as a third item.
    """
    call = BoundCall("vjp", func, primals, {}, ALL)
    recording = LevelGraph(call, has_aux)
    recording.require_differentiable_outputs()

    def pullback(
        cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> tuple[Any, ...]:
        leaves = matching_tensors(
            "vjp", "cotangent", cotangents, recording.outputs, recording.structure
        )
        return unflatten(call.structure, recording.pull(leaves, retain_graph, create_graph))

    result = recording.result()
    return (result, pullback, recording.aux) if has_aux else (result, pullback)


class LevelGraph:
    """The graph of one call, recorded at a level of its own.

    Backward runs after the level has closed, so only the levels below record it. A gradient that
    nothing differentiates again therefore builds no graph.
    """

    __slots__ = ("_ends", "_sources", "aux", "call", "outputs", "structure")

    def __init__(self, call: BoundCall, has_aux: bool) -> None:
        self.call = call
        with DiffLevel() as level:
            self._sources = [level.wrap(primal, requires_grad=True) for primal in call.primals]
            result, self.aux = call.run(level, self._sources, has_aux)
            outputs, self.structure = call.tensors_of(result, "output")
            self._ends = {i: y for i, y in enumerate(outputs) if level.owns(y) and y.requires_grad}
            self.outputs = [level.unwrap(output) for output in outputs]

    def result(self) -> Any:
        return unflatten(self.structure, self.outputs)

    def require_differentiable_outputs(self) -> None:
        for position, output in enumerate(self.outputs):
            if not is_differentiable(output):
                raise RuntimeError(
                    f"{self.call.name}: output {position} has dtype {output.dtype}, which has no "
                    "derivative. Return it as aux, with has_aux=True."
                )

    def pull(
        self,
        cotangents: Sequence[Tensor | None],
        retain_graph: bool | None = True,
        create_graph: bool | None = None,
    ) -> list[Tensor]:
        """Return the gradient of each primal, given that of each output."""
        primals = self.call.primals
        found: Sequence[Tensor | None] = [None] * len(primals)
        if self._ends and primals:
            found = pyautograd.autograd.grad(
                list(self._ends.values()),
                self._sources,
                [cotangents[position] for position in self._ends],
                retain_graph=retain_graph,
                create_graph=pyautograd.is_grad_enabled() if create_graph is None else create_graph,
                allow_unused=True,
            )
        return [
            pyautograd.zeros_like(primal) if gradient is None else gradient
            for primal, gradient in zip(primals, found, strict=True)
        ]
