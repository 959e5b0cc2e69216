"""Puts the thread pool under `threadpoolctl`, whichever of the two is imported first."""

from __future__ import annotations

import sys
from typing import Any

from pyautograd._C.kernels.iterate import get_num_threads, set_num_threads
from pyautograd._on_import import when_imported


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # new in its release 3.2
        return

    class PoolController(threadpoolctl.LibController):
        user_api = "openmp"  # the name by which programs limit PyTorch's pool
        internal_api = "pyautograd"
        filename_prefixes = ("iterate.",)
        check_symbols = ("pyautograd_pool_threads",)

        def get_num_threads(self) -> int:
            return get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            set_num_threads(max(num_threads, 1))

        def get_version(self) -> str:
            return str(sys.modules["pyautograd"].__version__)

    threadpoolctl.register(PoolController)


def register_on_import() -> None:
    when_imported("threadpoolctl", _register)
