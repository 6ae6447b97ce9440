"""Run one suite, and append each test's outcome to a file as JSON Lines.

Both sides run this same program. Usage: record.py SUITE FOLDER
If FOLDER holds only.json, just the tests that it lists are run.
FOLDER/supplement has any of CPython's test modules that the interpreter lacks.
"""

from __future__ import annotations

import gc
import importlib
import ipaddress
import json
import os
import pkgutil
import re
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Some parameters are named by their repr.
ADDRESS = re.compile(r"0x[0-9a-f]{9,}")

# These hand the resolver a name or an address that is not loopback's, or use a kind of socket
# that reaches past the machine's IP stack. Neither side runs them.
LEFT_OUT = re.compile(
    r"test\.test_ssl\.NetworkedTests\."
    r"|test\.test_asyncio\..*\.test_create_connection_(ipv6_scope|no_inet_pton)$"
    r"|test\.test_socket\.\w*(Bluetooth|CAN|ISOTP|J1939|QIPCRTR|RDS|TIPC|VSOCK)\w*\."
    r"|test\.test_socket\.GeneralModuleTests\.(testInterpreterCrash|test_idna|test_host_resolution"
    r"|test_getnameinfo|test_getaddrinfo_ipv6)"
)
# Python's audit events that name a host, and which of their arguments does.
AIMS = {"socket.connect": 1, "socket.sendto": 1, "socket.sendmsg": 1, "socket.getnameinfo": 0}
LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}


def foreign_host(event: str, arguments: tuple[Any, ...]) -> str | None:
    """The host that an audit event is about to reach or look up, unless it is this one."""
    if event in LOOKUPS:
        host = arguments[0]
    elif event in AIMS and isinstance(address := arguments[AIMS[event]], tuple) and address:
        host = address[0]
    else:
        return None
    host = host.decode() if isinstance(host, bytes) else host
    if not isinstance(host, str) or host in ("", "localhost", os.uname().nodename):
        return None
    try:
        parsed = ipaddress.ip_address(host)
    except ValueError:
        return host
    return None if parsed.is_loopback or parsed.is_unspecified else host


class Log:
    def __init__(self, folder: Path) -> None:
        self.path, self.pid = folder / "outcomes.jsonl", os.getpid()
        only = folder / "only.json"
        self.running = ""
        self.only = set(json.loads(only.read_text())) if only.exists() else None

    def wants(self, test: str) -> bool:
        if LEFT_OUT.match(test):
            self.add(test, "left out")
            return False
        return self.only is None or ADDRESS.sub("0x", test) in self.only

    def add(self, test: str, outcome: str, reason: str = "") -> None:
        """The file is not kept open, since tests count and close descriptors."""
        if os.getpid() == self.pid:
            with self.path.open("a") as file:
                print(json.dumps([ADDRESS.sub("0x", test), outcome, reason[-2000:]]), file=file)

    def guard(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Stops, before its call, a test that LEFT_OUT should have had."""
        if event.startswith("socket.") and (host := foreign_host(event, arguments)):
            self.add(self.running, "stopped", f"{event} {host}")
            raise unittest.SkipTest(f"{host} is not loopback")


class UnittestResult(unittest.TestResult):
    def __init__(self, log: Log) -> None:
        super().__init__()
        self.log = log

    def startTest(self, test: unittest.TestCase) -> None:
        self.log.running = test.id()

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


def load(name: str, log: Log) -> unittest.TestSuite:
    try:
        module = importlib.import_module(name)
    except unittest.SkipTest as skip:
        log.add(f"setUpModule ({name})", "skipped", str(skip))
        return unittest.TestSuite()
    if hasattr(module, "__path__"):  # Its own load_tests would not find the supplement.
        parts = [part.name for part in pkgutil.iter_modules(module.__path__, f"{name}.")]
        return unittest.TestSuite(load(part, log) for part in parts if f"{name}.test" in part)
    found = unittest.defaultTestLoader.loadTestsFromModule(module)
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

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.log.running = nodeid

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
    tests = root.joinpath(*package.split("."), "tests")
    status = pytest.main([*flags, str(tests)], [PytestPlugin(log)])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"pytest stopped early: {status!r}")


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    del sys.argv[1:]
    record = Log(Path(folder))
    sys.addaudithook(record.guard)
    (run_numpy if name.startswith("numpy") else run_cpython)(name, record)
    Path(folder, "finished").touch()
    sys.exit(1)  # Only a run that fails is told which system calls were refused.
