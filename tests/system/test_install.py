"""`pip install .` gives the SDK and the native command."""

import os
import shutil
import subprocess
import sys

import pytest

import cloche
from support.common import ROOT, cli


def test_the_command_and_the_sdk_have_one_version():
    assert cli("--version").stdout.decode() == f"cloche {cloche.__version__}\n"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_an_installed_copy_works_away_from_the_checkout(tmp_path):
    """pip fetches the build back end from the package index, as it does for any user."""
    source, bin_folder = tmp_path / "source", tmp_path / "venv/bin"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    subprocess.run([sys.executable, "-m", "venv", bin_folder.parent], check=True)
    # With the folder, the flags and the Meson of `make build`, ccache has compiled it all before.
    settings = ["build-dir=build/wheel", "setup-args=-Ddebug=true"]
    subprocess.run(
        [
            bin_folder / "pip",
            "install",
            "--quiet",
            *(f"--config-settings={s}" for s in settings),
            ".",
        ],
        cwd=source,
        env={**os.environ, "MESON": shutil.which("meson"), "CCACHE_NOHASHDIR": "1"},
        check=True,
    )
    shutil.copy(source / "examples/invoices.py", tmp_path)
    shutil.rmtree(source)

    def output(program, *words):
        command = [bin_folder / program, *words]
        return subprocess.check_output(
            command, cwd=tmp_path, env={"PATH": os.defpath}, stdin=subprocess.DEVNULL, text=True
        )

    assert (bin_folder / "cloche").read_bytes().startswith(b"\x7fELF")
    assert output("cloche", "run", "-c", "print(6 * 7)") == "42\n"
    assert "Total of the paid invoices: 5387.35" in output("python", "invoices.py")
    metadata = "from importlib.metadata import *; print(version('cloche'))\n"
    metadata += "print([each for each in requires('cloche') if 'extra ==' not in each])"
    assert output("python", "-c", metadata) == f"{cloche.__version__}\n[]\n"
