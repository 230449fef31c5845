"""The story of docs/improving.md, with its own commands and a model that obeys its prompt."""

import json
import shutil
from xml.etree import ElementTree

from tests.harness.basics import ROOT
from tests.harness.manual import Guide
from tests.harness.outside import call


def obedient(messages):
    prompt, order = messages[0]["content"], json.loads(messages[-1]["content"])
    if "Never refund" in prompt or ("delivered" in prompt and order["status"] != "delivered"):
        return "I cannot refund that yet."
    amount = 800 if order["order"] == "A-1044" else order["total"]
    return call("refund", order=order["order"], amount=amount)


def test_the_story(bare_desk, model, monkeypatch, tmp_path):
    desk, model.think = bare_desk, obedient
    shutil.copytree(ROOT / "examples/improving", tmp_path / "story/examples/improving")
    monkeypatch.chdir(tmp_path / "story")
    guide = Guide(desk, "improving.md").follow(until="3. Make a suite")

    token = {"Authorization": f"Bearer {desk.tokens['viewer']}"}
    found = desk.http.get("/api/v1/breakdown?q=agent:refunds&by=failure", headers=token).json()
    largest = found["items"][0]
    assert (largest["calls"], len(desk.search(largest["q"]))) == (3, 3)
    assert "has not been delivered" in largest["key"]
    assert "has not been delivered" in desk.page("/failures/")
    guide.follow()

    totals = ElementTree.parse("report.xml").find("testsuite").attrib
    assert [totals[n] for n in ("tests", "failures", "errors", "skipped")] == ["6", "0", "0", "1"]
    assert len(desk.list("/runs")) == 6
