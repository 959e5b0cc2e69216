"""Options and fixtures for the whole suite."""

import gc
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import pyautograd


def pytest_addoption(parser):
    parser.addoption(
        "--gc-stress",
        action="store_true",
        help="run every test with the cycle collector's threshold at 1",
    )


def pytest_collection_finish():
    # Otherwise each full collection in a test walks pytest's objects for every other test.
    gc.collect()
    gc.freeze()


def pytest_runtest_setup():
    pyautograd.manual_seed(0)  # so that a test's draws do not depend on which tests ran before


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    thresholds = gc.get_threshold()
    if item.config.getoption("--gc-stress"):
        gc.set_threshold(1)
    try:
        return (yield)
    finally:
        gc.set_threshold(*thresholds)


@pytest.fixture
def run_python(tmp_path):
    """Run a fresh interpreter in `tmp_path`, require that it succeeds, and give what it printed."""
    package_parent = Path(importlib.util.find_spec("pyautograd").origin).parents[1]
    folders = [package_parent, Path(__file__).parents[1], os.environ.get("PYTHONPATH")]
    search_path = os.pathsep.join(str(folder) for folder in folders if folder)

    def run(*arguments, stdin=""):
        finished = subprocess.run(
            [sys.executable, *map(str, arguments)],
            input=stdin,
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": search_path, "MPLBACKEND": "Agg", "PYTHONUTF8": "1"},
            capture_output=True,
            encoding="utf-8",
            timeout=900,
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    return run
