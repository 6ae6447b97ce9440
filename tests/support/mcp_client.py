"""What the tests of MCP share."""

import asyncio
import itertools
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import cloche
from support.common import BINARY, run_ok, wait_until

MOCK = Path(__file__).with_name("mock_mcp.py")
MODERN = "2026-07-28"
META = "io.modelcontextprotocol/"
YES = {"action": "accept", "content": {"approve": True}}
TRY = """
def attempt(function, **args):
    try:
        return function(**args)
    except ToolError as error:
        return f"{type(error).__name__}: {error}"
"""


def mock_entry(log, behaviour="modern", **keys):
    """An entry of mcpServers for mock_mcp.py."""
    return {"command": sys.executable, "args": ["-S", str(MOCK), behaviour, str(log)], **keys}


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().split("\n")[:-1]]


def calls_in(messages):
    return [each["params"] for each in messages if each.get("method") == "tools/call"]


def attempts(tools, *calls, **options):
    """Return what each call gives or raises, and its status."""
    listed = ", ".join(f"attempt({each})" for each in calls)
    result = run_ok(f"{TRY}\n[{listed}]", tools=tools, **options)
    return list(zip(result.value, (call["status"] for call in result.calls)))


def cancel_when(condition, code, tools):
    async def run_and_cancel():
        task = asyncio.ensure_future(cloche.arun(code, tools=tools))
        await asyncio.to_thread(wait_until, condition)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(run_and_cancel())


def text_of(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def run_id(result):
    return re.search(r"^id: (run-\w+)$", text_of(result), re.M)[1]


class Client:
    """`cloche mcp`, spoken to in bare JSON-RPC."""

    def __init__(self, *flags, revision=MODERN, capabilities=None, **keywords):
        self.revision = revision
        self.capabilities = {"elicitation": {}} if capabilities is None else capabilities
        self.unread = []
        self._exit_code = 0
        self._ids = itertools.count(1)
        command, pipe = [BINARY, "mcp", *map(str, flags)], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, **keywords)
        if revision != MODERN:
            about = {"protocolVersion": revision, "capabilities": self.capabilities}
            self.initialize_result = self.ask("initialize", **about)["result"]
            self.send(method="notifications/initialized")

    def __enter__(self):
        return self

    def __exit__(self, failure, *unused):
        if failure:
            self.process.terminate()
        self.process.__exit__(None, None, None)
        assert failure or self.process.returncode == self._exit_code

    def kill(self):
        self._exit_code = -signal.SIGKILL
        self.process.kill()

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def read(self):
        message = json.loads(self.process.stdout.readline().decode())
        json.dumps(message, ensure_ascii=False).encode()  # strict parsers refuse a lone surrogate
        return message

    def wait_for(self, condition):
        while not any(map(condition, self.unread)):
            self.unread.append(self.read())
        return self.unread.pop([bool(condition(each)) for each in self.unread].index(True))

    def next_of(self, method):
        return self.wait_for(lambda each: each.get("method") == method)

    def answer_to(self, number):
        return self.wait_for(lambda each: each.get("id") == number)

    def request(self, method, **params):
        if self.revision == MODERN:
            own = {META + "protocolVersion": MODERN, META + "clientCapabilities": self.capabilities}
            params["_meta"] = {**own, **params.get("_meta", {})}
        number = next(self._ids)
        self.send(id=number, method=method, params=params)
        return number

    def ask(self, method, **params):
        return self.answer_to(self.request(method, **params))

    def begin(self, code, **params):
        return self.request("tools/call", name="run_code", arguments={"code": code}, **params)

    def cancel(self, number):
        self.send(method="notifications/cancelled", params={"requestId": number})

    def call(self, name, /, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)["result"]

    def run(self, code, **arguments):
        return text_of(self.call("run_code", code=code, **arguments))

    def install(self, *names):
        """Return whether it failed, and what it said."""
        result = self.call("install_packages", packages=names)
        return result["isError"], text_of(result)

    def run_answering(self, code, answer, **arguments):
        """Return the result, and the forms that were put to `answer` on the way."""
        call = {"name": "run_code", "arguments": {"code": code, **arguments}}
        number, forms = self.request("tools/call", **call), []
        while True:
            message = self.wait_for(lambda each: "id" in each)
            result = message.get("result", {})
            if message.get("method") == "elicitation/create":
                forms.append(message["params"])
                self.send(id=message["id"], result=answer(message["params"]["message"]))
            elif result.get("resultType") == "input_required":
                asked = {key: each["params"] for key, each in result["inputRequests"].items()}
                forms += asked.values()
                replies = {key: answer(form["message"]) for key, form in asked.items()}
                state = result["requestState"]
                number = self.request(
                    "tools/call", **call, inputResponses=replies, requestState=state
                )
            else:
                assert message["id"] == number, message
                return message["result"], forms
