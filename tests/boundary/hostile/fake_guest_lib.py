"""What a script in the guest's place is written with. It runs inside the sandbox, as its PID 1.

The numbers are those of src/wire/protocol.h.
"""

import itertools
import os
import signal
import struct
import sys

OPEN, DATA, CREDIT, END, CLOSE, START, SIGNAL, CLEANUP, ADOPT, NETWORK, USAGE, EXITED = range(1, 13)
STDIN, STDOUT, STDERR, RUNNER, UPLOAD, CHANGES, DOWNLOAD, LIST, LIST_ALL = range(9)
REQUEST, LOOKUP, CONNECTION, JOBS = range(9, 13)
KIB, MIB = 1 << 10, 1 << 20
WINDOW = 128 * KIB

ids = itertools.count(1, 2)
channel_of = {}  # the latest that the engine opened, by kind
credit = {}
closed = set()


def u32(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


def frame(kind, channel, payload=b""):
    return u32(kind, channel, len(payload)) + payload


def write(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def send(kind, channel, payload=b""):
    write(frame(kind, channel, payload))


def receive():
    kind, channel, length = struct.unpack("<3I", sys.stdin.buffer.read(12))
    payload = sys.stdin.buffer.read(length)
    number = int.from_bytes(payload[:4], "little")
    if kind == OPEN:
        channel_of[number] = channel
    elif kind == CREDIT:
        credit[channel] = credit.get(channel, WINDOW) + number
    elif kind == CLOSE:
        closed.add(channel)
    return kind, channel, payload


def until(kind, channel=None):
    while True:
        got = receive()
        if got[0] == kind and channel in (None, got[1]):
            return got


def opened(kind):
    while kind not in channel_of:
        receive()
    return channel_of[kind]


def start():
    """Take the uploads as an honest guest would, and return when the program should start."""
    while (got := receive())[0] != START:
        if got[:2] == (DATA, channel_of.get(UPLOAD)):
            send(CREDIT, got[1], u32(len(got[2])))
        elif got[:2] == (END, channel_of.get(UPLOAD)):
            send(CLOSE, got[1], u32(0))


def finish():
    """End the run as an honest guest would."""
    send(EXITED, 0, u32(0))
    opened(CHANGES)
    write(b"".join(frame(CLOSE, channel, u32(0)) for channel in channel_of.values()))
    channel_of.clear()


def open_channel(kind, detail=b""):
    channel = next(ids)
    send(OPEN, channel, u32(kind) + detail)
    return channel


def send_all(channel, data):
    """Send within the credit, and wait for more."""
    rest = memoryview(data)
    while rest:
        while not credit.setdefault(channel, WINDOW):
            receive()
        size = min(len(rest), credit[channel])
        send(DATA, channel, bytes(rest[:size]))
        credit[channel] -= size
        rest = rest[size:]


def ask(text):
    channel = open_channel(REQUEST)
    send_all(channel, text)
    send(END, channel)
    return channel


def whole_request(text):
    """The frames of a request that is dropped as soon as it is made."""
    channel = next(ids)
    opening = frame(OPEN, channel, u32(REQUEST)) + frame(DATA, channel, text)
    return opening + frame(END, channel) + frame(CLOSE, channel, u32(0))


def whole_channel(kind, detail=b""):
    channel = next(ids)
    return frame(OPEN, channel, u32(kind) + detail) + frame(CLOSE, channel, u32(0))


def flood(make, count):
    for _ in range(count // 1000):
        write(b"".join(make() for _ in range(1000)))


def discard_input():
    """From now on all that the engine sends is read, and none of it is looked at."""
    if not os.fork():
        while os.read(0, MIB):
            pass
        os._exit(0)


def send_bad_frame():
    """A frame that no engine takes, which shows that all before it was taken."""
    send(99, 0)


def run_script(script):
    os.set_blocking(0, True)
    os.set_blocking(1, True)
    exec(script, globals())
    while True:
        signal.pause()
