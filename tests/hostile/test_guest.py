"""A script in the guest's place, against the real engine. See run.sh, and puppet.py for the words.

Each test also checks, through `engine`, that memory stays bounded and another sandbox unharmed.
"""

import shutil
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import puppet
import pytest

import cloche
from governed import records
from images import base_image
from networked import LOOPBACK, Server, download, raw
from networked import Site as HttpSite
from support import ROOT, wait_until

BROKE = "its guest broke the protocol: "
GIVEN_AWAY = "a frame has the unknown type 99"


class Double:
    """Gives the options of a sandbox whose guest is a script, until `retire`."""

    def __init__(self, folder):
        self._script = folder / "script.py"
        folder.mkdir()
        shutil.copy(puppet.__file__, folder)

    def __call__(self, script, **options):
        self._script.write_text(f"import puppet\npuppet.perform({textwrap.dedent(script)!r})")
        return {"mounts": [f"{self._script.parent}:/double"], "timeout": 600, **options}

    def retire(self):
        self._script.unlink()


@pytest.fixture
def double(engine, tmp_path):
    return Double(tmp_path / "double")


@pytest.fixture
def silent_server():
    with Server(raw(lambda connection, server: server.stopped.wait())) as server:
        yield server


def reaching(server):
    hosts = [f"yes.test:{server.port}", "yes.test:443"]
    return {"allow_hosts": hosts, "extra_hosts": {"yes.test": LOOPBACK}, "host_env": {}}


def assert_lost(result, cause):
    lost = [note for note in result.notes if note.startswith("The sandbox was lost: ")]
    assert len(lost) == 1 and cause in lost[0], result.notes
    assert (result.status, result.exit_code) == ("error", 137)


def assert_starts_afresh(box, double):
    double.retire()
    result = box.run("6 * 7")
    assert result.value == 42, str(result)
    return result


def test_the_scripts_have_the_protocols_numbers(engine):
    header = (ROOT / "src/wire/protocol.h").read_text()
    for enum, prefix, first in [("frame_type", "FRAME_", 1), ("channel_kind", "CHANNEL_", 0)]:
        words = header.split(f"enum {enum} {{")[1].split("};")[0].split("\n    " + prefix)[1:]
        names = [word.replace(",", " ").split()[0] for word in words]
        assert [getattr(puppet, name) for name in names] == list(range(first, first + len(names)))


def test_a_script_that_behaves_is_taken_for_a_guest(double):
    script = """
        start()
        pour(channel_of[STDOUT], b"hello")
        until(END, ask(b"value\\n[1]"))
        finish()
    """
    result = cloche.run("unread", **double(script))
    assert (result.status, result.stdout, result.value, result.notes) == ("ok", "hello", [1], [])


# Malformed, oversized and out of order

OUT = "channel_of[STDOUT]"
ON_CHANNELS = ["OPEN", "DATA", "CREDIT", "END", "CLOSE"]
OF_THE_ENGINE = ["START", "SIGNAL", "SWEEP", "ADOPT", "NETWORK"]
ENGINES_KINDS = "STDIN STDOUT STDERR RUNNER UPLOAD CHANGES DOWNLOAD LIST LIST_ALL".split()
BREACHES = {
    "send(0, 0)": "unknown type 0",
    "send(EXITED + 1, 0)": "unknown type 13",
    "write(b'\\xff' * 12)": "unknown type 4294967295",
    f"write(u32(DATA, {OUT}, WINDOW + 1))": "131073 bytes is over the limit of 131072",
    f"write(u32(DATA, {OUT}, 2**32 - 1))": "4294967295 bytes is over the limit",
    **{f"send({kind}, 0, u32(1))": "came on channel 0" for kind in ON_CHANNELS},
    **{
        f"send({kind}, {OUT}, u32(0))": f"type {getattr(puppet, kind)} came on channel"
        for kind in [*OF_THE_ENGINE, "USAGE", "EXITED"]
    },
    **{
        f"send({kind}, 0, u32(9))": f"may not send a frame of type {getattr(puppet, kind)}"
        for kind in [*OF_THE_ENGINE, "USAGE"]
    },
    **{
        f"send({kind}, {channel}, u32(1))": f"channel {channel} was never opened"
        for kind in ON_CHANNELS[1:]
        for channel in (1, 2**32 - 2)
    },
    **{
        f"open_channel({kind})": f"may not open a channel of kind {getattr(puppet, kind)}"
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


@pytest.mark.parametrize("breach", BREACHES)
def test_a_breach_ends_a_run_and_an_open_sandbox(double, breach):
    options = double(f"start(); {breach}")
    assert_lost(cloche.run("1", **options), BREACHES[breach])
    with cloche.Sandbox(**options) as box:
        assert_lost(box.run("1"), BREACHES[breach])
        assert_starts_afresh(box, double)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("os._exit(0)", "its guest process ended"),
        ("start(); write(frame(EXITED, 0, u32(0))[:-1]); os._exit(0)", "its guest process ended"),
        ("send(EXITED, 0, u32(0))", "the exit of a program that was not running"),
        ("write(frame(DATA, opened(UPLOAD), bytes(WINDOW)) * 2)", "more than its credit"),
        ("start(); write(frame(EXITED, 0, u32(137)) * 2)", "a program that was not running"),
        ("start(); send(EXITED, 0, u32(137)); opened(CHANGES); give_away()", GIVEN_AWAY),
    ],
)
def test_a_run_whose_guest_is_lost_at_any_step_says_why(double, script, cause):
    assert_lost(cloche.run("1", **double(script)), cause)


def test_a_breach_between_turns_is_told_by_the_next(double):
    script = "start(); finish(); opened(DOWNLOAD); send(EXITED, 0, u32(0))"
    with cloche.Sandbox(**double(script)) as box:
        assert box.exec(["true"]).status == "ok"
        with pytest.raises(cloche.SandboxError):
            box.read_file("cue")
        note = assert_starts_afresh(box, double).notes[0]
        assert f"lost before this run: {BROKE}it reported the exit of a program" in note


@pytest.mark.parametrize("figures", ["bytes(7)", "bytes(4096)", "b'\\xff' * len(honest)"])
def test_false_figures_end_a_sandbox_that_measures_itself(double, figures):
    script = f"""
        honest = bytes(64)
        start()
        flood(lambda: frame(USAGE, 0, honest), 100_000)
        pour(channel_of[STDOUT], b"taken")
        send(USAGE, 0, {figures})
    """
    result = cloche.run("1", **double(script, backend="docker", image=base_image()))
    assert_lost(result, "its figures are malformed")
    assert result.stdout == "taken"


# Floods. Each ends with a frame that the engine refuses, so all of it was read.

FLOODS = {
    "output": f"for _ in range(512): pour({OUT}, bytes(MIB))",
    "the runner's text": "for _ in range(512): pour(channel_of[RUNNER], bytes(MIB))",
    "a closed channel": f"""
        send(CLOSE, {OUT}, u32(0))
        for _ in range(4096): send(DATA, {OUT}, bytes(WINDOW))
    """,
    "dropped requests": "flood(lambda: whole_channel(REQUEST), 1_000_000)",
    "unknown verbs": "discard_input(); flood(lambda: whole_request(b'what\\n'), 200_000)",
    "values": "discard_input(); flood(lambda: whole_request(b'value\\n[1]'), 200_000)",
    "errors": "discard_input(); flood(lambda: whole_request(b'error\\n{}'), 20_000)",
    "displays": """
        discard_input()
        flood(lambda: whole_request(b'display\\n{"text/plain": "x"}'), 200_000)
    """,
}


@pytest.mark.parametrize("what", FLOODS)
def test_a_flood_takes_no_memory(double, what):
    script = f"start()\n{textwrap.dedent(FLOODS[what])}\ngive_away()"
    with cloche.Sandbox(**double(script)) as box:
        assert_lost(box.run("1"), GIVEN_AWAY)
        assert_starts_afresh(box, double)


def test_another_sandbox_takes_turns_during_a_flood_without_end(engine, double):
    script = f"""
        start()
        pour({OUT}, b"begun")
        discard_input()
        flood(lambda: whole_request(b'error\\n{{}}'), 10**15)
    """
    begun = threading.Event()
    with cloche.Sandbox(**double(script)) as box, ThreadPoolExecutor() as threads:
        flooding = threads.submit(box.run, "1", on_output=lambda *_: begun.set())
        assert begun.wait(120)
        before = engine.turns
        wait_until(lambda: engine.turns > before + 10, 120)
        box.cancel()
        assert flooding.result().status == "cancelled"
        assert_starts_afresh(box, double)


def test_changed_files_without_end_are_cut_off(double):
    script = """
        start()
        send(EXITED, 0, u32(0))
        while True: pour(opened(CHANGES), b"name\\0" * MIB)
    """
    result = cloche.run("1", **double(script))
    assert "killed from outside" in str(result.notes) and len(result.files) <= 10_000


def test_output_in_single_bytes_waits_for_a_slow_caller(engine, double):
    script = f"start(); opened(DOWNLOAD); flood(lambda: frame(DATA, {OUT}, b'x'), 10**15)"
    engine.allowed_mib = 64
    with cloche.Sandbox(**double(script)) as box, ThreadPoolExecutor() as threads:
        released = threading.Event()
        flooding = threads.submit(box.run, "1", on_output=lambda *_: released.wait())
        try:
            with pytest.raises(cloche.SandboxError, match="more than its credit"):
                box.read_file("never sent")
        finally:
            released.set()
        assert_lost(flooding.result(), "more than its credit")


# A guest that does not read, or does not answer


def many_tools():
    return [cloche.tool(lambda: 0, name=f"t{n}", description="d" * 200) for n in range(1000)]


@pytest.mark.parametrize(
    "script",
    [
        "start()",
        f"start(); write(u32(DATA, {OUT}, 100))",
        "start(); os.close(0)",
        "start(); flood(lambda: whole_request(b'what\\n'), 10**15)",
        "start(); flood(lambda: whole_request(b'list\\n'), 10**15)",
    ],
)
def test_a_guest_that_stops_reading_is_killed_at_the_timeout(engine, double, script):
    engine.allowed_mib = 64
    options = double(script, timeout=2, tools=many_tools())
    result = cloche.run("1", stdin=bytes(4 << 20), **options)
    assert result.status == "timeout" and "killed from outside" in str(result.notes)
    with cloche.Sandbox(**options) as box:
        result = box.run("1")
        assert result.status == "timeout" and "killed from outside" in str(result.notes)
        double.retire()
        assert box.run("6 * 7", timeout=120).value == 42


def test_a_guest_that_never_reads_is_given_up(double):
    """A run waits a minute for its files to be taken, and a transfer two, so these go together."""
    options = double("")
    with (
        cloche.Sandbox(**options) as running,
        cloche.Sandbox(**options) as writing,
        cloche.Sandbox(**options) as reading,
        ThreadPoolExecutor(4) as threads,
    ):
        runs = [
            threads.submit(running.run, "1", files={"a": "b"}),
            threads.submit(cloche.run, "1", **options),
        ]
        transfers = [
            threads.submit(writing.write_file, "a", bytes(64 << 20)),
            threads.submit(reading.read_file, "a"),
        ]
        for run in runs:
            assert_lost(run.result(), "it did not take the run's files within 60 s")
        for transfer in transfers:
            assert "no progress for two minutes" in str(transfer.exception())
        assert_starts_afresh(running, double)


# File transfers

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
    with cloche.Sandbox(**double(script)) as box:
        with pytest.raises(cloche.ConfigError, match="over the limit of"):
            box.read_file("a", limit=256 << 20) if kind == "DOWNLOAD" else TRANSFERS[kind](box)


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


# Tool calls

CALL = """b'call\\n{"tool": "act", "args": {}}'"""


def test_a_call_outside_a_run_reaches_no_tool(double):
    calls = []
    script = f"""
        upload = opened(UPLOAD)
        until(CLOSE, ask({CALL}))
        send(CLOSE, upload, u32(0))
        until(START)
        send(EXITED, 0, u32(0))
        ask({CALL})
        give_away()
    """
    act = cloche.tool(lambda: calls.append(1), name="act")
    result = cloche.run("1", **double(script, tools=[act]))
    assert_lost(result, GIVEN_AWAY)
    assert result.calls == calls == []


def test_calls_that_the_guest_drops_keep_their_places_and_are_reported(double, tmp_path):
    released, log = threading.Event(), tmp_path / "audit.jsonl"
    act = cloche.tool(lambda: released.wait(), name="act")
    script = f"start(); flood(lambda: whole_request({CALL}), 1000)"
    try:
        result = cloche.run("1", **double(script, gate=cloche.Gate(tools=[act], audit=log)))
    finally:
        released.set()
    assert_lost(result, "more than 64 requests at once")
    assert len(result.calls) == len(records(log, "outcome")) == 64


def test_a_flood_of_calls_stops_at_the_limit(engine, double):
    engine.allowed_mib = 128
    script = f"start(); discard_input(); flood(lambda: whole_request({CALL}), 300_000); give_away()"
    result = cloche.run("1", **double(script))
    assert_lost(result, GIVEN_AWAY)
    assert len(result.calls) == 100_000
    assert "Tool calls after the first 100000 were refused." in result.notes


def test_requests_without_end_are_held_to_two_values(engine, double):
    engine.allowed_mib = 300
    script = """
        start()
        oldest, *others = [open_channel(REQUEST) for _ in range(64)]
        for _ in range(1024):
            pour(oldest, bytes(MIB // 2))
            for channel in others:
                pour(channel, bytes(min(credit.get(channel, WINDOW), MIB // 16)))
        give_away()
    """
    assert_lost(cloche.run("1", **double(script)), GIVEN_AWAY)


def test_results_that_are_never_read_are_dropped(engine, double):
    engine.allowed_mib = 700
    everyone = threading.Barrier(40)

    def act():
        everyone.wait()
        return "x" * (20 << 20)

    script = f"""
        start()
        for _ in range(40): ask({CALL})
        while b"its result was dropped" not in receive()[2]: pass
        give_away()
    """
    assert_lost(cloche.run("1", **double(script, tools=[act])), GIVEN_AWAY)


LARGEST = {
    "text": """b'"' + b'x' * (128 * MIB - 64) + b'"'""",
    "numbers": "b'[' + b'1.5,' * 1_999_990 + b'1]'",
    "maps": "b'[' + b'{},' * 1_999_990 + b'1]'",
}


@pytest.mark.parametrize("shape", LARGEST)
def test_the_largest_call_is_served(engine, double, shape):
    engine.allowed_mib = 800
    script = f"""
        start()
        until(END, ask(b'call\\n{{"tool": "size", "args": {{"of": ' + {LARGEST[shape]} + b'}}}}'))
        finish()
    """
    size = cloche.tool(lambda of: len(of), name="size")
    result = cloche.run("1", **double(script, tools=[size]))
    assert (result.status, result.calls[0]["status"]) == ("ok", "done")


# The network


def connect(server):
    return f"open_channel(CONNECTION, u32({server.port}) + b'yes.test')"


NETWORK_BREACHES = {
    "open_channel(CONNECTION)": "not a host and port",
    "open_channel(CONNECTION, u32(65536) + b'yes.test')": "not a host and port",
    "open_channel(CONNECTION, u32(80) + b'yes.test\\0.no.test')": "not a host and port",
    "open_channel(CONNECTION, u32(80) + b'a' * 100_000)": "not a host and port",
    "c = connect(); send(END, c); send(DATA, c, b'x')": "went on after its end",
    "send(CREDIT, connect(), u32(1))": "credit for bytes that were not sent",
    "write(frame(DATA, connect(), bytes(WINDOW)) * 4096)": "more than its credit",
}


@pytest.mark.parametrize("breach", NETWORK_BREACHES)
def test_a_breach_on_the_network_ends_the_run(double, silent_server, breach):
    script = "start(); " + breach.replace("connect()", connect(silent_server))
    result = cloche.run("1", **double(script, **reaching(silent_server)))
    assert_lost(result, NETWORK_BREACHES[breach])


@pytest.mark.parametrize(
    "channel",
    [
        "LOOKUP, b'no.test'",
        "LOOKUP, b'\\xff\\0' * 500",
        "CONNECTION, u32(80) + b'no.test'",
        "CONNECTION, u32(443) + b'yes.test'",
    ],
)
def test_a_flood_of_refusals_is_summed_up(double, silent_server, tmp_path, channel):
    log = tmp_path / "audit.jsonl"
    script = f"""
        start()
        discard_input()
        flood(lambda: whole_channel({channel}), 100_000)
        give_away()
    """
    options = double(script, gate=cloche.Gate(audit=log), **reaching(silent_server))
    assert_lost(cloche.run("1", **options), GIVEN_AWAY)
    assert len(records(log, "connection")) == 1000
    assert [each["count"] for each in records(log, "refusals")] == [99_000]
    assert silent_server.accepted == 0


def test_look_ups_that_are_never_read_end_at_the_timeout(engine, double, silent_server):
    engine.allowed_mib = 64
    script = "start(); flood(lambda: whole_channel(LOOKUP, b'yes.test'), 10**15)"
    result = cloche.run("1", **double(script, timeout=3, **reaching(silent_server)))
    assert result.status == "timeout" and "killed from outside" in str(result.notes)


def test_connections_that_are_never_read_hold_a_window_each(engine, double):
    engine.allowed_mib = 64
    with Server(HttpSite) as site:
        site.routes["/"] = download(1024)
        script = f"""
            start()
            for _ in range(200): pour({connect(site)}, b"GET / HTTP/1.1\\r\\n\\r\\n")
        """
        with cloche.Sandbox(**double(script, **reaching(site))) as box:
            with ThreadPoolExecutor() as threads:
                running = threads.submit(box.run, "1")
                wait_until(lambda: len(site.requests) == 128, 120)
                box.cancel()
            assert "the connection_limit of 128 was reached" in str(running.result().notes)
    assert site.accepted == 128


def test_a_run_has_only_so_many_connections_recorded(engine, double, silent_server, tmp_path):
    """Each is dropped before its first record is on the disk, so the server is not troubled."""
    log = tmp_path / "audit.jsonl"
    script = f"""
        def connect():
            channel = next(ids)
            opening = frame(OPEN, channel, u32(CONNECTION, {silent_server.port}) + b"yes.test")
            return opening + frame(CLOSE, channel, u32(1))

        for batches in (220, 1):
            start()
            for _ in range(batches):
                write(b"".join(connect() for _ in range(500)))
                for _ in range(2):  # such a call is answered once the log has caught up
                    call = ask({CALL})
                    until(END, call)
                    send(CLOSE, call, u32(0))
            finish()
    """
    options = double(script, gate=cloche.Gate(audit=log), **reaching(silent_server))
    with cloche.Sandbox(connection_limit=512, **options) as box:
        first, second = box.exec(["true"]), box.exec(["true"])
    assert "a run may have at most 100000 connections in the audit log" in str(first.notes)
    runs = [each["run"] for each in records(log, "connect")]
    assert (runs.count(first.id), runs.count(second.id)) == (100_000, 500)
