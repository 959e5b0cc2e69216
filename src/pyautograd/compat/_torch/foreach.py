"""`torch._foreach_add` and its kin, by which optimisers apply one operator to lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pyautograd import Tensor

_OPERATORS = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1
    floor frac lerp lgamma log log10 log1p log2 max maximum minimum mul neg norm pow reciprocal
    round rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc
""".split()
# These take a number as well as a tensor.
_SYNONYMS = {"maximum": "clamp_min", "minimum": "clamp_max"}


def _for_each(method: str) -> Callable[..., Any]:
    operator, in_place = getattr(Tensor, method), method.endswith("_")

    def apply(tensors: Sequence[Tensor], *others: Any, **options: Any) -> Any:
        count, function = len(tensors), operator
        columns = [x if isinstance(x, (list, tuple)) else [x] * count for x in others]
        for column in columns:
            if len(column) != count:
                raise RuntimeError(f"_foreach_{method} needs lists of one length.")
        if "ord" in options:  # the method's name for it is `p`
            options["p"] = options.pop("ord")
        if len(columns) == 3:  # only addcmul and addcdiv take so many
            function = partial(_with_value, operator)
        results = tuple(map(partial(function, **options), tensors, *columns))
        return tensors if in_place else results

    return apply


def _with_value(operator: Callable[..., Tensor], *operands: Any) -> Tensor:
    return operator(*operands[:3], value=operands[3])


def grouped(tensorlistlist: Sequence[Sequence[Any]], with_indices: bool = False) -> dict[Any, Any]:
    """The parallel lists and their positions, divided by the first list's devices and dtypes."""
    groups: dict[Any, tuple[list[list[Any]], list[int]]] = {}
    for position, first in enumerate(tensorlistlist[0]):
        key = first.device, first.dtype
        lists, positions = groups.setdefault(key, ([[] for _ in tensorlistlist], []))
        for part, whole in zip(lists, tensorlistlist, strict=True):
            part += whole[position : position + 1]
        positions += [position] * with_indices
    return groups


FUNCTIONS = {
    f"_foreach_{name}{suffix}": _for_each(_SYNONYMS.get(name, name) + suffix)
    for name in [*_OPERATORS, "copy", "zero"]
    for suffix in ("", "_")
    if hasattr(Tensor, _SYNONYMS.get(name, name) + suffix)
}
