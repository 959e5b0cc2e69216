"""Blocks that decide what the graph keeps of the tensors that are saved inside them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from pyautograd._C.api.internals import snapshot, storage_key
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor


class saved_tensors_hooks:
    """Keep `pack_hook(tensor)` in place of each tensor that this thread saves inside the block.

    Backward gets the tensor from `unpack_hook(packed)`. Only the innermost block applies.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        for name, hook in (("pack_hook", pack_hook), ("unpack_hook", unpack_hook)):
            if not callable(hook):
                raise TypeError(f"{name} must be callable, but got {type(hook).__name__}")
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        state = thread_state()
        if state.hooks_refusal is not None:
            raise RuntimeError(state.hooks_refusal)
        state.set_save_hooks((*state.save_hooks, (self.pack_hook, self.unpack_hook)))

    def __exit__(self, *error: object) -> None:
        state = thread_state()
        state.set_save_hooks(state.save_hooks[:-1])


class save_on_cpu(saved_tensors_hooks):
    """Keep saved tensors on the CPU, where they are already. With `pin_memory`, keep copies."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(snapshot if pin_memory else Tensor.detach, lambda packed: packed)


@contextmanager
def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
    """Make it `RuntimeError(error_message)` to be in this block and `saved_tensors_hooks` too."""
    state = thread_state()
    if state.save_hooks:
        raise RuntimeError(error_message)
    outside, state.hooks_refusal = state.hooks_refusal, str(error_message)
    try:
        yield
    finally:
        state.hooks_refusal = outside


class _Storage:
    """The tensors saved from one piece of memory since it was last written."""

    def __init__(self) -> None:
        self.saved: WeakValueDictionary[tuple[Any, ...], _Saved] = WeakValueDictionary()


class _Saved:
    """Stands in the graph for a saved tensor, and keeps its `_Storage` alive."""

    def __init__(self, storage: _Storage) -> None:
        self.storage = storage


class _CopyOnWrite(Observer):
    """Keeps saved tensors, and copies them just before an operator writes to their memory."""

    def __init__(self) -> None:
        self.original: WeakKeyDictionary[_Saved, Tensor] = WeakKeyDictionary()
        self.cloned: WeakKeyDictionary[_Saved, Tensor] = WeakKeyDictionary()
        self._storages: WeakValueDictionary[int, _Storage] = WeakValueDictionary()

    def pack(self, tensor: Tensor) -> _Saved:
        storage = self._storages.setdefault(storage_key(tensor), _Storage())
        window = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tensor._version
        saved = storage.saved.setdefault(window, _Saved(storage))
        self.original.setdefault(saved, tensor.detach())
        return saved

    def unpack(self, saved: _Saved) -> Tensor:
        for kept in (self.cloned, self.original):
            if saved in kept:
                return kept[saved]
        raise AssertionError(
            "Trying to backward outside of the 'allow_mutation_on_saved_tensors' block in which "
            "the graph was recorded; move backward into that block"
        )

    # Not `before_write`, which also reports changes that NumPy has made already.
    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> None:
        storage = self._storages.pop(storage_key(inputs[0]), None) if kind == "write" else None
        for window, saved in list(storage.saved.items()) if storage else ():
            if self.original[saved]._version == window[-1]:  # or else backward must refuse it
                self.cloned[saved] = snapshot(self.original.pop(saved))

    def close(self) -> None:
        self.detach()
        self.original.clear()
        self.cloned.clear()


@contextmanager
def allow_mutation_on_saved_tensors() -> Iterator[_CopyOnWrite]:
    """Let operators overwrite saved tensors, by copying those first.

    Forward and backward must both run inside the block.
    """
    if any(isinstance(observer, _CopyOnWrite) for observer in thread_state().observers):
        raise RuntimeError("allow_mutation_on_saved_tensors contexts cannot be nested")
    keeper = _CopyOnWrite()
    with saved_tensors_hooks(keeper.pack, keeper.unpack):
        keeper.attach()
        try:
            yield keeper
        finally:
            keeper.close()
