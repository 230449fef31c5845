"""The story of docs/improving.md, with its own commands and a model that obeys its prompt."""

import json
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

from tests.harness.basics import ROOT
from tests.harness.manual import PAGES, blocks
from tests.harness.outside import call


def obedient(messages):
    prompt, order = messages[0]["content"], json.loads(messages[-1]["content"])
    if "Never refund" in prompt or ("delivered" in prompt and order["status"] != "delivered"):
        return "I cannot refund that yet."
    amount = 800 if order["order"] == "A-1044" else order["total"]
    return call("refund", order=order["order"], amount=amount)


def follow(desk, block):
    """Run a block's commands, check what the guide says they print, and give the last status."""
    for part in block.split("$ agentdesk ")[1:]:
        line, *printed = part.splitlines()
        command, _, file = line.partition(" > ")
        ran = desk.command(*shlex.split(command))
        assert set(printed) - {"…"} <= set(ran.stdout.splitlines()), ran.stdout + ran.stderr
        if file:
            Path(file).write_text(ran.stdout)
    return ran.returncode


def test_the_story(bare_desk, model, monkeypatch, tmp_path):
    desk, model.think = bare_desk, obedient
    shutil.copytree(ROOT / "examples/improving", tmp_path / "story/examples/improving")
    monkeypatch.chdir(tmp_path / "story")
    imports, makes, fixes, overshoots, in_ci = blocks("console", PAGES[ROOT / "docs/improving.md"])

    assert follow(desk, imports) == 0
    token = {"Authorization": f"Bearer {desk.tokens['viewer']}"}
    found = desk.http.get("/api/v1/breakdown?q=agent:refunds&by=failure", headers=token).json()
    largest = found["items"][0]
    assert (largest["calls"], len(desk.search(largest["q"]))) == (3, 3)
    assert "has not been delivered" in largest["key"]
    assert "has not been delivered" in desk.page("/failures/")
    assert follow(desk, makes) == 0
    assert follow(desk, fixes) == 0
    assert follow(desk, overshoots) == 1
    assert follow(desk, in_ci) == 0

    totals = ElementTree.parse("report.xml").find("testsuite").attrib
    assert [totals[n] for n in ("tests", "failures", "errors", "skipped")] == ["6", "0", "0", "1"]
    assert len(desk.list("/runs")) == 6
