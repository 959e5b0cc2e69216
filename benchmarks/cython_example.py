"""Builds examples/cython_functions against whichever pyautograd is importable."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

EXAMPLE = Path(__file__).parents[1] / "examples" / "cython_functions"
NAME = "cython_functions"


def build(appended_source: str = "") -> ModuleType:
    """Run the example's own setup.py on a copy, and import the result."""
    import pyautograd

    search_path = [pyautograd.get_include(), *filter(None, [os.environ.get("PYTHONPATH")])]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        shutil.copy(EXAMPLE / "setup.py", directory)
        source = (EXAMPLE / f"{NAME}.pyx").read_text(encoding="utf-8") + appended_source
        Path(directory, f"{NAME}.pyx").write_text(source, encoding="utf-8")
        subprocess.run(
            [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"],
            cwd=directory,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(search_path)},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        library = Path(directory, NAME + sysconfig.get_config_var("EXT_SUFFIX"))
        spec = importlib.util.spec_from_file_location(NAME, library)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module
