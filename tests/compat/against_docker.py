"""Compare Cloche's seccomp filter with the one that this machine's Docker gives a container.

Both are read as compiled, so no call is tried. This needs root, and a Docker engine on this host.
Usage: against_docker.py [IMAGE], where the image has `cat`; by default that of tests/images.py.
"""

import ctypes
import os
import platform
import struct
import subprocess
import sys
import textwrap
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
os.environ.setdefault("CLOCHE_BINARY", str(ROOT / "build/release/src/cloche"))
sys.path += [str(ROOT / "tests"), str(ROOT / "python")]

import filters  # noqa: E402
import images  # noqa: E402
from boundary import call_numbers  # noqa: E402

PTRACE_ATTACH, PTRACE_DETACH, PTRACE_SECCOMP_GET_FILTER = 16, 17, 0x420C
MOST_INSTRUCTIONS = 4096
libc = ctypes.CDLL(None, use_errno=True)


def ptrace(request, pid, data=None):
    answer = libc.ptrace(request, pid, None, data)
    if answer < 0:
        sys.exit(f"cannot read the container's filter: {os.strerror(ctypes.get_errno())}")
    return answer


def filter_of(pid):
    instruction = struct.Struct("HBBI")
    code = ctypes.create_string_buffer(MOST_INSTRUCTIONS * instruction.size)
    ptrace(PTRACE_ATTACH, pid)
    os.waitpid(pid, 0)
    count = ptrace(PTRACE_SECCOMP_GET_FILTER, pid, code)
    ptrace(PTRACE_DETACH, pid)
    return list(instruction.iter_unpack(code[: count * instruction.size]))


def docker(*words):
    return subprocess.check_output(["docker", *words], text=True).strip()


def dockers_filter(image):
    name = f"cloche-test-{uuid.uuid4().hex}"
    command = ["docker", "run", "--rm", "-i", "--pull=never", "--network=none", f"--name={name}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, image, "cat"], bufsize=0, **pipes) as cat:
        cat.stdin.write(b"\n")
        if not cat.stdout.readline():
            sys.exit(f"cannot run cat in {image}")
        return filter_of(int(docker("inspect", "--format={{.State.Pid}}", name)))


def show(title, names):
    print(f"\n{title} ({len(names)}):")
    print(textwrap.fill(" ".join(sorted(names)), 100))


def main(image=None):
    program, machine = dockers_filter(image or images.base_image()), platform.machine()
    # Calls newer than Cloche's table have no name here.
    names = {number: name for name, number in call_numbers().items()}
    theirs = {
        names.get(number, f"#{number}")
        for number in range(1024)
        if filters.ALLOW in filters.verdicts(program, machine, number)
    }
    ours = filters.allowed(machine)
    print(f"Docker {docker('version', '--format={{.Server.Version}}')} allows {len(theirs)} calls.")
    for architecture in ("x86_64", "aarch64"):
        print(f"Cloche allows {len(filters.allowed(architecture))} on {architecture}.")
    show("Only Docker allows", theirs - ours)
    show("Only Cloche allows", ours - theirs)


if __name__ == "__main__":
    main(*sys.argv[1:])
