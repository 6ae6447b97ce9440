"""What the tests of the packages share."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.common import ROOT

PYTHON = "/usr/bin/python3"
# The first test of a file waits for a whole build.
SLOW = pytest.mark.timeout(1800)


def output(*command, **keywords):
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        **keywords,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def clone():
    """The last commit, in a repository that is never shallow, even if this one is.

    pip asks git for a partial clone. From a shallow repository, git 2.47 then forks without end.
    """
    with tempfile.TemporaryDirectory(prefix="cloche-clone-") as folder:
        output("git", "clone", "--depth=1", ROOT.as_uri(), folder)
        shutil.rmtree(f"{folder}/.git")
        author = ["-c", "user.name=tests", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        for words in (["init"], ["add", "--force", "."], ["commit", "--no-verify", "-m", "Copy"]):
            output("git", *author, *words, cwd=folder)
        yield Path(folder)


def as_a_user(folder, **variables):
    """Keywords for `output`, with no variable that could lead to the checkout or its build."""
    return {"cwd": folder, "env": {"PATH": os.defpath, "HOME": str(folder), **variables}}


def assert_totals_the_invoices(python, folder, **variables):
    """`python` is a command that starts an interpreter in `folder`."""
    shutil.copy(ROOT / "examples/invoices.py", folder)
    printed = output(*python, "invoices.py", **as_a_user(folder, **variables))
    assert "Total of the paid invoices: 5387.35" in printed
    assert "on 'sandbox', and my network is ['lo']" in printed
