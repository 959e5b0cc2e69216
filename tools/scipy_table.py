"""Write the manual's table of what `pyautograd.scipy` differentiates.

Run `python -m tools.scipy_table` after adding a name.
"""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pyautograd.scipy

PAGE = Path(__file__).parents[1] / "docs" / "scipy-coverage.md"
HEADING = """\
# What `pyautograd.scipy` differentiates

[SciPy code](scipy.md) explains how these behave. `python -m tools.scipy_table` writes this page.
"""


def modules(package: ModuleType = pyautograd.scipy) -> Iterator[ModuleType]:
    for found in pkgutil.iter_modules(package.__path__):
        if not found.name.startswith("_"):
            module = import_module(f"{package.__name__}.{found.name}")
            yield module
            yield from modules(module)


def render() -> str:
    return HEADING + "".join(
        f"\n## `{module.__name__.removeprefix('pyautograd.')}`\n\n"
        f"{', '.join(f'`{name}`' for name in sorted(module._covered))}\n"
        for module in modules()
        if module._covered
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
