"""Write the stubs of everything that `export` publishes, from the built package.

    python tools/make_stubs.py [--check]

It writes the top level's stub, the operators at the end of Tensor's, and the stub of each compiled
module that has none written by hand. Compiled functions have no annotations, so their parameters
get the type that their name has throughout the package. It also lists the methods that load on
first use.
"""

from __future__ import annotations

import importlib
import inspect
import re
import subprocess
import sys
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyautograd
import pyautograd._ops
from pyautograd._C.dispatch.export import Operator

ROOT = Path(__file__).parents[1]
CORE = ROOT / "src/_C"
MARK = "# The rest of this file is written by tools/make_stubs.py.\n"
HEAD = f"""{MARK}import builtins
from collections.abc import Sequence
from typing import Any, final
from typing_extensions import disjoint_base
import pyautograd
"""
TENSOR = "Tensor"

PARAMETER_TYPES = {
    TENSOR: "input mat2 vec",
    "builtins.bool": "accumulate copy keepdim keepdims non_blocking pin_memory requires_grad",
    "builtins.int": "chunks dim0 dim1 dim2 dimension end_dim length offset start_dim",
    "pyautograd.dtype": "dtype",
}
TAKE_NUMBERS = ("pow", "where")
RESULT_TYPES = {
    "builtins.bool": "is_complex is_floating_point is_same_size is_tensor",
    "builtins.int": "numel",
    f"tuple[{TENSOR}, ...]": "chunk split unbind",
    "Any": "equal allclose max min median sort topk type unique var_mean std_mean where nonzero",
}


def type_by_name(table: dict[str, str], name: str, default: str) -> str:
    return next((kind for kind, names in table.items() if name in names.split()), default)


def spelled(hint: Any) -> str:
    """A type, by names that no member of Tensor or of the package shadows."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is None or hint is type(None):
        return "None"
    if hint is ...:
        return "..."
    if origin in (typing.Union, types.UnionType):
        return " | ".join(dict.fromkeys(map(spelled, arguments)))
    if origin in (tuple, list, Sequence):
        return f"{spelled(origin)}[{', '.join(map(spelled, arguments))}]"
    if not isinstance(hint, type) or origin is not None or hint is Any:
        return "Any"
    if hint in (pyautograd.Tensor, Sequence, tuple, list, str):
        return hint.__name__
    if hint.__module__ == "builtins":
        return f"builtins.{hint.__name__}"
    return f"pyautograd.{hint.__name__}" if vars(pyautograd).get(hint.__name__) is hint else "Any"


def declaration(name: str, function: Callable[..., Any], is_method: bool = False) -> str:
    inner = inspect.unwrap(function)
    hints = typing.get_type_hints(inner) if inspect.isfunction(inner) else {}
    parameters = list(inspect.signature(function).parameters.values())
    texts, starred = [], False
    if is_method:
        texts.append(parameters.pop(0).name)  # `self`, under the name that it has at run time
    for each in parameters:
        kind = type_by_name(PARAMETER_TYPES, each.name, "Any")
        if name in TAKE_NUMBERS and each.name == "input":
            kind = "Any"
        if each.name in hints:
            kind = spelled(hints[each.name])
        elif each.default is None and kind != "Any":
            kind += " | None"
        if each.kind is each.KEYWORD_ONLY and not starred:
            texts.append("*")
        starred |= each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        texts.append(f"{stars}{each.name}: {kind}{'' if each.default is each.empty else ' = ...'}")
    if "return" in hints:
        result = spelled(hints["return"])
    else:
        is_operator = isinstance(function, Operator)
        result = type_by_name(RESULT_TYPES, name, TENSOR) if is_operator else "Any"
    return f"def {name}({', '.join(texts)}) -> {result}: ...\n"


def tensor_stub(written: str) -> str:
    members = sorted(vars(pyautograd.Tensor).items())
    methods = [
        declaration(name, value, is_method=True)
        for name, value in members
        if isinstance(value, Operator) and f"def {name}(" not in written.partition(MARK)[0]
    ]
    return "    ".join([written.partition(MARK)[0] + MARK, *methods])


def top_level_stub() -> str:
    lines = [HEAD, "__version__: str\n"]
    for name in dir(pyautograd):
        if name.startswith("_"):
            continue
        value = getattr(pyautograd, name)
        if isinstance(value, Operator):
            lines.append(declaration(name, value))
        elif inspect.ismodule(value):
            home = "pyautograd" if hasattr(value, "__file__") else type(value).__module__
            lines.insert(1, f"from {home} import {name} as {name}\n")
        elif (home := defining_module(name, value)) is not None:
            lines.insert(1, f"from {home} import {name} as {name}\n")
        elif inspect.isroutine(value):
            lines.append(declaration(name, value))
        else:
            lines.append(f"{name}: {spelled(type(value))}\n")
    return "".join(lines)


def defining_module(name: str, value: Any) -> str | None:
    """The module that a class or function comes from, even if it claims to be the top level's."""
    if not (inspect.isclass(value) or inspect.isroutine(value)):
        return None
    homes = [
        each
        for each, module in sys.modules.items()
        if each.startswith("pyautograd.") and vars(module).get(name) is value
    ]
    homes.sort(key=lambda each: (each != value.__module__, "._C." not in each, each))
    declared = (each for each in homes if each == value.__module__ or declares(each, name))
    return next(declared, None)


def declares(module: str, name: str) -> bool:
    stem = CORE.parent.joinpath(*module.replace("pyautograd._C.", "_C.").split("."))
    sources = [stem.with_suffix(suffix) for suffix in (".pyx", ".py")]
    definition = re.compile(rf"\b(class|def) {name}\b")
    return any(definition.search(path.read_text()) for path in sources if path.is_file())


def initialiser(cls: type) -> str:
    if "__init__" not in vars(cls):
        return ""
    return (
        "\n    "
        + declaration("__init__", vars(cls)["__init__"], True).partition("->")[0]
        + "-> None:"
    )


def module_stub(source: Path) -> str:
    name = ".".join(("pyautograd._C", *source.relative_to(CORE).with_suffix("").parts))
    text = source.read_text()
    for part in re.findall(r'^include "(.*)"', text, re.MULTILINE):
        text += source.with_name(part).read_text()
    lines = [HEAD, "from pyautograd._C.graph.tensor import Tensor\n"]
    for member, value in vars(importlib.import_module(name)).items():
        if inspect.isclass(value) and issubclass(value, int) and value.__module__ == name:
            lines.append(f"{member}: Any\n")  # an enum
        elif inspect.isclass(value) and value.__module__ == name:
            base = value.__base__
            if base.__module__ not in (name, "builtins"):
                lines.insert(1, f"from {base.__module__} import {base.__name__}\n")
            if not value.__flags__ & 1 << 10:  # Py_TPFLAGS_BASETYPE
                lines.append("@final\n")
            elif value.__basicsize__ != base.__basicsize__ and f"cdef class {member}" in text:
                lines.append("@disjoint_base\n")
            parents = "" if base is object else f"({base.__name__})"
            lines.append(f"class {member}{parents}:{initialiser(value)} ...\n")
        elif f"\ndef {member}(" in text:
            lines.append(declaration(member, value))
        elif f"\n{member} = " in text:
            lines.append(f"{member}: Any\n")
    return "".join(lines)


def composed_methods() -> str:
    names = [
        name
        for name, value in sorted(vars(pyautograd.Tensor).items())
        if isinstance(value, Operator)
        and getattr(value.function, "__module__", "").startswith("pyautograd._ops.")
    ]
    rows = "".join(f'    "{name}",\n' for name in names)
    return f'"""The methods of Tensor that `_ops` defines."""\n\n{MARK}NAMES = (\n{rows})\n'


def tidied(path: Path, text: str) -> str:
    """`text` with its imports sorted and pruned. Each signature stays on one line."""
    ruff = [sys.executable, "-m", "ruff", "check", "--select=I,F401", "--fix-only", "--quiet"]
    arguments = [*ruff, "--stdin-filename", str(path), "-"]
    return subprocess.check_output(arguments, input=text, text=True, cwd=ROOT)


def stubs() -> Iterator[tuple[Path, str]]:
    yield ROOT / "src/pyautograd/__init__.pyi", top_level_stub()
    yield ROOT / "src/pyautograd/_composed_methods.py", composed_methods()
    tensor = CORE / "graph/tensor.pyi"
    yield tensor, tensor_stub(tensor.read_text())
    for source in sorted(CORE.rglob("*.pyx")):
        path = source.with_suffix(".pyi")
        if not path.exists() or path.read_text().startswith(MARK):
            yield path, module_stub(source)


def main() -> None:
    fresh = {path: tidied(path, text) for path, text in stubs()}
    stale = [path for path in fresh if not path.exists() or path.read_text() != fresh[path]]
    if "--check" in sys.argv and stale:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale)
        sys.exit(f"Out of date: {names}. Run `make stubs`.")
    for path in stale:
        path.write_text(fresh[path])


if __name__ == "__main__":
    main()
