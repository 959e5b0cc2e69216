"""What the debugging tools need to know about values and callers."""

from __future__ import annotations

import os
import sys
import warnings
import zlib
from types import FrameType

from pyautograd._C.api.internals import raw_ndarray
from pyautograd._C.graph.tensor import Tensor

_PACKAGE = os.path.dirname(__file__) + os.sep


def checksum(tensor: Tensor) -> int:
    """A digest of the values, computed without any operator. A meta tensor has none."""
    if tensor.is_meta:
        return 0
    array = raw_ndarray(tensor)
    if array.flags.c_contiguous:
        return zlib.crc32(array.data)
    unexpanded = tuple(slice(None) if step else slice(1) for step in array.strides)
    return zlib.crc32(array[unexpanded].tobytes())


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def user_frame() -> FrameType:
    """The innermost frame of this thread that is not pyautograd's own."""
    frame = sys._getframe(1)
    while frame.f_back and is_ours(frame):
        frame = frame.f_back
    return frame


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of `user_frame`, however deep the call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and is_ours(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
