"""Each row of docs/evidence/assumptions.md rests on a test."""

import re

from support.common import ROOT


def test_every_assumption_names_a_test_that_exists():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("*.py"))
    defined = set(re.findall(r"^def (test_\w+)", sources, re.M))
    rows = re.findall(
        r"^\| (?!Assumed).*", (ROOT / "docs/evidence/assumptions.md").read_text(), re.M
    )
    named = [set(re.findall(r"`(test_\w+)`", row)) for row in rows]
    assert named and all(named)
    assert set().union(*named) - defined == set()
