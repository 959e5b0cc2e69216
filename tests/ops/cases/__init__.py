"""The table of cases: the rows of every module in this folder. See `tests.ops.rows`."""

import importlib
import pkgutil

_GROUPS = [
    importlib.import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
]
CASES = [case for group in _GROUPS for case in group.CASES]
ERRORS = [error for group in _GROUPS for error in group.ERRORS]
