"""Every Python block in the README and the manual runs, and every relative link leads somewhere."""

import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
FENCED_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")
RUN_STDIN_AS_PAGE = "import sys; exec(compile(sys.stdin.read(), sys.argv[1], 'exec'))"


def python_source(page):
    """The page's Python blocks, each on its own line numbers so that tracebacks show the page."""
    text = page.read_text(encoding="utf-8")
    source = ""
    for block in FENCED_BLOCK.finditer(text):
        indent, language, code = block.groups()
        if language == "python":
            source += "\n" * (text.count("\n", 0, block.start(3)) - source.count("\n"))
            source += re.sub(f"(?m)^{indent}", "", code)
    return source


@pytest.mark.parametrize("page", [p for p in PAGES if python_source(p)], ids=lambda p: p.name)
def test_python_blocks_run(page, run_python):
    if sys.version_info >= (3, 15) and re.search("onnxruntime|lifelines", python_source(page)):
        pytest.skip("it uses a library that has no wheel for this Python")
    # A process for each page, since a page may change the default dtype or stand in for torch.
    run_python("-c", RUN_STDIN_AS_PAGE, page, stdin=python_source(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", FENCED_BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [
        link for link in RELATIVE_LINK.findall(prose) if not (page.parent / link).exists()
    ] == []
