import contextlib

import pytest

pytest.register_assert_rewrite("contract.drivers")

from contract.config import Config  # noqa: E402
from contract.drivers import FRONTS  # noqa: E402
from support.wheels import make_wheel, use_only  # noqa: E402


@pytest.fixture(params=FRONTS)
def driver(request):
    return FRONTS[request.param]


@pytest.fixture
def connect(driver, tmp_path):
    """Start the front, with these sandbox options added to the config."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(driver(Config(tmp_path / "host", **options)))


@pytest.fixture
def front(connect):
    return connect()


@pytest.fixture
def box(front):
    return front.open()


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """All that the host's pip can find. `greeter` needs `plain`."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    make_wheel(folder, "greeter", requires=["plain"])
    make_wheel(folder, "plain")
    use_only(folder, monkeypatch)
    return folder
