"""Each test runs on both builds, and `engine` checks that memory stays bounded and another sandbox
unharmed. `make test-hostile` makes the builds."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

pytest.register_assert_rewrite("doubles", "watching")

from doubles import BINARIES, Double  # noqa: E402
from silence import outwait_silence  # noqa: E402
from watching import FIGURES, Watched  # noqa: E402

from networked import Server, raw  # noqa: E402


@pytest.fixture(params=BINARIES)
def build(request):
    return request.param


@pytest.fixture
def engine(request, build):
    """A fresh engine, in which an honest sandbox works throughout."""
    with Watched(build, request.node.name) as watched:
        yield watched


@pytest.fixture
def double(engine, tmp_path):
    return Double(tmp_path / "double")


@pytest.fixture
def silent_server():
    with Server(raw(lambda connection, server: server.stopped.wait())) as server:
        yield server


def waits_for_silence(item):
    return "outwaited" in item.fixturenames


def pytest_collection_modifyitems(items):
    items.sort(key=waits_for_silence)


@pytest.fixture(scope="session", autouse=True)
def long_waits(request, tmp_path_factory):
    """Two minutes of waiting begin before the first test, and are looked at by the last."""
    builds = [
        item.callspec.params["build"] for item in filter(waits_for_silence, request.session.items)
    ]
    with ProcessPoolExecutor(len(BINARIES), multiprocessing.get_context("spawn")) as processes:
        yield {
            build: processes.submit(outwait_silence, build, tmp_path_factory.mktemp("silence"))
            for build in builds
        }


@pytest.fixture
def outwaited(long_waits, build):
    return long_waits[build].result()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("the optimised engine: peak memory, and the CPU time of its loop")
    for name, (peak_mib, loop_s) in sorted(FIGURES.items(), key=lambda item: item[1])[-40:]:
        terminalreporter.line(f"{peak_mib:7.1f} MiB {loop_s:6.2f} s  {name[:100]}")
