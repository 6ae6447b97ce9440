"""Wheels, source archives and venvs that the tests of `install` build."""

import os
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

SYSTEM = Path(sys.base_prefix, "bin/python3")
EXTENSION = """
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "speedy"};
PyMODINIT_FUNC PyInit_speedy(void)
{
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "answer", 42);
    return module;
}
"""
LOCK_ALL_PACKAGES = """
import contextlib, fcntl, os, plain
folder, held = plain.__file__.partition("/lib/")[0], []
for name in [".", *os.listdir(folder)]:
    for mode in (os.O_RDONLY, os.O_WRONLY):
        with contextlib.suppress(OSError):
            fcntl.flock(os.open(f"{folder}/{name}", mode), fcntl.LOCK_SH)
            held.append(name)
print("holds the folder:", "." in held)
"""


def make_wheel(folder, name, version="1.0", *, requires=(), files=None, tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    source = f"version = {version!r}\ndef main(): print({name!r}, version)\n"
    contents = {
        **(files or {f"{name}.py": source}),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, content in contents.items():
            wheel.writestr(member, content)
    return path


def make_compiled_wheel(folder):
    command = ["cc", "-shared", "-fPIC", "-I", sysconfig.get_path("include"), "-xc", "-"]
    library = folder / "speedy.so"
    subprocess.run([*command, "-o", library], input=EXTENSION.encode(), check=True)
    python = f"cp{sysconfig.get_config_var('py_version_nodot')}"
    tag = f"{python}-{python}-{sysconfig.get_platform().replace('-', '_')}"
    make_wheel(folder, "speedy", files={library.name: library.read_bytes()}, tag=tag)


def make_source_archive(folder, canary):
    """Building it, in either of the ways that pip knows, makes the file `canary`."""
    project = folder / "unbuilt-1.0"
    project.mkdir()
    (project / "setup.py").write_text(f"open({str(canary)!r}, 'w')\n")
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "setup"\nbackend-path = ["."]\n'
    )
    path = folder / "unbuilt-1.0.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        archive.add(project, project.name)
    return path


def make_venv(folder):
    subprocess.run([SYSTEM, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin/python"


def site_packages(python):
    return next(python.parent.parent.glob("lib/*/site-packages"))


def make_editable_project(folder):
    """A venv, and outside it a project that it has as after `pip install -e`."""
    python = make_venv(folder / "venv")
    (project := folder / "project").mkdir()
    (site_packages(python) / "project.pth").write_text(f"{project}\n")
    for name in ("sitecustomize", "_manylinux"):  # which Python and pip look for
        (project / f"{name}.py").write_text(f"open({str(folder / 'canary')!r}, 'w')")
    return python, project


def use_only(folder, monkeypatch):
    """Let pip on the host find the wheels in `folder`, and no index."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
