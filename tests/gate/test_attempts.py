"""No way of ending a run, or of coming back to it, loses what it has done."""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
import threading

import pytest

import cloche
from cloche._transport._engine import shared_engine
from support.common import SDK_ENV
from support.gate import Shop, statuses
from support.mock_llm import program

BOTH = "send('a'); stop(); print('x', flush=True); send('b')"


def shop_that_stops(stop, **traits):
    shop, stops = Shop(), [stop]
    once = cloche.tool(lambda: stops and stops.pop()(), name="stop", read_only=True, **traits)
    return shop, cloche.Gate([*shop.tools, once], allow=["*"])


def interrupt():
    raise KeyboardInterrupt


def kill_engine():
    os.kill(shared_engine().pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("stop", "error"), [(interrupt, KeyboardInterrupt), (kill_engine, cloche.SandboxError)]
)
def test_an_attempt_keeps_the_effects_of_a_run_that_raised(stop, error):
    (shop, gate), attempt = shop_that_stops(stop, inline=True), cloche.Attempt()
    with pytest.raises(error):
        cloche.run(BOTH, gate=gate, resume=attempt)
    result = cloche.run(BOTH, gate=gate, resume=attempt)
    assert (result.calls[0].status, shop.sent) == ("replayed", ["a", "b"])


def test_an_attempt_keeps_the_effects_of_a_run_whose_callback_failed():
    shop, attempt = Shop(), cloche.Attempt()
    code = "import time; send('a'); print('x', flush=True); time.sleep(60)"
    with pytest.raises(ZeroDivisionError):
        cloche.run(code, tools=shop.tools, resume=attempt, on_output=lambda *_: 1 / 0)
    assert statuses(cloche.run("send('a')", tools=shop.tools, resume=attempt)) == ["replayed"]


def test_an_effect_that_was_under_way_when_the_engine_was_lost_is_unknown_and_was_charged():
    def pay():
        kill_engine()

    attempt = cloche.Attempt()
    with pytest.raises(cloche.SandboxError):
        cloche.run("pay()", tools=[pay], resume=attempt)
    assert "unknown" in cloche.run("pay()", tools=[pay], resume=attempt).error.message
    gate = cloche.Gate([pay], budget={"calls": 1}, approver=lambda request: True)
    assert cloche.run("pay()", gate=gate, resume=attempt).status == "budget"


def test_an_attempt_serves_one_run_at_a_time_and_outlives_a_cancelled_task():
    reached, attempt = threading.Event(), cloche.Attempt()
    shop, gate = shop_that_stops(reached.set)

    async def main():
        code = "import time; send('a'); stop(); time.sleep(60)"
        task = asyncio.create_task(cloche.arun(code, gate=gate, resume=attempt))
        await asyncio.to_thread(reached.wait)
        with pytest.raises(cloche.ConfigError, match="another run is resuming"):
            await cloche.arun(BOTH, gate=gate, resume=attempt)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await cloche.arun(BOTH, gate=gate, resume=attempt)

    asyncio.run(main())
    assert shop.sent == ["a", "b"]


@pytest.mark.parametrize("is_pickled", [False, True])
def test_a_result_that_is_resumed_twice_repeats_nothing(is_pickled):
    shop = Shop()
    first = cloche.run("send('a'); 1 / 0", tools=shop.tools)
    first = pickle.dumps(first) if is_pickled else first
    for _ in range(2):
        resume = pickle.loads(first) if is_pickled else first
        cloche.run("send('a'); send('b')", tools=shop.tools, resume=resume)
        del resume
    assert shop.sent == ["a", "b"]


def test_two_processes_that_resume_one_attempt_give_an_effect_one_key():
    worker = """if True:
        import pickle, sys, cloche
        def send(to: str, call: cloche.Call): return call.key
        resume = pickle.load(sys.stdin.buffer)
        print(*cloche.run("send('a'), send('b')", tools=[send], resume=resume).value, sep=",")
    """
    saved = pickle.dumps(cloche.run("send('a')", tools=Shop().tools).attempt)
    command = [sys.executable, "-c", worker]
    [said] = {subprocess.check_output(command, input=saved, env=SDK_ENV) for _ in range(2)}
    assert said.startswith(b"message 1,")


class Model:
    def __init__(self, *codes):
        self.codes, self.seen = list(codes), []

    def __call__(self, messages):
        self.seen.append(messages)
        return program(self.codes.pop(0))


def chat_of(gate, *codes):
    return cloche.Agent(Model(*codes), gate=gate, max_repairs=0).chat()


@pytest.mark.parametrize("first", ["send('a'); 1 / 0", "send('a')\ntry: send()\nexcept: pass"])
def test_try_again_in_a_chat_repeats_nothing_even_after_it_was_stored(first):
    shop = Shop()
    gate = cloche.Gate(shop.tools, budget={"calls": 1})
    chat = chat_of(gate, first, "'it failed'")
    chat.run("Write to a and b.")
    chat.run("What happened?")
    model = Model("send('a'); send('b')")
    restored = cloche.Agent(model, gate=gate).chat()
    restored.messages = json.loads(json.dumps(chat.messages))
    assert (restored.run("Try again.").status, shop.sent) == ("ok", ["a", "b"])
    assert 'done: send {"to":"a"}' in model.seen[0][-1]["content"]
    assert all(message.keys() == {"role", "content"} for message in model.seen[0])


@pytest.mark.parametrize(
    ("stop", "error"), [(interrupt, KeyboardInterrupt), (kill_engine, cloche.SandboxError)]
)
def test_a_chat_keeps_the_effects_of_a_question_that_was_interrupted(stop, error):
    shop, gate = shop_that_stops(stop, inline=True)
    chat = chat_of(gate, BOTH, BOTH)
    with pytest.raises(error):
        chat.run("Write to a and b.")
    assert (chat.run("Try again.").status, shop.sent) == ("ok", ["a", "b"])


def test_after_an_answer_a_chat_makes_new_effects_and_asks_before_an_irreversible_repeat():
    shop, keys = Shop(), []

    def switch(on: bool, call: cloche.Call):
        keys.append(call.key)

    codes = ["refund('A', 5); switch(True)", "refund('B', 5); switch(True)", "refund('A', 5)"]
    chat = chat_of(cloche.Gate([*shop.tools, switch], allow=["*"]), *codes)
    first, second, third = (chat.run("Go on.") for _ in codes)
    assert (first.status, second.status, len(set(keys))) == ("ok", "ok", 2)
    assert "already done, for an earlier question" in third.text
    assert shop.refunds == [("A", 5), ("B", 5)]


def test_an_unknown_effect_does_not_put_the_rest_of_a_chat_in_doubt():
    paid = []

    def pay(to: str):
        paid.append(to)
        if to == "a":
            raise TimeoutError

    both = "try: pay('a')\nexcept ToolDenied: pay('b')"
    chat = chat_of(cloche.Gate([pay]), "pay('a')", both, "pay('c')", "pay('a')")
    assert [chat.run("Go on.").status for _ in range(4)] == ["error", "ok", "ok", "error"]
    assert paid == ["a", "b", "c"]


def test_a_denial_lasts_for_one_question_of_a_chat():
    shop, answers = Shop(), [False, True]
    gate = cloche.Gate(shop.tools, approver=lambda request: answers.pop(0))
    chat = chat_of(gate, *["refund('A', 5)"] * 2)
    assert [chat.run(text).status for text in ("Refund A.", "It is approved now.")] == [
        "error",
        "ok",
    ]


def test_an_agent_that_is_given_an_attempt_repeats_nothing_when_it_is_asked_again():
    shop, attempt = Shop(), cloche.Attempt()
    agent = cloche.Agent(Model(*["send('a')"] * 2), tools=shop.tools)
    assert [agent.run("Write.", resume=attempt).value for _ in range(2)] == ["message 1"] * 2


def lowering_agent(shop, *codes):
    edit = cloche.Decision(True, args={"order": "A", "cents": 500})
    model = Model(*codes)
    return model, cloche.Agent(model, gate=cloche.Gate(shop.tools, approver=lambda request: edit))


def test_the_model_learns_of_an_edit_before_its_answer_stands():
    shop = Shop()
    model, agent = lowering_agent(
        shop, "refund('A', 900); 'paid 900'", "refund('A', 500); 'paid 500'"
    )
    answer = agent.run("Refund A.")
    assert (answer.value, [step.status for step in answer.steps]) == ("paid 500", ["edited", "ok"])
    assert "cents from 900 to 500" in model.seen[1][-1]["content"] and len(shop.refunds) == 1


def test_an_answer_that_the_model_could_not_correct_tells_of_the_edit():
    _, agent = lowering_agent(Shop(), "refund('A', 900); 'paid 900'")
    answer = agent.run("Refund A.")
    assert answer.status == "ok" and answer.text.endswith("cents from 900 to 500.")


def test_a_repair_prompt_marks_an_edit():
    model, agent = lowering_agent(Shop(), "refund('A', 900); 1 / 0", "refund('A', 500)")
    assert agent.run("Refund A.").status == "ok"
    line = (
        'done: refund {"order":"A","cents":900}, of which a reviewer changed cents from 900 to 500'
    )
    assert line in model.seen[1][-1]["content"]


def test_a_result_and_an_answer_have_a_plain_json_form():
    code = """
class Picture:
    def _repr_png_(self): return b"png"
display(Picture()); print("é"); send("a"); final_answer([b"\\0", float("nan"), 2 ** 70])
"""
    answer = cloche.Agent(Model(code), tools=Shop().tools).run("Go.")
    plain = json.loads(json.dumps(answer.to_dict(), allow_nan=False))
    result = plain["steps"][0]["result"]
    assert plain == answer.to_dict() and result == answer.steps[0].result.to_dict()
    tags = [{"$cloche": "bytes", "data": "AA=="}, {"$cloche": "float", "data": "nan"}]
    assert plain["value"] == result["value"] == [*tags, 2**70]
    assert (result["stdout"], result["displays"][0]["image/png"]) == ("é\n", "cG5n")
    assert result["calls"] == [{"tool": "send", "args": {"to": "a"}, "status": "done"}]


def test_a_model_that_drives_a_sandbox_repairs_a_turn_with_no_effect_repeated():
    shop = Shop()
    with cloche.Sandbox(tools=shop.tools) as box:
        run_code, run_shell, *_ = cloche.sandbox_tools(box)
        run_code("send('a'); 1 / 0")
        run_shell("ls")
        assert "Make those earlier calls first" in run_code("send('A')")
        assert "1 done, 1 replayed" in run_code("send('a'); send('b')")
        assert "1 done" in run_code("send('a')")  # that job was finished, so this is another
    assert shop.sent == ["a", "b", "a"]


def test_the_effects_of_earlier_turns_outlive_the_engine():
    shop, gate = shop_that_stops(kill_engine)
    with cloche.Sandbox(gate=gate) as box:
        with pytest.raises(cloche.SandboxError):
            box.run(BOTH, resume="previous")
        assert box.run(BOTH, resume="previous").status == "ok"
    assert shop.sent == ["a", "b"]


def test_a_repair_in_steps_repeats_nothing():
    shop = Shop()
    with cloche.Sandbox(tools=shop.tools) as box:
        for code in "send('a'); send('b'); 1 / 0", "send('a')", "send('b')", "send('c')":
            box.run(code, resume="previous")
    assert shop.sent == ["a", "b", "c"]


def test_previous_repairs_a_turn_that_did_not_say_previous():
    shop = Shop()
    with cloche.Sandbox(tools=shop.tools) as box:
        box.run("send('a'); 1 / 0")
        box.run("'a turn with no effects'")
        assert box.run("send('a'); send('b')", resume="previous").status == "ok"
        box.run("send('a')")  # which says nothing of a repair
    assert shop.sent == ["a", "b", "a"]


def test_a_conversation_and_a_resumed_turn_know_each_others_effects():
    shop = Shop()
    with cloche.Sandbox(tools=shop.tools) as box:
        first = box.run("1 / 0", resume="previous")
        box.run("send('a'); 1 / 0", resume="previous")
        box.run("send('a'); send('b'); 1 / 0", resume=first)
        assert box.run("send('a'); send('b')", resume="previous").status == "ok"
    assert shop.sent == ["a", "b"]


def test_an_interrupted_question_leaves_little_in_a_chat():
    made = []
    large = cloche.tool(lambda: made.append(1) or "x" * (3 << 20), name="large")
    chat = chat_of(cloche.Gate([large]), "large(); 1", "try: large()\nexcept ToolError: 2")
    with pytest.raises(KeyboardInterrupt):
        chat.run("Go.", on_step=lambda step: interrupt())
    assert len(json.dumps(chat.messages)) < 2000
    assert (chat.run("Again.").status, made) == ("ok", [1])


def test_a_history_that_is_too_large_is_refused_and_spares_the_engine():
    engine = shared_engine()
    history = [{"role": "user", "content": "x" * (64 << 20)}]
    with pytest.raises(cloche.ConfigError, match="over the limit"):
        cloche.Agent(Model()).run("?", history=history)
    assert cloche.run("1").value == 1 and shared_engine() is engine
