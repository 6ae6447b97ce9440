"""Run every pass of the test suite on the builds that `make test` made, and count them together.

Arguments are passed on to pytest.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
NOBODY = 65534
PYTEST_RAN_NONE = 5


def count(report: Path, exit_code: int) -> Counter[str]:
    totals: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        faults = any(child.tag in ("failure", "error", "skipped") for child in case)
        totals["failed" if faults else "passed"] += 1
    if exit_code and not totals["failed"]:
        totals["failed"] = 1
    return totals


def run_c_tests() -> Counter[str]:
    print("\n== C tests, under ASan and UBSan", flush=True)
    build = ROOT / "build/sanitized"
    done = subprocess.run(["meson", "test", "-C", build, "--print-errorlogs"], check=False)
    return count(build / "meson-logs/testlog.junit.xml", done.returncode)


def as_nobody(folder: Path) -> list[str]:
    """Return a command prefix. The checkout may be in a closed folder, so it is bound elsewhere."""
    view = folder / "checkout"
    view.mkdir()
    script = 'mount --bind . "$0" && cd "$0" && exec "$@"'
    drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return ["unshare", "--mount", "sh", "-c", script, str(view), *drop]


def run_pytest(title: str, build: str, markers: list[str], *, drop_root: bool) -> Counter[str]:
    print(f"\n== {title}", flush=True)
    folder = Path(tempfile.mkdtemp(prefix="tests-"))
    try:
        environment = {
            **os.environ,
            "CLOCHE_BINARY": f"build/{build}/src/cloche",
            "ASAN_OPTIONS": f"log_path={folder}/sanitizer",
            "UBSAN_OPTIONS": f"log_path={folder}/sanitizer:print_stacktrace=1",
            "HYPOTHESIS_STORAGE_DIRECTORY": f"{folder}/hypothesis",
        }
        report = folder / "report.xml"
        command = [".venv/bin/python", "-B", "-m", "pytest", "-q", f"--junitxml={report}"]
        command += [f"--basetemp={folder}/tmp", "-m", " and ".join(markers), *sys.argv[1:]]
        if drop_root:
            command = as_nobody(folder) + command
            os.chown(folder, NOBODY, NOBODY)
            environment.update(HOME=str(folder), PATH=os.defpath, USER="nobody", LOGNAME="nobody")
        exit_code = subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode
        totals = count(report, 0 if exit_code == PYTEST_RAN_NONE and sys.argv[1:] else exit_code)
        for finding in folder.glob("sanitizer*"):
            print(finding.read_text(errors="replace"))
            totals["failed"] += 1
        return totals
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def main() -> int:
    is_root = os.geteuid() == 0
    quick = ["not root", "not once"]
    totals = run_c_tests()
    if is_root:
        totals += run_pytest("As root", "release", [], drop_root=False)
        totals += run_pytest("As an unprivileged user", "release", quick, drop_root=True)
    else:
        print("\nThe tests that need root are left out; `sudo make test` runs those too.")
        totals += run_pytest("As this user", "release", ["not root"], drop_root=False)
    totals += run_pytest("Under ASan and UBSan", "sanitized", quick, drop_root=False)
    print(f"\n{totals['passed']} passed, {totals['failed']} failed")
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
