"""Each package is built from a clone of the last commit, which is gone when it is used."""

import shutil

import pytest
from installing import clone, output


@pytest.fixture(scope="session", autouse=True)
def shared_objects():
    """With ccache, which Meson finds by itself, builds in different folders share their work."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CCACHE_NOHASHDIR", "1")
        yield


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """What `make dist` wrote."""
    with clone() as checkout:
        output("make", "dist", cwd=checkout)
        return shutil.move(checkout / "dist", tmp_path_factory.mktemp("made") / "dist")
