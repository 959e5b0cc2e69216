"""Sparse Jacobians and Hessians: one pass for each colour of the pattern."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.internals import gradient_edge
from pyautograd._C.api.nodes import graph_structure
from pyautograd._C.graph.state import thread_state
from pyautograd._extras import require
from pyautograd.derivatives._calls import ArgNums, Call
from pyautograd.derivatives._colouring import colour
from pyautograd.derivatives._jacobians import chunk_size, push_again, require_real, sweep
from pyautograd.derivatives._modes import Recording
from pyautograd.derivatives._operators import Derivative, Gradient
from pyautograd.derivatives._sparsity import Step, find_pattern, reads_params

_PATTERNS_KEPT = 8
_FEW_COLOURS = 8  # this many plain passes take less time than one batched pass


class _Pattern:
    def __init__(self, structure: tuple[Any, ...], sparse: Any) -> None:
        inputs, rows, outputs = self.structure = structure
        state = thread_state()
        observers = state.observers
        state.set_observers(())  # the search runs operators, which are not part of the function
        try:
            indptr, indices = find_pattern(
                [shape for shape, _ in inputs],
                [Step(*row) for row in rows],
                [y[:2] for y in outputs],
            )
        finally:
            state.set_observers(observers)
        shape = len(indptr) - 1, sum(shape.numel() for shape, _ in inputs)
        if max(shape) < 2**31:  # as SciPy's solvers want them
            indices, indptr = indices.astype(np.int32), indptr.astype(np.int32)
        self.matrix = sparse.csr_array((np.ones(len(indices), np.int8), indices, indptr), shape)
        self._passes: dict[bool, _Passes] = {}

    def _run(self, recording: Recording, is_plain: bool) -> Tensor:
        if is_plain not in self._passes:
            self._passes[is_plain] = _Passes(self.matrix, recording, is_plain)
        return self._passes[is_plain].entries(recording)

    def entries(self, recording: Recording) -> Tensor:
        # The user's rules can refuse a tangent or a batch with any exception.
        with suppress(Exception):
            return self._run(recording, is_plain=False)
        return self._run(recording, is_plain=True)


def _structure(recording: Recording) -> tuple[Any, ...]:
    """All that the pattern depends on, in a form that compares by value."""
    ends = [gradient_edge(y) if y.requires_grad else (None, 0) for y in recording.outputs]
    rows, edges = graph_structure(recording.source_edges(), ends)
    return (
        [(x.shape, x.dtype) for x in recording.call.primals],
        [row if reads_params(row[0]) else (row[0], None, *row[2:]) for row in rows],
        [(edge, y.shape, y.dtype) for edge, y in zip(edges, recording.outputs, strict=True)],
    )


def _bounds(tensors: Sequence[Tensor]) -> list[tuple[int, int]]:
    return list(pairwise(accumulate((each.numel() for each in tensors), initial=0)))


class _Seeds:
    """For each colour, ones at the elements of `ends` that have it."""

    def __init__(self, colours: np.ndarray, ends: Sequence[Tensor]) -> None:
        self.count = int(colours.max(initial=-1)) + 1
        self._parts = [
            (colours[low:high].reshape(end.shape), end.dtype.numpy)
            for end, (low, high) in zip(ends, _bounds(ends), strict=True)
        ]
        self.rows = cache(self._rows) if self.count <= _FEW_COLOURS else self._rows

    def _rows(self, start: int, stop: int) -> list[Tensor]:
        return [
            pyautograd.from_numpy(np.equal.outer(np.arange(start, stop), colours).astype(dtype))
            for colours, dtype in self._parts
        ]


class _Passes:
    """The passes that give the values of a pattern's entries."""

    def __init__(self, matrix: Any, recording: Recording, is_plain: bool) -> None:
        """With `is_plain`, only unbatched reverse passes, which every Function allows."""
        colouring = colour(matrix, may_use_forward=not is_plain)
        self._is_plain, self._places = is_plain, pyautograd.from_numpy(colouring.places)
        self._reverse = _Seeds(colouring.row_colours, recording.outputs)
        self._forward = _Seeds(colouring.column_colours, recording.call.primals)

    def entries(self, recording: Recording) -> Tensor:
        results = []
        forward = partial(push_again, recording)
        for one_pass, seeds in ((recording.pull, self._reverse), (forward, self._forward)):
            if seeds.count:
                is_batched = seeds.count > _FEW_COLOURS and not self._is_plain
                chunk = chunk_size(recording) if is_batched else 1
                stacks = sweep(one_pass, seeds.rows, seeds.count, chunk)
                results.append(_joined([x.reshape(seeds.count, -1) for x in stacks], 1).ravel())
        if not results:
            return pyautograd.zeros(0, dtype=pyautograd.float64)
        return _joined(results, 0).gather(0, self._places)


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else pyautograd.cat(parts, dim)


class SparseJacobian(Derivative):
    def __init__(
        self, f: Callable[..., Any], argnums: ArgNums, has_aux: bool, compile: bool
    ) -> None:
        self._sparse = require("scipy.sparse", "A sparse Jacobian or Hessian")
        super().__init__(f, argnums, has_aux, False)
        self._compile = compile  # the passes only: the pattern needs the operators of each call
        self._patterns: deque[_Pattern] = deque(maxlen=_PATTERNS_KEPT)

    def _pattern(self, recording: Recording) -> _Pattern:
        structure = _structure(recording)
        for pattern in tuple(self._patterns):
            if pattern.structure == structure:
                return pattern
        self._patterns.appendleft(pattern := _Pattern(structure, self._sparse))
        return pattern

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = Call(self._function, args, kwargs, self._argnums, self._has_aux)
        recording = Recording(call)
        if recording.is_followed:
            raise NotImplementedError(
                "A sparse Jacobian or Hessian cannot be differentiated or batched, and this one "
                "depends on a value that is. Use jacobian, jvp or hvp there, or stop_gradient."
            )
        require_real(recording)
        aux = recording.aux() if self._has_aux else None  # before the function can run again
        pattern = self._pattern(recording)
        with pyautograd.compiled_autograd.enable() if self._compile else nullcontext():
            entries = pattern.entries(recording)
        self._warn_of_nan(recording.outputs, [entries])
        ones = pattern.matrix
        parts = entries.numpy(), ones.indices.copy(), ones.indptr.copy()
        matrix = self._sparse.csr_array(parts, ones.shape)
        blocks = [
            [
                matrix if (b - a, d - c) == matrix.shape else matrix[a:b, c:d]
                for c, d in _bounds(call.primals)
            ]
            for a, b in _bounds(recording.outputs)
        ]
        result = call.outputs.build(map(call.inputs.build, blocks))
        return (result, aux) if self._has_aux else result


def sparse_jacobian(
    f: Callable[..., Any], argnums: ArgNums = 0, *, has_aux: bool = False, compile: bool = False
) -> Callable[..., Any]:
    """Like `jacobian`, but each block is a SciPy CSR array over the flattened result and argument.

    The pattern comes from the operators that `f` runs, never from values that happen to be zero,
    and is found again whenever they change. Keep the returned function, since it keeps patterns.
    """
    return SparseJacobian(f, argnums, has_aux, compile)


def sparse_hessian(
    f: Callable[..., Any], argnums: ArgNums = 0, *, has_aux: bool = False, compile: bool = False
) -> Callable[..., Any]:
    """The `sparse_jacobian` of the gradient of `f`, which returns one real number."""
    return SparseJacobian(Gradient(f, argnums, has_aux, False), argnums, has_aux, compile)
