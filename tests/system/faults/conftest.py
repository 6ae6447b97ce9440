"""After each test here, whatever it did to Cloche, nothing may be left. This needs root."""

import itertools
import os
import random
import tempfile
from collections import Counter

import pytest

pytest.register_assert_rewrite("leaks", "workloads", "load")

OUTCOME_COUNTS = {}


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="for the victims and the pauses")
    parser.addoption("--rounds", type=int, default=4, help="kills in each test of kills")
    parser.addoption("--every-step", action="store_true", help="sweep with no steps left out")


def pytest_sessionstart(session):
    import leaks

    leaks.continue_under_a_subreaper()


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section(f"seed {config.option.seed}, {config.option.rounds} rounds")
    for name, outcome_counts in OUTCOME_COUNTS.items():
        counts = ", ".join(f"{count} {what}" for what, count in sorted(outcome_counts.items()))
        terminalreporter.line(f"{name}: {counts}")


def pytest_collection_modifyitems(config, items):
    """Each wait has its own bound. This one is for a wait within Cloche."""
    for item in items:
        item.add_marker(pytest.mark.timeout(600 + 10 * config.option.rounds))


@pytest.fixture
def outcome_counts(request):
    """What is counted here is printed at the end."""
    return OUTCOME_COUNTS.setdefault(request.node.name, Counter())


@pytest.fixture
def rng(request):
    return random.Random(f"{request.config.option.seed} {request.node.name}")


@pytest.fixture
def rounds(request):
    return request.config.option.rounds


@pytest.fixture
def numbers(request):
    """`numbers(n)` counts upwards through every nth number, or through all with --every-step."""
    option = request.config.option
    return lambda n: itertools.count() if option.every_step else itertools.count(option.seed % n, n)


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path_factory, monkeypatch):
    import leaks

    temporary, reports = tmp_path_factory.mktemp("tmpdir"), tmp_path_factory.mktemp("sanitizers")
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
        monkeypatch.setenv(name, f"log_path={reports}/report")
    with leaks.none_new():
        yield
    assert os.listdir(temporary) == []
    assert [report.read_text() for report in reports.iterdir()] == []
