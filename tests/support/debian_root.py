"""Make a root of this machine's Debian release, and run commands in it. This needs root.

Usage: debian_root.py ROOT COMMAND...
"""

import os
import shutil
import subprocess
import sys

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# It pivots, since the kernel refuses user namespaces after a chroot. The shell stays, as PID 1.
ENTER = """
mount --bind "$0" "$0" && cd "$0"
mount -t proc proc proc
mount --rbind /sys sys
mount --rbind /dev dev
mount -t tmpfs tmpfs dev/shm
pivot_root . mnt
umount --lazy /mnt
cd /root
"$@" || exit
"""


def archives():
    """The (mirror, suite) pairs of Debian's own that apt uses here, the release itself first."""
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)", "Origin: Debian"]
    found = {
        tuple(line.split()) for line in subprocess.check_output(command, text=True).splitlines()
    }
    assert found, "apt knows no Debian archive; this needs Debian, and `apt-get update`"
    return sorted(found, key=lambda pair: (len(pair[1]), pair))


def _apt_proxies():
    for scheme in ("http", "https"):
        command = ["apt-config", "dump", "--format=%v", f"Acquire::{scheme}::Proxy"]
        if "://" in (proxy := subprocess.check_output(command, text=True)):
            yield f"{scheme}_proxy", proxy


def make(folder, packages):
    """Debian's smallest system, with `packages`: their names, joined by commas."""
    mirror, release = archives()[0]
    # In a mount namespace, so that nothing stays mounted there if this is interrupted.
    command = ["unshare", "--mount", "debootstrap", "--variant=minbase", f"--include={packages}"]
    environment = {**dict(_apt_proxies()), **os.environ}
    subprocess.run([*command, release, folder, mirror], env=environment, check=True)
    for package in (folder / "var/cache/apt/archives").glob("*.deb"):
        package.unlink()


def kept_root(folder, packages):
    """As `make`, unless an earlier run has made it."""
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        make(unfinished, packages)
        unfinished.rename(folder)
    return folder


def inside(root, *command):
    """The words that run a command in the root's /root, with no variable of the caller's.

    It shares the machine's network and cgroups. Its mounts and processes end with it.
    """
    clean = ["env", "-i", f"PATH={PATH}", "HOME=/root", "LANG=C.UTF-8"]
    unshare = ["unshare", "--mount", "--pid", "--kill-child"]
    return [*clean, *unshare, "sh", "-ec", ENTER, str(root), *map(str, command)]


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    os.execvp("env", inside(os.path.abspath(sys.argv[1]), *sys.argv[2:]))
