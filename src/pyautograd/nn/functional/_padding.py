"""Growing and cropping a tensor at its edges."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import pyautograd
from pyautograd import Tensor
from pyautograd._C.ops.manipulation import bordered
from pyautograd.nn.functional._operands import operand


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Return a padded copy. `pad` is (before, after) for the last dimension, then the one before.

    A negative amount crops. The new elements are `value` (zero by default) in mode "constant",
    and come from the input in modes "reflect", "replicate" and "circular".
    """
    input = operand("pad", input)
    amounts = list(map(operator.index, pad))
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise RuntimeError(
            f"pad needs two amounts for each of up to {input.ndim} dimensions, but got {amounts}."
        )
    sides = list(zip(amounts[::2], amounts[1::2], strict=True))
    if mode == "constant":
        result = pad_constant(input, sides, 0 if value is None else value)
        return result if amounts and max(amounts) > 0 else result.clone()

    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(
            f"pad has modes 'constant', 'reflect', 'replicate' and 'circular', but not {mode!r}."
        )
    if value:
        raise RuntimeError(f"pad takes a value only in mode 'constant', not in mode {mode!r}.")
    if not 1 <= len(sides) <= 3 or input.ndim - len(sides) not in (1, 2):
        raise NotImplementedError(
            f"pad in mode {mode!r} pads one to three dimensions that follow one or two others, "
            f"but got {amounts} for shape {tuple(input.shape)}."
        )
    for back, (before, after) in enumerate(sides, 1):
        input = input.index_select(
            -back, _sources(mode, input.shape[-back], before, after, input.device)
        )
    return input


def pad_constant(input: Tensor, sides: Sequence[tuple[int, int]], value: float = 0) -> Tensor:
    """Pad by (before, after) pairs from the last dimension back. Only growth makes a copy."""
    for back, (before, after) in enumerate(sides, 1):
        if before < 0 or after < 0:
            size = input.shape[-back]
            kept = size + min(before, 0) + min(after, 0)
            if kept < 0:
                raise RuntimeError(f"pad cannot crop a size of {size} by {(before, after)}.")
            input = input.narrow(-back, max(-before, 0), kept)
        if before > 0 or after > 0:
            input = bordered(input, -back, before, after, input.new_full((), value))
    return input


def _sources(mode: str, size: int, before: int, after: int, device: pyautograd.device) -> Tensor:
    """Return, for each position of a padded dimension, the position that it is copied from."""
    start, kept = max(-before, 0), size + min(before, 0) + min(after, 0)
    reach = {"reflect": size - 1, "replicate": max(before, after), "circular": kept}[mode]
    if size == 0 or size + before + after < 1 or max(before, after) > reach:
        raise RuntimeError(
            f"pad in mode {mode!r} cannot pad a size of {size} by {(before, after)}."
        )
    positions = pyautograd.arange(-before, size + after, device=device)
    if mode == "reflect":
        return size - 1 - (size - 1 - positions.abs()).abs()
    if mode == "replicate":
        return positions.clamp(0, size - 1)
    return (positions - start) % kept + start
