"""Each layer of src/_C uses only those below it, and reaches Python only through `callbacks`.

The Python packages' layers are in pyproject.toml, for import-linter.
"""

import re
from pathlib import Path

import pytest

CORE = Path(__file__).parents[2] / "src/_C"
LAYERS = "callbacks memory kernels graph dispatch ops function engine program api".split()
# The table itself, and the list of the core's own modules that the package loads.
IMPORT_BY_NAME = {"callbacks.py", "api/__init__.py"}
SOURCES = (".pyx", ".pxd", ".pxi", ".py", ".h")

FROM = re.compile(r"^\s*from ([\w.]+) c?import (\([^)]*\)|.*)", re.MULTILINE)
IMPORT = re.compile(r"^\s*c?import (.*)", re.MULTILINE)
INCLUDE = re.compile(r'^\s*(?:# *include|include|cdef extern from) "(.*?)"', re.MULTILINE)


def imported(text):
    for module, names in FROM.findall(text):
        yield from (f"{module}.{name}" for name in re.findall(r"\w+", names))
    for names in IMPORT.findall(text):
        yield from re.findall(r"[\w.]+", names)
    yield from (path.replace("/", ".") for path in INCLUDE.findall(text))


def violations(path, text):
    """What the file at `path`, relative to the core, imports and may not."""
    # The modules that stand for parts of `torch._C` are above every layer.
    layer = "api" if path[0] == "_" else re.split(r"[/.]", path)[0]
    allowed = tuple(f"pyautograd._C.{name}." for name in LAYERS[: LAYERS.index(layer) + 1])
    return [
        name
        for name in imported(text)
        if (name.startswith(("pyautograd", ".")) and not f"{name}.".startswith(allowed))
        or (name.startswith("importlib") and path not in IMPORT_BY_NAME)
    ]


def test_the_core_keeps_to_its_layers():
    sources = [path for path in CORE.rglob("*") if path.suffix in SOURCES]
    assert len(sources) > 50
    found = {
        path: violations(path.relative_to(CORE).as_posix(), path.read_text(encoding="utf-8"))
        for path in sources
    }
    assert {path: names for path, names in found.items() if names} == {}


def test_the_core_keeps_to_sixty_modules():
    assert len(list(CORE.rglob("*.pyx"))) <= 60  # each adds to the time that an install takes


def test_compiler_extensions_are_behind_the_portability_header():
    extension = re.compile(
        r"__builtin_|__attribute__|_Pragma|__asm__|__u?int128|pragma |\bdlopen|\bdlsym"
    )
    sources = [path for path in CORE.rglob("*") if path.suffix in (".pyx", ".pxd", ".pxi", ".h")]
    found = [path.name for path in sources if extension.search(path.read_text(encoding="utf-8"))]
    assert found == ["portability.h"]


@pytest.mark.parametrize(
    "line",
    [
        "from pyautograd._C.ops.matmul cimport (\n    product,\n)",
        "from pyautograd._C import callbacks, api",
        "cimport pyautograd._C.dispatch.op",
        'cdef extern from "pyautograd/_C/program/interpreter.h":',
        '#include "../program/interpreter.h"',
        "    from pyautograd import linalg",
        "import sys, pyautograd",
        "from ..ops import views",
        "from importlib import import_module",
    ],
)
def test_reaching_upward_is_noticed(line):
    assert violations("graph/node.pyx", line)
