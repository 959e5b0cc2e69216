"""Puts the thread pool under `threadpoolctl`, whichever of the two is imported first."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from pyautograd._C.kernels.iterate import get_num_threads, set_num_threads

_NAME = "threadpoolctl"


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


class _RegisteringLoader:
    """Stands in for the module's own loader until the module runs."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)


class _ImportWatcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _NAME:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = _RegisteringLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def register_on_import() -> None:
    """Register the pool now if `threadpoolctl` is loaded, and otherwise when it is."""
    if _NAME in sys.modules:
        _register(sys.modules[_NAME])
    else:
        sys.meta_path.insert(0, _ImportWatcher())
