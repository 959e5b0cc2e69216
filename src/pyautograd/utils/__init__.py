"""Utilities: `checkpoint` trades time for memory, and `data` makes batches."""

from pyautograd._lazy import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(__name__, ("_pytree", "checkpoint", "data", "hooks"), {})
