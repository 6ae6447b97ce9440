"""Each test runs on both builds, and `engine` checks that memory stays bounded and another sandbox
unharmed. `make test-hostile` makes the builds."""

import pytest

pytest.register_assert_rewrite("fake_guest", "resource_monitor")

from fake_guest import BINARIES, FakeGuest  # noqa: E402
from resource_monitor import FIGURES, MonitoredEngine  # noqa: E402

from support.mock_network import Server, raw  # noqa: E402


@pytest.fixture(params=BINARIES)
def build(request):
    return request.param


@pytest.fixture
def engine(request, build):
    """A fresh engine, in which an honest sandbox works throughout."""
    with MonitoredEngine(build, request.node.name) as monitored:
        yield monitored


@pytest.fixture
def fake_guest(engine, tmp_path):
    return FakeGuest(tmp_path / "fake_guest")


@pytest.fixture
def silent_server():
    with Server(raw(lambda connection, server: server.stopped.wait())) as server:
        yield server


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("the optimised engine: peak memory, and the CPU time of its loop")
    for name, (peak_mib, loop_s) in sorted(FIGURES.items(), key=lambda item: item[1])[-40:]:
        terminalreporter.line(f"{peak_mib:7.1f} MiB {loop_s:6.2f} s  {name[:100]}")
