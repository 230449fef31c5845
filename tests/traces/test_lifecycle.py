"""The transition table, and that the manual, the database and the code all keep to it."""

import ast
import re

import pytest
from django.db import IntegrityError

from approvals.models import Request
from tests.harness.basics import ROOT
from tests.harness.manual import blocks
from tests.harness.outside import call
from traces.actors import SYSTEM
from traces.lifecycle import calls, transitions
from traces.lifecycle.work import locked
from traces.models import AuditRecord, Call, Run, Step
from traces.vocabulary import CallStatus, RunStatus

DESIGN = (ROOT / "docs" / "design.md").read_text()
TABLES = {"call": transitions.CALL, "run": transitions.RUN}
STATUSES = {"call": {*CallStatus, transitions.SUPERSEDED}, "run": {*RunStatus}}


@pytest.mark.parametrize("kind", TABLES)
def test_the_manual_lists_every_transition_and_no_other(kind):
    rows = re.findall(rf"^\| `{kind}s\.(\w+)` \| ([^|]+) \| ([^|]+) \|", DESIGN, re.MULTILINE)
    assert {verb: (a.split(", "), b.split(", ")) for verb, a, b in rows} == TABLES[kind]


@pytest.mark.parametrize("kind", TABLES)
def test_the_diagram_has_every_status_and_only_true_arrows(kind):
    (diagram,) = [block for block in blocks("mermaid", DESIGN) if f"accTitle: A {kind}" in block]
    arrows = re.findall(r"(\w+) --> (\w+): (\w+)", diagram)
    assert len(arrows) == diagram.count("-->") - diagram.count("[*]")
    for source, target, verb in arrows:
        assert source in TABLES[kind][verb].sources
        assert target in TABLES[kind][verb].targets
    assert {status for arrow in arrows for status in arrow[:2]} == STATUSES[kind]


def test_a_verb_that_the_table_does_not_allow_changes_nothing(desk):
    run = desk.run(call("refund", amount=5))
    run.pending()
    before = AuditRecord.objects.count(), run.steps
    with pytest.raises(transitions.Illegal, match="from pending to succeeded"), locked(run.id) as w:
        calls.finish(w, w.open_calls[0], "paid", actor=SYSTEM)
    assert (AuditRecord.objects.count(), run.steps, run.statuses) == (*before, ["pending"])


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (Run, {"status": "paused"}),
        (Run, {"mode": "wet"}),
        (Call, {"status": "paused"}),
        (Call, {"status": "succeeded"}),  # A call cannot have succeeded and still be open.
        (Step, {"kind": "thought"}),
        (Request, {"status": "paused"}),
    ],
)
def test_the_database_refuses_what_the_table_does_not_know(desk, model, change):
    desk.run(call("refund", amount=5)).pending()
    with pytest.raises(IntegrityError):
        model.objects.update(**change)


def test_only_the_owners_assign_a_status():
    """The other files fill in recordings, which are plain values outside the database."""
    owners = {"traces/lifecycle/transitions.py", "approvals/actions.py"}
    of_recordings = {"retrial.py", "rehearsal.py", "replays.py", "recording.py", "archive.py"}
    assigning = {
        path.relative_to(ROOT).as_posix()
        for package in (
            "agentdesk/runtime",
            "agentdesk/web",
            "agentdesk/api",
            "approvals",
            "traces",
        )
        for path in (ROOT / package).rglob("*.py")
        if path.name not in of_recordings and not {"importing", "replay"} & set(path.parts)
        for node in ast.walk(ast.parse(path.read_text()))
        if _assigns_status(node)
    }
    assert assigning == owners


def _assigns_status(node):
    match node:
        case ast.Attribute(attr="status", ctx=ast.Store()):
            return True
        case ast.Call(func=ast.Attribute(attr="update"), keywords=keywords):
            return any(keyword.arg == "status" for keyword in keywords)
    return False
