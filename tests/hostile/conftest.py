import pytest
from watching import FIGURES, Watched


@pytest.fixture
def engine(request):
    """A fresh engine, in which an honest sandbox works throughout."""
    with Watched(request.node.name) as watched:
        yield watched


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("the engine's peak memory, and its longest stall in CPU time")
    for name, (peak, stall) in sorted(FIGURES.items(), key=lambda item: item[1])[-30:]:
        terminalreporter.line(f"{peak:7.1f} MiB {stall:7.3f} s  {name[:100]}")
