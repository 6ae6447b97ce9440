"""A Docker daemon of the tests' own, in a network namespace. The machine's is left as it is."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

from support.common import wait_until


class Daemon:
    """It sees empty folders in place of `hiding`. Once it has ended, it can be started again."""

    def __init__(self, name, folder, hiding, more_settings):
        self.name, self.address = name, f"unix://{folder}/socket"
        self._log = Path(folder, "log")
        settings = {
            "data-root": f"{folder}/data",
            "exec-root": f"{folder}/exec",
            "pidfile": f"{folder}/pid",
            "hosts": [self.address],
            "containerd-namespace": name,
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "cgroup-parent": name,  # relative, and so beneath our own
            "bridge": "none",
            "iptables": False,
            **more_settings,
        }
        Path(folder, "daemon.json").write_text(json.dumps(settings))
        script = "".join(f"mount -t tmpfs none {path}; " for path in hiding) + 'exec dockerd "$@"'
        self._command = [
            *["unshare", "--net", *(["--mount"] if hiding else []), "sh", "-ec", script, "-"],
            f"--config-file={folder}/daemon.json",
            f"--containerd-plugins-namespace={name}-p",
        ]

    def start(self):
        with self._log.open("a") as out:
            self.process = subprocess.Popen(self._command, stdout=out, stderr=out)
        wait_until(self._answers, 120)

    def _answers(self):
        assert self.process.poll() is None, self._log.read_text()
        asked = subprocess.run(["docker", f"--host={self.address}", "version"], capture_output=True)
        return asked.returncode == 0


@contextlib.contextmanager
def started(*, hiding=(), **more_settings):
    """Give a Daemon. This needs root."""
    name = f"cloche-test-{uuid.uuid4().hex[:12]}"
    with tempfile.TemporaryDirectory(prefix=name, dir="/var/lib") as folder:
        daemon = Daemon(name, folder, hiding, more_settings)
        try:
            daemon.start()
            yield daemon
        finally:
            daemon.process.terminate()
            daemon.process.wait()
            _clean_up(name, folder)


@contextlib.contextmanager
def running(**settings):
    """Give the address of a Daemon."""
    with started(**settings) as daemon:
        yield daemon.address


def _clean_up(name, folder):
    """A daemon leaves its cgroups, a mount of its network namespace, and at times an idle shim."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"\0-namespace\0{name}\0".encode() in (process / "cmdline").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)
    for top in list(Path("/sys/fs/cgroup").rglob(name)):
        for cgroup in [*top.glob("*/"), top]:
            with contextlib.suppress(OSError):
                cgroup.rmdir()
    for line in reversed(Path("/proc/self/mounts").read_text().splitlines()):
        if (place := line.split()[1]).startswith(f"{folder}/"):
            subprocess.run(["umount", "--lazy", place], check=True)
