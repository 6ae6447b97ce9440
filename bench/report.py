"""Keeps each row's latest figures, and makes the page's tables and its chart from them."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Union

import chart
import work
from rows import ROWS, Row

PAGE = "performance.md"
_CHART = "performance.png"
_FIGURES = "performance.json"

Figure = Union[float, str]  # seconds or bytes, or why there is none


@dataclasses.dataclass(frozen=True)
class Measurement:
    cloche: Figure
    baseline: Figure
    peers: dict[str, Figure]
    setting: str

    @property
    def ratio(self) -> float | None:
        if isinstance(self.cloche, str) or isinstance(self.baseline, str):
            return None
        return self.cloche / self.baseline


Results = Sequence[tuple[Row, Measurement]]


def _digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def _text(row: Row, figure: Figure) -> str:
    if isinstance(figure, str):
        return figure.replace("|", "/")
    if row.is_memory:
        return f"{_digits(figure / (1 << 20))} MiB"
    return f"{_digits(figure)} s" if figure >= 1 else f"{_digits(figure * 1000)} ms"


def _verdict(row: Row, measured: Measurement) -> tuple[str, str]:
    if measured.ratio is None:
        return "none", "**missed**"
    return f"{_digits(measured.ratio)}x", "met" if measured.ratio <= row.target else "**missed**"


def summary(row: Row, measured: Measurement) -> str:
    ratio, verdict = _verdict(row, measured)
    peers = "".join(f"; {name}: {_text(row, each)}" for name, each in measured.peers.items())
    return (
        f"{row.name}: {_text(row, measured.cloche)} / {_text(row, measured.baseline)} = {ratio}, "
        f"{row.target:g}x {verdict.strip('*')}{peers}"
    )


def _table(heads: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in (heads, *lines))
    return "\n".join([head, "|---" * len(heads) + "|", *body])


def _targets(results: Results) -> str:
    def cells(row: Row, measured: Measurement) -> list[str]:
        ratio, verdict = _verdict(row, measured)
        cloche, other = _text(row, measured.cloche), _text(row, measured.baseline)
        target = f"{row.target:g}x, {verdict}"
        return [f"`{row.name}`", row.work, cloche, row.baseline, other, ratio, target]

    heads = ["Row", "Work", "Cloche", "Baseline", "Its figure", "Ratio", "Target"]
    settings = dict.fromkeys(f"Measured on {measured.setting}." for _, measured in results)
    table = _table(heads, (cells(*each) for each in results))
    return "\n\n".join([f"![Each row's ratio, and its target]({_CHART})", table, *settings])


def _peers(results: Results) -> str:
    def cell(row: Row, cloche: Figure, other: Figure) -> str:
        if isinstance(cloche, str) or isinstance(other, str):
            return _text(row, other)
        text = f"{_text(row, other)} ({_digits(other / cloche)}x)"
        return f"**{text}**" if other < cloche else text

    names = list(dict.fromkeys(name for _, measured in results for name in measured.peers))
    lines = (
        [f"`{row.name}`", *(cell(row, each.cloche, each.peers.get(name, "")) for name in names)]
        for row, each in results
        if each.peers
    )
    return _table(["Row", *names], lines)


def _between_markers(page: str, name: str, text: str) -> str:
    pattern = f"(<!-- {name} -->\n).*?(<!-- /{name} -->)"
    page, found = re.subn(pattern, lambda match: f"{match[1]}{text}\n{match[2]}", page, flags=re.S)
    if found != 1:
        raise ValueError(f"{PAGE} needs one pair of markers for {name}")
    return page


def write(folder: Path, row: Row, measured: Measurement) -> None:
    """Replace one row's figures in `folder`, and keep those of the others."""
    folder.mkdir(exist_ok=True)
    store = folder / _FIGURES
    kept = json.loads(store.read_text()) if store.exists() else {}
    kept[row.name] = dataclasses.asdict(measured)
    store.write_text(json.dumps(kept, indent=2) + "\n")

    results = [(each, Measurement(**kept[each.name])) for each in ROWS if each.name in kept]
    page = (work.ROOT / "docs/evidence" / PAGE).read_text()
    page = _between_markers(page, "targets", _targets(results))
    (folder / PAGE).write_text(_between_markers(page, "peers", _peers(results)))
    chart.draw(folder / _CHART, [(each, figures.ratio) for each, figures in results])
