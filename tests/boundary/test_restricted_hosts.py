"""Hosts that withhold something: Cloche works there, or says what is missing and runs nothing."""

import errno
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from support import dockerd
from support.common import BINARY, ROOT, run_ok
from support.isolation import (
    NOBODY,
    Cgroups,
    as_nobody,
    filtering,
    note_with,
    result_behind,
    run_behind,
    with_own_mounts,
    with_read_only_cgroups,
)

pytestmark = pytest.mark.also_unprivileged

PROFILE = (ROOT / "packaging/apparmor-profile").read_text()
PYTHON = "--python=/usr/bin/python3"
HOG = "import time; keep = [b'm' * (8 << 20) for _ in range(64)]; time.sleep(20)"
FORKS = "import os, time\nfor _ in range(50): os.fork() or time.sleep(60)"
STAND_INS = ["watchdog", "affinity", "rlimit"]


@pytest.fixture(scope="module")
def public_binary():
    """A copy that any user can run, wherever the checkout is."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield shutil.copy(BINARY, folder)


def refusal(wrapper, *flags, **keywords):
    done = run_behind(wrapper, "print('it ran')", *flags, **keywords)
    assert (done.returncode, done.stdout) == (125, ""), done.stderr
    return done.stderr


def profile_in(message):
    return "".join(re.findall(r"^    (.*\n)", message, re.M))


def assert_parses(profile):
    """As far as this machine can tell: the parser is optional, and version 3 has no userns rule."""
    assert re.search(r'^profile cloche "/.*" flags=\(unconfined\) {\n  userns,\n}$', profile, re.M)
    parser = shutil.which("apparmor_parser", path="/usr/sbin:/sbin")
    if not parser:
        return
    if not Path("/etc/apparmor.d/abi/4.0").exists():
        profile = profile.replace("abi <abi/4.0>,", "").replace("userns,", "")
    command = [parser, "--skip-kernel-load", "--skip-cache", "--quiet"]
    done = subprocess.run(command, input=profile, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_the_shipped_apparmor_profile_is_well_formed():
    assert_parses(PROFILE)


@pytest.mark.parametrize("errnum", [errno.EACCES, errno.EPERM])
def test_a_user_namespace_without_capabilities_gets_an_apparmor_profile(errnum):
    message = refusal(filtering(mount=errnum))
    for words in ("AppArmor", "apparmor_parser -r", "Whoever can write to that path", "docker"):
        assert words in message
    assert f'profile cloche "{os.path.realpath(BINARY)}"' in message
    assert_parses(profile_in(message))


def test_the_profile_names_the_real_path_and_no_pattern(tmp_path):
    folder = tmp_path / 'my *{a,b} "tools" [1]'
    folder.mkdir()
    (tmp_path / "link").symlink_to(shutil.copy(BINARY, folder))
    message = refusal(filtering(mount=errno.EACCES), binary=tmp_path / "link")
    assert r'/my \*\{a,b\} \"tools\" \[1\]/cloche"' in message
    assert_parses(profile_in(message))


@pytest.mark.root
def test_apparmor_is_blamed_for_certain_where_its_switch_is_on(public_binary):
    switch = with_own_mounts("""
        mount -t tmpfs none /proc/sys/kernel
        echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns""")
    wrapper = switch + filtering(mount=errno.EACCES) + as_nobody()
    assert "the work of AppArmor" in refusal(wrapper, PYTHON, binary=public_binary)


@pytest.mark.parametrize(
    ("call", "errnum", "words"),
    [
        ("clone", errno.EPERM, "cannot create the sandbox's user namespace"),
        ("clone", errno.ENOSPC, "user.max_user_namespaces"),
        ("clone", errno.EINVAL, "WSL 2"),
        ("fsopen", errno.ENOSYS, "Linux 5.15"),
        ("pivot_root", errno.EPERM, "could not switch to the new root"),
        ("capset", errno.EPERM, "could not drop capabilities"),
        ("seccomp", errno.EINVAL, "could not load the seccomp filter"),
    ],
)
def test_a_step_that_fails_is_named_and_nothing_runs(call, errnum, words):
    # The leak checker needs clone too.
    environment = {**os.environ, "LSAN_OPTIONS": "detect_leaks=0"}
    message = refusal(filtering(**{call: errnum}), PYTHON, env=environment)
    assert words in message
    assert "apparmor_parser" not in message


def limit_layers(layers):
    return [layers[key] for key in ("memory", "cpu", "pids")]


def test_a_result_lists_the_layers_in_force():
    layers = run_ok("1").layers
    assert (layers.backend, layers.seccomp, layers.network) == ("native", "allow-list", "none")
    for layer, stand_in in zip(limit_layers(layers), STAND_INS):
        assert layer in ("cgroup-v1", "cgroup-v2", stand_in)


def assert_limits_hold(wrapper, binary=BINARY):
    """Return what enforces them, having seen that strict accepts nothing but cgroups."""
    hog = result_behind(wrapper, HOG, PYTHON, "--memory-limit=128M", binary=binary)
    assert hog["status"] == "memory"
    forks = result_behind(wrapper, FORKS, PYTHON, "--pids-limit=8", binary=binary)
    assert forks["error"]["type"] == "BlockingIOError"
    assert "8" in note_with(forks, "pids_limit")
    layers = limit_layers(hog["layers"])
    if set(layers) & set(STAND_INS):
        message = refusal(wrapper, PYTHON, "--strict", binary=binary)
        assert "strict is set" in message
        assert "Delegate=yes" in message
    else:
        assert result_behind(wrapper, "1", PYTHON, "--strict", binary=binary)["status"] == "ok"
    return layers


def test_limits_hold_for_this_user():
    assert_limits_hold([])


@pytest.mark.root
def test_root_gets_cgroups():
    assert not set(limit_layers(run_ok("1", strict=True).layers)) & set(STAND_INS)


@pytest.mark.root
def test_limits_hold_for_a_user_without_a_cgroup(public_binary):
    assert assert_limits_hold(as_nobody(), public_binary) == STAND_INS


@pytest.mark.root
def test_a_user_gets_the_version_1_cgroups_that_are_delegated(public_binary):
    with Cgroups(NOBODY) as cgroups:
        layers = assert_limits_hold(cgroups.wrapper() + as_nobody(), public_binary)
        assert layers == (["cgroup-v1"] * 3 if cgroups.folders else STAND_INS)
        assert cgroups.children() == []


@pytest.mark.root
def test_limits_hold_for_root_where_cgroups_are_read_only():
    assert assert_limits_hold(with_read_only_cgroups()) == STAND_INS


@pytest.fixture(scope="module")
def container(public_binary):
    """Makes wrappers that run in a container, whose image is only links into the host's /usr."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in ("bin", "sbin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            tar.addfile(link)
    with dockerd.running() as address:
        docker = ["docker", f"--host={address}"]
        subprocess.run([*docker, "import", "-", "links"], input=archive.getvalue(), check=True)
        start = [*docker, "run", "--rm", "--interactive", "--network=none", "--pull=never"]
        volumes = [f"--volume={path}:{path}:ro" for path in ("/usr", public_binary)]
        yield lambda *flags: [*start, *volumes, *flags, "links"]


UNCONFINED = ["--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined"]


@pytest.mark.root
def test_a_default_container_is_told_the_smallest_fix(container, public_binary):
    message = refusal(container(), PYTHON, binary=public_binary)
    assert "user namespace" in message
    assert "--security-opt seccomp=unconfined" in message


@pytest.mark.root
def test_doctor_in_a_default_container_gives_the_same_fix(container, public_binary):
    done = subprocess.run([*container(), public_binary, "doctor"], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search(r"^native +FAILS .*--security-opt seccomp=unconfined", done.stdout, re.M)


@pytest.mark.root
@pytest.mark.parametrize("flags", [[], [f"--user={NOBODY}:{NOBODY}", "--cap-drop=ALL"]], ids=str)
def test_a_container_that_masks_proc_gives_a_sandbox_without_it(container, public_binary, flags):
    code = "import os; print(1); os.listdir('/proc') if os.path.exists('/proc') else []"
    result = result_behind(container(*UNCONFINED, *flags), code, PYTHON, binary=public_binary)
    assert (result["stdout"], result["value"], result["layers"]["proc"]) == ("1\n", [], "absent")
    assert "systempaths=unconfined" in note_with(result, "/proc is absent")


@pytest.mark.root
def test_a_fork_is_confined_in_such_a_container_too(container, public_binary):
    flags = [PYTHON, "--memory-limit=48M", "--pids-limit=8", "--timeout=0.3", "--json"]
    command = [*container(*UNCONFINED), public_binary, "verify", "--forked", *flags]
    report = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert report["layers"]["proc"] == "absent"
    assert {row["name"] for row in report["checks"] if not row["ok"]} == {"cpu_limit"}


@pytest.mark.root
def test_the_advice_on_proc_brings_it_back(container, public_binary):
    wrapper = container(*UNCONFINED, "--security-opt=systempaths=unconfined")
    result = result_behind(wrapper, "open('/proc/1/comm').read()", PYTHON, binary=public_binary)
    assert (result["value"], result["notes"]) == ("cloche-guest\n", [])


@pytest.mark.root
def test_root_without_capabilities_is_told_to_be_another_user(container, public_binary):
    message = refusal(container(*UNCONFINED, "--cap-drop=ALL"), PYTHON, binary=public_binary)
    assert "CAP_SETUID" in message
    assert "AppArmor" not in message
