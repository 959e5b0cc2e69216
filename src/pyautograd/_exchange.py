"""The protocols through which tensors are copied and handed over: pickle, copy and DLPack."""

from __future__ import annotations

import copy as copying
from typing import Any, TypeVar

import numpy as np

import pyautograd
from pyautograd import Tensor
from pyautograd._C.api.internals import split_tangent, wrapper_of
from pyautograd._C.memory.placement import require_cpu
from pyautograd._escapes import values_to_copy
from pyautograd.serialization import _record, rebuild_tensor

_T = TypeVar("_T", bound=Tensor)
_DLPACK_CPU = (1, 0)  # device type and number
_HAS_VERSIONED_DLPACK = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


def _attributes(tensor: Tensor) -> dict[str, Any]:
    """Return the attributes that the user has set."""
    return getattr(tensor, "__dict__", {})


def _require_plain(tensor: Tensor, action: str) -> None:
    """Refuse a tensor whose copy would silently lose a derivative that is being computed."""
    primal, tangent = split_tangent(tensor)
    if tangent is not None or wrapper_of(primal) is not None:
        raise RuntimeError(
            f"{action} makes a new leaf, so it cannot take a tensor that has a tangent or belongs "
            "to a func transform. Use .clone(), which derivatives pass through."
        )


def _leaf_like(tensor: _T, values: Tensor) -> _T:
    return Tensor._make_subclass(type(tensor), values, tensor.requires_grad)


def reduce_tensor(tensor: Tensor, protocol: int) -> tuple[Any, ...]:
    """Tell pickle how to make a leaf with this tensor's values, flag, class and attributes."""
    _require_plain(tensor, "pickle")
    values = values_to_copy(tensor, "pickle.dumps")
    return rebuild_tensor, _record(tensor, values, protocol), _attributes(tensor) or None


def copy_tensor(tensor: _T) -> _T:
    """Return a new leaf over the same memory."""
    _require_plain(tensor, "copy")
    result = _leaf_like(tensor, values_to_copy(tensor, "copy.copy"))
    vars(result).update(_attributes(tensor))
    return result


def deepcopy_tensor(tensor: _T, memo: dict[int, Any], with_grad: bool = True) -> _T:
    """Return a new leaf with its own memory, gradient and attributes."""
    _require_plain(tensor, "deepcopy")
    if tensor.grad_fn is not None:
        raise RuntimeError(
            "deepcopy copies only leaf tensors, and this one is the result of "
            f"{tensor.grad_fn.name()}. Use .clone() to stay in the graph, or .detach() to leave it."
        )
    result = memo[id(tensor)] = _leaf_like(tensor, values_to_copy(tensor, "copy.deepcopy").clone())
    if with_grad and tensor.grad is not None:
        result.grad = copying.deepcopy(tensor.grad, memo)
    vars(result).update(copying.deepcopy(_attributes(tensor), memo))
    return result


def _require_detached(tensor: Tensor) -> None:
    tensor.__dlpack_device__()  # refuses a meta tensor
    if tensor.requires_grad or split_tangent(tensor)[1] is not None:
        raise BufferError(
            "DLPack cannot carry derivatives, and this tensor requires grad or has a tangent. "
            "Export tensor.detach() instead."
        )


def to_dlpack(
    tensor: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """Return a DLPack capsule over the tensor's memory."""
    _require_detached(tensor)
    if stream not in (None, -1):
        raise BufferError(f"A tensor on the CPU has no streams, but stream is {stream!r}.")
    if dl_device not in (None, _DLPACK_CPU):
        raise BufferError(f"Tensors live on the CPU, and cannot go to DLPack device {dl_device}.")
    array = tensor.numpy()
    steps = zip(array.strides, array.shape, strict=True)
    if copy:
        # In C order, which NumPy's own copy keeps. Only that one is flagged as a copy.
        array = np.require(array, requirements="C")
    elif any(step < 0 and size > 1 for step, size in steps):
        raise BufferError(
            "This tensor steps backwards through memory, on which PyTorch's DLPack import aborts "
            "the process. Export tensor.contiguous(), or share it through tensor.numpy()."
        )
    if not _HAS_VERSIONED_DLPACK:
        return (array.copy() if copy else array).__dlpack__()
    return array.__dlpack__(max_version=max_version, copy=copy)


class _Capsule:
    """Presents a bare capsule as the object that NumPy imports from."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU


class _Request:
    """Presents a producer to NumPy, and adds the caller's device and copy to what NumPy asks."""

    def __init__(self, producer: Any, device: tuple[int, int] | None, copy: bool | None) -> None:
        self._producer = producer
        wishes = {"dl_device": device, "copy": copy}
        self._wishes = {name: wish for name, wish in wishes.items() if wish is not None}
        self.was_passed_on = False

    def __dlpack__(self, **options: Any) -> Any:
        try:
            capsule = self._producer.__dlpack__(**options | self._wishes)
        except TypeError:  # The protocol's sign of a producer from before these keywords.
            return self._producer.__dlpack__()
        self.was_passed_on = True
        return capsule

    def __dlpack_device__(self) -> Any:
        return self._wishes.get("dl_device") or self._producer.__dlpack_device__()


def from_dlpack(
    ext_tensor: Any, *, device: pyautograd.device | str | None = None, copy: bool | None = None
) -> Tensor:
    """Return a tensor over the memory of another library's array, or of a DLPack capsule.

    With `copy=True` the tensor has memory of its own, and with `copy=False` it never has. `device`
    can only be the CPU, and asks a library whose array is elsewhere to bring it there.
    """
    require_cpu(device, "from_dlpack")
    if isinstance(ext_tensor, Tensor):
        _require_detached(ext_tensor)
        tensor = ext_tensor.detach()  # This keeps the version counter shared.
    elif isinstance(ext_tensor, np.ndarray):
        tensor = pyautograd.from_numpy(ext_tensor)
    elif hasattr(ext_tensor, "__dlpack__"):
        request = _Request(ext_tensor, None if device is None else _DLPACK_CPU, copy)
        tensor = pyautograd.from_numpy(np.from_dlpack(request))
        if request.was_passed_on:
            return tensor
    elif type(ext_tensor).__name__ == "PyCapsule":
        try:
            tensor = pyautograd.from_numpy(np.from_dlpack(_Capsule(ext_tensor)))
        except ValueError as error:
            raise RuntimeError(
                "This capsule holds no DLPack tensor, or was used before."
            ) from error
    else:
        raise TypeError(
            f"from_dlpack needs an object with __dlpack__, but got {type(ext_tensor).__name__}."
        )
    return tensor.clone() if copy else tensor


from_dlpack.__module__ = "pyautograd"
