import re
import subprocess
import sys

from support.common import ROOT, SDK_ENV


def test_the_example_refunds_each_order_once(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "examples/refund.py"],
        env={**SDK_ENV, "XDG_STATE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    refunds = re.findall(r"bank +refunded (\d+) for (\w+)", done.stdout)
    assert refunds == [("500", "A1"), ("10000", "A2"), ("800", "A3")]
    assert done.stdout.count("is asked about") == 1 and "Refunded in all: 11300" in done.stdout
    assert "ends with the status 'budget'" in done.stdout
    assert "audit log: done, done, replayed, replayed, done, refused" in done.stdout
