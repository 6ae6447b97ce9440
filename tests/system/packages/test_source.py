"""pip builds Cloche from the sdist, and from a git URL."""

import tarfile

from installing import PYTHON, SLOW, as_a_user, assert_totals_the_invoices, clone, output

import cloche
from support.common import ROOT

pytestmark = SLOW
NAME = f"cloche-{cloche.__version__}"


def install(requirement, folder):
    output(PYTHON, "-m", "venv", folder / "venv")
    output(folder / "venv/bin/pip", "install", "--no-cache-dir", requirement, cwd=folder)
    return folder / "venv/bin"


def assert_works(programs, folder):
    assert_totals_the_invoices([programs / "python"], folder)
    assert output(programs / "cloche", "run", "-c", "print(6 * 7)", **as_a_user(folder)) == "42\n"


def test_the_sdist_holds_the_last_commit_and_no_more(dist):
    with tarfile.open(dist / f"{NAME}.tar.gz") as sdist:
        files = {each.name.removeprefix(f"{NAME}/") for each in sdist if not each.isdir()}
    committed = output("git", "ls-tree", "-r", "--name-only", "HEAD", cwd=ROOT).splitlines()
    assert files == {"PKG-INFO", *committed}


def test_the_sdist_runs_the_example(dist, tmp_path):
    assert_works(install(dist / f"{NAME}.tar.gz", tmp_path), tmp_path)


def test_a_git_url_runs_the_example(tmp_path):
    with clone() as checkout:
        programs = install(f"git+{checkout.as_uri()}", tmp_path)
    assert_works(programs, tmp_path)
