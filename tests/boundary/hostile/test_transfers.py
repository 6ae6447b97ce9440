"""A guest that misbehaves while a file or a listing passes."""

import pytest
from fake_guest import assert_starts_afresh

import cloche

TRANSFERS = {
    "UPLOAD": lambda box: box.write_file("a", bytes(8 << 20)),
    "DOWNLOAD": lambda box: box.read_file("a"),
    "LIST": lambda box: box.list_files(),
    "LIST_ALL": lambda box: box.list_files(recursive=True),
}
TRANSFER_VIOLATIONS = {
    "write(frame(DATA, c, bytes(WINDOW)) * 4096)": "more than its credit",
    "send(END, c); send(DATA, c, b'x')": "went on after its end",
    "send(CREDIT, c, u32(WINDOW + 1))": "credit for bytes that were not sent",
    "send(DATA, c)": "an empty frame",
    "send(CLOSE, c, b'x')": "must hold one number",
    "os._exit(0)": "its guest process ended",
}


@pytest.mark.parametrize("violation", TRANSFER_VIOLATIONS)
@pytest.mark.parametrize("kind", TRANSFERS)
def test_a_violation_fails_a_transfer_with_its_cause(fake_guest, kind, violation):
    with cloche.Sandbox(**fake_guest(f"c = opened({kind}); {violation}")) as box:
        with pytest.raises(cloche.SandboxError, match=TRANSFER_VIOLATIONS[violation]):
            TRANSFERS[kind](box)
        assert TRANSFER_VIOLATIONS[violation] in assert_starts_afresh(box, fake_guest).notes[0]


@pytest.mark.parametrize("kind", ["DOWNLOAD", "LIST", "LIST_ALL"])
def test_a_download_without_end_stops_at_its_limit(fake_guest, kind):
    script = f"while True: send_all(opened({kind}), bytes(MIB))"
    refusal = pytest.raises(cloche.ConfigError, match="over the limit of")
    with cloche.Sandbox(**fake_guest(script)) as box, refusal:
        box.read_file("a", limit=64 << 20) if kind == "DOWNLOAD" else TRANSFERS[kind](box)


def test_an_upload_that_is_cut_short_has_not_succeeded(fake_guest):
    script = "send(CLOSE, opened(UPLOAD), u32(0))"
    with (
        cloche.Sandbox(**fake_guest(script)) as box,
        pytest.raises(cloche.Error, match="cannot write"),
    ):
        TRANSFERS["UPLOAD"](box)


def test_no_name_from_a_guest_leads_out_of_its_folder(fake_guest):
    script = """
        names = b"/etc/passwd\\0../up\\0a/../../up\\0..\\0\\0fine\\0"
        send_all(opened(LIST), names)
        send(CLOSE, channel_of.pop(LIST), u32(0))
        start()
        send(EXITED, 0, u32(0))
        send_all(opened(CHANGES), b"fine\\0" + names.replace(b"\\0\\0", b"\\0\\0" + names[:-6]))
        write(b"".join(frame(CLOSE, c, u32(0)) for c in channel_of.values()))
    """
    with cloche.Sandbox(**fake_guest(script)) as box:
        assert box.list_files() == ["fine"]
        result = box.exec(["true"])
        assert result.files == result.deleted == ["fine"]
