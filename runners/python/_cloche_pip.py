"""Runs pip in the sandbox's interpreter, whether that has one installed or not. A script.

Its arguments are one of these:

all FOLDER NAME...      on the host: download the wheels, and those that they need
lacking FOLDER NAME...  the same, less those that the interpreter has
inside ARGUMENT...      in the sandbox: be pip

On the host it is run with -I -S.

An image's interpreter cannot be run on the host. So it describes itself, and any other fetches:

describe                        in the sandbox: print which wheels suit it
for DESCRIPTION FOLDER NAME...  on the host: as `all`. It does not trust the description
"""

from __future__ import annotations

import glob
import importlib.util
import json
import os
import re
import runpy
import site
import sys
from typing import Any

_STARTS_A_PROGRAM = ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.spawn", "os.system")
_TARGET_KEYS = ("implementation", "python-version", "abi", "platform")
_OLDEST_WITH_REPORTS = (22, 2)


def _add_site_packages() -> None:
    """What -S left undone, but for the .pth files. That of an editable install may name a folder
    that the sandbox can write, and pip imports modules that need not exist."""
    vars(site)["addsitedir"] = lambda folder, *unused, **more: sys.path.append(folder)
    site.main()


def _find_pip() -> None:
    if importlib.util.find_spec("pip"):
        return
    import sysconfig  # which keeps sys.prefix as it is at the import

    folders = [f"{sysconfig.get_path('stdlib')}/ensurepip/_bundled", "/usr/share/python-wheels"]
    wheels = [
        wheel for folder in folders for wheel in glob.glob(f"{glob.escape(folder)}/pip-*.whl")
    ]
    if not wheels:
        sys.exit(f"{sys.executable} has no pip; on Debian and Ubuntu, install python3-venv")
    sys.path.append(wheels[0])


def _run_pip(arguments: list[str]) -> int:
    sys.argv = ["pip", *arguments]
    try:
        runpy.run_module("pip", run_name="__main__", alter_sys=True)
    except SystemExit as leaving:
        return leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
    return 0


def _refuse_programs(event: str, details: tuple[Any, ...]) -> None:
    """--only-binary does not cover a wheel that names a source archive by URL. pip builds one only
    in a child process, so with none allowed, no package's code can run here."""
    if event in _STARTS_A_PROGRAM:
        words = details[1] if event == "subprocess.Popen" else [""]
        if os.path.basename(str(words[0])) != "keyring":
            raise PermissionError("Cloche builds no package on the host; only wheels can be used")


def _run_pip_apart(arguments: list[str]) -> None:
    """pip can be run only once in a process."""
    os.environ.update(PIP_REQUIRE_VIRTUALENV="0", PIP_USER="0", PIP_BREAK_SYSTEM_PACKAGES="1")
    child = os.fork()
    if not child:
        sys.addaudithook(_refuse_programs)
        sys.exit(_run_pip([*arguments, "--only-binary=:all:", "--no-input", "--quiet"]))
    if os.waitpid(child, 0)[1]:
        sys.exit(1)


def _packaging(name: str) -> Any:
    return importlib.import_module(f"pip._vendor.packaging.{name}")


def describe() -> None:
    tags = list(_packaging("tags").sys_tags())
    target = {
        "implementation": [tags[0].interpreter[:2]],
        "python-version": [".".join(map(str, sys.version_info[:3]))],
        "abi": list(dict.fromkeys(tag.abi for tag in tags)),
        "platform": list(dict.fromkeys(tag.platform for tag in tags)),
    }
    print(json.dumps({"target": target, "markers": _packaging("markers").default_environment()}))


def fetch_for(description: str, folder: str, names: list[str]) -> None:
    try:
        given = json.loads(description)
        flags = [f"--{key}={word}" for key in _TARGET_KEYS for word in given["target"][key]]
        markers = {key: str(value) for key, value in given["markers"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        flags = []
    if not flags or not all(re.fullmatch(r"--[a-z-]+=[\w.]{1,60}", flag) for flag in flags):
        sys.exit("the sandbox's interpreter did not say which wheels suit it")
    # pip would choose each package's dependencies for the interpreter that runs it.
    _packaging("markers").default_environment = markers.copy
    _run_pip_apart(["download", "--dest", folder, *flags, *names])


def fetch(folder: str, names: list[str], *, everything: bool) -> None:
    version = importlib.import_module("pip").__version__
    if everything or tuple(map(int, version.split(".")[:2])) < _OLDEST_WITH_REPORTS:
        _run_pip_apart(["download", "--dest", folder, *names])
        return
    report = os.path.join(folder, "report.json")
    _run_pip_apart(["install", "--dry-run", "--report", report, *names])
    with open(report, encoding="utf-8") as file:
        lacking = [each["metadata"] for each in json.load(file)["install"]]
    if lacking:
        exact = [f"{each['name']}=={each['version']}" for each in lacking]
        _run_pip_apart(["download", "--no-deps", "--dest", folder, *exact])


def inside(arguments: list[str]) -> int:
    """With no network, pip's retries would only put off the same end."""
    says_where = any(word.startswith(("-i", "--index-url", "--no-index")) for word in arguments)
    offline = not says_where and "CLOCHE_NETWORK" not in os.environ
    if offline:
        os.environ["PIP_NO_INDEX"] = "1"
    os.environ.setdefault("PIP_NO_CACHE_DIR", "1")
    exit_code = _run_pip(arguments)
    if exit_code and offline and {"install", "download"} & set(arguments):
        print(
            "cloche: the sandbox has no network, so pip has no index. The host can add packages "
            "with Sandbox.install, or mount wheels for --find-links.",
            file=sys.stderr,
        )
    return exit_code


if __name__ == "__main__":
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    if sys.flags.no_site:
        _add_site_packages()
    _find_pip()
    if sys.argv[1] == "inside":
        sys.exit(inside(sys.argv[2:]))
    elif sys.argv[1] == "describe":
        describe()
    elif sys.argv[1] == "for":
        fetch_for(sys.argv[2], sys.argv[3], sys.argv[4:])
    else:
        fetch(sys.argv[2], sys.argv[3:], everything=sys.argv[1] == "all")
