"""The text that a model reads. Each program fails, since an agent's model reads of no other."""

import re

from contract.drivers import SdkAgent, having, only
from support.gate import ATTEMPT

pytestmark = only(*having("text_for_model"), SdkAgent)


def test_it_has_the_status_the_output_and_one_traceback(front):
    text = front.text_for_model("print(6 * 7); 1 / 0")
    assert "error (exit code 1)" in text and "stdout:\n42\n" in text
    assert text.count("ZeroDivisionError") == 1


def test_long_output_keeps_its_two_ends(front):
    text = front.text_for_model("print('first'.upper(), 'é' * 100_000, 'last'.upper()); 1 / 0")
    assert "FIRST" in text and "LAST" in text
    assert len(text.encode()) < 10_000 and "\ufffd" not in text


def test_it_is_valid_text_whatever_the_program_writes(front):
    code = r"import os; os.write(1, b'a\xffz'); open(b'\xff', 'w'); raise ValueError('\ud800')"
    assert "a\ufffdz".encode() in front.text_for_model(code).encode()


def test_it_says_what_became_of_each_call(front):
    code = f"{ATTEMPT}send(to='ann'); pay(cents=900); attempt(crash); attempt(erase); 1 / 0"
    text = front.text_for_model(code)
    assert re.search(r"done: send.*ann", text)
    assert re.search(r"done: pay.*a reviewer changed cents from 900 to 500", text)
    assert "unknown: crash" in text and "denied: erase" in text
