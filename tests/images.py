"""A Debian root file system, and Docker images of it, made without a registry. This needs root."""

import functools
import hashlib
import shutil
import subprocess
from pathlib import Path

PACKAGES = "python3,python3-venv,ca-certificates,curl,gcc,libc6-dev,nodejs,tzdata"
NAME = f"cloche-test-base:{hashlib.sha256(PACKAGES.encode()).hexdigest()[:12]}"
FOLDER = Path(__file__).resolve().parent.parent / "build" / NAME.replace(":", "-")


def _debian_archive():
    """The release and the mirror that this machine's own packages come from."""
    command = ["apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Label: Debian"]
    found = subprocess.check_output(command, text=True).splitlines()
    assert found, "apt knows no Debian archive; this needs Debian, and `apt-get update`"
    return min(found, key=lambda line: len(line.split()[0])).split()


def base_root():
    if not FOLDER.exists():
        unfinished = FOLDER.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        release, mirror = _debian_archive()
        # In a mount namespace, so that nothing stays mounted there if this is interrupted.
        command = ["unshare", "--mount", "debootstrap", "--variant=minbase"]
        subprocess.run([*command, f"--include={PACKAGES}", release, unfinished, mirror], check=True)
        shutil.rmtree(unfinished / "var/cache/apt/archives")
        unfinished.rename(FOLDER)
    return FOLDER


def import_image(folder, name, *docker_flags):
    with subprocess.Popen(["tar", "-cC", folder, "."], stdout=subprocess.PIPE) as tar:
        subprocess.run(["docker", *docker_flags, "import", "-", name], stdin=tar.stdout, check=True)
    assert tar.returncode == 0


@functools.cache
def base_image():
    """Its name. It is kept for later runs, since it takes minutes to make."""
    if subprocess.run(["docker", "image", "inspect", NAME], capture_output=True).returncode:
        import_image(base_root(), NAME)
    return NAME


if __name__ == "__main__":
    base_root()
    print(base_image())
