"""Run passes of the tests on the builds that make has made, and count them together.

Usage: run_tests.py PASS... [-- PYTEST-ARGUMENT...]
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
NOBODY = 65534
PYTEST_RAN_NONE = 5
QUICK = "not root and not once"
SAMPLE = "not native] and not image and (layers or private or socket or files_count or signal)"
SIDE_BY_SIDE = ["--numprocesses=4", "--dist=worksteal"]
IS_ROOT = os.geteuid() == 0


@dataclass(frozen=True)
class Pass:
    title: str
    arguments: list[str]
    build: str = "release"
    drops_root: bool = False


PASSES = {
    "caller": Pass("As root", [])
    if IS_ROOT
    else Pass("As this user; `sudo make test` adds the tests that need root", ["-m", "not root"]),
    "unprivileged": Pass("As an unprivileged user", ["-m", QUICK], drops_root=IS_ROOT),
    "sanitized": Pass("Under ASan and UBSan", ["-m", QUICK], "sanitized"),
    "forked": Pass("With sandboxes forked from a template", ["-p", "forked", "-m", "not once"]),
    "packages": Pass("The sdist, the wheel, a git URL and `make install`", ["tests/packages"]),
    "hostile": Pass("With a hostile guest, also under ASan and UBSan", ["tests/hostile"]),
    "backends": Pass("On every back end", ["tests/backends"]),
    "backends-sanitized": Pass(
        "The engine's side of the back ends, under ASan and UBSan",
        ["tests/backends/test_behaviour.py", "-k", SAMPLE],
        "sanitized",
    ),
}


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


def run_pytest(which: Pass, extra: list[str]) -> Counter[str]:
    print(f"\n== {which.title}", flush=True)
    folder = Path(tempfile.mkdtemp(prefix="tests-"))
    try:
        environment = {
            **os.environ,
            "CLOCHE_BINARY": f"build/{which.build}/src/cloche",
            "ASAN_OPTIONS": f"log_path={folder}/sanitizer",
            "UBSAN_OPTIONS": f"log_path={folder}/sanitizer:print_stacktrace=1",
            "HYPOTHESIS_STORAGE_DIRECTORY": f"{folder}/hypothesis",
        }
        report = folder / "report.xml"
        command = [".venv/bin/python", "-B", "-m", "pytest", "-q", f"--junitxml={report}"]
        command += [f"--basetemp={folder}/tmp", *which.arguments, *extra]
        if not any(word.startswith("tests/") for word in which.arguments):
            command[5:5] = SIDE_BY_SIDE
        if which.drops_root:
            command = as_nobody(folder) + command
            os.chown(folder, NOBODY, NOBODY)
            environment.update(HOME=str(folder), PATH=os.defpath, USER="nobody", LOGNAME="nobody")
        exit_code = subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode
        totals = count(report, 0 if exit_code == PYTEST_RAN_NONE and extra else exit_code)
        for finding in folder.glob("sanitizer*"):
            print(finding.read_text(errors="replace"))
            totals["failed"] += 1
        return totals
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def main(words: list[str]) -> int:
    end = words.index("--") if "--" in words else len(words)
    if not end or not set(words[:end]) <= {"c", *PASSES}:
        sys.exit(f"{__doc__}\nThe passes are: c, {', '.join(PASSES)}")
    totals: Counter[str] = Counter()
    for name in words[:end]:
        totals += run_c_tests() if name == "c" else run_pytest(PASSES[name], words[end + 1 :])
    print(f"\n{totals['passed']} passed, {totals['failed']} failed")
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
