"""One figure: speed-ups as bars, and time against size as lines."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.contenders import TITLES
from benchmarks.tables import Table, ratio_column

_COLOURS = {title: f"C{index}" for index, title in enumerate(TITLES.values())}


def save(tables: Sequence[Table], path: Path) -> None:
    sweeps = [table for table in tables if table.plot == "sizes"]
    races = [table for table in tables if table.plot == "speed-ups"]
    reference = "torch" if _bars(races, "torch") else "baseline"
    bars = _bars(races, reference)
    if not (sweeps or bars):
        raise ValueError("nothing to plot: run `sizes`, or time pyautograd beside another library")

    heights = [1 + 0.27 * len(bars)] * bool(bars) + [3.8] * bool(sweeps)
    figure = Figure(figsize=(10, sum(heights)), layout="constrained")
    panels = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    if bars:
        _draw_speed_ups(panels[0].subplots(), bars, TITLES[reference])
    for position, table in enumerate(sweeps, 1):
        _draw_sizes(panels[-1].add_subplot(1, len(sweeps), position), table)
    figure.savefig(path, dpi=110)


def _bars(tables: Sequence[Table], reference: str) -> dict[tuple[str, str], float]:
    """Speed-ups by contender and workload. A workload that several tables hold appears once."""
    bars: dict[tuple[str, str], float] = {}
    for name in ("pyautograd", "compiled"):
        column = ratio_column(reference, name)
        for table in tables:
            for label, row in table.rows.items():
                if column in row and TITLES[name] in row:
                    bars.setdefault((TITLES[name], label.replace("`", "")), row[column])
    return bars


def _draw_speed_ups(axes: Any, bars: dict[tuple[str, str], float], reference: str) -> None:
    for title in dict.fromkeys(title for title, _ in bars):
        own = {row: ratio for row, (key, ratio) in enumerate(bars.items()) if key[0] == title}
        # Bars start at 1, so that a loss points left.
        lengths = [ratio - 1 for ratio in own.values()]
        drawn = axes.barh(list(own), lengths, left=1, color=_COLOURS[title], label=title)
        axes.bar_label(drawn, [f"{ratio:.1f}×" for ratio in own.values()], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(bars)), [label for _, label in bars])
    axes.set(xscale="log", xlabel=f"times as fast as {reference}, value and gradient")
    axes.set_xlim(min(1, *bars.values()) / 1.5, max(1, *bars.values()) * 2.2)
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter("")
    axes.legend()


def _draw_sizes(axes: Any, table: Table) -> None:
    sizes = [int(label.replace(",", "")) for label in table.rows]
    for column, unit in table.units.items():
        if unit == "seconds":
            times = [row[column] for row in table.rows.values()]
            axes.loglog(sizes, times, ".-", color=_COLOURS[column], label=column)
    axes.set(title=table.title, xlabel="elements", ylabel="seconds for value and gradient")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
