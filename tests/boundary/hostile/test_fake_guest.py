"""The fake guest speaks the protocol, and only the binaries of this suite have it."""

import fake_guest_lib
from fake_guest import BINARIES, FakeGuest

import cloche
from support.common import ROOT, cli_json


def test_the_scripts_have_the_protocols_numbers():
    header = (ROOT / "src/wire/protocol.h").read_text()
    for enum, prefix, first in [("frame_type", "FRAME_", 1), ("channel_kind", "CHANNEL_", 0)]:
        words = header.split(f"enum {enum} {{")[1].split("};")[0].split("\n    " + prefix)[1:]
        names = [word.replace(",", " ").split()[0] for word in words]
        assert [getattr(fake_guest_lib, name) for name in names] == list(
            range(first, first + len(names))
        )


def test_a_script_that_behaves_is_taken_for_a_guest(fake_guest):
    script = """
        start()
        send_all(channel_of[STDOUT], b"hello")
        until(END, ask(b"value\\n[1]"))
        finish()
    """
    result = cloche.run("unread", **fake_guest(script))
    assert (result.status, result.stdout, result.value, result.notes) == ("ok", "hello", [1], [])


def test_the_release_build_has_no_fake_guest(tmp_path):
    mark = b"/fake/script.py"
    assert mark in BINARIES["optimised"].read_bytes()
    assert mark not in (ROOT / "build/release/src/cloche").read_bytes()
    (mount,) = FakeGuest(tmp_path / "fake_guest")("send_bad_frame()")["mounts"]
    assert cli_json("run", "--mount", mount, "-c", "6 * 7")["value"] == 42
