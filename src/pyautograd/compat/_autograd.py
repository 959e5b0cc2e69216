"""Runs code that imports HIPS autograd on pyautograd, without editing it."""

from __future__ import annotations

import sys


def install_as_autograd() -> None:
    """Make `import autograd` and `import autograd.anything` give HIPS autograd's API on pyautograd.

    It lasts for the rest of the process. Call it before anything imports HIPS autograd; afterwards
    it raises `RuntimeError`. Calling it again does nothing. `autograd.__version__` is the release
    that pyautograd follows.
    """
    from pyautograd.compat._hips import modules  # it loads the NumPy dialect

    loaded = sys.modules.get("autograd")
    if isinstance(loaded, modules.StandIn):
        return
    if loaded is not None:
        raise RuntimeError(
            "HIPS autograd is already imported, and its boxes cannot mix with pyautograd's arrays. "
            "Call install_as_autograd() before the first import of autograd or of a library that "
            "uses it."
        )
    modules.install()
