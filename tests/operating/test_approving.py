"""The approver, in the stock Temporal UI. SCREENSHOTS=docs/images renews the manual's pictures."""

import json
import os
from urllib.parse import quote

import pytest
from harness import until
from operated import new_id
from playwright.sync_api import expect

RELEASE = """
    schema notes:
      notes: string

    schema verdict:
      approved: bool
      channel: string [enum: "stable", "beta"]

    prompt ask:
      Read the notes of this release, and approve them only if a customer who has never seen our issue tracker would understand each line.

    tool draft:
      command: `cat notes.json`
      output: notes

    human approve:
      instructions: ask
      output: verdict

    tool publish:
      command: `test -e online || { echo 'the package index did not answer' >&2; exit 1; }`

    workflow release:
      entry: draft
      draft -> approve with { notes: "{{outputs.draft.notes}}" }
      approve -> publish when approved
      approve -> fail when not approved
      publish -> done
"""
TWO_GATES = """
    schema verdict:
      approved: bool

    router split:
      mode: fan_out_all

    tool read:
      command: `cat notes.json`

    human legal:
      output: verdict

    human security:
      output: verdict

    tool push:
      await: wait_all
      command: `test -e online || kill -9 0`

    workflow two_gates:
      entry: read
      read -> split
      split -> legal with { notes: "{{outputs.read.notes}}" }
      split -> security with { log: "{{outputs.read.log}}" }
      legal -> push
      security -> push
      push -> done
"""
HOSTILE = (
    "```\n# Forged heading\n````\n~~~\n<img src=x> <script>alert(1)</script>\r\n"
    "![](http://127.0.0.1:9/x) [link](http://127.0.0.1:9/)\n</code></pre>\u202e" + "long" * 200
)


class Ui:
    def __init__(self, page, address):
        self.page, self.address = page, f"{address}/namespaces/default/workflows"
        self.details = page.frame_locator("#user-metadata-current-details").locator("main")

    def open(self, run_id):
        self.page.goto(f"{self.address}/{run_id}")

    def read(self, text):
        """The run's details, once they hold `text`."""
        self.page.locator("a[href$=user-metadata]").click()

        def holds():
            if self.page.locator("#user-metadata-current-details").count():
                if text in (shown := self.details.inner_text()):
                    return shown
                self.page.keyboard.press("r")

        return until(holds, interval=0.5)

    def ready_made(self):
        blocks = self.details.locator("pre").all_inner_texts()
        return [json.loads(block) for block in blocks if block.startswith("{")]

    def send(self, kind, name, data=None, refusal="", picture=""):
        self.page.get_by_role("button", name="More Actions").click()
        self.page.get_by_role("menuitem", name=f"Send {kind}").click()
        dialog = self.page.locator("dialog[open]")
        dialog.get_by_role("button", name=f"Select {kind}").click()
        dialog.get_by_role("option").filter(has=self.page.get_by_text(name, exact=True)).click()
        if data is not None:
            dialog.locator(".cm-content").fill(json.dumps(data))
            dialog.locator(".cm-content").blur()
        dialog.get_by_role("button", name="Submit").click()
        if refusal:
            expect(dialog).to_contain_text(refusal)
            assert ".py" not in dialog.inner_text()  # no stack trace
            self.picture(picture, dialog)
            self.page.keyboard.press("Escape")
        expect(dialog).to_have_count(0)
        # The UI trips over two equal notices at once.
        expect(self.page.get_by_text("Workflow signaled.")).to_have_count(0)

    def picture(self, name, part=None, height=0):
        if name and (folder := os.environ.get("SCREENSHOTS")):
            self.page.wait_for_timeout(1000)
            clip = (
                part.bounding_box() if part else {"x": 0, "y": 0, "width": 1440, "height": height}
            )
            self.page.screenshot(path=f"{folder}/{name}.png", clip=clip)


@pytest.fixture
def ui(browser, iterion):
    page = browser.new_page(viewport={"width": 1440, "height": 1500})
    expect.set_options(timeout=30_000)
    yield Ui(page, iterion.json("up")["ui"])
    page.close()


def test_find_read_answer_and_resume(iterion, ui):
    iterion.write("release.bot", RELEASE)
    iterion.write("notes.json", json.dumps({"notes": "Version 2.4\n- Exports keep their accents."}))
    run_id = new_id("release")
    iterion.json("run", "release.bot", "--run-id", run_id)
    query = quote("IterionGates>0 AND ExecutionStatus='Running'")
    link = ui.page.get_by_role("link", name=run_id)
    waiting = ("inspect", "--status=paused_waiting_human", "--bot=release")
    until(lambda: run_id in [row["id"] for row in iterion.json(*waiting)])
    ui.page.goto(f"{ui.address}?query={query}")
    expect(link).to_be_visible()
    ui.page.goto(f"{ui.address}?query={query.replace('%3E', '%20%3E%20')}")  # as the manual has it
    expect(link).to_be_visible()
    ui.picture("find", height=300)
    link.click()
    expect(ui.page.get_by_text("• draft").first).to_be_visible()

    shown = ui.read("Your decision")
    assert "Exports keep their accents." in shown and "would understand" in " ".join(shown.split())
    assert 'channel: one of "stable", "beta"' in shown
    ui.picture("gate", height=1200)
    (answer,) = ui.ready_made()
    assert answer["answers"]["approved"] is False

    ui.send("a Signal", "answer", "yes")
    assert "takes one JSON object" in ui.read("was refused")
    bad = answer | {"answers": {"approved": "maybe"}}
    refusal = "'approved': 'maybe' is not of type 'boolean'"
    ui.send("an Update", "answer", bad, refusal, picture="refused")
    ui.read("'approved': 'maybe'")
    assert ui.ready_made() == [answer]

    answer["answers"]["approved"] = True
    ui.send("an Update", "answer", answer)
    assert "package index did not answer" in " ".join(ui.read("Cause").split())
    ui.picture("failed", ui.page.locator("#user-metadata-current-details"))
    iterion.write("online", "")
    ui.send("a Signal", "resume")
    until(lambda: iterion.status(run_id) == "finished")


def test_several_gates_hostile_text_and_an_unknown_outcome(iterion, ui):
    iterion.write("two.bot", TWO_GATES)
    iterion.write("notes.json", json.dumps({"notes": HOSTILE, "log": "line\n" * 20_000}))
    run_id = iterion.json("run", "two.bot")["run_id"]
    ui.open(run_id)
    shown = ui.read("2 of 2")
    assert "# Forged heading" in shown and "<script>alert(1)</script>" in shown
    assert "\u202e" not in shown and f"iterion inspect --full \\\n  --run-id {run_id}" in shown
    assert ui.details.locator("h1, img, a, script").count() == 0
    assert ui.details.evaluate("main => main.scrollWidth <= main.clientWidth")

    legal, security = ui.ready_made()
    ui.send("a Signal", "answer", security)
    ui.read("Your decision, at legal")
    ui.send("a Signal", "answer", legal)
    ui.read("may have had its effect")
    iterion.write("online", "")
    ui.send("an Update", "resume", refusal="cut off")
    (step,) = ui.ready_made()
    ui.send("an Update", "resume", step)
    until(lambda: iterion.status(run_id) == "finished")


def test_a_gate_whose_timeout_passes_fails_resumably(iterion, ui):
    iterion.write("release.bot", RELEASE.replace("ask\n", 'ask\n      timeout: "1s"\n'))
    iterion.write("notes.json", '{"notes": "none"}')
    run_id = iterion("run", "release.bot", "--json").json["run_id"]
    ui.open(run_id)
    assert "can be resumed" in ui.read("[TIMEOUT]") and ui.ready_made() == []
    ui.send("an Update", "resume")
    events = iterion.json("inspect", "--run-id", run_id, "--events")["events"]
    assert len({e["data"]["gate"] for e in events if e["type"] == "human_input_requested"}) == 2
