"""Private modules that released pickles name, and where their contents are.

`pickle.loads` imports the module that it finds in the stream, so the old names must import.
"""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Both sides are below `pyautograd`. A package that is gone has a row too, for its modules' sake.
MOVED: dict[str, str] = {
    "_operators": "",
    "_operators.products_linalg": "_ops.linalg",
    "_operators.type_info": "",
    "func._vmap": "_transforms.vmap",
    "_capture": "_compiler",
    "_capture.captured_module": "nn._captured",
    "jit._tracer": "jit",
}


def _lookup(home: str, name: str) -> Any:
    return getattr(import_module(f".{home}" if home else __package__, __package__), name)


class MovedModules:
    """The finder and loader of the names in `MOVED`."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != __package__ or name not in MOVED:
            return None
        return ModuleSpec(fullname, self, loader_state=MOVED[name], is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = ModuleType(spec.name)
        vars(module).update(__getattr__=partial(_lookup, spec.loader_state), __path__=[])
        return module

    def exec_module(self, module: ModuleType) -> None:
        pass


sys.meta_path.append(MovedModules())
