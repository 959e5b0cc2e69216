"""Optional dependencies, imported on first use."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

_EXTRAS = {"distributed": "dask"}
_imported: dict[str, Any] = {}  # fully imported, whereas `sys.modules` also has half-run ones


def require(module: str, what: str) -> Any:
    """Import `module`, or say which extra `what` needs."""
    found = _imported.get(module)
    if found is not None and sys.modules.get(module) is found:
        return found
    try:
        found = _imported[module] = import_module(module)
        return found
    except ImportError as error:
        package = module.partition(".")[0]
        extra = _EXTRAS.get(package, package)
        raise ImportError(
            f"{what} needs {package}, which is not installed. It comes with pyautograd's "
            f"'{extra}' extra: in the source folder, run `pip install '.[{extra}]'`."
        ) from error
