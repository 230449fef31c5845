"""The guides' commands run on the starter desk, and print what the guides say."""

import shutil
from pathlib import Path

import pytest
from django.db import connection

from tests.harness.auditor import Auditor
from tests.harness.basics import ROOT
from tests.harness.manual import Guide
from tests.harness.outside import Http, call, completion


@pytest.fixture
def empty_home(blank_desk):
    for name in ("agentdesk.toml", "tools.py"):
        (blank_desk.home / name).unlink()
    return blank_desk


@pytest.fixture
def starter(empty_home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent-anywhere")
    empty_home.command("init")
    return empty_home.start()


def test_setting_up_a_desk(empty_home, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    guide = Guide(empty_home, "operating.md").follow(until="Backup")
    if connection.vendor == "sqlite":  # The guide sends PostgreSQL's users to pg_dump.
        guide.follow()


@pytest.mark.parametrize(
    "page",
    [
        "tools.md",
        "trajectories.md",
        "tracing.md",
        "advisers.md",
        "deploying.md",
        "single-sign-on.md",
    ],
)
def test_a_guide_that_needs_only_the_shell(starter, page):
    Guide(starter, page).follow()


def test_writing_rules(starter):
    body = {"agent": "support", "input": "Refund 600 dollars for order B456."}
    starter.api("POST", "/runs", body)
    starter.decide(starter.work().list("/approvals")[0])
    Guide(starter.work(), "approvals.md").follow()


def test_deciding_and_then_auditing(starter):
    deciding = Guide(starter, "deciding.md").follow()
    assert Path("refunds.log").read_text() == "A123 25.00\n"

    auditing = Guide(starter, "audit.md").follow(until="Checking the evidence")
    Path("evidence.jsonl").write_text(Auditor(starter).download("evidence.jsonl"))
    auditing.variables["RUN"] = deciding.variables["RUN"]
    auditing.follow()


def test_gating_over_http(empty_home):
    guide = Guide(empty_home, "integrations.md").follow(until="Once it is approved")
    empty_home.decide(empty_home.list("/approvals")[0])
    guide.follow()


@pytest.mark.parametrize("page", ["failures.md", "importing.md", "openapi.md"])
def test_a_guide_that_reads_the_examples(starter, page):
    shutil.copytree(ROOT / "examples", "examples")
    Guide(starter, page).follow()


def test_connecting_a_model(empty_home, outside, monkeypatch):
    reply = Http(completion(call("look_up_order", order="A123")))
    monkeypatch.setitem(outside.handlers, "/local/chat/completions", lambda *request: reply)
    guide = Guide(empty_home, "models.md").follow(until="Trying it")
    empty_home.edit_settings("http://127.0.0.1:8080/v1", f"{outside.url}/local")
    guide.follow()


def test_building_a_chat(empty_home):
    shutil.copytree(ROOT / "examples/chat", empty_home.home, dirs_exist_ok=True)
    Guide(empty_home, "chat.md").follow()
