"""What the Connect page says has arrived, and to whom."""

import re

from agentdesk.web.connect import arrivals
from tests.harness import spans
from tests.harness.elsewhere import SETTINGS, submit
from tests.harness.outside import call


def arrived(desk, by="admin"):
    """Each arrival's account and run."""
    return re.findall(r'From ([\w-]+),.*?href="/runs/(\w+)/"', desk.page("/connect/", by), re.S)


def test_imports_and_the_desks_own_runs_are_no_arrivals(desk):
    desk.run(call("lookup"), by="agent").completes()
    traced = {"resourceSpans": [{"scopeSpans": [{"spans": [spans.tool(1, "look", {}, parent=0)]}]}]}
    desk.upload([traced], by="agent")
    assert len(desk.list("/runs")) == 2
    page = desk.page("/connect/")
    assert "No call has arrived yet" in page and "No span has arrived yet" in page


def test_each_account_has_its_latest_and_an_agent_sees_only_its_own(desk):
    submit(desk, "echo")
    _, own = submit(desk, "<b>unheard_of")
    _, other = submit(desk, "echo", by="operator")
    traced = spans.post(desk, spans.span(1), by="operator")
    assert arrived(desk) == [("operator", other.id), ("agent", own.id), ("operator", traced.id)]
    assert arrived(desk, "agent") == [("agent", own.id)]
    page = desk.page("/connect/", "agent")
    assert "&lt;b&gt;unheard_of" in page and "is-invalid" in page
    assert not any(token in page for token in desk.tokens.values())


def test_a_call_that_the_gate_denied_says_why(blank_desk):
    desk = blank_desk.replace_settings(SETTINGS).start()
    _, run = submit(desk, "refund", session="thread-1")
    desk.decide(run.pending()[0], "reject")
    submit(desk, "refund", session="thread-1")
    assert "A person already rejected this same call." in desk.page("/connect/")


def test_an_erased_run_still_arrived(desk):
    _, run = submit(desk, "secret_name")
    run.post("cancel", by="admin")
    assert desk.command("erase", run.id).returncode == 0
    assert arrived(desk) == [("agent", run.id)] and "secret_name" not in desk.page("/connect/")


def test_it_reads_only_the_latest_records_and_says_so(desk, monkeypatch):
    monkeypatch.setattr(arrivals, "RECORDS_READ", 2)
    submit(desk, "unheard_of")
    desk.run(call("lookup", n=1), call("lookup", n=2)).completes()
    assert "No call has arrived since" in desk.page("/connect/")


def test_a_poll_is_answered_only_with_news(desk):
    poll = re.search(r'hx-get="(/connect/.+?)"', desk.page("/connect/"))[1]
    session, htmx = desk.session("admin"), {"HX-Request": "true"}
    assert session.get(poll, headers=htmx).status_code == 204
    _, run = submit(desk, "unheard_of")
    assert run.id in session.get(poll, headers=htmx).text


def test_the_public_address_is_filled_in(desk, settings):
    settings.PUBLIC_URL = "https://desk.example"
    assert "https://desk.example/mcp" in desk.page("/connect/")
