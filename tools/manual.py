"""MkDocs hooks: the home page from the README, the examples, and the API reference.

The operators are made at import, partly in compiled code, so the reference inspects live objects.
"""

import html
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from tests.compatibility.surface import exported_names, is_ours, public_modules

ROOT = Path(__file__).parents[1]
# These have NumPy's and SciPy's own reference. The coverage pages say what differentiates.
MIRRORS = ("pyautograd.numpy", "pyautograd.scipy")
LINK_TO_EXAMPLE = re.compile(r"\]\((?:\.\./)?examples/?([\w.]*)\)")
CODE = re.compile(r"(`[^`]*`|^    .*)", re.MULTILINE)


def heading(level: int, name: str, anchor: str) -> str:
    return f"{'#' * level} `{name}` {{#{anchor}}}\n"


def prose(value: object) -> str:
    """A docstring as Markdown. Outside code, brackets and stars are mathematics, not markup."""
    parts = CODE.split(inspect.getdoc(value) or "")
    parts[::2] = [re.sub(r"[*_\[\]]", r"\\\g<0>", html.escape(p, quote=False)) for p in parts[::2]]
    return "".join(parts) + "\n"


def signature(name: str, value: object) -> str:
    try:
        found = inspect.signature(value)
    except (TypeError, ValueError):  # a property, or a type that only the core constructs
        return ""
    parameters = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    text = str(found.replace(parameters=parameters, return_annotation=found.empty))
    return f"```python\n{name}{re.sub(r'<[^<>]* at 0x[0-9a-f]+>', '...', text)}\n```\n"


def entries(level: int, module: str, name: str, value: object) -> Iterator[str]:
    """The reference for a function or a class, and for what that class itself defines."""
    yield from (heading(level, name, f"{module}.{name}"), signature(name, value), prose(value))
    if isinstance(value, type):
        for member, defined in sorted(vars(value).items()):
            is_code = inspect.isroutine(defined) or inspect.isdatadescriptor(defined)
            if member[0] != "_" and is_code and defined.__doc__:
                yield from entries(level + 1, module, f"{name}.{member}", getattr(value, member))


def packages() -> dict[str, list[ModuleType]]:
    """The public modules, under the package at the top level that holds each."""
    found: dict[str, list[ModuleType]] = {}
    for module in public_modules():
        if not module.__name__.startswith(MIRRORS):
            found.setdefault(".".join(module.__name__.split(".")[:2]), []).append(module)
    return found


def reference(modules: list[ModuleType]) -> str:
    """One package's page. An object with several addresses stands under the first."""
    lines, seen = [], set()
    for module in modules:
        fresh = {
            name: value
            for name in sorted(exported_names(module))
            if callable(value := getattr(module, name)) and is_ours(value) and id(value) not in seen
        }
        seen.update(map(id, fresh.values()))
        level = 1 if module is modules[0] else 2
        if fresh or level == 1:
            title = module.__name__.removeprefix(f"{modules[0].__name__}.")
            lines += [heading(level, title, module.__name__), prose(module)]
        for name, value in fresh.items():
            lines += entries(level + 1, module.__name__, name, value)
    return "\n".join(lines)


def examples() -> str:
    lines = ["# Examples\n\nThese are the programs in `examples/`, which the tests run.\n"]
    for path in sorted(ROOT.glob("examples/*")):
        sources = sorted(path.glob("*.pyx")) if path.is_dir() else [path]
        if sources:
            lines.append(heading(2, path.name, path.name))
        for source in sources:
            language = "cython" if source.suffix == ".pyx" else "python"
            lines.append(f"````{language}\n{source.read_text(encoding='utf-8')}````\n")
    return "\n".join(lines)


def on_config(config: MkDocsConfig) -> None:
    config.nav.append({"API": [{name: f"api/{name}.md"} for name in packages()]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = {"index.md": readme.replace("](docs/", "]("), "examples.md": examples()}
    pages |= {f"api/{name}.md": reference(modules) for name, modules in packages().items()}
    for path, text in pages.items():
        files.append(File.generated(config, path, content=text))


def on_page_markdown(markdown: str, **_: object) -> str:
    return LINK_TO_EXAMPLE.sub(r"](examples.md#\1)", markdown)
