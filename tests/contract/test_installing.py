"""Installing packages, from wheels that the tests build. pip is slow, so few of these reach it."""

import pytest

from contract.drivers import needs, refusal
from support.wheels import make_venv

pytestmark = [needs("install"), pytest.mark.usefixtures("wheels")]


@pytest.mark.once
def test_a_package_and_what_it_needs_can_be_imported_at_once(connect):
    front = connect(allow_packages=["Greet*"])
    box = front.open()
    front.run("n = 1", box)
    front.install_for_model(box, "greeter>=1")
    code = "import glob, greeter, plain; [n, plain.version, glob.glob('/tmp/.w*')]"
    assert front.run(code, box).value == [1, "1.0", []]
    assert front.list(box) == []


@pytest.mark.slow
def test_an_unknown_package_is_refused_and_the_sandbox_goes_on(connect):
    front = connect(allow_packages=["*"])
    box = front.open()
    front.run("n = 1", box)
    assert "No matching distribution found for absent" in refusal(front.install, box, "absent")
    assert front.run("n", box).value == 1


def test_with_no_allow_packages_a_model_installs_nothing(front, box):
    assert "allow_packages" in refusal(front.install_for_model, box, "plain")


def test_one_name_that_is_not_allowed_refuses_them_all(connect):
    front = connect(allow_packages=["Foo_*", "plain"])
    box = front.open()
    for name in ("plainer", "Other.Name>=1", "foo"):
        reason = refusal(front.install_for_model, box, "plain", name)
        assert "may not be installed" in reason and "Foo_*, plain" in reason


def test_urls_paths_and_options_are_refused(connect):
    front = connect(allow_packages=["*"])
    box = front.open()
    urls = ["http://127.0.0.1/a.whl", "a @ file:///a", "git+file:///a"]
    paths = [".", "./a", "/a", "a/b", "a.whl", "a.tar.gz[x]", "a-b.ZIP[x]", "a==1.zip"]
    for name in [*urls, *paths, "-e", "--pre", "-r a", "a --pre", "a\n", "a; x", ""]:
        assert "is not a package's name" in refusal(front.install, box, name)
    assert refusal(front.install, box)


def test_an_interpreter_that_the_sandbox_can_write_is_not_run_on_the_host(connect, tmp_path):
    python = make_venv(tmp_path / "workspace/venv")
    front = connect(allow_packages=["*"], python=python, workspace=tmp_path / "workspace")
    assert "can write to that installation" in refusal(front.install, front.open(), "plain")
