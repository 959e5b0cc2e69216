"""Where the core's declarations are installed."""

from pathlib import Path


def get_include() -> str:
    """The directory for Cython's `include_path` and the C compiler's `include_dirs`."""
    return str(Path(__file__).parents[1])


get_include.__module__ = "pyautograd"
