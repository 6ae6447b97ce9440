"""A program calls the host's functions."""

import asyncio
import contextvars
import functools
import sys
import threading

import pydantic
import pytest

import cloche
from support.common import run, run_ok

USER = contextvars.ContextVar("user")


def add(a: int, b: int = 10):
    """Add two numbers."""
    return a + b


def statuses(result):
    return [call.status for call in result.calls]


def test_a_tool_is_called_by_position_or_by_name_and_recorded():
    result = run_ok("add(1, 2), tools.add(b=3, a=4), tools['add'](5)", tools=[add])
    assert result.value == [3, 7, 15]
    assert result.calls == [
        {"tool": "add", "args": args, "status": "done"}
        for args in ({"a": 1, "b": 2}, {"a": 4, "b": 3}, {"a": 5, "b": 10})
    ]


def test_the_program_can_list_the_tools_and_read_their_descriptions():
    result = run_ok("list(tools), add.__doc__, repr(add)", tools=[add])
    assert result.value == [["add"], "Add two numbers.", "<tool add(a, b)>"]


def test_a_decorated_function_is_still_a_function():
    assert cloche.tool(read_only=True)(add)(1, b=2) == 3


def test_any_kind_of_callable_is_a_tool():
    class Account:
        balance = 5

        @cloche.tool
        def deposit(self, amount: int):
            return self.balance + amount

        def __call__(self, amount: int):
            return -amount

    @functools.wraps(add)
    def wrapper(*args, **kwargs):
        return [add(*args, **kwargs)]

    def spread(first, /, *rest: int, last=0, **more: str):
        return first, rest, last, more

    def count(n):
        yield from range(n)

    async def stream(n):
        for number in range(n):
            yield number

    assert run_ok("stream(2)", tools=[stream]).value == [0, 1]
    tools = [Account().deposit, cloche.tool(Account(), name="negate"), wrapper, spread, count]
    tools += [cloche.tool(functools.partial(add, 100), name="more")]
    code = "deposit(1), negate(2), add(3), spread(1, [2], x='y'), count(2), more(4)"
    expected = [6, -2, [13], [1, [2], 0, {"x": "y"}], [0, 1], 104]
    assert run_ok(code, tools=tools).value == expected


def test_an_argument_cannot_replace_one_that_a_partial_has_bound():
    def read(name: str, tenant: str, **more):
        return f"{tenant}/{name}"

    code = "print(read('a'), read)\nread('a', tenant='theirs')"
    result = run(code, tools=[functools.partial(read, tenant="ours")])
    assert result.stdout == "ours/a <tool read(name)>\n"
    assert statuses(result) == ["done", "invalid"]


def test_nor_one_of_a_partial_that_is_wrapped():
    inner = functools.partial(lambda name, tenant: f"{tenant}/{name}", tenant="ours")
    inner.__name__ = "read"  # Python does not merge one that has attributes into the next

    @functools.wraps(inner)
    def logged(*args, **kwargs):
        return inner(*args, **kwargs)

    for read in (logged, functools.partial(inner)):
        result = run("print(read('a'))\nread('a', tenant='theirs')", tools=[read])
        assert (result.stdout, statuses(result)) == ("ours/a\n", ["done", "invalid"])


def test_an_alias_cannot_replace_the_field_that_the_rules_saw():
    class Payment(pydantic.BaseModel):
        cents: int = pydantic.Field(alias="amount")

    def pay(payment: Payment):
        return payment.cents

    large = {"properties": {"payment": {"properties": {"cents": {"minimum": 100}}}}}
    gate = cloche.Gate([pay], deny=[{"tool": "pay", "when": large}])
    assert run_ok("pay({'cents': 1, 'amount': 9999})", gate=gate).value == 1


NAMES = ["fx-rate", "fx.rate", "fx_rate", "fx", "3d", "import", "print", "tools", "final_answer"]
NAMES += ["_hidden", "__class__", "fx.aio", "two words", "größe", "a\0b", 'q"\\', "ToolError"]


def named(name):
    return cloche.tool(lambda: name, name=name)


def test_any_name_reaches_its_own_tool():
    result = run_ok(f"[tools[name]() for name in {NAMES!r}]", tools=map(named, NAMES))
    assert result.value == [call.tool for call in result.calls] == NAMES


def test_names_that_python_can_spell_need_no_brackets_and_hide_nothing():
    code = """
        print(fx(), fx.rate(), tools.fx.rate(), fx_rate(), größe(), tools._hidden(), tools.print())
        final_answer([tools.tools(), tools.final_answer(), issubclass(ToolError, Exception)])
    """
    result = run_ok(code, tools=map(named, NAMES))
    assert result.stdout == "fx fx.rate fx.rate fx_rate größe _hidden print\n"
    assert result.value == ["tools", "final_answer", True]


def test_any_parameter_name_works_and_omitted_ones_stay_absent():
    names = ["limit", "from", "page-size", "self", "args", "name", "$cloche", ""]
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in names}}
    search = cloche.tool(lambda **given: given, name="search", input_schema=schema)
    given = dict.fromkeys(names[1:], 1)
    assert run_ok(f"search(**{given!r}), search(5)", tools=[search]).value == [given, {"limit": 5}]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (KeyError("INV-9"), "KeyError: 'INV-9'"),
        (ValueError("two\nlines \0 \udcff"), "ValueError: two\nlines \0 \\udcff"),
        (SystemExit(2), "SystemExit: 2"),
        (LookupError(), "LookupError"),
    ],
)
def test_a_tools_exception_is_a_tool_error(error, message):
    def plain():
        raise error

    async def awaited():
        raise error

    code = """
        def attempt(tool):
            try: tool()
            except ToolError as error: return str(error)
        attempt(plain), attempt(awaited)
    """
    result = run_ok(code, tools=[plain, awaited])
    assert result.value[0] == message and result.value[1].endswith(message)
    assert statuses(result) == ["failed", "failed"]


def test_a_tool_error_comes_back_from_a_worker():
    code = """
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(1) as pool: error = pool.submit(tools.add).exception()
        type(error) is ToolError
    """
    assert run_ok(code, tools=[add]).value is True


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("tools.ad(1)", "there is no tool named 'ad'; did you mean 'add'?"),
        ("add()", "bad arguments for add"),
        ("add('1')", "bad arguments for add: a"),
        ("add(1, c=2)", "'c'"),
        ("add(1, 2, 3)", "add takes 2 arguments by position, not 3"),
        ("add(1, a=2)", "add got two values for 'a'"),
        ("add(print)", "builtin_function_or_method cannot be sent"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, words):
    result = run(call, tools=[add])
    assert result.error.type == "ToolError"
    assert words in result.error.message
    assert set(statuses(result)) <= {"invalid"}


def test_a_tool_that_overruns_its_timeout_is_given_up_on():
    release = threading.Event()

    @cloche.tool(timeout=0.05)
    def stuck():
        release.wait()
        return "late"

    def let_go():
        release.set()
        return "own"

    code = "try: stuck()\nexcept ToolError as error: print(error)\nlet_go(), let_go()"
    result = run_ok(code, tools=[stuck, let_go])
    assert "stuck timed out after 0.05 s" in result.stdout
    assert (result.value, statuses(result)) == (["own", "own"], ["unknown", "done", "done"])


def test_a_run_does_not_wait_for_a_call_that_it_left_behind():
    entered, release = threading.Event(), threading.Event()

    def stuck():
        entered.set()
        release.wait()

    def once_entered():
        return entered.wait(30)

    code = "import threading; threading.Thread(target=stuck, daemon=True).start(); once_entered()"
    result = run_ok(code, tools=[stuck, once_entered])
    release.set()
    assert {call.tool: call.status for call in result.calls}["stuck"] == "unknown"


def test_tools_see_the_callers_context():
    def plain():
        return USER.get()

    async def awaited():
        await asyncio.sleep(0)
        return USER.get()

    def as_ann():
        USER.set("ann")
        return run_ok("plain(), awaited()", tools=[plain, awaited]).value

    assert contextvars.copy_context().run(as_ann) == ["ann", "ann"]


def test_async_tools_run_on_the_callers_loop_each_for_its_own_caller():
    async def main():
        loop, arrived, both = asyncio.get_running_loop(), [], asyncio.Event()

        async def whoami():
            arrived.append(USER.get())
            if len(arrived) == 2:
                both.set()
            await both.wait()
            return USER.get(), asyncio.get_running_loop() is loop

        async def ask(name):
            USER.set(name)
            return (await cloche.arun("whoami()", tools=[whoami])).value

        return await asyncio.gather(ask("ann"), ask("bo"))

    assert asyncio.run(main()) == [["ann", True], ["bo", True]]


def test_run_works_from_within_a_running_loop():
    async def seven():
        return 7

    async def main():
        return run_ok("seven()", tools=[seven]).value

    assert asyncio.run(main()) == 7


def test_a_tool_can_run_a_sandbox_of_its_own():
    def inner(code: str):
        return cloche.run(code).value

    assert run_ok("inner('6 * 7')", tools=[inner]).value == 42


FAN_OUTS = {
    "threads": """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(count) as pool: got = list(pool.map(meet, range(count)))
    """,
    "tasks": """
        import asyncio
        got = await asyncio.gather(*map(meet.aio, range(count)))
    """,
    "forks": """
        import multiprocessing
        with multiprocessing.get_context("fork").Pool(count) as pool:
            got = pool.map(meet, range(count), chunksize=1)
    """,
}


def fan_out(how, count, meet):
    code = f"\n        count = {count}{FAN_OUTS[how]}    got"
    return run_ok(code, tools=[meet]).value


@pytest.mark.parametrize("how", FAN_OUTS)
def test_calls_run_at_once_and_each_gets_its_own_reply(how):
    count = 10
    everyone = threading.Barrier(count, timeout=30)
    turns = [threading.Event() for _ in range(count)]

    def meet(value: int):
        everyone.wait()
        if value + 1 < count:  # so that they answer last to first
            assert turns[value + 1].wait(30)
        turns[value].set()
        return value

    assert fan_out(how, count, meet) == list(range(count))


@pytest.mark.parametrize(("how", "count"), [("threads", 192), ("tasks", 640)])
def test_calls_past_64_at_once_wait_their_turn(how, count):
    batch, places = threading.Barrier(64, timeout=30), threading.Semaphore(64)

    def meet(value: int):
        assert places.acquire(blocking=False)
        batch.wait()
        places.release()
        return value

    assert fan_out(how, count, meet) == list(range(count))


def test_more_tasks_can_call_than_the_program_has_descriptors():
    code = """
        import asyncio, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        sum(await asyncio.gather(*(add.aio(n, 0) for n in range(500))))
    """
    assert run_ok(code, tools=[add]).value == sum(range(500))


def test_a_cancelled_call_does_not_pass_its_reply_to_the_next():
    entered, release = threading.Event(), threading.Event()

    def slow():
        entered.set()
        release.wait(30)
        return "slow"

    def step(event: str):
        return entered.wait(30) if event == "entered" else release.set() or "step"

    code = """
        import asyncio
        task = asyncio.create_task(slow.aio())
        await step.aio("entered")
        task.cancel()
        [await step.aio("release") for _ in range(3)]
    """
    assert run_ok(code, tools=[slow, step]).value == ["step"] * 3


def test_the_programs_socket_settings_do_not_disturb_calls():
    code = "import socket; socket.setdefaulttimeout(0); add(1)"
    assert run_ok(code, tools=[add]).value == 11


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        (add, "tools must be a list"),
        ([5], "a tool must be a function"),
        ([lambda: 1], "has no name"),
        ([add, add], "two tools are named 'add'"),
        ([cloche.tool(add, name="")], "a tool needs a name"),
        ([cloche.tool(add, timeout="soon")], "timeout"),
        ([cloche.tool(add, input_schema=sys)], "is not a number, string, list or map"),
    ],
)
def test_a_wrong_tool_is_refused_before_anything_runs(tools, words):
    with pytest.raises(cloche.ConfigError, match=words):
        run("1", tools=tools)


def test_the_tool_command_says_that_it_cannot_read_the_arguments():
    tool = cloche.tool(lambda: 1, name="one")
    result = cloche.run("tool one - < /", language="sh", tools=[tool])
    assert result.exit_code == 1 and "cannot read standard input" in result.stderr
