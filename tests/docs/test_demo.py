import subprocess
import sys

from support.common import ROOT, SDK_ENV


def test_the_demo_totals_the_paid_invoices():
    done = subprocess.run(
        [sys.executable, ROOT / "examples/invoices.py"], env=SDK_ENV, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Total of the paid invoices: 5387.35" in done.stdout
    assert "on 'sandbox', and my network is ['lo']" in done.stdout
