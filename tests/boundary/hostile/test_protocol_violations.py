"""Frames that are malformed, oversized or out of order."""

import fake_guest_lib
import pytest
from fake_guest import BAD_FRAME, OUT, assert_lost, assert_starts_afresh

import cloche

ON_CHANNELS = ["OPEN", "DATA", "CREDIT", "END", "CLOSE"]
OF_THE_ENGINE = ["START", "SIGNAL", "CLEANUP", "ADOPT", "NETWORK"]
ENGINES_KINDS = [
    "STDIN",
    "STDOUT",
    "STDERR",
    "RUNNER",
    "UPLOAD",
    "CHANGES",
    "DOWNLOAD",
    "LIST",
    "LIST_ALL",
]
VIOLATIONS = {
    "send(0, 0)": "unknown type 0",
    "send(EXITED + 1, 0)": "unknown type 13",
    "write(b'\\xff' * 12)": "unknown type 4294967295",
    f"write(u32(DATA, {OUT}, WINDOW + 1))": "131073 bytes is over the limit of 131072",
    f"write(u32(DATA, {OUT}, 2**32 - 1))": "4294967295 bytes is over the limit",
    **{f"send({kind}, 0, u32(1))": "came on channel 0" for kind in ON_CHANNELS},
    **{
        f"send({kind}, {OUT}, u32(0))": f"type {getattr(fake_guest_lib, kind)} came on channel"
        for kind in [*OF_THE_ENGINE, "USAGE", "EXITED"]
    },
    **{
        f"send({kind}, 0, u32(9))": f"may not send a frame of type {getattr(fake_guest_lib, kind)}"
        for kind in [*OF_THE_ENGINE, "USAGE"]
    },
    **{
        f"send({kind}, {channel}, u32(1))": f"channel {channel} was never opened"
        for kind in ON_CHANNELS[1:]
        for channel in (1, 2**32 - 2)
    },
    **{
        f"open_channel({kind})": f"may not open a channel of kind {getattr(fake_guest_lib, kind)}"
        for kind in [*ENGINES_KINDS, "LOOKUP", "CONNECTION"]
    },
    "open_channel(12)": "may not open a channel of kind 12",
    "open_channel(REQUEST, b'more')": "may not open a channel of kind 9",
    "send(OPEN, 1, b'abc')": "opened with no kind",
    "send(OPEN, 3, u32(REQUEST))": "channel 3 was opened out of order",
    f"send(OPEN, {OUT}, u32(REQUEST))": "opened out of order",
    "send(OPEN, open_channel(REQUEST), u32(REQUEST))": "channel 1 was opened out of order",
    "[open_channel(REQUEST) for _ in range(65)]": "more than 64 requests at once",
    "send(EXITED, 0)": "must hold one number",
    "send(EXITED, 0, u32(0, 0))": "must hold one number",
    "send(EXITED, 0, u32(256))": "256 is not an exit code",
    f"send(CREDIT, {OUT}, b'abc')": "must hold one number",
    f"send(CLOSE, {OUT})": "must hold one number",
    f"send(CREDIT, {OUT}, u32(1))": "credit for bytes that were not sent",
    "send(CREDIT, channel_of[RUNNER], u32(2**32 - 1))": "credit for bytes that were not sent",
    f"send(CREDIT, {OUT}, u32(0))": "an empty frame",
    f"send(DATA, {OUT})": "an empty frame",
    "write(frame(DATA, channel_of[STDIN], bytes(WINDOW)) * 2)": "more than its credit",
    **{
        f"c = {channel}; send(END, c); send({kind}, c, b'x')": "went on after its end"
        for channel in [OUT, "channel_of[STDERR]", "channel_of[RUNNER]", "open_channel(REQUEST)"]
        for kind in ("DATA", "END")
    },
}


@pytest.mark.parametrize("violation", VIOLATIONS)
def test_a_violation_ends_a_run_and_an_open_sandbox(fake_guest, violation):
    options = fake_guest(f"start(); {violation}")
    assert_lost(cloche.run("1", **options), VIOLATIONS[violation])
    with cloche.Sandbox(**options) as box:
        assert_lost(box.run("1"), VIOLATIONS[violation])
        assert_starts_afresh(box, fake_guest)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("start(); write(frame(EXITED, 0, u32(0))[:-1]); os._exit(0)", "its guest process ended"),
        ("start(); write(frame(EXITED, 0, u32(137)) * 2)", "a program that was not running"),
        ("start(); send(EXITED, 0, u32(137)); opened(CHANGES); send_bad_frame()", BAD_FRAME),
    ],
)
def test_a_run_whose_guest_is_lost_at_any_later_step_says_why(fake_guest, script, cause):
    assert_lost(cloche.run("1", **fake_guest(script)), cause)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("os._exit(0)", "its guest process ended"),
        ("send(EXITED, 0, u32(0))", "the exit of a program that was not running"),
        ("write(frame(DATA, c, bytes(WINDOW)) * 2)", "more than its credit"),
    ],
)
def test_a_guest_that_is_lost_before_the_program_starts_is_an_error(fake_guest, script, cause):
    with pytest.raises(cloche.SandboxError, match=f"lost before the program started: .*{cause}"):
        cloche.run("1", **fake_guest(f"c = opened(UPLOAD); {script}"))


def test_a_violation_between_turns_is_told_by_the_next(fake_guest):
    script = "start(); finish(); opened(DOWNLOAD); send(EXITED, 0, u32(0))"
    with cloche.Sandbox(**fake_guest(script)) as box:
        assert box.exec(["true"]).status == "ok"
        with pytest.raises(cloche.SandboxError):
            box.read_file("cue")
        note = assert_starts_afresh(box, fake_guest).notes[0]
        assert (
            "lost before this run: its guest broke the protocol: it reported the exit of a program"
            in note
        )


@pytest.mark.parametrize("figures", ["bytes(7)", "bytes(4096)", "b'\\xff' * len(honest)"])
def test_false_figures_end_a_sandbox_that_measures_itself(fake_guest, figures):
    script = f"""
        honest = bytes(64)
        start()
        flood(lambda: frame(USAGE, 0, honest), 100_000)
        send_all(channel_of[STDOUT], b"taken")
        send(USAGE, 0, {figures})
    """
    result = cloche.run("1", **fake_guest(script, backend="gvisor"))
    assert_lost(result, "its figures are malformed")
    assert result.stdout == "taken"
