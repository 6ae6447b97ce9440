"""A Debian root file system, and Docker images of it, made without a registry. This needs root."""

import functools
import hashlib
import subprocess
from pathlib import Path

from support import debian_root

PACKAGES = "python3,python3-venv,ca-certificates,curl,gcc,libc6-dev,nodejs,tzdata"
NAME = f"cloche-test-base:{hashlib.sha256(PACKAGES.encode()).hexdigest()[:12]}"
ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build" / NAME.replace(":", "-")


def base_root():
    return debian_root.kept_root(FOLDER, PACKAGES)


def import_image(folder, name, *docker_flags):
    with subprocess.Popen(["tar", "-cC", folder, "."], stdout=subprocess.PIPE) as tar:
        subprocess.run(["docker", *docker_flags, "import", "-", name], stdin=tar.stdout, check=True)
    assert tar.returncode == 0


def _exists(name):
    return not subprocess.run(["docker", "image", "inspect", name], capture_output=True).returncode


@functools.cache
def base_image():
    """Its name. It is kept for later runs, since it takes minutes to make."""
    if not _exists(NAME):
        import_image(base_root(), NAME)
    return NAME


@functools.cache
def data_image():
    """What packaging/Dockerfile makes of the base image. Its name changes with either."""
    dockerfile = (ROOT / "packaging/Dockerfile").read_bytes()
    name = f"cloche-test-data:{hashlib.sha256(NAME.encode() + dockerfile).hexdigest()[:12]}"
    if not _exists(name):
        # The host's network, through which apt reaches the same mirror as it does outside.
        flags = ["--network=host", f"--build-arg=BASE={base_image()}", f"--tag={name}"]
        subprocess.run(["docker", "build", *flags, "-"], input=dockerfile, check=True)
    return name


if __name__ == "__main__":
    base_root()
    print(base_image())
