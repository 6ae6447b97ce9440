"""The CPU time that the engine takes to refuse an input that is just past a limit on bulk or work.

It includes starting the sandbox or the command. Needs `make build`.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from scaling import Work, engine_seconds, length, mcp_ping, names, one_line, require, rpc_check, run

import cloche

MIB = 1 << 20
REPEATS = 3
SELF = {"$ref": "#/$defs/it"}
WIDE: dict[str, Any] = {"properties": {str(i): {} for i in range(5000)}}


def call(argument: str, refusal: str, schema: dict[str, Any] | None = None) -> Work:
    """`argument` is code that gives JSON, as bytes."""
    whole = {"properties": {"of": SELF}, "$defs": {"it": schema or {}}}
    tool = cloche.tool(length, name="size", input_schema=whole)
    text = f"""b'{{"tool": "size", "args": {{"of": ' + {argument} + b'}}}}'"""
    code = f"{refusal!r} in str(__import__('_cloche_ipc').request(b'call', {text}))"
    return lambda: run(code, True, tools=[tool])


def option(refusal: str, **options: Any) -> Work:
    def work() -> float:
        try:
            cloche.run("1", **options)
        except cloche.ConfigError as error:
            require(refusal in str(error), error)
            return 0
        raise SystemExit(f"it was not refused: {refusal}")

    return work


def refusals() -> dict[str, Work]:
    steps, nowhere = "too many steps", Path()
    return {
        "a call of 128 MiB": call(f"b' ' * {129 * MIB}", "over the limit"),
        "2,000,000 values": call("b'[' + b'{},' * 2_000_000 + b'0]'", "2000000 values"),
        "200 levels": call("b'[' * 201", "200 deep"),
        "4,300 digits": call("b'9' * 4301", "4300 digits"),
        "a pattern that backtracks": call(f"""b'"{"a" * 60}!"'""", steps, {"pattern": "^(a+)+$"}),
        "a schema that doubles at each level": call(
            "b'[' * 40 + b']' * 40", steps, {"allOf": [{"items": SELF}] * 2}
        ),
        "`uniqueItems` at each level over 8 MiB": call(
            f"""b'[' * 190 + b'"' + b'x' * {8 * MIB} + b'"' + b']' * 190""",
            steps,
            {"uniqueItems": True, "items": SELF},
        ),
        "100,000 maps against 5,000 properties": call(
            "b'[' + b'{},' * 100_000 + b'0]'", steps, {"items": WIDE}
        ),
        "an `env` of 100,000 keys": option("at most 10000", env=dict.fromkeys(names(100_000), "x")),
        "100,001 `allow_hosts`": option("at most 100000", allow_hosts=names(100_001)),
        "100,001 `files`": option("at most 100000", files=dict.fromkeys(names(100_001), "")),
        "an rpc line of 64 MiB": one_line("rpc", rpc_check, b"over the limit")(64 * MIB, nowhere),
        "an MCP message of 32 MiB": one_line("mcp", mcp_ping, b"over the")(32 * MIB, nowhere),
    }


def cost(work: Work) -> float:
    before = engine_seconds()
    work()
    return engine_seconds() - before


if __name__ == "__main__":
    print("\n| Refused | ms |\n|---|---|")
    for name, work in refusals().items():
        print(f"| {name} | {min(cost(work) for _ in range(REPEATS)) * 1000:.0f} |", flush=True)
