"""The config that every front is given. Its tools are host commands that record their effects."""

import json
import sys

from support.gate import script
from support.mcp_client import read_lines

# Arguments come as one line of JSON.
RECORD = """read -r args; printf '{"tool": "%s", "args": %s}\\n' "$1" "$args" >> "${0%/*}/effects"
echo "\\"$1 done\\""
"""
# It says no to 13 cents, lowers 900 to 500, and approves the rest.
APPROVE = """read -r request
case $request in
    *'"args":{"cents":13}'*) echo '{"approved": false, "reason": "not this amount"}' ;;
    *'"args":{"cents":900}'*) echo '{"approved": true, "args": {"cents": 500}}' ;;
    *) echo '{"approved": true, "reviewer": "ann"}' ;;
esac
"""
# It ends when the test makes the file `release`.
WAIT = """cd "${0%/*}"; : > waiting; until [ -e release ]; do sleep 0.01; done"""


def takes(**types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(types)}


class Config:
    """The file, and what its tools and its gate have recorded."""

    def __init__(self, folder, servers=None, **options):
        folder.mkdir()
        self.folder, self.path, self.audit = folder, folder / "config.json", folder / "audit.jsonl"
        self.sandbox = {"python": sys.executable, "labels": {"team": "billing"}, **options}
        self.servers = servers or {}
        self.tools = {
            "send": self._recording("send", input_schema=takes(to="string")),
            "erase": self._recording("erase"),
            "pay": self._recording("pay", input_schema=takes(cents="integer"), irreversible=True),
            "refund": self._recording(
                "refund", input_schema=takes(order="string", cents="integer"), key=["order"]
            ),
            "login": self._recording("login", input_schema=takes(password="string")),
            "wait": {"command": [str(script(folder / "wait", WAIT))], "read_only": True},
            "crash": {"command": ["false"], "irreversible": True},
        }
        self.gate = {
            "allow": ["crash"],
            "deny": ["erase", {"tool": "send", "when": {"properties": {"to": {"const": "all"}}}}],
            "approver": {"command": [str(script(folder / "approve", APPROVE))]},
            "budget": {"per_tool": {"send": 3}},
            "redact": ["password"],
            "audit": str(self.audit),
        }
        keys = {"sandbox": self.sandbox, "tools": self.tools, "mcpServers": self.servers}
        self.path.write_text(json.dumps({"version": 1, **keys, "gate": self.gate}, default=str))

    def _recording(self, name, **traits):
        return {"command": [str(script(self.folder / "record", RECORD)), name], **traits}

    def effects(self, tool):
        """The arguments of each time that `tool` really ran."""
        path = self.folder / "effects"
        made = read_lines(path) if path.exists() else []
        return [each["args"] for each in made if each["tool"] == tool]

    def audited(self, run_id):
        return [each for each in read_lines(self.audit) if each.get("run") == run_id]

    def is_waiting(self):
        """Whether a program has called the tool `wait`."""
        return (self.folder / "waiting").exists()

    def release(self):
        (self.folder / "release").touch()
