"""A guest that never reads. A run waits a minute for its files to be taken, and a transfer two."""

from concurrent.futures import ThreadPoolExecutor

from doubles import Double, assert_starts_afresh
from watching import Watched

import cloche


def outwait_silence(build, folder):
    """Return what each kind of request raised."""
    double = Double(folder / "double")
    options = double("")
    with (
        Watched(build, "silence", pause_s=1),
        cloche.Sandbox(**options) as running,
        cloche.Sandbox(**options) as writing,
        cloche.Sandbox(**options) as reading,
        ThreadPoolExecutor(4) as threads,
    ):
        requests = {
            "run": threads.submit(cloche.run, "1", **options),
            "turn": threads.submit(running.run, "1", files={"a": "b"}),
            "write": threads.submit(writing.write_file, "a", bytes(64 << 20)),
            "read": threads.submit(reading.read_file, "a"),
        }
        raised = {name: repr(each.exception()) for name, each in requests.items()}
        assert_starts_afresh(running, double)
    return raised
