import itertools

import pytest

import cloche
from support.gate import records, run_gated, statuses

EVERY_SYMPTOM = ("stuck", "loop", "empty", "failing")
FAULTS = {
    "stuck": "for i in range(200): same('x')",
    "loop": "for i in range(200): same(i % 3)",
    "empty": "for i in range(200): nothing(i)",
    "failing": "for i in range(200): attempt(divide, i % 2, i)",
}


def make_gate(**settings):
    ticks = itertools.count()
    reads = {
        "same": lambda x: "pending",
        "nothing": lambda x: [],
        "divide": lambda by, i: i // by,
        "progress": lambda: next(ticks),
        "page": lambda n: [n] if n < 30 else [],
    }
    tools = [cloche.tool(function, name=name, read_only=True) for name, function in reads.items()]
    return cloche.Gate([*tools, cloche.tool(lambda to: None, name="notify")], **settings)


@pytest.mark.parametrize("symptom", FAULTS)
def test_by_default_a_fault_is_noted_and_logged_once(symptom, tmp_path):
    result = run_gated(FAULTS[symptom], make_gate(audit=tmp_path / "log"))
    assert (result.status, len(result.calls), len(result.notes)) == ("ok", 200, 1)
    assert symptom in result.notes[0]
    logged = records(tmp_path / "log", "health")
    assert [(each["symptom"], each["action"]) for each in logged] == [(symptom, "log")]


@pytest.mark.parametrize("symptom", FAULTS)
def test_stop_ends_the_run_before_the_next_call_whatever_the_program_catches(symptom):
    code = f"try:\n    {FAULTS[symptom]}\nexcept BaseException: print('caught')"
    result = run_gated(code, make_gate(health={symptom: "stop"}))
    assert (result.status, result.stdout, statuses(result)[-1]) == ("unhealthy", "", "refused")
    assert len(result.calls) < 100


def test_ask_lets_a_person_decide_even_after_an_approval_for_the_whole_run():
    reasons = []

    def approve(request):
        reasons.append(request.reason)
        return cloche.Decision(len(reasons) < 3, remember=True)

    result = run_gated(FAULTS["stuck"], make_gate(health={"stuck": "ask"}, approver=approve))
    assert len(reasons) == 3 and all("same is stuck" in reason for reason in reasons)
    assert result.error.type == "ToolDenied" and statuses(result).count("done") >= 9


def test_a_failing_program_cannot_keep_asking_after_an_approval_for_the_whole_run():
    asked = []

    def approve(request):
        asked.append(request)
        return cloche.Decision(len(asked) == 1, remember=True)

    gate = make_gate(health={"failing": "ask"}, approver=approve)
    run_gated("for i in range(50): attempt(divide, 0, i)", gate)
    assert len(asked) == 4  # the yes, and three noes


@pytest.mark.parametrize(
    "code",
    [
        "import time\nfor _ in range(12): same('job'); time.sleep(0.01)",
        "import time\nfor _ in range(12): same('a'); same('b'); time.sleep(0.01)",
        "import time\nfor _ in range(12): nothing('inbox'); time.sleep(0.01)",
        "while progress() < 30: pass",
        "n = 0\nwhile page(n): n += 1",
        "for i in range(30): same(i)",
        "for i in range(30): notify(i)",
        "for i in range(30): attempt(divide, i % 4, i)",
    ],
)
def test_polling_paging_and_the_odd_failure_are_not_faults(code):
    result = run_gated(code, make_gate(health=dict.fromkeys(EVERY_SYMPTOM, "stop")))
    assert (result.status, result.notes) == ("ok", [])
