"""What the tests of the boundary share: probes, wrappers that play another host, and cgroups."""

import contextlib
import functools
import json
import os
import platform
import re
import subprocess
import sys
import textwrap
import uuid
from pathlib import Path

from support.common import BINARY, run_ok, wait_until

NOBODY = 65534
MIB = 1 << 20
PF_EXITING = 4

PROBE = """
import ctypes, errno, fcntl, mmap, os, resource, signal, socket, stat, subprocess, termios

libc = ctypes.CDLL(None, use_errno=True)

def call(name, *args):
    words = (NUMBERS.get(name, name), *args)
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in words]
    if libc.syscall(*words) == -1:
        raise OSError(ctypes.get_errno(), name)

def connect(address, family=socket.AF_UNIX):
    with socket.socket(family) as client:
        client.connect(address)

def outcome(expression):
    try:
        eval(expression, globals())
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"
"""


@functools.cache
def generated_filters(architecture):
    """The C that the build compiles in."""
    generator = Path(BINARY).with_name("generate-filters")
    return subprocess.check_output([generator, architecture], text=True)


@functools.cache
def call_numbers(architecture=platform.machine()):  # noqa: B008
    found = re.findall(r'\[(\d+)\] = "(\w+)"', generated_filters(architecture))
    return {name: int(number) for number, name in found}


def probe(expressions, setup=""):
    """A program whose value maps each expression to "ok", or to the errno that it raised."""
    last = f"{{e: outcome(e) for e in {list(expressions)!r}}}"
    return "\n".join([f"NUMBERS = {call_numbers()}", PROBE, textwrap.dedent(setup), last])


def assert_outcomes(expected, setup="", **options):
    result = run_ok(probe(expected, setup), **options)
    assert result.value == expected, dict(result.value.items() - expected.items())
    return result


def note_with(result, words):
    notes = result["notes"] if isinstance(result, dict) else result.notes
    found = [note for note in notes if words in note]
    assert len(found) == 1, notes
    return found[0]


def run_behind(wrapper, code, *flags, binary=BINARY, **keywords):
    """`cloche run --json`, started by the command `wrapper`."""
    command = [*wrapper, binary, "run", "--json", *flags, "-"]
    return subprocess.run(
        list(map(str, command)), input=code, text=True, capture_output=True, timeout=120, **keywords
    )


def result_behind(wrapper, code, *flags, **keywords):
    done = run_behind(wrapper, code, *flags, **keywords)
    assert done.returncode != 125, done.stderr + done.stdout
    return json.loads(done.stdout)


_FILTERING = """
import ctypes, json, os, struct, sys
seccomp, listens, refusals = json.loads(sys.argv[1])
LOAD, IF_EQUAL, RETURN, ERRNO, ALLOW, NO_NEW_PRIVS = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000, 38
program = [(LOAD, 0, 0, 0)]
for number, errnum in refusals:
    program += [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, ERRNO | errnum)]
program.append((RETURN, 0, 0, ALLOW))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in program))
libc = ctypes.CDLL(None)
assert libc.prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == 0
header = struct.pack("HP", len(program), ctypes.addressof(code))
listener = libc.syscall(seccomp, 1, 8 if listens else 0, header)
assert listener >= 0
os.set_inheritable(listener, True)
os.execvp(sys.argv[2], sys.argv[2:])
"""


def filtering(*, listens=False, **refusals):
    """A wrapper in which the named calls give these errnos, or the one listener is taken."""
    numbers = call_numbers()
    pairs = [(numbers[name], errnum) for name, errnum in refusals.items()]
    return [sys.executable, "-ISc", _FILTERING, json.dumps([numbers["seccomp"], listens, pairs])]


def with_own_mounts(script):
    """A wrapper, for root, that runs `script` in a private mount namespace first."""
    return ["unshare", "--mount", "--propagation=private", "sh", "-ec", script + '\nexec "$@"', "-"]


def with_read_only_cgroups():
    mounts = "findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET"
    return with_own_mounts(f'for m in $({mounts}); do mount -o remount,bind,ro "$m"; done')


def as_nobody():
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def descendants(pid):
    found = []
    for thread in _listing(f"/proc/{pid}/task"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split():
                found += [int(child), *descendants(child)]
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def command_line(pid):
    """Empty only once the process is ending. The file is also empty for a moment in an exec."""
    while not (line := Path(f"/proc/{pid}/cmdline").read_text()):
        flags = int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[6])
        if flags & PF_EXITING:
            break
    return line.replace("\0", " ")


def _listing(folder):
    try:
        return os.listdir(folder)
    except (FileNotFoundError, ProcessLookupError):
        return []


def v1_cgroups(pid="self"):
    """The folders of a process's version 1 cgroups, in the hierarchies that Cloche uses."""
    lines = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
    return [
        Path(f"/sys/fs/cgroup/{names}{path}")
        for _, names, path in lines
        if {"memory", "cpu", "cpuacct", "pids"} & set(names.split(","))
    ]


class Cgroups:
    """Version 1 cgroups beneath our own, where no other engine looks. Only root can make them."""

    def __init__(self, owner=0):
        self.folders = [own / f"test-{uuid.uuid4().hex}" for own in v1_cgroups()]
        self.owner = owner

    def __enter__(self):
        for folder in self.folders:
            folder.mkdir()
            for path in (folder, folder / "tasks", folder / "cgroup.procs"):
                os.chown(path, self.owner, self.owner)
        return self

    def __exit__(self, *_):
        for folder in self.children() + self.folders:
            wait_until(functools.partial(_remove_cgroup, folder))

    def wrapper(self):
        joins = "".join(f"echo $$ > '{folder}/cgroup.procs'\n" for folder in self.folders)
        return ["sh", "-ec", joins + 'exec "$@"', "-"]

    def children(self):
        return [path for folder in self.folders for path in folder.iterdir() if path.is_dir()]


def _remove_cgroup(folder):
    with contextlib.suppress(OSError):
        folder.rmdir()
    return not folder.exists()
