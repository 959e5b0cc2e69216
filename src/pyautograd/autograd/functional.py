"""Jacobians, Hessians and their products with vectors, computed with ``autograd.grad``.

These take a function of tensors, and a tensor or a tuple of tensors to call it with. Unlike the
transforms in ``pyautograd.func`` they work with every ``Function`` that has a ``backward``.

They share two options. With ``create_graph`` the results can be differentiated again; without it
they have no history. With ``strict``, an output that does not depend on an input is an error
instead of a derivative of zeros, and so is, with ``create_graph``, a derivative that is constant.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyautograd
from pyautograd import Tensor
from pyautograd._C.graph.tensor import open_handles
from pyautograd._handles import on_copies
from pyautograd._transforms.batched_seeds import cut_blocks, map_rows, unit_rows
from pyautograd.autograd import grad
from pyautograd.autograd._batched_tangents import push_rows

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Tensors = Tensor | tuple[Tensor, ...]
_Blocks = list[list[Tensor]]


def vjp(
    func: Callable[..., Tensors],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return ``func(*inputs)`` and the product of ``v`` with its Jacobian.

    ``v`` is shaped like the outputs, and may be left out for a single one-element output.
    """
    with pyautograd.enable_grad():
        call = _Evaluation("vjp", func, inputs, create_graph, strict)
        vectors = call.vectors(v, call.outputs, "output")
        products = call.pull(call.outputs, "output", vectors)
    return call.like_outputs(call.outputs), call.like_inputs(products)


def jvp(
    func: Callable[..., Tensors],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return ``func(*inputs)`` and the product of its Jacobian with ``v``.

    ``v`` is shaped like the inputs, and may be left out for a single one-element input. This
    differentiates the backward pass, so it needs no ``jvp`` rules; ``func.jvp`` is faster.
    """
    with pyautograd.enable_grad():
        call = _Evaluation("jvp", func, inputs, create_graph, strict)
        products = call.push(call.outputs, "output", call.vectors(v, call.inputs, "input"))
    return call.like_outputs(call.outputs), call.like_outputs(products)


def vhp(
    func: Callable[..., Tensor],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return the one-element ``func(*inputs)`` and the product of ``v`` with its Hessian."""
    return _hessian_product(_Evaluation.pull, "vhp", func, inputs, v, create_graph, strict)


def hvp(
    func: Callable[..., Tensor],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return the one-element ``func(*inputs)`` and the product of its Hessian with ``v``.

    For a twice continuously differentiable function, ``vhp`` gives the same with less work.
    """
    return _hessian_product(_Evaluation.push, "hvp", func, inputs, v, create_graph, strict)


def _hessian_product(
    multiply: Callable[..., list[Tensor]],
    name: str,
    func: Callable[..., Tensor],
    inputs: Tensors,
    v: Tensors | None,
    create_graph: bool,
    strict: bool,
) -> tuple[Any, Any]:
    with pyautograd.enable_grad():
        call = _Evaluation(name, func, inputs, create_graph, strict)
        vectors = call.vectors(v, call.inputs, "input")
        products = multiply(call, call.gradient(), _GRADIENT, vectors)
    return call.like_outputs(call.outputs), call.like_inputs(products)


def jacobian(
    func: Callable[..., Tensors],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """Return the Jacobian of ``func`` at ``inputs``.

    ``result[i][j]`` has the shape of output ``i`` followed by that of input ``j``. Where the
    outputs or the inputs are a bare tensor, that index is left out.

    Args:
        vectorize: Compute all rows in one pass with ``vmap`` instead of one pass for each.
        strategy: ``"reverse-mode"``, or with ``vectorize`` also ``"forward-mode"``, which is the
            faster when there are more outputs than inputs.
    """
    forward = _is_forward(strategy, vectorize, strict)
    with pyautograd.enable_grad():
        call = _Evaluation("jacobian", func, inputs, create_graph, strict, run=not forward)
        blocks = call.columns(call.run) if forward else call.rows(call.outputs, "output", vectorize)
    rows = tuple(call.like_inputs(row) for row in blocks)
    return rows if call.outputs_are_tuple else rows[0]


def hessian(
    func: Callable[..., Tensor],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """Return the Hessian of ``func``, which must return one element, at ``inputs``.

    ``result[i][j]`` has the shape of input ``i`` followed by that of input ``j``; for a bare
    tensor the result is bare. It is the ``jacobian`` of the gradient, with the same options.
    """

    def gradient(*duals: Tensor) -> list[Tensor]:
        sources = tuple(dual.requires_grad_() for dual in duals)
        return _Evaluation("hessian", call.func, sources, True, False).gradient()

    forward = _is_forward(outer_jacobian_strategy, vectorize, strict)
    with pyautograd.enable_grad():
        call = _Evaluation("hessian", func, inputs, create_graph, strict, run=not forward)
        if forward:
            blocks = call.columns(gradient)
        else:
            blocks = call.rows(call.gradient(), _GRADIENT, vectorize)
    rows = tuple(call.like_inputs(row) for row in blocks)
    return rows if call.inputs_are_tuple else rows[0]


_GRADIENT = "the gradient of input"


def _is_forward(strategy: str, vectorize: bool, strict: bool) -> bool:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise AssertionError(f"The strategy is 'reverse-mode' or 'forward-mode', not {strategy!r}.")
    if strategy == "forward-mode" and not vectorize:
        raise NotImplementedError("The 'forward-mode' strategy needs vectorize=True.")
    if vectorize and strict:
        raise RuntimeError("strict=True looks at one row at a time, so it needs vectorize=False.")
    return strategy == "forward-mode"


class _Evaluation:
    """One call of the user's function, and the derivatives that can be taken of it."""

    def __init__(
        self,
        name: str,
        func: Callable[..., Tensors],
        inputs: Tensors,
        create_graph: bool,
        strict: bool,
        run: bool = True,
    ) -> None:
        self.name = name
        self.func, inputs = on_copies(func, inputs)
        self.create_graph = create_graph
        self.strict = strict
        self.inputs_are_tuple = isinstance(inputs, tuple)
        # New tensors, so that a tensor passed twice, or also closed over, has a partial derivative
        # for each place.
        # A view also keeps the tangents, and the histories in transforms, that `detach` drops.
        self.inputs = [
            (x.view_as(x) if create_graph else x.detach()).requires_grad_()
            for x in self._as_list(inputs, "inputs")
        ]
        if run:
            self.run(*self.inputs)

    def run(self, *inputs: Tensor) -> list[Tensor]:
        result = self.func(*inputs)
        self.outputs_are_tuple = isinstance(result, tuple)
        self.outputs = self._as_list(result, "result of func")
        return self.outputs

    def _as_list(self, value: Any, what: str) -> list[Tensor]:
        items = list(value) if isinstance(value, tuple) else [value]
        for position, item in enumerate(items):
            if not isinstance(item, Tensor):
                found = f"item {position} is" if isinstance(value, tuple) else "it is"
                raise TypeError(
                    f"{self.name}: the {what} must be a tensor or a tuple of tensors, but {found} "
                    f"of type {type(item).__name__}."
                )
        return items

    def like_inputs(self, tensors: Sequence[Tensor]) -> Tensors:
        return self._pack(tensors, self.inputs_are_tuple)

    def like_outputs(self, tensors: Sequence[Tensor]) -> Tensors:
        return self._pack(tensors, self.outputs_are_tuple)

    def _pack(self, tensors: Sequence[Tensor], as_tuple: bool) -> Tensors:
        results = tuple(tensor if self.create_graph else tensor.detach() for tensor in tensors)
        return results if as_tuple else results[0]

    def vectors(self, v: Tensors | None, partners: list[Tensor], role: str) -> list[Tensor]:
        """Check ``v`` against the inputs or outputs that it goes with."""
        if v is None:
            if len(partners) != 1 or partners[0].numel() != 1:
                raise RuntimeError(
                    f"{self.name}: v can be left out only for a single {role} with one element."
                )
            return [pyautograd.ones_like(partners[0])]
        vectors = self._as_list(open_handles(v), "vector v")
        if len(vectors) != len(partners):
            raise RuntimeError(
                f"{self.name}: v needs one tensor per {role}, so {len(partners)}, but it has "
                f"{len(vectors)}."
            )
        for position, (vector, partner) in enumerate(zip(vectors, partners, strict=True)):
            if vector.shape != partner.shape:
                raise RuntimeError(
                    f"{self.name}: {role} {position} has shape {tuple(partner.shape)}, but its "
                    f"tensor in v has shape {tuple(vector.shape)}."
                )
        return vectors

    def gradient(self) -> list[Tensor]:
        """Return the gradient of the function's one element, with history."""
        if self.outputs_are_tuple or self.outputs[0].numel() != 1:
            got = "a tuple" if self.outputs_are_tuple else f"shape {tuple(self.outputs[0].shape)}"
            raise RuntimeError(
                f"{self.name}: func must return one tensor with one element, but returned {got}."
            )
        self._require_history(self.outputs, "output")
        found = _backward(self.outputs, self.inputs, [None], create_graph=True)
        return self._fill(found, self.inputs, "the output does not depend on input {}")

    def pull(self, ends: list[Tensor], role: str, vectors: list[Tensor]) -> list[Tensor]:
        """Multiply ``vectors`` with the Jacobian of ``ends``."""
        self._require_history(ends, role)
        found = _backward(ends, self.inputs, vectors, self.create_graph)
        return self._results(
            found, self.inputs, "nothing that is differentiated depends on input {}"
        )

    def push(self, ends: list[Tensor], role: str, vectors: list[Tensor]) -> list[Tensor]:
        """Multiply the Jacobian of ``ends`` with ``vectors``.

        Backward is linear in its gradients, so its own backward is the transposed map.
        """
        self._require_history(ends, role)
        seeds = [pyautograd.zeros_like(end).requires_grad_(end.requires_grad) for end in ends]
        found = _backward(ends, self.inputs, seeds, create_graph=True)
        pulled = self._fill(
            found, self.inputs, "nothing that is differentiated depends on input {}"
        )
        found = _backward(pulled, seeds, vectors, self.create_graph)
        return self._results(found, ends, f"{role} {{}} does not depend on any input")

    def rows(self, ends: list[Tensor], role: str, vectorize: bool) -> _Blocks:
        """Return the Jacobian of ``ends`` by reverse mode."""
        self._require_history(ends, role)
        # A row is the gradient of the real part, which determines only a holomorphic derivative.
        if any(end.is_complex() for end in ends) and not (
            vectorize and all(x.is_complex() for x in self.inputs)
        ):
            raise RuntimeError(
                f"{self.name} cannot take the rows of a complex result. Split it into its parts "
                "with view_as_real."
            )
        if not vectorize:
            return [self._loop(end, f"{role} {position}") for position, end in enumerate(ends)]
        stacks = map_rows(lambda *units: self.pull(ends, role, list(units)), unit_rows(ends))
        return [list(row) for row in zip(*cut_blocks(stacks, ends, first=True), strict=True)]

    def _loop(self, end: Tensor, name: str) -> list[Tensor]:
        rows = []
        for index in range(end.numel()):
            units = [unit[0] for unit in unit_rows([end], index, index + 1)]
            found = _backward([end], self.inputs, units, self.create_graph)
            rows.append(self._results(found, self.inputs, f"{name} does not depend on input {{}}"))
        if not rows:
            return [x.new_zeros(end.shape + x.shape) for x in self.inputs]
        return [
            pyautograd.stack([row[position] for row in rows]).reshape(end.shape + x.shape)
            for position, x in enumerate(self.inputs)
        ]

    def columns(self, function: Callable[..., list[Tensor]]) -> _Blocks:
        """Return the Jacobian of ``function`` by forward mode."""
        if self.create_graph:
            raise NotImplementedError(
                f"{self.name}: the 'forward-mode' strategy cannot create a graph. Use "
                "'reverse-mode', or func.jacfwd."
            )
        primals = [x.detach() for x in self.inputs]
        return cut_blocks(push_rows(function, primals, unit_rows(primals)), primals, first=False)

    def _require_history(self, tensors: list[Tensor], role: str) -> None:
        for position, tensor in enumerate(tensors):
            if self.strict and not tensor.requires_grad:
                raise self._independent(f"{role} {position} does not require grad")

    def _fill(self, found: list[Tensor | None], likes: list[Tensor], gap: str) -> list[Tensor]:
        """Put zeros in place of missing derivatives, which ``gap`` describes."""
        filled = []
        for position, (tensor, like) in enumerate(zip(found, likes, strict=True)):
            if tensor is None and self.strict:
                raise self._independent(gap.format(position))
            filled.append(pyautograd.zeros_like(like) if tensor is None else tensor)
        return filled

    def _results(self, found: list[Tensor | None], likes: list[Tensor], gap: str) -> list[Tensor]:
        results = self._fill(found, likes, gap)
        if self.create_graph:
            self._require_history(results, "derivative")
        return results

    def _independent(self, cause: str) -> RuntimeError:
        return RuntimeError(
            f"{self.name}: {cause}, and strict=True allows nothing to be independent of an input. "
            "With strict=False its derivative is zeros."
        )


def _backward(
    ends: Sequence[Tensor],
    sources: Sequence[Tensor],
    gradients: Sequence[Tensor | None],
    create_graph: bool,
) -> list[Tensor | None]:
    """Run ``grad``, leaving out the ends and sources that do not require grad."""
    live = [position for position, end in enumerate(ends) if end.requires_grad]
    if not live:
        return [None] * len(sources)
    found = iter(
        grad(
            [ends[position] for position in live],
            [source for source in sources if source.requires_grad],
            [gradients[position] for position in live],
            retain_graph=True,
            create_graph=create_graph,
            allow_unused=True,
        )
    )
    return [next(found) if source.requires_grad else None for source in sources]
