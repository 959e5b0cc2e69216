"""The handle that registering a hook returns."""

from pyautograd._C.graph.hooks import RemovableHandle

__all__ = ["RemovableHandle"]
