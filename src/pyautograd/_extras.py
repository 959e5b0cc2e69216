"""Optional dependencies, imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import Any

_EXTRAS = {"distributed": "dask"}


def require(module: str, what: str) -> Any:
    """Import `module`, or say which extra `what` needs."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        extra = _EXTRAS.get(package, package)
        raise ImportError(
            f"{what} needs {package}, which is not installed. It comes with pyautograd's "
            f"'{extra}' extra: in the source folder, run `pip install '.[{extra}]'`."
        ) from error
