"""Write the manual's table of the NumPy and SciPy functions that differentiate.

Run `python -m tools.numpy_table` after adding one.
"""

from collections.abc import Iterable
from pathlib import Path

from pyautograd import _special as special
from pyautograd.numpy import _rehosting
from pyautograd.numpy._routines import functions, ufunc_table, ufuncs

PAGE = Path(__file__).parents[1] / "docs" / "numpy-coverage.md"
HEADING = """\
# NumPy and SciPy functions that differentiate

[NumPy code](numpy.md) explains how they behave. They take the arrays of `pyautograd.numpy`, and
all but the last row take tensors too. `python -m tools.numpy_table` writes this page.

| Group | Names |
| --- | --- |
"""

ON_ARRAYS = """
    ascontiguousarray asfortranarray asarray_chkfinite broadcast c_ fft.fftfreq fft.rfftfreq
    fromfunction fromiter lib.stride_tricks.as_strided mgrid ndenumerate ogrid poly1d polynomial r_
    require trim_zeros vectorize
""".split()


def row(group: str, names: Iterable[str]) -> str:
    return f"| {group} | {', '.join(f'`{name}`' for name in sorted(names))} |\n"


def functions_in(module: str) -> list[str]:
    split = (path.rpartition(".") for path in functions.PATHS)
    return [name for parent, _, name in split if parent == module]


def render() -> str:
    modules = sorted({path.rpartition(".")[0] for path in functions.PATHS})
    return "".join(
        [
            HEADING,
            row("`numpy` ufuncs", [*ufunc_table.OPERATORS, *special.IN_NUMPY]),
            row("`ufunc.reduce` as one operator", (ufunc.__name__ for ufunc in ufuncs.REDUCTIONS)),
            row(
                "`ufunc.accumulate` as one operator",
                (ufunc.__name__ for ufunc in ufuncs.ACCUMULATIONS),
            ),
            row("`ufunc.at` as one operator", (ufunc.__name__ for ufunc in ufuncs.SIGNS_AT)),
            *(row(f"`{f'numpy.{name}'.rstrip('.')}`", functions_in(name)) for name in modules),
            row("`scipy.special`", special.OPERATORS),
            row("Only in `pyautograd.numpy`", {*_rehosting.PATHS, *ON_ARRAYS} - {*functions.PATHS}),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
