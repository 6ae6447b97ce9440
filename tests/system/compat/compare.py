"""Run CPython's and numpy's own suites outside and inside the sandbox, and compare each test.

docs/evidence/compatibility.md has the method. What each side did is kept in build/compat.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import kinds
import sides
import suites

KEPT = sides.ROOT / "build/compat"
LEAST_PERCENT = 99
MORE_TRIES = 2


@dataclass
class Counts:
    outside: int = 0
    inside: int = 0
    left_out: int = 0
    retried: list[str] = field(default_factory=list)
    explained: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)

    def add(self, other: Counts) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def __str__(self) -> str:
        share = f" ({self.inside / self.outside:.2%})" if self.outside else ""
        return f"{self.outside} pass outside, {self.inside} of them inside{share}"


def judge(suite: str, outside: sides.Record, inside: sides.Record, again) -> Counts:
    """`again(tests)` runs those inside once more, since some tests depend on the machine's load."""
    expected = outside.passed()
    counts = Counts(len(expected), len(expected & inside.passed()))
    counts.left_out = len(outside.having("left out"))
    for record in (outside, inside):
        for test in sorted(record.having("stopped")):
            counts.faults.append(f"{test} belongs in LEFT_OUT: {record.outcome(test).reason}")
    if not (outside.finished and inside.finished and expected):
        counts.faults.append(
            f"{suite} stopped early or passed nothing; see its output under {KEPT}"
        )
    found = {test: kinds.explain(test, inside.outcome(test)) for test in expected - inside.passed()}
    counts.explained.update(filter(None, found.values()))
    left = {test for test, kind in found.items() if not kind}
    for _ in range(MORE_TRIES):
        if left and inside.finished:
            counts.retried += sorted(left & again(left).passed())
            left -= set(counts.retried)
    counts.inside += len(counts.retried)
    for test in sorted(left):
        outcome = inside.outcome(test)
        counts.faults.append(f"{test} passes outside; inside: {outcome.word}\n{outcome.reason}")
    return counts


def compare(suite: str, folder: Path, reused: list[str]) -> Counts:
    def record(side: str) -> sides.Record:
        kept = folder / suite / side
        if side in reused and (kept / "finished").exists():
            return sides.Record.read(kept)
        return sides.run(side, suite, kept)

    outside, inside = record("outside"), record("inside")
    counts = judge(
        suite,
        outside,
        inside,
        lambda only: sides.run("inside", suite, folder / suite / "again", only),
    )
    print(f"{suite}: {counts}", *inside.notes, sep="\n    ", flush=True)
    return counts


def report(by_suite: dict[str, Counts]) -> int:
    projects, total = {"CPython": Counts(), "numpy": Counts()}, Counts()
    for suite, counts in by_suite.items():
        projects["numpy" if suite.startswith("numpy") else "CPython"].add(counts)
        total.add(counts)
    if total.inside * 100 < total.outside * LEAST_PERCENT:
        total.faults.append(f"less than {LEAST_PERCENT}% of what passes outside passes inside")
    print()
    for title, counts in {**projects, "In all": total}.items():
        print(f"{title}: {counts}")
    for kind, count in total.explained.most_common():
        print(f"{count:6}  {kind}")
    print(f"Left out on both sides: {total.left_out}")
    for test in total.retried:
        print(f"Passed inside only when tried again: {test}")
    for fault in total.faults:
        print(f"\nFAILED: {fault}")
    print(f"\n{total.inside} passed, {len(total.faults)} failed")
    return 1 if total.faults else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--quick", action="store_true", help="run a few suites")
    which.add_argument("suites", nargs="*", default=[], help="such as test.test_os or numpy.fft")
    parser.add_argument(
        "--reuse",
        action="append",
        default=[],
        choices=["outside", "inside"],
        help="take this side's outcomes from the last run, where it has them",
    )
    arguments = parser.parse_args()
    if unknown := [suite for suite in arguments.suites if suite not in suites.ALL]:
        parser.error(f"{unknown[0]} is not one of: {' '.join(suites.ALL)}")
    chosen = suites.QUICK if arguments.quick else arguments.suites or suites.ALL
    for side in arguments.reuse:
        print(f"Not a whole run: what was kept from {side} is used again.")
    folder = KEPT / "quick" if arguments.quick else KEPT  # It must not replace a whole run's.
    return report({suite: compare(suite, folder, arguments.reuse) for suite in chosen})


if __name__ == "__main__":
    sys.exit(main())
