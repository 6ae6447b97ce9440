"""The wheel, in a Debian root that has Python, and no compiler and no HTTP library."""

import json
import os
import re
import shutil
import subprocess
import zipfile

import pytest
from installing import PYTHON, SLOW, as_a_user, assert_totals_the_invoices, output

import cloche
from support import debian_root
from support.common import ROOT
from support.isolation import as_nobody

pytestmark = SLOW
NAME = f"cloche-{cloche.__version__}"
COMMAND = f"{NAME}.data/scripts/cloche"
GLIBC = re.compile(r"libc\.so\.6|libm\.so\.6|ld-linux.*")
NO_CURL = "HTTP needs libcurl, which is not installed (libcurl4)"
URL = "http://127.0.0.1:1"
TOKEN = "t" * 32
WEBHOOK = {"url": URL, "secret": TOKEN}
FETCH = "import urllib.request; urllib.request.urlopen('http://a.test/')"


@pytest.fixture(scope="module")
def wheel(dist):
    (found,) = dist.glob("*.whl")
    return found


@pytest.fixture(scope="module")
def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}


@pytest.fixture(scope="module")
def root(wheel, tmp_path_factory):
    """With the wheel installed in /opt/venv."""
    assert os.geteuid() == 0, "debootstrap needs root"
    bare = debian_root.kept_root(ROOT / "build/bare-root", "python3-venv")
    folder = tmp_path_factory.mktemp("bare") / "root"
    output("cp", "--archive", bare, folder)
    shutil.copy(wheel, folder / "root")
    output(*offline(folder, "python3", "-m", "venv", "/opt/venv"))
    output(*offline(folder, "/opt/venv/bin/pip", "install", "--no-index", wheel.name))
    yield folder
    shutil.rmtree(folder)


def offline(root, *command):
    return debian_root.inside(root, "unshare", "--net", *command)


def test_make_dist_writes_an_sdist_and_one_wheel_for_every_python(dist, wheel):
    assert {each.name for each in dist.iterdir()} == {f"{NAME}.tar.gz", wheel.name}
    assert wheel.name.startswith(f"{NAME}-py3-none-manylinux")


def test_it_holds_the_sdk_the_command_and_the_notices(contents):
    sdk = output("git", "ls-tree", "-r", "--name-only", "HEAD", cwd=ROOT / "python").splitlines()
    expected = {COMMAND, *(f"{NAME}.data/purelib/{name}" for name in sdk)}
    assert {name for name in contents if ".dist-info/" not in name} == expected
    assert "cloche/py.typed" in sdk
    for library in ("libuv", "jansson", "libsodium", "pcre2", "glibc"):
        assert b"Copyright" in contents[f"{NAME}.dist-info/licenses/third-party/{library}"]


def test_the_command_links_only_to_glibc_and_is_hardened(contents, tmp_path):
    (tmp_path / "cloche").write_bytes(contents[COMMAND])
    described = output("readelf", "--wide", "--dynamic", "--segments", tmp_path / "cloche")
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", described)
    assert needed and all(map(GLIBC.fullmatch, needed)), needed
    assert not re.search("RPATH|RUNPATH", described)
    for protection in ("GNU_RELRO", "BIND_NOW", r"Flags:.* PIE", r"GNU_STACK.* RW "):
        assert re.search(protection, described)


def test_the_tag_also_covers_the_programs_that_the_command_embeds(wheel, contents):
    """auditwheel sees only the outer one."""
    needed = max(map(int, re.findall(rb"\0GLIBC_2\.(\d+)", contents[COMMAND])))
    assert needed <= min(map(int, re.findall(r"manylinux_2_(\d+)", wheel.name)))


def test_the_root_has_no_compiler_and_no_library_of_ours(root):
    """But for PCRE2 and libseccomp, which Debian's grep and apt need."""
    unwanted = re.compile(r"(cc|gcc|clang|ld|as|make)$|lib(uv|jansson|sodium|curl|microhttpd)\b")
    files = [*root.glob("usr/bin/*"), *root.glob("usr/lib/*/lib*")]
    assert {"python3", "libc.so.6"} <= {each.name for each in files}
    assert [each.name for each in files if unwanted.match(each.name)] == []


@pytest.mark.parametrize("user", [[], as_nobody()], ids=["root", "nobody"])
def test_it_runs_the_example(root, user):
    python = offline(root, "env", "--chdir=/srv", *user, "/opt/venv/bin/python")
    assert_totals_the_invoices(python, root / "srv")


@pytest.mark.parametrize(
    ("flag", "variable"),
    [("--target=/opt/target", "PYTHONPATH=/opt/target"), ("--user", "PYTHONUSERBASE=/opt/user")],
)
def test_the_sdk_finds_the_command_outside_a_venv_and_off_the_path(root, wheel, flag, variable):
    settings = ["env", "--chdir=/srv", variable, "PIP_BREAK_SYSTEM_PACKAGES=1"]
    pip = ["/opt/venv/bin/pip", f"--python={PYTHON}", "install", "--no-index", flag]
    output(*offline(root, *settings, *pip, f"/root/{wheel.name}"))
    assert_totals_the_invoices(offline(root, *settings, PYTHON), root / "srv")


def test_every_boundary_holds(root):
    printed = output(*debian_root.inside(root, "/opt/venv/bin/cloche", "verify"))
    assert re.search(r"^All \d+ hold on the native back end", printed, re.M)


def failure_of(root, *words):
    """The exit code and the messages of a command that has no network to reach."""
    command = offline(root, "env", f"CLOCHE_TOKEN={TOKEN}", "/opt/venv/bin/cloche", *words)
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout == ""
    return done.returncode, done.stderr


def test_serving_names_the_missing_package(root):
    message = "serving HTTP needs libmicrohttpd, which is not installed (libmicrohttpd12)"
    assert failure_of(root, "serve", "--listen=127.0.0.1:0") == (125, f"cloche: {message}\n")


@pytest.mark.parametrize(
    "words", [f"ps --url={URL}", f"logs --url={URL}", f"agent --model=m --base-url={URL} Why?"]
)
def test_a_command_that_is_an_http_client_names_the_missing_package(root, words):
    exit_code, messages = failure_of(root, *words.split())
    assert exit_code == 125 and NO_CURL in messages, messages


@pytest.mark.parametrize(
    ("config", "code", "exit_code"),
    [
        ({"sandbox": {"gateways": {"a.test": URL}}}, FETCH, 1),
        (
            {"sandbox": {"allow_hosts": ["a.test"], "extra_hosts": {"a.test": "127.0.0.1"}}},
            FETCH,
            1,
        ),
        (
            {"gate": {"ask": ["t"], "approver": WEBHOOK}, "tools": {"t": {"command": ["true"]}}},
            "t()",
            1,
        ),
        ({"mcpServers": {"remote": {"url": URL}}}, "print(1)", 125),
    ],
    ids=["gateway", "allowed host", "webhook", "MCP server"],
)
def test_a_run_that_needs_http_names_the_missing_package(root, config, code, exit_code):
    (root / "root/config.json").write_text(json.dumps(config))
    got, messages = failure_of(root, "run", "--config=config.json", "-c", code)
    assert got == exit_code and NO_CURL in messages, messages


def test_it_speaks_http_on_a_machine_that_has_the_libraries(wheel, tmp_path):
    output(PYTHON, "-m", "venv", tmp_path / "venv")
    output(tmp_path / "venv/bin/pip", "install", "--no-index", wheel)
    command, user = tmp_path / "venv/bin/cloche", as_a_user(tmp_path, CLOCHE_TOKEN=TOKEN)
    serve = [command, "serve", "--listen=127.0.0.1:0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(serve, **pipes, **user) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
            url = next(filter(None, found))[0]
            assert json.loads(output(command, "ps", "--json", f"--url={url}", **user)) == []
        finally:
            server.terminate()
