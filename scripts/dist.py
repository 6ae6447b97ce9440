"""Write an sdist of the last commit, and a manylinux wheel that is built from that sdist.

Usage: dist.py FOLDER. It needs packaging/requirements.txt, and Debian or Ubuntu for the notices.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The Debian package of each library that has code in the command. The guest has a static glibc.
LINKED = {
    "libuv": "libuv1-dev",
    "jansson": "libjansson-dev",
    "libsodium": "libsodium-dev",
    "pcre2": "libpcre2-dev",
    "glibc": "libc6-dev",
}
COMMON_LICENCES = Path("/usr/share/common-licenses")


def run(*command: str | Path) -> None:
    """Run a tool of this environment, whose output is shown only if it fails."""
    path = f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}"
    done = subprocess.run(
        command,
        env={**os.environ, "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{done.stdout}\ndist.py: this failed: {' '.join(map(str, command))}")


def read_notices() -> dict[str, bytes]:
    """Return each library's notice, and the licences that those cite, by the name of its file."""
    notices = {}
    for library, package in LINKED.items():
        source = Path("/usr/share/doc", package, "copyright")
        if not source.is_file():
            sys.exit(f"dist.py: the wheel must carry {library}'s notice, but {source} is missing")
        heading = "Linked from the source package ${source:Package} ${source:Version}\n\n"
        query = ["dpkg-query", "--show", f"--showformat={heading}", f"{package}:{architecture()}"]
        notices[library] = subprocess.check_output(query) + source.read_bytes()
        cited = re.findall(rf"{COMMON_LICENCES}/([\w.-]*\w)", source.read_text(errors="replace"))
        notices.update({name: (COMMON_LICENCES / name).read_bytes() for name in cited})
    return notices


def architecture() -> str:
    return subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def finish_wheel(plain: Path, notices: dict[str, bytes], work: Path) -> Path:
    """Strip the command, add the notices, and have auditwheel choose the tag."""
    run("wheel", "unpack", "--dest", work / "unpacked", plain)
    tree = only(work / "unpacked", "*")
    run("strip", only(tree, "*.data/scripts/cloche"))
    folder = only(tree, "*.dist-info") / "licenses/third-party"
    folder.mkdir(parents=True)
    for name, text in notices.items():
        (folder / name).write_bytes(text)
    run("wheel", "pack", "--dest-dir", tree.parent, tree)
    run("auditwheel", "repair", "--wheel-dir", work / "tagged", only(tree.parent, "*.whl"))
    return only(work / "tagged", "*.whl")


def main(destination: Path) -> None:
    notices = read_notices()
    if not (ROOT / ".git").exists():
        sys.exit("dist.py: an sdist is made of the last commit, so this needs a clone")
    print("Building the last commit", flush=True)
    with tempfile.TemporaryDirectory(prefix="cloche-dist-") as name:
        work = Path(name)
        run("pyproject-build", "--outdir", work, "-Csetup-args=-Dstatic=enabled", ROOT)
        made = [only(work, "*.tar.gz"), finish_wheel(only(work, "*.whl"), notices, work)]
        destination.mkdir(parents=True, exist_ok=True)
        for path in made:
            print(shutil.copy(path, destination), f"({path.stat().st_size / 1000:,.0f} kB)")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
