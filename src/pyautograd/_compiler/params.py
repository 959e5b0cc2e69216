"""The names of an operator's params, which the core keeps packed for speed."""

from __future__ import annotations

from typing import Any

from pyautograd._C.dispatch.op import OperatorTable
from pyautograd._C.dispatch.view_map import describe_map
from pyautograd._compiler.ir import Operation

# A name for each item of the params. `named_params` unpacks those in capitals.
_FIELDS = OperatorTable(
    {
        "sum mean amax amin any all norm logsumexp median nanmedian": "REDUCTION",
        "var std": "REDUCTION freedom",
        "prod": "REDUCTION along",
        "vector_norm": "REDUCTION order",
        "nan_if_moved": "dims",
        "flip": "MASK",
        "to view_dtype": "DTYPE",
        "alias permute transpose t squeeze unsqueeze select slice diagonal unfold expand": "MAP",
        "unstride": "MAP",
        "as_strided view_as_real view_as_complex": "frame view offset",
        "unwindow isolated_window window_write": "frame view offset",
        "reshape": "source_ndim layout",
        "full_like": "source_ndim layout fill_value",
        "cat stack unbind gather scatter scatter_add softmax log_softmax": "dim",
        "split": "dim sizes",
        "roll": "dim shift",
        "argmax argmin argmedian argnanmedian": "dim keepdim",
        "argsort": "dim descending count",
        "cumsum cumprod delay product_before recurrence": "dim reverse",
        "running_extreme": "dim largest",
        "index": "before after",
        "index_put": "before after accumulate",
        "searchsorted": "right",
        "repeat_interleave": "output_size",
        "tril triu diag_embed": "diagonal",
        "convolve": "start length",
        "pow": "exponent",
        "nan_to_num": "nan posinf neginf",
        "standardise": "eps",
        "max_pool2d_indices": "rows columns",
        "rand randn randperm": "size dtype generator",
        "randint": "size dtype generator low high",
        "fft.fft fft.ifft fft.rfft fft.irfft": "n dim norm",
        "linalg.solve_triangular": "upper unitriangular",
    },
    default="",
)


def _dims(mask: int, ndim: int) -> tuple[int, ...]:
    """Bit 0 of a mask is the last dimension."""
    return tuple(dim for dim in range(ndim) if mask >> (ndim - 1 - dim) & 1)


def named_params(node: Operation) -> dict[str, Any]:
    """The params of an operator's call, by name. Empty if the operator has no names for them.

    The `dim` of a reduction or a flip is a tuple. `keepdim` is a bool or, where a reduction keeps
    only some of its dimensions, a tuple of those.
    """
    names = _FIELDS[node.subject].split()
    items = node.params if len(names) > 1 else (node.params,)
    fields: dict[str, Any] = {}
    for name, item in zip(names, items, strict=False):
        if name in ("MASK", "REDUCTION"):
            dims = fields["dim"] = _dims(item, len(node.inputs[0].shape))
            if name == "REDUCTION":  # whose high half marks the dimensions that are dropped
                kept = _dims(item & ~(item >> 32), len(node.inputs[0].shape))
                fields["keepdim"] = kept if 0 < len(kept) < len(dims) else bool(kept)
        elif name == "MAP":
            fields["source_shape"], fields["start"], fields["axes"] = describe_map(item)
        elif name == "DTYPE":
            fields["dtype"] = node.outputs[0].dtype
        else:
            fields[name] = item
    return fields
