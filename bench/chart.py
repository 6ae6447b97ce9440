"""The chart of docs/evidence/performance.md."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from rows import Row

_MET, _MISSED, _INK = "#2a7ab0", "#d1590f", "#333333"


def draw(path: Path, ratios: Sequence[tuple[Row, float | None]]) -> None:
    """Bars start at the baseline: to its left Cloche costs less, and to its right more."""
    figure = Figure(figsize=(10, 1.2 + 0.48 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    for place, (row, ratio) in enumerate(ratios):
        is_met = ratio is not None and ratio <= row.target
        colour = _MET if is_met else _MISSED
        axes.barh(place, (ratio or 1) - 1, left=1, height=0.5, color=colour)
        axes.vlines(row.target, place - 0.38, place + 0.38, color=_INK, linewidth=2)
        label = f"{ratio:.3g}x, {'met' if is_met else 'missed'}" if ratio else "failed"
        axes.text(
            1.01, place, label, color=colour, va="center", transform=axes.get_yaxis_transform()
        )

    labels = [f"{row.work}\nagainst: {row.baseline}".replace("`", "") for row, _ in ratios]
    axes.set_yticks(range(len(ratios)), labels, fontsize=8.5)
    axes.set_ylim(len(ratios) - 0.5, -0.5)
    axes.set_xscale("log")
    ends = [1.0, *(end for row, ratio in ratios for end in (row.target, ratio) if end)]
    axes.set_xlim(min(ends) / 2, max(ends) * 2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(which="minor", labelbottom=False)
    axes.set_xlabel("Cloche's cost over the baseline's; lower is better")
    axes.axvline(1, color=_INK, linewidth=0.6)
    axes.spines[["top", "right", "left"]].set_visible(False)
    mark = Line2D([], [], color=_INK, marker="|", markersize=12, markeredgewidth=2, linestyle="")
    figure.legend([mark], ["target"], loc="outside upper right", frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
