"""`make install`, into a prefix, and staged for /usr/local as a distribution's package would be."""

import os
import subprocess
from pathlib import Path

import pytest
from installing import PYTHON, SLOW, as_a_user, assert_totals_the_invoices, clone, output

from support.common import ROOT

pytestmark = SLOW


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    with clone() as checkout:
        output("make", "install", f"DESTDIR={folder}/stage", cwd=checkout)
        output("make", "install", f"PREFIX={folder}/prefix", cwd=checkout)
    return folder


@pytest.fixture
def prefix(installed):
    return installed / "prefix"


def test_a_prefix_runs_the_example(prefix, tmp_path):
    (sdk,) = prefix.glob("lib/python3*/site-packages")
    assert_totals_the_invoices([PYTHON], tmp_path, PYTHONPATH=str(sdk))


def test_the_default_prefix_needs_no_setting(installed, tmp_path):
    """Only the test's own mount namespace sees the stage as /usr/local."""
    stage = installed / "stage"
    assert [*stage.glob("*/*")] == [stage / "usr/local"]
    script = 'mount --bind "$0" /usr/local && exec "$@"'
    python = ["unshare", "--mount", "sh", "-c", script, stage / "usr/local", PYTHON]
    assert_totals_the_invoices(python, tmp_path)


def test_a_c_program_finds_the_library_and_the_library_finds_the_command(prefix, tmp_path):
    (description,) = prefix.rglob("cloche.pc")
    user = as_a_user(
        tmp_path,
        PKG_CONFIG_PATH=str(description.parent),
        LD_LIBRARY_PATH=str(description.parent.parent),
    )
    flags = output("pkg-config", "--cflags", "--libs", "cloche", **user).split()
    output("cc", ROOT / "examples/embed.c", *flags, **user)
    assert "value: [41,42,43]" in output("./a.out", **user)


@pytest.mark.parametrize("source", sorted(ROOT.glob("man/*.scd")), ids=lambda path: path.stem)
def test_man_finds_a_page_from_the_path_and_shows_it_without_warnings(source, prefix, tmp_path):
    name, number = source.stem.split(".")
    user = as_a_user(tmp_path, PATH=f"{prefix}/bin:{os.defpath}", LANG="C.UTF-8")
    assert Path(output("man", "--where", number, name, **user).strip()).is_relative_to(prefix)
    shown = subprocess.run(
        ["man", "--warnings", number, name], capture_output=True, text=True, **user
    )
    assert (shown.returncode, shown.stderr) == (0, "")
    assert f"{name} - " in shown.stdout
