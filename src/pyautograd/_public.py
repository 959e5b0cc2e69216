"""Public addresses for what private modules define."""

import sys


def publish(module: str) -> None:
    """Make `module` the `__module__` of what it exports from private modules.

    Pickles store that name, so they stay valid when the definition moves.
    """
    namespace = vars(sys.modules[module])
    for name in namespace.get("__all__", namespace):
        value = namespace.get(name)
        if name[0] != "_" and callable(value) and "._" in getattr(value, "__module__", ""):
            value.__module__ = module
