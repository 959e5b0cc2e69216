"""Results as tables, printed in Markdown that also reads well in a terminal."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from benchmarks.contenders import TITLES
from benchmarks.race import Timing

Unit = Literal["seconds", "bytes", "ratio"]


@dataclass
class Table:
    """Numbers by row and column. A column that no row fills is left out."""

    title: str
    units: dict[str, Unit] = field(default_factory=dict)
    rows: dict[str, dict[str, float]] = field(default_factory=dict)
    heading: str = "Workload"
    plot: Literal["speed-ups", "sizes", None] = None

    def put(self, row: str, column: str, value: float, unit: Unit) -> None:
        self.units[column] = unit
        self.rows.setdefault(row, {})[column] = value

    def add_geometric_mean(self) -> None:
        """Add a row for those columns of ratios that every row fills."""
        rows = list(self.rows.values())
        for column, unit in list(self.units.items()):
            if unit == "ratio" and len(rows) > 1 and all(column in row for row in rows):
                mean = statistics.geometric_mean(row[column] for row in rows)
                self.put("**Geometric mean**", column, mean, "ratio")

    def markdown(self) -> str:
        lines = [[self.heading, *self.units]]
        for label, row in self.rows.items():
            cells = [_FORMATS[unit](row[c]) if c in row else "" for c, unit in self.units.items()]
            lines.append([label.replace("|", r"\|"), *cells])
        first, *others = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * first, *["-" * (width - 1) + ":" for width in others]])
        padded = [[label.ljust(first), *map(str.rjust, cells, others)] for label, *cells in lines]
        return "\n".join([f"### {self.title}", "", *[f"| {' | '.join(p)} |" for p in padded], ""])


def ratio_column(slower: str, faster: str) -> str:
    return f"{TITLES[slower]} ÷ {TITLES[faster]}"


def comparison(
    title: str,
    rows: Iterable[tuple[str, dict[str, float]]],
    ratios: Sequence[tuple[str, str]],
    unit: Unit = "seconds",
) -> Table:
    """A column for each contender's figure, then one for each `(slower, faster)` pair's ratio."""
    table, rows = Table(title), list(rows)
    for label, figures in rows:
        for name, figure in figures.items():
            table.put(label, TITLES[name], figure, unit)
    for slower, faster in ratios:
        for label, figures in rows:
            if slower in figures and figures.get(faster, 0) > 0:
                ratio = figures[slower] / figures[faster]
                table.put(label, ratio_column(slower, faster), ratio, "ratio")
    return table


def medians(timings: Iterable[Timing]) -> list[tuple[str, dict[str, float]]]:
    return [(t.workload.title, t.median) for t in timings]


def speed_ups(title: str, timings: Iterable[Timing], ratios: Sequence[tuple[str, str]]) -> Table:
    table = comparison(title, medians(timings), ratios)
    table.plot = "speed-ups"
    return table


def _three_digits(value: float) -> str:
    decimals = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:,.{decimals}f}"


def _scaled(*units: tuple[float, str]) -> Callable[[float], str]:
    def format_(value: float) -> str:
        scale, suffix = next((unit for unit in units if value >= unit[0]), units[-1])
        return f"{_three_digits(value / scale)} {suffix}"

    return format_


_FORMATS: dict[Unit, Callable[[float], str]] = {
    "seconds": _scaled((1, "s"), (1e-3, "ms"), (1e-6, "µs")),
    "bytes": _scaled((1e6, "MB"), (1, "B")),
    "ratio": lambda value: f"{_three_digits(value)}×",
}
