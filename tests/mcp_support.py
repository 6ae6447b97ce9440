"""What the tests of MCP share."""

import json
import sys
from pathlib import Path

MOCK = Path(__file__).with_name("mcp_mock.py")


def mock_entry(log, manner="modern", **keys):
    """An entry of mcpServers for mcp_mock.py."""
    return {"command": sys.executable, "args": ["-S", str(MOCK), manner, str(log)], **keys}


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().split("\n")[:-1]]


def calls_in(messages):
    return [each["params"] for each in messages if each.get("method") == "tools/call"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
