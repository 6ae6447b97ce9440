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
TRANSFER_BREACHES = {
    "write(frame(DATA, c, bytes(WINDOW)) * 4096)": "more than its credit",
    "send(END, c); send(DATA, c, b'x')": "went on after its end",
    "send(CREDIT, c, u32(WINDOW + 1))": "credit for bytes that were not sent",
    "send(DATA, c)": "an empty frame",
    "send(CLOSE, c, b'x')": "must hold one number",
    "os._exit(0)": "its guest process ended",
}


@pytest.mark.parametrize("breach", TRANSFER_BREACHES)
@pytest.mark.parametrize("kind", TRANSFERS)
def test_a_breach_fails_a_transfer_with_its_cause(double, kind, breach):
    with cloche.Sandbox(**double(f"c = opened({kind}); {breach}")) as box:
        with pytest.raises(cloche.SandboxError, match=TRANSFER_BREACHES[breach]):
            TRANSFERS[kind](box)
        assert TRANSFER_BREACHES[breach] in assert_starts_afresh(box, double).notes[0]


@pytest.mark.parametrize("kind", ["DOWNLOAD", "LIST", "LIST_ALL"])
def test_a_download_without_end_stops_at_its_limit(double, kind):
    script = f"while True: pour(opened({kind}), bytes(MIB))"
    refusal = pytest.raises(cloche.ConfigError, match="over the limit of")
    with cloche.Sandbox(**double(script)) as box, refusal:
        box.read_file("a", limit=64 << 20) if kind == "DOWNLOAD" else TRANSFERS[kind](box)


def test_an_upload_that_is_cut_short_has_not_succeeded(double):
    script = "send(CLOSE, opened(UPLOAD), u32(0))"
    with cloche.Sandbox(**double(script)) as box, pytest.raises(cloche.Error, match="cannot write"):
        TRANSFERS["UPLOAD"](box)


def test_no_name_from_a_guest_leads_out_of_its_folder(double):
    script = """
        names = b"/etc/passwd\\0../up\\0a/../../up\\0..\\0\\0fine\\0"
        pour(opened(LIST), names)
        send(CLOSE, channel_of.pop(LIST), u32(0))
        start()
        send(EXITED, 0, u32(0))
        pour(opened(CHANGES), names)
        write(b"".join(frame(CLOSE, c, u32(0)) for c in channel_of.values()))
    """
    with cloche.Sandbox(**double(script)) as box:
        assert box.list_files() == box.exec(["true"]).files == ["fine"]
