"""Run one suite, and append each test's outcome to a file as JSON Lines.

Both sides run this same program. Usage: record.py SUITE FOLDER
If FOLDER holds only.json, just the tests that it lists are run.
FOLDER/supplement has any of CPython's test modules that the interpreter lacks.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import re
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Some parameters are named by their repr.
ADDRESS = re.compile(r"0x[0-9a-f]{9,}")


class Log:
    def __init__(self, folder: Path) -> None:
        self.path, self.pid = folder / "outcomes.jsonl", os.getpid()
        only = folder / "only.json"
        self.only = set(json.loads(only.read_text())) if only.exists() else None

    def wants(self, test: str) -> bool:
        return self.only is None or ADDRESS.sub("0x", test) in self.only

    def add(self, test: str, outcome: str, reason: str = "") -> None:
        """The file is not kept open, since tests count and close descriptors."""
        if os.getpid() == self.pid:
            with self.path.open("a") as file:
                print(json.dumps([ADDRESS.sub("0x", test), outcome, reason[-2000:]]), file=file)


class UnittestResult(unittest.TestResult):
    def __init__(self, log: Log) -> None:
        super().__init__()
        self.log = log

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.log.add(test.id(), "passed")

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        self.log.add(test.id(), "skipped", "expected to fail")

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        self.log.add(test.id(), "skipped", str(reason))

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        super().addError(test, err)
        self.log.add(test.id(), "failed", self.errors.pop()[1])

    addFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err:
            self.addError(test, err)


def cases(suite: Any) -> Iterator[unittest.TestCase]:
    if isinstance(suite, unittest.TestSuite):
        for part in suite:
            yield from cases(part)
    else:
        yield suite


def load(module: str, log: Log) -> unittest.TestSuite:
    try:
        found = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(module))
    except unittest.SkipTest as skip:
        log.add(f"setUpModule ({module})", "skipped", str(skip))
        return unittest.TestSuite()
    return unittest.TestSuite(case for case in cases(found) if log.wants(case.id()))


def run_cpython(module: str, log: Log) -> None:
    importlib.import_module("test").__path__.append(str(log.path.parent / "supplement"))
    # Not "network": that is for the tests that call on hosts of the Internet.
    vars(importlib.import_module("test.support")).update(use_resources=["subprocess"], verbose=0)
    suite = load(module, log)
    gc.freeze()  # Many tests end with full collections, which would take most of the time.
    suite.run(UnittestResult(log))


class PytestPlugin:
    def __init__(self, log: Log) -> None:
        self.log = log

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if self.log.wants(item.nodeid)]

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.log.add(report.nodeid, report.outcome, report.longreprtext)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self.log.add(report.nodeid, report.outcome, report.longreprtext)


def run_numpy(package: str, log: Log) -> None:
    """What `numpy.test()` runs, for one package."""
    import pytest

    root = Path(importlib.import_module("numpy").__path__[0]).parent
    flags = ["-m", "not slow", "-p", "no:cacheprovider", "-p", "no:timeout", "-qq", "--tb=short"]
    flags += ["--assert=plain", "--continue-on-collection-errors", "--disable-warnings"]
    flags += ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}"]
    pytest.main([*flags, str(root.joinpath(*package.split("."), "tests"))], [PytestPlugin(log)])


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    del sys.argv[1:]
    (run_numpy if name.startswith("numpy") else run_cpython)(name, Log(Path(folder)))
    Path(folder, "finished").touch()
    sys.exit(1)  # Only a run that fails is told which system calls were refused.
