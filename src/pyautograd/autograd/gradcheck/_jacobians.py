"""Compare the Jacobians of both modes with finite differences, and describe a mismatch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pyautograd.autograd.gradcheck._problem import (
    GradcheckError,
    Problem,
    Vector,
    Vectors,
    is_precise,
    real_size,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from pyautograd import Tensor

    # Matrices by the position of the input or output on their other side.
    Blocks = dict[int, NDArray[np.float64]]

# Fast mode is for large tensors, so it looks for the element at fault only below this real size.
_LARGEST_SEARCH = 2000


def check_jacobians(problem: Problem) -> None:
    if problem.settings.fast:
        _check_projections(problem)
    else:
        _check_elements(problem, problem.inputs, problem.outputs)


def _check_elements(
    problem: Problem, inputs: dict[int, Tensor], outputs: dict[int, Tensor]
) -> dict[int, Blocks]:
    """Compare whole Jacobians. Return the numerical ones, transposed, by input and output."""
    numerical = {
        at: _sweep(partial(problem.difference, at), source, outputs)
        for at, source in inputs.items()
    }
    if problem.settings.reverse:
        for out, output in outputs.items():
            for at, block in _sweep(partial(problem.pull, out), output, inputs).items():
                _compare(problem, "reverse", out, at, block, numerical[at][out].T)
    if problem.settings.forward:
        for at, source in inputs.items():
            for out, block in _sweep(partial(_push_one, problem, at), source, outputs).items():
                _compare(problem, "forward", out, at, block.T, numerical[at][out].T)
    return numerical


def _push_one(problem: Problem, position: int, tangent: Vector) -> Vectors:
    return problem.push({position: tangent})


def _sweep(apply: Callable[[Vector], Vectors], start: Tensor, ends: dict[int, Tensor]) -> Blocks:
    """Apply a linear map to each unit vector of ``start``, giving a row of each end's matrix."""
    size = real_size(start)
    blocks = {position: np.empty((size, real_size(end))) for position, end in ends.items()}
    for row in range(size):
        results = apply(np.eye(1, size, row)[0])
        for position, block in blocks.items():
            block[row] = results[position]
    return blocks


def _check_projections(problem: Problem) -> None:
    """Compare ``left @ jacobian @ right`` for a random pair of vectors per input and output."""
    settings = problem.settings
    lefts = {out: problem.random_direction(output) for out, output in problem.outputs.items()}
    pulled = {out: problem.pull(out, left) for out, left in lefts.items() if settings.reverse}
    for at, source in problem.inputs.items():
        right = problem.random_direction(source)
        differences = problem.difference(at, right)
        pushed = problem.push({at: right}) if settings.forward else {}
        for out, left in lefts.items():
            numerical = left @ differences[out]
            # The size that the sum has when its terms do not happen to cancel.
            scale = np.linalg.norm(left * differences[out])
            found = {"reverse": pulled[out][at] @ right} if settings.reverse else {}
            if settings.forward:
                found["forward"] = left @ pushed[out]
            for mode, analytical in found.items():
                error = float(abs(analytical - numerical))
                if np.isfinite(error) and error <= settings.atol + settings.rtol * scale:
                    continue
                if not _elements_excuse(problem, out, at, left, right, error):
                    raise GradcheckError(
                        f"{_heading(problem, mode, out, at)}, along random directions.\n"
                        f"  numerical:  {numerical:.10g}\n  analytical: {analytical:.10g}"
                        + _hints(problem, out, at)
                    )


def _elements_excuse(
    problem: Problem, out: int, at: int, left: Vector, right: Vector, error: float
) -> bool:
    """Raise for the element at fault, or say whether tolerable errors add up to ``error``."""
    if max(left.size, right.size) > _LARGEST_SEARCH:
        return False
    numerical = _check_elements(problem, {at: problem.inputs[at]}, {out: problem.outputs[out]})
    allowed = problem.settings.atol + problem.settings.rtol * np.abs(numerical[at][out])
    return bool(error <= np.abs(right) @ allowed @ np.abs(left))


def _compare(
    problem: Problem,
    mode: str,
    out: int,
    at: int,
    analytical: NDArray[np.float64],
    numerical: NDArray[np.float64],
) -> None:
    atol, rtol = problem.settings.atol, problem.settings.rtol
    wrong = ~np.isclose(analytical, numerical, rtol=rtol, atol=atol)
    if not wrong.any():
        return
    excess = np.abs(analytical - numerical) - rtol * np.abs(numerical)
    row, column = np.unravel_index(np.argmax(np.where(wrong, excess, -np.inf)), wrong.shape)
    raise GradcheckError(
        f"{_heading(problem, mode, out, at)}: {np.count_nonzero(wrong)} of {wrong.size} "
        f"derivatives are out of tolerance (atol={atol}, rtol={rtol}).\n"
        f"The worst is that of {_element(problem.outputs[out], int(row))} of "
        f"{problem.output_name(out)} by {_element(problem.inputs[at], int(column))} of "
        f"{problem.input_name(at)}:\n"
        f"  numerical:  {numerical[row, column]:.10g}\n"
        f"  analytical: {analytical[row, column]:.10g}{_hints(problem, out, at)}\n"
        f"Numerical Jacobian, a row per output element:\n{_show(numerical)}\n"
        f"Analytical Jacobian:\n{_show(analytical)}"
    )


def _heading(problem: Problem, mode: str, out: int, at: int) -> str:
    return (
        f"Jacobian mismatch for {problem.output_name(out)} with respect to "
        f"{problem.input_name(at)} in {mode} mode"
    )


def _element(tensor: Tensor, offset: int) -> str:
    part = ""
    if tensor.dtype.is_complex:
        offset, imaginary = divmod(offset, 2)
        part = "the imaginary part of " if imaginary else "the real part of "
    index = [int(i) for i in np.unravel_index(offset, tuple(tensor.shape))]
    return f"{part}element {index}" if index else f"{part}the value"


def _show(matrix: NDArray[np.float64]) -> str:
    return np.array2string(matrix, precision=6, threshold=100, max_line_width=100)


def _hints(problem: Problem, out: int, at: int) -> str:
    source, output = problem.inputs[at], problem.outputs[out]
    causes = {
        f"{problem.output_name(out)} does not require grad, so it counts as a constant": (
            not output.requires_grad
        ),
        f"the function changes {problem.input_name(at)} in place; let it work on a clone": (
            source._version != problem.versions[at]
        ),
        "finite differences are rough below double precision": (
            not (is_precise(source) and is_precise(output))
        ),
    }
    return "".join(f"\nNote: {cause}." for cause, applies in causes.items() if applies)
