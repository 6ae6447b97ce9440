"""The agent's loop, with models that are plain functions."""

import asyncio
import concurrent.futures
import contextvars
import json
import threading
import types

import pytest

import cloche
from support.common import wait_until
from support.gate import Shop, records, statuses
from support.mock_llm import program


class Model:
    def __init__(self, *replies):
        self.replies, self.seen = list(replies), []

    def __call__(self, messages):
        self.seen.append(messages)
        return self.replies.pop(0)

    @property
    def last(self):
        return self.seen[-1][-1]["content"]


def writes(*codes):
    return Model(*map(program, codes))


def test_the_model_gets_the_stubs_and_its_program_gives_the_answer():
    model = writes("final_answer({'cents': lookup('A1')['cents'] * 2})")
    gate = cloche.Gate(Shop().tools, budget={"calls": 7341})
    answer = cloche.Agent(model, gate=gate, instructions="Be exact.").run("Twice A1?")
    assert (answer.status, answer.value, str(answer)) == ("ok", {"cents": 1000}, '{"cents":1000}')
    [[system, question]] = model.seen
    assert system["content"].startswith("Be exact.")
    assert "refund(order: str, cents: int)" in system["content"]
    assert "7341" not in system["content"]
    assert question == {"role": "user", "content": "Twice A1?"}
    [step] = answer.steps
    assert statuses(step.result) == ["done"]
    assert step.code.startswith("final_answer")


@pytest.mark.parametrize(
    ("code", "value", "text"),
    [
        ("print('RESULT: no'); final_answer('é')", "é", "é"),
        ("print('working'); print('RESULT: 42 '); 7", "42", "42"),
        ("print('working'); 2 ** 70", 2**70, str(2**70)),
        ("print('a'); print('b')", None, "a\nb"),
        ("final_answer(b'\\0')", b"\0", '{"$cloche":"bytes","data":"AA=="}'),
    ],
)
def test_each_way_of_answering(code, value, text):
    answer = cloche.Agent(writes(code)).run("?")
    assert (answer.status, answer.value, answer.text) == ("ok", value, text)


def test_a_repair_sees_the_error_and_what_was_done_and_repeats_nothing(tmp_path):
    shop, asked = Shop(), []
    start = "lookup('A1'); refund('A1', 500)\n"
    model = writes(start + "1 / 0", start + "send('u1'); {}['k']", start + "send('u1')")
    gate = cloche.Gate(shop.tools, approver=lambda r: not asked.append(r), audit=tmp_path / "log")
    answer = cloche.Agent(model, gate=gate).run("Refund A1")
    assert [step.status for step in answer.steps] == ["error", "error", "ok"]
    assert (answer.value, shop.refunds, shop.sent) == ("message 1", [("A1", 500)], ["u1"])
    assert len(asked) == 1
    assert "ZeroDivisionError" in model.seen[1][-1]["content"]
    done = model.last.split("already done:\n")[1].split("\n\n")[0]
    assert done == '  done: refund {"order":"A1","cents":500}\n  done: send {"to":"u1"}'
    assert statuses(answer.steps[-1].result) == ["done", "replayed", "replayed"]
    ids = [step.result.id for step in answer.steps]
    assert [each.get("resumes") for each in records(tmp_path / "log", "start")] == [None, *ids[:2]]


def test_a_reply_with_no_code_between_two_runs_loses_no_effect():
    shop = Shop()
    model = Model(program("send('u1'); 1 / 0"), "Sorry.", program("send('u1')"))
    assert cloche.Agent(model, tools=shop.tools).run("?").value == "message 1"
    assert shop.sent == ["u1"]


@pytest.mark.parametrize(
    ("reply", "status", "words"),
    [
        (program("1 / 0"), "error", "ZeroDivisionError"),
        (program("refund('A1', 1)"), "error", '  denied: refund {"order":"A1","cents":1}'),
        (program("def main(): return 1"), "no_answer", "without an answer"),
        ("I cannot say.", "no_code", "no code to run. It was: I cannot say."),
        ("", "no_code", "It was empty"),
    ],
)
def test_repairs_run_out_and_the_answer_says_why(reply, status, words):
    model = Model(reply, reply, reply)
    answer = cloche.Agent(model, tools=Shop().tools, max_repairs=1).run("?")
    assert (answer.status, answer.value, answer.usage.model_turns) == (status, None, 2)
    assert words in answer.text
    assert words in model.last


def test_a_timeout_is_repaired_and_a_flood_of_output_is_cut_short():
    model = writes("print('é' * 400_000); import time; time.sleep(600)", "1")
    answer = cloche.Agent(model, sandbox={"timeout": 2}).run("?")
    assert [step.status for step in answer.steps] == ["timeout", "ok"]
    assert "stopped by its timeout" in model.last
    assert len(model.last) < 5000
    assert "\ufffd" not in model.last


def test_what_is_redacted_is_not_listed_to_the_model():
    model = writes("send('u' + '1234'); 1 / 0", "1")
    cloche.Agent(model, gate=cloche.Gate(Shop().tools, redact=["to"])).run("?")
    assert '{"to":"[redacted]"}' in model.last
    assert "u1234" not in model.last


def test_a_budget_of_calls_spans_the_repairs_and_is_not_repaired():
    shop = Shop()
    model = writes("send('a'); 1 / 0", "send('a'); send('b')", "1")
    answer = cloche.Agent(model, gate=cloche.Gate(shop.tools, budget={"calls": 1})).run("?")
    assert (answer.status, shop.sent, len(model.seen)) == ("budget", ["a"], 2)


@pytest.mark.parametrize("reply", [program("1 / 0"), "No."])
def test_a_budget_of_turns_keeps_the_model_from_being_asked(reply):
    model, events = Model(*[reply] * 9), []
    gate = cloche.Gate(budget={"model_turns": 2}, on_budget=events.append)
    answer = cloche.Agent(model, gate=gate, max_repairs=8).run("?")
    assert (answer.status, len(model.seen), answer.usage.model_turns) == ("budget", 2, 2)
    assert "budget for model_turns is 2" in answer.text
    assert [(each.key, each.exceeded) for each in events] == [
        ("model_turns", False),
        ("model_turns", True),
    ]


@pytest.mark.parametrize("daily", [{"model_turns": 2}, {"runs": 1}])
def test_a_daily_budget_is_shared_by_questions(tmp_path, daily):
    model = writes("1 / 0", "1", "2")
    agent = cloche.Agent(model, gate=cloche.Gate(budget={"daily": daily}, state=tmp_path / "day"))
    assert [agent.run("?").status, agent.run("?").status] == ["ok", "budget"]
    assert len(model.seen) == 2
    used = json.loads((tmp_path / "day").read_text())["used"]
    assert (used["model_turns"], used["runs"]) == (2, 1)


def test_many_users_at_once_share_nothing(tmp_path):
    user, everyone = contextvars.ContextVar("user"), threading.Barrier(8)
    prompts = {}

    def whoami():
        return user.get()

    def model(messages):
        everyone.wait(60)
        prompts[user.get()] = json.dumps(messages[1:])
        ending = "1 / 0" if len(messages) == 2 else "final_answer([name, os.listdir()])"
        return program(f"import os; name = whoami(); open(name, 'w'); {ending}")

    agent = cloche.Agent(model, gate=cloche.Gate([whoami], audit=tmp_path / "log"))

    def ask(name):
        user.set(name)
        return agent.run(f"I am {name}", labels={"user": name})

    names = [f"user{number}" for number in range(8)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = dict(zip(names, pool.map(ask, names)))
    labels = {each["run"]: each["labels"] for each in records(tmp_path / "log", "start")}
    for name, answer in answers.items():
        assert answer.value == [name, [name]]
        assert [other for other in names if other in prompts[name]] == [name]
        assert all(labels[step.result.id] == {"user": name} for step in answer.steps)


def test_a_chat_remembers_and_the_agent_does_not():
    model = writes("final_answer(41)", "42", "0")
    agent = cloche.Agent(model)
    chat = agent.chat()
    chat.run("First?")
    assert chat.run("And one more?").value == 42
    assert [each["role"] for each in model.seen[1]] == ["system", "user", "assistant", "user"]
    assert model.last == "The program's answer was: 41\n\nAnd one more?"
    agent.run("Alone?")
    assert len(model.seen[2]) == 2


def test_a_chat_takes_one_question_at_a_time():
    def model(messages):
        with pytest.raises(cloche.ConfigError, match="one question at a time"):
            chat.run("Another?")
        return program("1")

    chat = cloche.Agent(model).chat()
    assert chat.run("?").value == 1


def test_an_async_model_and_tool_run_on_the_callers_loop():
    async def main():
        loop, steps = asyncio.get_running_loop(), []

        async def is_home():
            return asyncio.get_running_loop() is loop

        async def model(messages):
            return program(f"[{await is_home()}, is_home()]")

        async def on_step(step):
            steps.append(step.status)

        answer = await cloche.Agent(model, tools=[is_home]).arun("?", on_step=on_step)
        return answer.value, steps

    assert asyncio.run(main()) == ([True, True], ["ok"])


@pytest.mark.parametrize("waiter", ["budget", "model", "tool"])
def test_cancelling_ends_whatever_is_under_way(waiter):
    async def main():
        began, ended, asked = asyncio.Event(), asyncio.Event(), []

        async def pause(who="tool"):
            if who == waiter:
                began.set()
                try:
                    await asyncio.Future()
                finally:
                    ended.set()

        async def model(messages):
            asked.append(messages)
            await pause("model")
            return program("pause()")

        gate = cloche.Gate([pause], budget={"model_turns": 1}, on_budget=lambda _: pause("budget"))
        task = asyncio.ensure_future(cloche.Agent(model, gate=gate).arun("?"))
        await began.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await ended.wait()
        return len(asked)

    assert asyncio.run(main()) == (waiter != "budget")


def test_a_refund_waits_for_approval():
    shop, queue = Shop(), cloche.ApprovalQueue()
    agent = cloche.Agent(writes("refund('A1', 5)"), gate=cloche.Gate(shop.tools, approver=queue))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        answer = pool.submit(agent.run, "?", labels={"user": "u1"})
        [request] = wait_until(queue.pending, 60)
        assert (request.labels, shop.refunds) == ({"user": "u1"}, [])
        queue.decide(request.id, True)
        assert answer.result().text == "refunded"


def test_a_message_object_brings_its_usage_and_its_reason():
    def message(reason):
        return types.SimpleNamespace(
            content=[{"type": "thinking"}, {"type": "text", "text": program("send('u1')")}],
            response_metadata={"stop_reason": reason},
            usage_metadata={"input_tokens": 3, "output_tokens": 2},
        )

    model = types.SimpleNamespace(invoke=Model(message("max_tokens"), message("end_turn")))
    answer = cloche.Agent(model, tools=Shop().tools).run("?")
    assert [(step.status, step.code) for step in answer.steps] == [
        ("cut_off", None),
        ("ok", "send('u1')\n"),
    ]
    assert answer.usage == {"model_turns": 2, "input_tokens": 6, "output_tokens": 4}


def test_a_models_failure_raises_with_what_was_done_before_it():
    chat = cloche.Agent(writes("send('u1'); 1 / 0"), tools=Shop().tools).chat()
    with pytest.raises(cloche.ModelError, match="could not be asked: IndexError") as caught:
        chat.run("?")
    assert isinstance(caught.value.__cause__, IndexError)
    assert statuses(caught.value.answer.steps[0].result) == ["done"]
    assert "  done: send" in chat.messages[-1]["content"]
    with pytest.raises(cloche.ModelError, match="not NoneType"):
        cloche.Agent(lambda messages: None).run("?")


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"max_repair": 1}, "did you mean 'max_repairs'"),
        ({"max_repairs": -1}, "max_repairs: -1 is not"),
        ({"instructions": 5}, "instructions"),
        ({"api_key": "k"}, "api_key is only for a model that is given by name"),
        ({"sandbox": {"memory": "1G"}}, "did you mean 'memory_limit'"),
        ({"sandbox": True}, "sandbox must be a map"),
        ({"model": 5}, "model must be a name, a function or"),
    ],
)
def test_a_wrong_setting_is_named(keywords, words):
    with pytest.raises(cloche.ConfigError, match=words):
        cloche.Agent(**{"model": Model(), **keywords})


def test_what_cannot_be_run_is_refused_before_the_model_is_asked(tmp_path):
    model = Model()
    exposed = {"gate": cloche.Gate(audit=tmp_path / "log"), "sandbox": {"workspace": tmp_path}}
    with pytest.raises(cloche.ConfigError, match="audit"):
        cloche.Agent(model, **exposed).run("?")
    with pytest.raises(cloche.ConfigError, match="the question is empty"):
        cloche.Agent(model).run(" ")
    with pytest.raises(cloche.ConfigError, match="history"):
        cloche.Agent(model).run("?", history=[{"role": "tool", "content": ""}])
    assert not model.seen
