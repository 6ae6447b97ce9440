"""A driver for each front. It translates, and decides nothing.

Each has a method for an operation only if its front has that operation. A run gives an `Outcome`,
and a request that the front turns down raises `Refused`.
"""

import base64
import contextlib
import itertools
import json
import re
import subprocess
import threading
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from urllib.parse import urlencode

import pytest

import cloche
from support.common import cli
from support.mcp_client import META, MODERN, Client, text_of
from support.server import Server


class Refused(Exception):
    pass


@dataclass
class Outcome:
    """What every front tells of a run. The streams have no line break at their end."""

    id: str
    status: str
    exit_code: int
    stdout: str
    stderr: str
    value: object
    files: list
    images: list
    calls: Counter
    notes: list
    #: All of the result as JSON, where the front gives that.
    fields: dict = field(default=None, repr=False)
    #: What a model reads, where the front gives that.
    text: str = field(default=None, repr=False)

    @classmethod
    def from_json(cls, fields, text=None):
        same = ("id", "status", "exit_code", "value", "files", "notes")
        images = [each["image/png"] for each in fields["displays"] if "image/png" in each]
        return cls(
            **{key: fields[key] for key in same},
            stdout=fields["stdout"].rstrip(),
            stderr=fields["stderr"].rstrip(),
            images=list(map(base64.b64decode, images)),
            calls=Counter(call["status"] for call in fields["calls"]),
            fields=fields,
            text=text,
        )

    @classmethod
    def from_mcp(cls, result):
        text, *others = result["content"]
        parts = sections(text["text"])
        if "status" not in parts:
            raise Refused(text_of(result))
        status, exit_code = re.fullmatch(
            r"(\w+)(?: \(exit code (\d+)\))?", parts["status"]
        ).groups()
        assert result["isError"] == (status != "ok")
        value, counts = parts.get("value", "null"), parts.get("tool calls", "")
        return cls(
            id=parts["id"],
            status=status,
            exit_code=int(exit_code or 0),
            stdout=parts.get("stdout", ""),
            stderr=parts.get("stderr", ""),
            value=value if "\n" in value else json.loads(value),
            files=parts["files"].split(", ") if "files" in parts else [],
            images=[base64.b64decode(each["data"]) for each in others if each["type"] == "image"],
            calls=Counter({name: int(n) for n, name in re.findall(r"(\d+) (\w+)", counts)}),
            notes=re.findall(r"^note: (.*)", text["text"], re.M),
            text=text["text"],
        )


def sections(text):
    """Split a result's text at its titles, such as `stdout:` and `tool calls:`."""
    parts = re.split(r"^([a-z]+(?: [a-z]+){0,2}):[ \n]", text, flags=re.M)
    return {title: body.rstrip() for title, body in zip(parts[1::2], parts[2::2])}


class Driver(contextlib.ExitStack):
    """`box` is what `open` returned. With none, a run has a fresh sandbox."""

    def __init__(self, config):
        super().__init__()
        self.config = config
        self._threads = ThreadPoolExecutor()

    def __exit__(self, *details):
        self.config.release()
        self._threads.shutdown()
        return super().__exit__(*details)

    def in_background(self, operation, *args, **keywords):
        """Return a future."""
        return self._threads.submit(operation, *args, **keywords)


class Sdk(Driver):
    """The SDK reads no config file, so each command becomes a function that runs it."""

    def __init__(self, config):
        super().__init__(config)
        tools = [self._function(name, **each) for name, each in config.tools.items()]
        if config.servers:
            tools.append(self.enter_context(cloche.mcp_tools(config.servers)))
        self.options = {"gate": cloche.Gate(tools, **config.gate), **config.sandbox}
        self._results = {}

    @staticmethod
    def _function(name, command, **traits):
        def call(**args):
            line = json.dumps(args).encode() + b"\n"
            done = subprocess.run(command, input=line, capture_output=True, check=True)
            return json.loads(done.stdout or "null")

        return cloche.tool(call, name=name, **traits)

    @staticmethod
    def _ask(operation, *args, **keywords):
        try:
            return operation(*args, **keywords)
        except cloche.Error as error:
            raise Refused(error) from error

    def _outcome(self, operation, *args, **keywords):
        result = self._ask(operation, *args, **keywords)
        self._results[result.id] = result
        return Outcome.from_json(result.to_dict(), str(result))

    def run(self, code, box=None, **keywords):
        if box:
            return self._outcome(box.run, code, **{"resume": "previous", **keywords})
        return self._outcome(cloche.run, code, **self.options, **keywords)

    def run_with_input(self, code, stdin):
        return self.run(code, stdin=stdin)

    def run_with_files(self, code, files):
        return self.run(code, files=files)

    def run_command(self, argv):
        return self._outcome(self.open().exec, argv)

    def resume(self, run_id, code, box=None):
        return self.run(code, box, resume=self._results[run_id])

    def open(self):
        return self.enter_context(self._ask(cloche.Sandbox, **self.options))

    def cancel(self, box):
        self._ask(box.cancel)

    def reset(self, box):
        self._ask(box.reset)

    def close_sandbox(self, box):
        box.close()

    def read(self, box, path):
        return self._ask(box.read_file, path)

    def write(self, box, path, data):
        self._ask(box.write_file, path, data)

    def list(self, box, path=".", recursive=False):
        return self._ask(box.list_files, path, recursive=recursive)

    def install(self, box, *names):
        self._ask(box.install, *names)

    def install_for_model(self, box, *names):
        """`allow_packages` binds a model, and not the SDK's own caller."""
        tools = {each.__name__: each for each in cloche.sandbox_tools(box)}
        if (said := tools["install_packages"](list(names))).startswith("error"):
            raise Refused(said)

    def text_for_model(self, code):
        return self.run(code).text


class SdkAgent(Sdk):
    """Only the text that an agent's model gets when its program has failed."""

    def text_for_model(self, code):
        replies, seen = [code, "final_answer(0)"], []

        def model(messages):
            seen.append(messages[-1]["content"])
            return f"```python\n{replies[min(len(seen), 2) - 1]}\n```"

        cloche.Agent(model, gate=self.options["gate"]).run("Go.")
        return seen[1]


class Cli(Driver):
    def _outcome(self, command, *words, stdin=b""):
        done = cli(command, "--json", "--config", self.config.path, *words, stdin=stdin)
        if not done.stdout:
            assert done.returncode == 125
            raise Refused(done.stderr.decode())
        outcome = Outcome.from_json(json.loads(done.stdout))
        assert (done.returncode, done.stderr) == (outcome.exit_code, b"")
        return outcome

    def run(self, code, language="python"):
        return self._outcome("run", "--language", language, "-c", code)

    def run_with_input(self, code, stdin):
        return self._outcome("run", "-c", code, stdin=stdin.encode())

    def run_command(self, argv):
        return self._outcome("exec", "--", *argv)


class Http(Driver):
    def __init__(self, config, *flags):
        super().__init__(config)
        self.server = self.enter_context(Server("--config", config.path, "--ready=0", *flags))

    def _ask(self, method, path, body=None, /, **query):
        answer = self.server.ask(method, f"{path}?{urlencode(query)}".rstrip("?"), body)
        if answer.status >= 400:
            assert answer.status < 500, answer.body
            raise Refused(answer.json["error"])
        return answer

    def _outcome(self, box=None, **body):
        return Outcome.from_json(self._ask("POST", f"{box or '/v1'}/run", body).json)

    def run(self, code, box=None, **keywords):
        return self._outcome(box, code=code, **{"resume": box and "previous", **keywords})

    def run_with_input(self, code, stdin):
        return self.run(code, stdin=stdin)

    def run_with_files(self, code, files):
        encoded = {name: {"base64": base64.b64encode(files[name]).decode()} for name in files}
        return self.run(code, files=encoded)

    def run_command(self, argv):
        return self._outcome(argv=argv)

    def resume(self, run_id, code, box=None):
        return self.run(code, box, resume=run_id)

    def resume_unknown(self, code):
        return self.resume("run-0123456789abcdef", code)

    def open(self):
        return "/v1/sandboxes/" + self._ask("POST", "/v1/sandboxes", {}).json["id"]

    def cancel(self, box):
        self._ask("POST", f"{box}/cancel")

    def reset(self, box):
        self._ask("POST", f"{box}/reset")

    def close_sandbox(self, box):
        self._ask("DELETE", box)

    def read(self, box, path):
        return self._ask("GET", f"{box}/file", path=path).body

    def write(self, box, path, data):
        self._ask("PUT", f"{box}/file", data, path=path)

    def list(self, box, path=".", recursive=False):
        query = {"path": path, "recursive": json.dumps(recursive)}
        return self._ask("GET", f"{box}/files", **query).json["files"]

    def install(self, box, *names):
        self._ask("POST", f"{box}/packages", {"packages": names})

    install_for_model = install


class Mcp(Driver):
    """The tools, whatever carries them. A subclass has `call`, and `_fresh` for a lone run."""

    def __init__(self, config):
        super().__init__(config)
        self._numbers = itertools.count()

    def _ask(self, name, box, **arguments):
        """Return the blocks of text: what was asked for, and then notes."""
        result = self.call(name, sandbox_id=box, **arguments)
        if result["isError"]:
            raise Refused(text_of(result))
        return [block["text"] for block in result["content"]]

    def run(self, code, box=None, **arguments):
        box = box or self._fresh()
        return Outcome.from_mcp(self.call("run_code", code=code, sandbox_id=box, **arguments))

    def resume(self, run_id, code, box=None):
        return self.run(code, box, resume=run_id)

    def resume_unknown(self, code):
        return self.resume("run-0123456789abcdef", code)

    def open(self):
        """A sandbox is made when its name is first used."""
        return f"box-{next(self._numbers)}"

    def read(self, box, path):
        data = b""
        while True:
            part, *notes = self._ask(
                "read_file", box, path=path, encoding="base64", offset=len(data)
            )
            data += base64.b64decode(part)
            if "goes on" not in "".join(notes):
                return data

    def write(self, box, path, data):
        content = base64.b64encode(data).decode()
        self._ask("write_file", box, path=path, content=content, encoding="base64")

    def list(self, box, path=".", recursive=False):
        names = self._ask("list_files", box, path=path, recursive=recursive)[0]
        return [] if names == "(no files)" else names.split("\n")

    def install(self, box, *names):
        self._ask("install_packages", box, packages=names)

    install_for_model = install

    def text_for_model(self, code):
        return self.run(code).text


class McpStdio(Mcp):
    def __init__(self, config):
        super().__init__(config)
        self.client = self.enter_context(Client("--config", config.path))
        self._lock, self._answers = threading.Lock(), {}
        reader = threading.Thread(target=self._read_answers)
        reader.start()
        self.callback(reader.join)
        self.callback(self.client.process.stdin.close)

    def _read_answers(self):
        """In a thread, so that several calls can be under way at once."""
        for line in self.client.process.stdout:
            answer = json.loads(line.decode())
            with self._lock:
                self._answers.pop(answer["id"]).set_result(answer)
        for unanswered in self._answers.values():
            unanswered.set_exception(EOFError("cloche mcp has ended"))

    def _fresh(self):
        return self.open()

    def call(self, name, **arguments):
        answer = Future()
        with self._lock:
            self._answers[self.client.request("tools/call", name=name, arguments=arguments)] = (
                answer
            )
        return answer.result()["result"]


class McpHttp(Mcp):
    def __init__(self, config, *flags):
        super().__init__(config)
        self.server = self.enter_context(Server("--config", config.path, "--ready=0", *flags))

    def _fresh(self):
        return None

    def call(self, name, **arguments):
        meta = {META + "protocolVersion": MODERN, META + "clientCapabilities": {}}
        params = {"name": name, "arguments": arguments, "_meta": meta}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": name}
        headers["Accept"] = "application/json, text/event-stream"
        return self.server.ok("POST", "/mcp", body, headers=headers)["result"]


FRONTS = {"sdk": Sdk, "cli": Cli, "mcp": McpStdio, "mcp-http": McpHttp, "http": Http}


def only(*drivers):
    names = {**{driver: name for name, driver in FRONTS.items()}, SdkAgent: "agent"}
    return pytest.mark.parametrize("driver", drivers, ids=names.get)


def having(*operations):
    return [each for each in FRONTS.values() if all(hasattr(each, name) for name in operations)]


def needs(*operations):
    """Mark a test as one for the fronts whose drivers have all of these methods."""
    assert having(*operations), f"no driver has {operations}"
    return only(*having(*operations))


def refusal(operation, *args, **keywords):
    """Return the reason for which the front turned the request down."""
    with pytest.raises(Refused) as caught:
        operation(*args, **keywords)
    return str(caught.value)
