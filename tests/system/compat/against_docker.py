"""Compare Cloche's seccomp filter with the one that this machine's Docker gives a container.

Both are read as compiled, so no call is tried. This needs root, and a Docker engine on this host.
"""

import ctypes
import errno
import itertools
import os
import platform
import struct
import subprocess
import sys
import tempfile
import textwrap
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
os.environ.setdefault("CLOCHE_BINARY", str(ROOT / "build/release/src/cloche"))
sys.path += [str(ROOT / "tests"), str(ROOT / "python")]

from support import images, seccomp_filters  # noqa: E402
from support.isolation import call_numbers  # noqa: E402

PTRACE_ATTACH, PTRACE_DETACH, PTRACE_SECCOMP_GET_FILTER = 16, 17, 0x420C
MOST_INSTRUCTIONS = 4096
libc = ctypes.CDLL(None, use_errno=True)


def cannot_read():
    sys.exit(f"cannot read the container's filter: {os.strerror(ctypes.get_errno())}")


def newest_filter(pid):
    """Older ones, which have lower indexes, are those that the Docker engine itself runs under."""
    instruction = struct.Struct("HBBI")
    code = ctypes.create_string_buffer(MOST_INSTRUCTIONS * instruction.size)
    if libc.ptrace(PTRACE_ATTACH, pid, None, None) < 0:
        cannot_read()
    os.waitpid(pid, 0)
    program = None
    for index in itertools.count():
        count = libc.ptrace(PTRACE_SECCOMP_GET_FILTER, pid, ctypes.c_long(index), code)
        if count < 0:
            break
        program = list(instruction.iter_unpack(code[: count * instruction.size]))
    if not program or ctypes.get_errno() != errno.ENOENT:
        cannot_read()
    libc.ptrace(PTRACE_DETACH, pid, None, None)
    return program


def docker(*words):
    return subprocess.check_output(["docker", *words], text=True).strip()


def dockers_filter():
    """The container runs this host's `cat`, in an image that has only links into /usr."""
    name = f"cloche-test-{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as folder:
        for link in ("lib", "lib64"):
            Path(folder, link).symlink_to(f"usr/{link}")
        images.import_image(folder, name)
    command = ["docker", "run", "--rm", "-i", "--pull=never", "--network=none", f"--name={name}"]
    command += ["--volume=/usr:/usr:ro", name, "/usr/bin/cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    try:
        with subprocess.Popen(command, bufsize=0, **pipes) as cat:
            cat.stdin.write(b"\n")
            if not cat.stdout.readline():
                sys.exit("cannot run cat in a container")
            pid = docker("container", "inspect", "--format={{.State.Pid}}", name)
            return newest_filter(int(pid))
    finally:
        docker("image", "rm", "--force", name)


def show(title, names):
    print(f"\n{title} ({len(names)}):")
    print(textwrap.fill(" ".join(sorted(names)), 100))


def main():
    program, machine = dockers_filter(), platform.machine()
    # Calls newer than Cloche's table have no name here.
    names = {number: name for name, number in call_numbers().items()}
    theirs = {
        names.get(number, f"#{number}")
        for number in range(1024)
        if seccomp_filters.ALLOW in seccomp_filters.verdicts(program, machine, number)
    }
    ours = seccomp_filters.allowed(machine)
    print(f"Docker {docker('version', '--format={{.Server.Version}}')} allows {len(theirs)} calls.")
    for architecture in ("x86_64", "aarch64"):
        print(f"Cloche allows {len(seccomp_filters.allowed(architecture))} on {architecture}.")
    show("Only Docker allows", theirs - ours)
    show("Only Cloche allows", ours - theirs)


if __name__ == "__main__":
    main()
