"""Anomaly mode: finding the forward line behind a failure in backward."""

from __future__ import annotations

import sys
import threading
import traceback
import warnings
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from pyautograd._C.api.internals import counter_key, raw_ndarray
from pyautograd._C.engine.task import current_node
from pyautograd._C.graph.node import Node
from pyautograd._C.graph.observer import Observer
from pyautograd._C.graph.saved import SavedVariable
from pyautograd._C.graph.state import thread_state
from pyautograd._C.graph.tensor import Tensor
from pyautograd._inspection import checksum, user_frame

__all__ = ["detect_anomaly", "set_detect_anomaly"]


class _NextWrite:
    """Shared by the tensors saved at one version of one counter."""

    traceback: list[str] | None = None


_awaited_writes: WeakValueDictionary[int, _NextWrite] = WeakValueDictionary()


def _traceback() -> list[str]:
    return traceback.format_stack(user_frame())


class _Detector(Observer):
    def __init__(self, check_nan: bool) -> None:
        self.check_nan = check_nan

    def node_created(self, node: Node) -> None:
        node.metadata["traceback_"] = _traceback()
        if (parent := current_node()) is not None:
            node.metadata["parent_"] = parent

    def enter(self, kind: str, subject: Any, inputs: tuple[Any, ...], params: Any) -> Any:
        return subject if kind == "backward" else None

    def exit(self, token: Any, result: Any, error: BaseException | None) -> None:
        if token is None:
            return
        if isinstance(error, Exception):
            _show_origin(token)
        for position, grad in enumerate(result if error is None and self.check_nan else ()):
            if grad is not None and grad.is_cpu and np.isnan(raw_ndarray(grad)).any():
                _show_origin(token)
                raise RuntimeError(
                    f"Function '{token.name()}' returned nan values in its {position}th output."
                )

    def saved(self, saved: SavedVariable, tensor: Tensor) -> None:
        write = _awaited_writes.setdefault(counter_key(tensor), _NextWrite())
        saved.note = write, None if saved.has_hooks else checksum(tensor)

    def unpacked(self, saved: SavedVariable, tensor: Tensor) -> None:
        # Packing may be lossy, so what a hook returns is not compared.
        if saved.note is None or saved.has_hooks or saved.note[1] == checksum(tensor):
            return
        node = current_node()
        raise RuntimeError(
            f"a tensor of shape {tuple(tensor.shape)} that "
            f"{'a node' if node is None else node.name()} saved has been modified by an inplace "
            "operation behind its version counter, through NumPy or .data. Change a copy instead."
        )

    def before_write(self, tensor: Tensor) -> None:
        write = _awaited_writes.pop(counter_key(tensor), None)
        if write is not None:
            write.traceback = _traceback()

    def explain_change(self, saved: SavedVariable) -> str:
        lines = None if saved.note is None else saved.note[0].traceback
        if lines is None:
            return "It was saved or changed outside anomaly mode, so the line is not known."
        return "Traceback of the first change since then:\n" + "".join(lines)


def _show_origin(node: Node) -> None:
    text = f"Error detected in {node.name()}. "
    if "traceback_" in node.metadata:
        text += "Traceback of forward call that caused the error:\n"
        text += "".join(node.metadata["traceback_"])
    else:
        text += "No forward pass information available: run the forward in anomaly mode too."
    while "parent_" in node.metadata:
        node = node.metadata["parent_"]
        text += f"\nThat call was induced by {node.name()}, which was recorded at:\n"
        text += "".join(node.metadata.get("traceback_", ["  a line outside anomaly mode\n"]))
    try:
        warnings.warn(text, stacklevel=2)
    except UserWarning:  # warnings are errors, but this one must not replace the real error
        print(text, file=sys.stderr)


class _WhileOff(threading.local):
    check_nan = True


_while_off = _WhileOff()


def _detector() -> _Detector | None:
    return next((each for each in thread_state().observers if isinstance(each, _Detector)), None)


def is_anomaly_enabled() -> bool:
    """Whether this thread is in anomaly mode."""
    return _detector() is not None


def is_anomaly_check_nan_enabled() -> bool:
    """Whether anomaly mode, when it is on, stops at a NaN."""
    return (_detector() or _while_off).check_nan


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """Switch anomaly mode on or off in this thread."""
    for value in (enabled, check_nan):
        if not isinstance(value, bool):
            raise TypeError(f"anomaly mode is set with bools, but got {type(value).__name__}")
    if (detector := _detector()) is not None:
        detector.detach()
    _while_off.check_nan = check_nan
    if enabled:
        _Detector(check_nan).attach()


class set_detect_anomaly:
    """Switch anomaly mode on or off: from now on, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._outside = is_anomaly_enabled(), is_anomaly_check_nan_enabled()
        set_anomaly_enabled(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        set_anomaly_enabled(*self._outside)


class detect_anomaly:
    """A block in which a failing backward node shows the forward call that recorded it.

    With `check_nan`, a node fails when it returns NaN. A saved tensor that has changed is reported
    with the line that changed it, and noticed even if NumPy or `.data` did so.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan
        self._blocks: list[set_detect_anomaly] = []
        warnings.warn(
            "Anomaly Detection has been enabled. It is slow, so use it only for debugging.",
            stacklevel=2,
        )

    def __enter__(self) -> None:
        self._blocks.append(set_detect_anomaly(True, self.check_nan))

    def __exit__(self, *error: object) -> None:
        self._blocks.pop().__exit__()
