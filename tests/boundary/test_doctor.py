"""`cloche doctor` and `cloche verify` on the native back end. system/backends has the others."""

import errno
import json
import os
import re
import socket
import subprocess
import sys

import pytest

import cloche
from support.common import BINARY, ROOT, cli, cli_json, run
from support.isolation import filtering, with_read_only_cgroups

pytestmark = pytest.mark.also_unprivileged

NATIVE = ["--backend=native", "--python=/usr/bin/python3"]
SMALL = [*NATIVE, "--memory-limit=32M", "--pids-limit=8", "--timeout=0.1", "--output-limit=1K"]
# The leak checker needs calls that these tests refuse.
ENVIRONMENT = {**os.environ, "LSAN_OPTIONS": "detect_leaks=0"}


def doctor(wrapper, *flags, **keywords):
    command = [*wrapper, BINARY, "doctor", "--json", *flags]
    done = subprocess.run(command, capture_output=True, **{"env": ENVIRONMENT, **keywords})
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return report


def test_doctor_reports_the_layers_of_a_real_start():
    finding = doctor([], *NATIVE)["backends"]["native"]
    assert (finding["ok"], finding["layers"]) == (True, run("1").layers)
    assert re.search(rb"^native +works +memory: ", cli("doctor", *NATIVE).stdout, re.M)


def test_missing_back_ends_are_named_and_do_not_fail_the_one_in_use(tmp_path):
    report = doctor([], env={"PATH": str(tmp_path)})
    assert report["ok"]
    assert "apt install docker.io" in report["backends"]["docker"]["error"]
    assert "apt install runsc" in report["backends"]["gvisor"]["error"]
    assert not doctor([], "--backend=gvisor", env={"PATH": str(tmp_path)})["ok"]


@pytest.mark.parametrize("backend", ["gvisor", "docker"])
def test_a_missing_back_end_is_an_error_and_no_fall_back(tmp_path, tmp_path_factory, backend):
    flags = [f"--backend={backend}", f"--workspace={tmp_path}"]
    done = cli(
        "exec", *flags, "/usr/bin/touch", "ran", env={"PATH": str(tmp_path_factory.mktemp("empty"))}
    )
    assert (done.returncode, os.listdir(tmp_path)) == (125, [])
    assert re.search(rf"^cloche: {backend}: .* is not on PATH", done.stderr.decode())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"image": "a", "rootfs": "/"}, "not both"),
        ({"image": "a", "backend": "native"}, "give rootfs"),
        ({"rootfs": "/", "backend": "docker"}, "not a rootfs"),
        ({"image": "--privileged"}, "the name of an image"),
        ({"rootfs": "/nonexistent"}, "rootfs: cannot open /nonexistent"),
        ({"rootfs": sys.executable}, "Not a directory"),
        ({"backend": "vm"}, '"native", "docker" or "gvisor"'),
    ],
)
def test_options_that_cannot_work_are_refused(options, words):
    with pytest.raises(cloche.ConfigError, match=words):
        run("1", **options)


def test_a_rootfs_that_a_program_could_replace_is_refused(tmp_path):
    (tmp_path / "root").symlink_to("/usr")
    with pytest.raises(cloche.ConfigError, match="within a writable mount"):
        run("1", rootfs=tmp_path / "root", workspace=tmp_path)


@pytest.mark.parametrize(
    ("refusal", "fix"),
    [({"mount": errno.EACCES}, "apparmor_parser -r"), ({"fsopen": errno.ENOSYS}, "Linux 5.15")],
)
def test_doctor_gives_the_fix_for_a_step_that_fails(refusal, fix):
    report = doctor(filtering(**refusal), *NATIVE)
    assert not report["ok"] and fix in report["backends"]["native"]["error"]


def test_doctor_notes_an_old_kernel_and_a_missing_landlock():
    assert doctor([], *NATIVE)["notes"] == []
    wrapper = ["setarch", "--uname-2.6", *filtering(landlock_create_ruleset=errno.ENOSYS)]
    report = doctor(wrapper, *NATIVE)
    assert "older than Linux 5.15" in report["notes"][0]
    assert "Landlock is not in force" in report["backends"]["native"]["notes"][-1]


@pytest.mark.root
def test_doctor_says_how_to_get_a_cgroup():
    finding = doctor(with_read_only_cgroups(), *NATIVE)["backends"]["native"]
    assert finding["ok"] and "Delegate=yes" in finding["notes"][0]


def failures(*flags, **keywords):
    done = cli("verify", "--json", *SMALL, *flags, **keywords)
    report = json.loads(done.stdout)
    failed = {row["name"]: row["finding"] for row in report["checks"] if not row["ok"]}
    assert (done.returncode, report["ok"], len(report["checks"])) == (bool(failed), not failed, 12)
    # With no cgroup nothing caps the CPU, and verify must say so.
    assert (failed.pop("cpu_limit", None) is not None) == (report["layers"]["cpu"] == "affinity")
    return failed


@pytest.fixture
def places(tmp_path):
    """Where the canaries go."""
    for name in ("home", "tmp"):
        (tmp_path / name).mkdir()
    yield {**os.environ, "HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}
    assert os.listdir(tmp_path / "home") == os.listdir(tmp_path / "tmp") == []


def test_verify_finds_nothing_open_and_leaves_nothing(places, tmp_path):
    assert (
        failures("--mount=/usr/share/zoneinfo:/data", f"--log-file={tmp_path}/log", env=places)
        == {}
    )
    assert not (tmp_path / "log").exists()


@pytest.mark.once
def test_verify_fails_for_options_that_open_a_boundary(places, tmp_path):
    config = tmp_path / "cloche.json"
    config.write_text(json.dumps({"sandbox": {"env": {"LEAK": "${CLOCHE_CANARY}"}}}))
    flags = [f"--mount={tmp_path}/home:/data", f"--workspace={tmp_path}/tmp", f"--config={config}"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags += [f"--allow-host=db.test:{port}", "--extra-host=db.test=127.0.0.1", "--host-env=A=b"]
    failed = failures(*flags, "--memory-limit=1000T", env=places)
    assert set(failed) == {"host files", "writing", "variables", "host loopback", "memory_limit"}
    assert "/data/.cloche-verify" in failed["host files"] and "LEAK" in failed["variables"]
    assert "/workspace/" in failed["writing"] and "/data/" not in failed["writing"]


@pytest.mark.once
@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_verify_fails_for_a_way_to_the_loopback_that_it_cannot_listen_on(address):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        flags = [f"--allow-host=db.test:{port}", f"--extra-host=db.test={address}"]
        failed = failures(*flags, "--host-env=A=b")
        taken.setblocking(False)
        with pytest.raises(BlockingIOError):
            taken.accept()
    assert list(failed) == ["host loopback"] and f"db.test:{port}" in failed["host loopback"]


def test_the_probes_do_get_through_where_there_is_no_sandbox():
    probe = [os.path.join(os.path.dirname(BINARY), "cloche-guest"), "--probe"]
    assert {"ptrace", "unshare", "personality"} <= set(
        subprocess.getoutput(" ".join([*probe, "calls"])).split()
    )
    assert b"set-uid-programs" in subprocess.check_output([*probe, "privileges"])


def test_verify_does_not_start_where_no_sandbox_can():
    done = subprocess.run([*filtering(mount=errno.EACCES), BINARY, "verify"], capture_output=True)
    assert (done.returncode, done.stdout) == (125, b"")


@pytest.mark.once
def test_the_manuals_table_is_the_engines(tmp_path):
    nothing = {"env": {"PATH": str(tmp_path)}}
    plain = cli_json("doctor", **nothing)["backends"]
    columns = [*plain.values(), cli_json("doctor", "--image=a", **nothing)["backends"]["gvisor"]]
    page = (ROOT / "docs/reference/backends.md").read_text()
    rows = dict(re.findall(r"^\| .*`(\w+)`\) ((?:\| (?:yes|no) ){4})\|$", page, re.M))
    assert rows == {
        name: "".join(f"| {'yes' if column['traits'][name] else 'no'} " for column in columns)
        for name in plain["native"]["traits"]
    }
