"""A Docker daemon of the tests' own, in a network namespace. The machine's is left as it is."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

from support import wait_until


@contextlib.contextmanager
def running(*, hiding=(), **more_settings):
    """Give the address of one that sees empty folders in place of `hiding`. This needs root."""
    name = f"cloche-test-{uuid.uuid4().hex[:12]}"
    with tempfile.TemporaryDirectory(prefix=name, dir="/var/lib") as folder:
        address = f"unix://{folder}/socket"
        settings = {
            "data-root": f"{folder}/data",
            "exec-root": f"{folder}/exec",
            "pidfile": f"{folder}/pid",
            "hosts": [address],
            "containerd-namespace": name,
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "cgroup-parent": name,  # relative, and so beneath our own
            "bridge": "none",
            "iptables": False,
            **more_settings,
        }
        Path(folder, "daemon.json").write_text(json.dumps(settings))
        script = "".join(f"mount -t tmpfs none {path}; " for path in hiding) + 'exec dockerd "$@"'
        command = ["unshare", "--net", *(["--mount"] if hiding else []), "sh", "-ec", script, "-"]
        command += [
            f"--config-file={folder}/daemon.json",
            f"--containerd-plugins-namespace={name}-p",
        ]
        log = Path(folder, "log")
        with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as daemon:
            try:
                wait_until(lambda: _answers(daemon, address, log), 120)
                yield address
            finally:
                daemon.terminate()
        _clean_up(name, folder)


def _answers(daemon, address, log):
    assert daemon.poll() is None, log.read_text()
    asked = subprocess.run(["docker", f"--host={address}", "version"], capture_output=True)
    return asked.returncode == 0


def _clean_up(name, folder):
    """A daemon leaves its cgroups, a mount of its network namespace, and at times an idle shim."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"\0-namespace\0{name}\0".encode() in (process / "cmdline").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)
    for cgroup in list(Path("/sys/fs/cgroup").rglob(name)):
        with contextlib.suppress(OSError):
            cgroup.rmdir()
    for line in reversed(Path("/proc/self/mounts").read_text().splitlines()):
        if (place := line.split()[1]).startswith(f"{folder}/"):
            subprocess.run(["umount", "--lazy", place], check=True)
