"""Docker contexts for daemons of the tests' own, which have runsc and the base image."""

import contextlib
import subprocess
import uuid

from support import dockerd, images

RUNSC = {"path": "/usr/bin/runsc", "runtimeArgs": ["--network=none"]}


def docker(*words, **keywords):
    return subprocess.check_output(["docker", *map(str, words)], text=True, **keywords).strip()


@contextlib.contextmanager
def started(*, hiding=()):
    """Give the name of a context for one that has runsc, and empty folders in place of `hiding`."""
    name = f"cloche-test-{uuid.uuid4().hex[:12]}"
    with dockerd.running(hiding=hiding, runtimes={"runsc": RUNSC}) as address:
        docker("context", "create", name, f"--docker=host={address}")
        images.import_image(images.base_root(), images.NAME, "--context", name)
        yield name


@contextlib.contextmanager
def in_use(context):
    before = docker("context", "show")
    docker("context", "use", context)
    try:
        yield
    finally:
        docker("context", "use", before)
