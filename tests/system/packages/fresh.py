"""Run `make demo` and `make test` on the last commit, in a new Debian root that has only make.

The root gets this machine's way to the package archives, and nothing else of it.
"""

import argparse
import configparser
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import debian_root

ROOT = Path(__file__).resolve().parents[3]
APT_SETTINGS = ["http", "https", "Retries", "Check-Date", "Check-Valid-Until"]
PIP_FILES = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf"]
VARIABLES = re.compile(r"PIP_(?!CONFIG_FILE$)\w+|(?i:(https?|no)_proxy)")
NAMES_A_FILE = re.compile(r"(cert|find.links|constraint)$", re.I)


def copy(path, place):
    place.parent.mkdir(parents=True, exist_ok=True)
    if os.path.isdir(path):
        shutil.copytree(path, place, dirs_exist_ok=True, ignore_dangling_symlinks=True)
    else:
        shutil.copy(path, place)


def carried(name, value, root):
    """A setting's value in the root. A file that it names is put where it hides no missing one."""
    if not (NAMES_A_FILE.search(name) and os.path.isabs(value) and os.path.exists(value)):
        return value
    copy(value, root / f"opt/host{value}")
    return f"/opt/host{value}"


def set_up_network(root):
    for path in ("/etc/hosts", "/etc/resolv.conf", "/usr/local/share/ca-certificates"):
        if os.path.exists(path):
            copy(path, root / path[1:])
    if (root / "usr/sbin/update-ca-certificates").exists():  # as it does for a mirror with TLS
        subprocess.run(debian_root.inside(root, "update-ca-certificates"), check=True)


def set_up_apt(root):
    sources = [f"deb {mirror} {suite} main\n" for mirror, suite in debian_root.archives()]
    (root / "etc/apt/sources.list").write_text("".join(sources))
    dump = ["apt-config", "dump", "--no-empty", *(f"Acquire::{each}" for each in APT_SETTINGS)]
    (root / "etc/apt/apt.conf.d/90host").write_bytes(subprocess.check_output(dump))
    # The root is thrown away, so it need not survive a power cut.
    (root / "etc/dpkg/dpkg.cfg.d/unsafe-io").write_text("force-unsafe-io\n")
    # No package may start its service: Docker's would change the machine's network.
    policy = root / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)


def set_up_pip(root):
    settings = configparser.RawConfigParser()
    settings.read([*map(os.path.expanduser, PIP_FILES), os.environ.get("PIP_CONFIG_FILE", "")])
    for section in settings.values():
        section.update({name: carried(name, value, root) for name, value in section.items()})
    with (root / "etc/pip.conf").open("w") as file:
        settings.write(file)


def variables(root):
    names = filter(VARIABLES.fullmatch, os.environ)
    return [f"{name}={carried(name, os.environ[name], root)}" for name in names]


def run_in_fresh_root(root, pytest_arguments):
    debian_root.make(root, "make")
    set_up_network(root)
    set_up_apt(root)
    set_up_pip(root)
    clone = ["git", "-c", "advice.detachedHead=false", "clone", "--quiet", "--depth=1"]
    subprocess.run([*clone, ROOT.as_uri(), root / "root/cloche"], check=True)
    make = ["env", "--chdir=cloche", *variables(root), "make"]
    arguments = shlex.join(pytest_arguments).replace("$", "$$")
    for words in (["demo"], ["test", f"PYTEST_ARGS={arguments}"]):
        print(f"\n== make {words[0]}, in a fresh root", flush=True)
        done = subprocess.run(debian_root.inside(root, *make, *words), stdin=subprocess.DEVNULL)
        if done.returncode:
            return 1
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="do not delete the root")
    parser.add_argument("pytest_arguments", nargs="*")
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("fresh.py: debootstrap needs root")
    # The outer folder is closed to other users, since the root has set-uid programs.
    root = Path(tempfile.mkdtemp(prefix="cloche-fresh-", dir="/var/tmp"), "root")
    if options.keep:
        print(
            f"To enter the root later: python3 tests/support/debian_root.py {root} bash", flush=True
        )
    try:
        return run_in_fresh_root(root, options.pytest_arguments)
    finally:
        if not options.keep:
            shutil.rmtree(root.parent)


if __name__ == "__main__":
    sys.exit(main())
