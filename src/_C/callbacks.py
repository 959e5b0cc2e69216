"""The core's one way up into Python: `callbacks.name`, for a name in `pyautograd._callbacks`."""

from importlib import import_module
from typing import Any

# Where each callback is defined: "module:attribute", or "module" for a whole module.
HOMES: dict[str, str] = {}


def __getattr__(name: str) -> Any:
    """Import a callback on its first use. From then on it is a plain attribute."""
    if name not in HOMES:
        raise AttributeError(f"the package has given the core no callback named {name!r}")
    module, _, attribute = HOMES[name].partition(":")
    found = import_module(module, "pyautograd")
    globals()[name] = value = getattr(found, attribute) if attribute else found
    return value
