"""The network's own tests, on each of the other back ends."""

import pytest

import images
from networked import authority, net  # noqa: F401
from test_network_clients import *  # noqa: F403


@pytest.fixture(scope="module")
def backend(backend):
    return backend.options
