"""What `make compat` counts as a fault, and that the manual agrees with it and with the filter."""

import re
import sys

import pytest

from support import seccomp_filters
from support.common import ROOT

sys.path.append(str(ROOT / "tests/system/compat"))

import compare
import kinds
import record
from sides import Outcome, Record

pytestmark = pytest.mark.once

PAGE = ROOT / "docs/evidence/compatibility.md"
PASSED = Outcome("passed", "")
REFUSED = Outcome("failed", "PermissionError: [Errno 1] Operation not permitted")
MEMFD = "test.test_os.MemfdCreateTests.test_memfd_create"


def judge(outside, inside, again=None, finished=True):
    sides = Record(outside, True, []), Record(inside, finished, [])
    return compare.judge("suite", *sides, lambda tests: Record(again or inside, True, []))


@pytest.mark.parametrize(
    ("test", "inside"),
    [
        ("a", {"a": REFUSED}),
        ("a", {"a": Outcome("skipped", "")}),
        ("a", {}),
        (MEMFD, {MEMFD: Outcome("failed", "AssertionError")}),
    ],
)
def test_a_difference_of_no_known_kind_is_a_fault(test, inside):
    counts = judge({test: PASSED}, inside)
    assert (counts.outside, counts.inside, len(counts.faults)) == (1, 0, 1)


def test_known_differences_count_against_the_share():
    def exit_code(others):
        same = dict.fromkeys(map(str, range(others)), PASSED)
        counts = judge({**same, MEMFD: PASSED}, {**same, MEMFD: REFUSED})
        assert (counts.faults, counts.explained) == ([], {"No hidden memory": 1})
        return compare.report({"suite": counts})

    assert [exit_code(98), exit_code(99)] == [1, 0]


def test_a_test_that_needed_another_try_is_named():
    counts = judge({"a": PASSED}, {"a": REFUSED}, again={"a": PASSED})
    assert (counts.inside, counts.retried, counts.faults) == (1, ["a"], [])


def test_a_suite_that_stops_early_or_passes_nothing_is_a_fault():
    assert judge({"a": PASSED}, {"a": PASSED}, finished=False).faults
    assert judge({"a": REFUSED}, {"a": REFUSED}).faults


@pytest.mark.parametrize("host", ["", "localhost", "127.0.0.1", "::1", "0.0.0.0", b"localhost"])
def test_the_guard_lets_loopback_by(host):
    assert record.foreign_host("socket.connect", (None, (host, 80))) is None
    assert record.foreign_host("socket.getaddrinfo", (host, 80)) is None


@pytest.mark.parametrize("host", ["elsewhere.invalid", "192.0.2.1", "2001:db8::1"])
def test_another_host_stops_a_test_and_is_a_fault(host, tmp_path):
    """The guard is handed the events directly: there is no socket, and no look-up."""
    log = record.Log(tmp_path)
    events = {"socket.sendto": (None, (host, 80)), "socket.gethostbyname": (host,)}
    for log.running, arguments in events.items():
        with pytest.raises(record.unittest.SkipTest):
            log.guard(log.running, arguments)
    (tmp_path / "output").touch()
    stopped = Record.read(tmp_path).outcomes
    assert len(judge({"a": PASSED, **stopped}, {"a": PASSED}).faults) == len(events)


def test_the_manual_explains_each_kind():
    assert [title for title in kinds.KINDS if f"| {title} |" not in PAGE.read_text()] == []


def test_the_manual_gives_the_size_of_the_filter():
    sizes = [str(len(seccomp_filters.allowed(each))) for each in ("x86_64", "aarch64")]
    stated = re.search(r"allows (\d+) calls on x86-64 and (\d+) on aarch64", PAGE.read_text())
    assert list(stated.groups()) == sizes
    assert re.findall(r"(\d+)\s+system\s+calls", (ROOT / "README.md").read_text()) == sizes[:1]
