"""The page, in Chromium. With CLOCHE_SCREENSHOT=FILE, the last test saves what it sees."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.common import wait_until
from support.gate import configure, paid, records
from support.server import FOREVER, REVIEWER, TOKEN, Server

MARKUP = "<img src=x onerror=document.title=1><script>document.title=1</script>"
TOOLS = {
    "get_invoice": {"command": ["echo", '{"cents": 12900}'], "read_only": True},
    "refund": {"command": ["./pay"], "irreversible": True},
    "close_account": {"command": ["./pay"]},
}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--no-proxy-server"]
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    assert shutil.which("chromium"), "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*quiet, offline]
        )


@pytest.fixture
def server(tmp_path):
    config = configure(tmp_path, TOOLS, deny=["close_account"], audit="audit.jsonl")
    with Server(config) as running:
        yield running


@pytest.fixture
def page(browser, server):
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 660}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.goto(server.url)
        yield page
    assert faults == []


def sign_in(page, token=REVIEWER):
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def test_only_the_reviewers_token_approves(server, page, tmp_path):
    run = server.start("refund(cents=1)")
    sign_in(page, "wrong")
    expect(page.get_by_text("That token is wrong.")).to_be_visible()
    sign_in(page, TOKEN)
    press(page, "Approve")
    expect(page.locator(".approval .problem")).to_contain_text("CLOCHE_REVIEWER_TOKEN")
    assert paid(tmp_path) == []
    page.goto(f"{server.url}/t/{REVIEWER}/")
    page.get_by_label("Reviewing as").fill("on-call")
    press(page, "Approve")
    assert (run.result()["value"], paid(tmp_path)) == ("ok", [{"cents": 1}])
    assert records(tmp_path / "audit.jsonl", "decision")[0]["reviewer"] == "on-call"


def test_an_edit_changes_only_what_was_edited(server, page, tmp_path):
    args = {"cents": 500, "account": 2**53 + 1, "args": [{}, {"args": '}",\u202e'}]}
    run = server.start(f"refund(**{args!r})")
    sign_in(page)
    expect(page.locator(".args")).to_contain_text(str(2**53 + 1))
    press(page, "Edit")
    editor = page.get_by_label("Arguments")
    text = editor.input_value()
    editor.fill(text + ', "remember": true')
    press(page, "Approve")
    expect(page.locator(".approval .problem")).to_contain_text("JSON")
    editor.fill(text.replace("500", "5"))
    press(page, "Approve")
    assert (run.result()["status"], paid(tmp_path)) == ("ok", [{**args, "cents": 5}])


def test_what_a_program_wrote_is_only_text(server, page):
    code = f"refund(note={MARKUP!r} + '\\u202e')  # \u202e{MARKUP}"
    run = server.start(code, labels={MARKUP: MARKUP})
    sign_in(page)
    page.locator("summary").click()
    for place in [".approval .args", ".approval .code", ".timeline", ".run .code"]:
        expect(page.locator(place)).to_contain_text(MARKUP)
        expect(page.locator(place)).to_contain_text("\\u202e")
    assert "\u202e" not in page.content()
    assert page.locator("main img, main script").count() == 0
    page.get_by_label("Reason").fill("not today")
    press(page, "Deny")
    assert "not today" in run.result()["error"]["message"]
    expect(page.locator(".timeline .badge")).to_have_text("denied")


def test_stop_ends_a_run_and_a_sandbox(server, page):
    sign_in(page)
    run = server.start(FOREVER)
    expect(page.locator(".sandbox")).to_contain_text("running")
    press(page, "Stop")
    assert run.result()["status"] == "cancelled"
    server.open()
    expect(page.locator(".sandbox")).to_have_text([re.compile("box-.*MiB of 1 GiB", re.S)])
    press(page, "Stop")
    wait_until(lambda: server.listed("sandboxes") == [])


REFUNDS = """\
invoices = [get_invoice(id=n) for n in ("INV-1041", "INV-1042")]

# The customer was charged twice for one order.
if invoices[0]["cents"] == invoices[1]["cents"]:
    refund(invoice="INV-1042", cents=12900, reason="duplicate charge")
"""


def test_a_busy_server_is_shown_whole(server, page, tmp_path):
    server.run("close_account(id='C-77')", labels={"agent": "cleanup"})
    server.run("table = b'x' * 300_000_000", server.open(labels={"agent": "analyst"}))
    server.start(REFUNDS, labels={"agent": "support", "ticket": "4821"})
    run = page.locator(f'.run[data-id="{server.pending()["run"]}"]')
    sign_in(page)
    run.locator("summary").click()
    expect(run.locator(".timeline .badge")).to_have_text(["done", "done", "pending"])
    expect(page.locator("summary .badge")).to_have_text(["waiting", "ok", "error"])
    expect(page.locator(".sandbox .badge")).to_have_text(["idle", "waiting"])
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()
    page.screenshot(path=os.environ.get("CLOCHE_SCREENSHOT", tmp_path / "page.png"), full_page=True)
