"""Every route, as someone who is outside the team."""

import json
import re
from functools import cache
from itertools import product

import pytest
import time_machine
from django.urls import get_resolver
from django.utils import timezone

from approvals import inbox
from tests.harness import spans
from tests.harness.outside import call
from tests.web.test_access import ALLOWED, BODIES, PUBLIC, routes_in

SETTINGS = """
[advisers.policy]
model = "main"

[notify.team]
webhook = "http://127.0.0.1:9/never-sent"
secret_env = "TOOL_CREDENTIAL"
agents = ["payroll"]

[[rules]]
name = "for payroll alone"
when = "agent == 'payroll' && tool == 'refund' && recent(tool, '77h').size() >= 0"
expires_s = 7000

[[rules]]
name = "for the others"
tools = ["refund"]
when = "agent != 'payroll' && args.amount > 5"
expires_s = 8000
"""
OUTSIDERS = ("approver", "agent")  # No role outside the team can do more than these two.
# These placeholders stand for things that are the whole desk's, and so no team's.
SHARED = {"step": 1, "span": f"{1:016x}", "tool": "refund", "adviser": "policy", "name": "viewer"}
SHARED |= dict.fromkeys(["token", "link", "passkey", "secret", "session"], "none")
_SEARCHES = ["", "q=salary", "q=agent:payroll"]
QUERIES = {
    "runs": _SEARCHES,
    "failures": _SEARCHES,
    "approvals": ["", "status=approved", "status=pending"],
    "breakdown": [f"by={key}" for key in ("agent", "tool", "failure", "context.secret")],
}
# These read, although they take a POST.
READING = {
    "/runs/export/": {"format": "agentdesk"},
    "/backtest/": {"draft": '[[rules]]\nname = "no"\ndeny = "No."'},
    "/suites/{suite}/export/": {},
}
_CHANGES_BY_ITSELF = re.compile(r'((csrfmiddlewaretoken|once)" value=|X-CSRFToken": )"[\w-]+"')


def fill(desk, agent, by, word, trace):
    """One of everything that can belong to an agent. Returns the ids, by placeholder."""

    def run(*replies, **more):
        return desk.run(*replies, agent=agent, by=by, input=word, context={"secret": word}, **more)

    def made(path, **form):
        return desk.session(by).submit(path, **form).headers["Location"].split("/")[-2]

    decider = "member" if agent == "payroll" else "admin"
    done = run(call("refund", amount=7, note=word))
    (request,) = done.pending()
    desk.session(decider).submit(
        f"/approvals/{request['id']}/decide/",
        decision="approve",
        digest=request["digest"],
        reason=word,
    )
    done.until("completed")
    failed = run(call("lookup", q=word), call(word))
    failed.until()
    failed.post("review", {"verdict": "bad", "note": word}, by=by)
    waiting = run(call("refund", amount=7, note=word))
    (request,) = waiting.pending()
    granted = run(call("ticket", cost=900, title=word))
    (small,) = granted.pending()
    form = {"decision": "grant", "digest": small["digest"], "uses": 5, "minutes": 9}
    desk.session(decider).submit(f"/approvals/{small['id']}/decide/", **form)
    ids = {"run": waiting.id, "written": waiting.id, "done": done.id, "suite": word}
    ids |= {"request": request["id"], "call": request["call"], "executed": done.calls[0]["id"]}
    ids["replay"] = done.replay("recorded", by=by, agent="other").id
    body = {"tool": "refund", "arguments": {"amount": 7, "note": word}, "agent": agent}
    ids["submitted"] = desk.api("POST", "/calls", body, by=by).json()["id"]
    named = {"gen_ai__agent__name": agent, "session__id": word}
    ids["traced"] = spans.post(desk, spans.span(1, trace=trace, name=word, **named), by=by).id
    lines = json.dumps({"messages": [{"role": "user", "content": word}]})
    ids["upload"] = made("/runs/import/", files={"files": (f"{word}.jsonl", lines)}, agent=agent)
    assert desk.api("POST", "/suites", {"name": word, "q": word}, by=by).json()["cases"]
    ids["experiment"] = desk.api("POST", f"/suites/{word}/experiments", {}, by=by).json()["id"]
    ((ids["case"],), *_) = desk.sql(f"SELECT id FROM experiments_case WHERE suite_id = '{word}'")
    trial = desk.session(decider).submit("/trials/new/", model="main", most=5)
    ids["trial"] = trial.headers["Location"].split("/")[2]
    desk.session(by).submit("/searches/new/", name=word, q=f"agent:{agent}", is_shared="yes")
    ((ids["search"],),) = desk.sql(f"SELECT id FROM searches_savedsearch WHERE name = '{word}'")
    desk.work().advise().index()
    desk.session(decider).submit("/halt/", scope=f"agent:{agent}", reason=word)
    assert desk.sql(f"SELECT count(*) FROM approvals_grant WHERE agent = '{agent}'") == [(1,)]
    return ids


def every_route():
    """Each route of the site and the API, as the table of roles spells it. A new one fails."""
    known = {re.sub(r"{\w+}", "*", key.split()[1]): key.split()[1] for key in ALLOWED}
    routes = {re.sub(r"<.+?>", "*", each) for each in routes_in(get_resolver().url_patterns, "/")}
    public = {re.sub(r"{\w+}", "*", each) for each in PUBLIC}
    return sorted(known[route] for route in routes - public)


def ask(desk, who, method, path, body=None):
    if path.startswith(("/api/", "/v1/", "/metrics")):
        answer = desk.api(method, path.removeprefix("/api/v1"), body or None, by=who)
    elif method == "GET":
        answer = desk.session(who).get(path)
    else:
        answer = desk.session(who).submit(path, **body)
    return answer.status_code, _CHANGES_BY_ITSELF.sub("", answer.text)


@pytest.fixture(autouse=True)
def _count_the_inbox_once(monkeypatch):
    """Every page has the same count in its sidebar, which would take a quarter of the time."""
    monkeypatch.setattr(inbox, "count_mine", cache(inbox.count_mine))


def survey(desk, ids):
    """All that outsiders can read, starting from what is open to them."""
    inbox.count_mine.cache_clear()
    seen = {}
    for who, route in product(OUTSIDERS, every_route()):
        path = route.format(**SHARED, **ids)
        for query in QUERIES.get(path.rstrip("/").rpartition("/")[2], [""]):
            seen[who, path, query] = ask(desk, who, "GET", f"{path}?{query}")
        if route in READING:
            seen[who, path, "POST"] = ask(desk, who, "POST", path, READING[route])
    return seen


def changes(old, new):
    """The lines that only one of two answers has."""
    return sorted(set(old[1].splitlines()) ^ set(new[1].splitlines()))


def test_no_route_shows_an_outsider_anything_of_a_team(blank_desk):
    desk = blank_desk.declare(SETTINGS).start()
    ours = fill(desk, "support", "operator", "parcel", "a" * 32)
    then = timezone.now()
    with time_machine.travel(then, tick=False):
        before = survey(desk, ours)
    theirs = fill(desk, "payroll", "member", "salary", "b" * 32)
    with time_machine.travel(then, tick=False):
        after = survey(desk, ours)

    assert sum("parcel" in text for _, text in before.values()) > 40
    for asked in (asked for asked in before if after[asked] != before[asked]):
        print(asked, changes(before[asked], after[asked]))
    assert [asked for asked in before if after[asked] != before[asked]] == []
    assert [
        asked
        for asked, (_, text) in after.items()
        if re.search("payroll|77h", text) and "payroll" not in asked[2]
    ] == []

    # Whatever is the team's answers just as if it did not exist, and members get past that.
    missing = {key: value[:-1] + "0" for key, value in theirs.items()}
    for route, method in product(every_route(), ("GET", "POST")):
        path, nowhere = (route.format(**SHARED, **ids) for ids in (theirs, missing))
        body = BODIES.get(path.rstrip("/").rpartition("/")[2], {}) if method == "POST" else None
        for who in OUTSIDERS[:1] if path != nowhere else ():
            (status, text), absent = (ask(desk, who, method, p, body) for p in (path, nowhere))
            for key, value in theirs.items():
                text = text.replace(value, missing[key])
            assert (status, text) == absent, (who, method, route)
            if who in ALLOWED.get(f"{method} {route}", ()) and who == "approver":
                assert status == 404, (method, route)
                assert method == "POST" or ask(desk, "member", method, path)[0] < 400, route
