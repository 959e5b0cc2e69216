"""Members that libraries expect of PyTorch's classes, for devices and layouts that are not here."""

from __future__ import annotations

from typing import Any

from pyautograd import Tensor, nn
from pyautograd.compat._environment import always
from pyautograd.compat._torch.modules import alias_of, lacks

_KINDS = "maia mkldnn mps mtia nested quantized sparse_csr vulkan xla xpu"


def _to_dense(self: Tensor) -> Tensor:
    return self


def _bfloat16(self: Any) -> Any:
    raise NotImplementedError(lacks("torch.bfloat16"))


_MEMBERS: dict[type, dict[str, Any]] = {
    Tensor: {
        **{f"is_{kind}": property(always(False)) for kind in _KINDS.split()},
        **dict.fromkeys(["has_names", "is_pinned", "is_shared"], always(False)),
        "__div__": Tensor.div,
        "bfloat16": _bfloat16,
        "get_device": always(-1),
        "to_dense": _to_dense,
    },
    nn.Module: {"bfloat16": _bfloat16},
}


def install() -> None:
    for cls, members in _MEMBERS.items():
        for name, member in members.items():
            if not hasattr(cls, name):
                setattr(cls, name, member)
    # Libraries such as opt_einsum pick a back end by the module of an array's class.
    for cls in (Tensor, nn.Parameter, nn.Buffer):
        cls.__module__ = alias_of(cls.__module__)
