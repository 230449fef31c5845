"""Failure groups, breakdowns, and that every number equals what its link finds."""

import html
import json
import random
import re
from datetime import UTC, datetime, timedelta
from importlib import import_module
from urllib.parse import parse_qs, urlsplit

import pytest
from django.apps import apps

from tests.harness.basics import shared_data
from tests.harness.cards import OpenCard
from tests.harness.outside import Http, call
from traces.analysis import breakdowns
from traces.causes import Cause
from traces.models import Call
from traces.steps import Result

NAMES = ["plain", "a,b", 'say "hi"', "star*", "100%2C", "two words", "ünï", "//x"]
RESULTS = ["Fine.", "Error: order 17 is gone", "Error: order A-9 is gone", '{"error": "Shut."}']


def break_down(desk, account="viewer", **query):
    token = {"Authorization": f"Bearer {desk.tokens[account]}"}
    return desk.http.get("/api/v1/breakdown", params=query, headers=token).json()


def recording(dice, now):
    messages = [{"role": "user", "content": dice.choice(["kettle", "lamp"])}]
    messages[0]["timestamp"] = (now - timedelta(hours=dice.uniform(-30, 200))).isoformat()
    for _ in range(dice.randrange(4)):
        made = call(dice.choice(NAMES))
        messages.append({"role": "assistant", "tool_calls": [made]})
        messages.append(
            {"role": "tool", "tool_call_id": made["id"], "content": dice.choice(RESULTS)}
        )
    about = {"agent": dice.choice(NAMES), "model": dice.choice(NAMES), "n": dice.random()}
    about |= {"tier": dice.choice([*NAMES, 1, "1", 2.5, True]), "reward": dice.choice([0, 1, None])}
    return about | {"messages": messages, "error": dice.choice([None, None, "Crashed at 0x1f"])}


@pytest.fixture
def varied(desk):
    dice = random.Random(4)
    desk.upload([recording(dice, datetime.now(UTC)) for _ in range(45)])
    for answer in ("Done.", "Error: no stock of 12", Http(status=400), Http(status=None)):
        desk.run(call("refund", amount=1), answers={"refund": [answer]}).approve().until()
    desk.run(*[call("refund", amount=n) for n in (1, "x")]).approve(decision="reject").until()
    desk.run(call("refund", amount=2)).pending()
    ended = desk.search("status:completed,failed")
    for run in dice.sample(ended, 12):
        desk.api("POST", f"/runs/{run}/review", {"verdict": dice.choice(["good", "bad"])})
    desk.api("POST", f"/runs/{ended[0]}/replay", {"mode": "recorded"})
    assert desk.command("erase", *dice.sample(desk.search("mode:imported"), 5)).returncode == 0
    return desk.index()


def test_each_item_of_a_breakdown_has_the_search_that_finds_its_runs(varied):
    for q in ("", "kettle", '"kettle', "call:failed", "outcome:bad -tool:plain"):
        for by in (*breakdowns.BY, "context.tier"):
            found = break_down(varied, q=q, by=by)
            assert (found["total"], found["exact"]) == (len(varied.search(q)), True)
            assert found["items"], (q, by)
            for item in found["items"]:
                assert len(varied.search(item["q"])) == item["runs"], (q, by, item)
            if by in ("agent", "status", "verdict", "day"):
                assert sum(item["runs"] for item in found["items"]) == found["total"]
    assert break_down(varied, by="colour")["error"]["type"] == "invalid"
    assert break_down(varied, by="failure", account="agent") == {
        "total": 0,
        "exact": True,
        "items": [],
    }


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu", "America/St_Johns"])
def test_every_number_of_runs_on_a_page_is_what_its_link_finds(varied, zone):
    reader, checked = varied.session("approver"), 0
    reader.cookies["zone"] = zone
    for path in ("/?period=week", "/?period=day", "/tools/refund/", "/failures/"):
        page = reader.get(path).text
        for address, inside in re.findall(r'href="(/runs/\?q=[^"]*)"[^>]*>(.*?)</a>', page, re.S):
            text = " ".join(re.sub("<[^>]*>", " ", inside).split())
            outcome = "completed|failed|cancelled|waiting|running|other"
            said = re.search(rf"(\d+) (?:runs?\b|Runs|(?:{outcome})$)|% \((\d+)\)", text)
            if said:
                (q,) = parse_qs(urlsplit(html.unescape(address)).query)["q"]
                assert len(varied.search(q)) == int(said[1] or said[2]), (path, text, q)
                checked += 1
    assert checked > 40
    for address, number in re.findall(r'href="(/approvals/[^"]+)"><b>(\d+)', reader.get("/").text):
        assert reader.get(html.unescape(address)).text.count('class="row"') == int(number) == 1


def test_the_airline_files_failures_are_found_and_its_tasks_are_kept(desk):
    desk.command("import", shared_data("openai_chat/taubench_gpt-4o_airline.json"))
    found = break_down(desk, by="failure")
    assert [item["calls"] for item in found["items"][:3]] == [24, 15, 11]
    assert found["items"][0]["key"] == (
        "book_reservation: tool_error: "
        "Error: payment amount does not add up, total price is …, but paid …"
    )
    viewer = desk.session("viewer")
    assert "116Runs failed" in OpenCard.at(viewer, "/").text
    failures = OpenCard.at(viewer, "/failures/")
    assert "inferred" in failures.text and "More common in bad runs" in failures.text
    example = html.unescape(re.search(r'href="([^"#]*)#step-(\d+)"', failures.html)[0])
    address, step = re.match(r'href="(.*)#step-(\d+)', example).groups()
    shown = viewer.get(address).text.partition(f'id="step-{step}"')[2].partition("</li>")[0]
    assert "failed, inferred" in shown and "does not add up" in shown

    first = desk.search("context.task_id:0 context.trial:0")
    text = OpenCard.at(viewer, f"/runs/{first[0]}/").text
    assert len(first) == 1 and "You are mia_li_3668." in text
    assert "not made" in text and "r_actions" in text


def test_a_task_that_is_listed_apart_from_its_run_is_kept(desk):
    desk.command("import", shared_data("tau2/gpt-4.1_retail.json"))
    run = desk.search("context.task_id:5")[0]
    assert "exchange the water bottle" in desk.page(f"/runs/{run}/").partition('id="task"')[2]
    assert "actions" in json.loads(desk.export(run=run))["source"]["task"]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("Error: no order #W-1234 for ann@example.com", "Error: no order … for …"),
        ("ERROR: GET https://a.example/x?y=1 took 1.5s", "ERROR: GET … took …"),
        ("KeyError: 'k9' in /srv/app/main.py", "KeyError: '…' in …"),
        ({"error": {"code": 404}}, '{"code":404}'),
        ("Traceback (most recent call last):\n  File x\nValueError: bad", "ValueError: bad"),
        ("Errors found: none", None),
        ("The last error: none", None),
        ({"error": None, "rows": 3}, None),
        ({"error": False}, None),
        ({"error": "none"}, None),
        ("Error: None", None),
        ({"estimate": 4.2, "error": 0.03}, None),
        ("Error: none of the seats is free", "Error: none of the seats is free"),
        ({"error": True, "message": "No seat 4A"}, "No seat …"),
        ({"error": True, "why": "Shut"}, '{"error":true,"why":"Shut"}'),
        ("Error 404: gone", "Error 404: gone"),
        ("Error: HTTP/1.1 503 for order 503", "Error: HTTP/1.1 503 for order …"),
        ("APIError: status_code=429, wait 300 s", "APIError: status_code=429, wait … s"),
        ("Error: 450 is too much for area code 415", "Error: … is too much for area code …"),
        ("Error: HTTP 4041, status 404-b", "Error: HTTP …, status …"),
        ("Error executing tool look: shut", "Error executing tool look: shut"),
        ("An error occurred while running the tool.", "An error occurred while running the tool."),
    ],
)
def test_a_result_that_plainly_is_an_error_has_a_cause_without_its_particulars(result, message):
    cause = Cause.of("look", Result.of("succeeded", result))
    assert (cause and cause.message) == message


def test_status_codes_tell_groups_apart_also_in_what_was_stored_without_them(desk):
    for status in (404, 404, 410):
        desk.run(call("lookup"), "Sorry.", answers={"lookup": [Http(status=status)]}).until()
    before = break_down(desk, by="failure")["items"]
    assert [(re.search(r"HTTP \d+", item["key"])[0], item["runs"]) for item in before] == [
        ("HTTP 404", 2),
        ("HTTP 410", 1),
    ]
    Call.objects.update(failure="0" * 12)
    import_module("traces.migrations.0020_status_codes_in_causes").make_again(apps, None)
    assert break_down(desk, by="failure")["items"] == before


def test_rejections_group_by_tool_with_their_reasons(desk):
    for reason in ("Too much.", "Too much.", "Wrong order."):
        desk.run(call("refund", amount=1)).approve(decision="reject", reason=reason).until()
    (item,) = break_down(desk, by="failure")["items"]
    assert (item["key"], item["calls"]) == ("refund: rejected", 3)
    text = OpenCard.at(desk.session("viewer"), "/failures/").text
    assert "2 × “Too much.” 1 × “Wrong order.”" in text


def test_too_many_runs_are_said_to_be_an_estimate(varied, monkeypatch):
    monkeypatch.setattr(breakdowns, "MAX_COUNTED", 10)
    monkeypatch.setattr(breakdowns, "MAX_READ", 10)
    for q, total in (("", len(varied.search(""))), ("kettle", 10)):
        found = break_down(varied, q=q, by="status")
        assert (found["total"], found["exact"]) == (total, False)
        assert sum(item["runs"] for item in found["items"]) == 10
        assert "This is an estimate" in varied.page(f"/runs/breakdown/?q={q}")
    assert "Over 10 runs" in varied.page("/runs/breakdown/?q=kettle")


def test_a_team_has_classes_of_its_own(blank_desk):
    desk = blank_desk.declare('[review]\nclasses = ["rude-tone"]').start()
    run = desk.run("Go away.")
    run.until("completed")
    assert "rude-tone" in run.post("review", {"verdict": "bad", "failure_class": "x"}).text
    assert run.post("review", {"verdict": "bad", "failure_class": "rude-tone"}).status_code == 200
    assert desk.search("class:rude-tone outcome:bad") == [run.id]
    assert "rude-tone: 1 run" in desk.page("/")
    assert 'value="rude-tone"' in desk.page(f"/runs/{run.id}/")


def test_every_line_of_a_contexts_breakdown_can_be_searched_for(desk):
    for tier in ("", "gold", "x" * 600):
        context = {"tier": tier, "cart": [1]}
        desk.api("POST", "/runs", {"agent": "support", "input": "Hi.", "context": context})
    items = break_down(desk, by="context.tier")["items"]
    assert {item["key"]: len(desk.search(item["q"])) for item in items} == {"": 1, "gold": 1}
    page = desk.page("/runs/breakdown/")
    assert "context.tier" in page and "context.cart" not in page


def test_a_breakdown_says_how_many_lines_it_leaves_out(desk):
    for tier in range(13):
        desk.api("POST", "/runs", {"agent": "support", "input": "Hi.", "context": {"tier": tier}})
    assert "This list leaves out 1 more." in desk.page("/runs/breakdown/?by=context.tier")


def test_a_session_and_an_end_user_are_found_as_their_caller_wrote_them(desk):
    names = {"session": "chat%2F1", "user": "ann%40example.com"}
    run = desk.api("POST", "/runs", {"agent": "support", "input": "Hi."} | names).json()
    for key, name in names.items():
        assert desk.search(f"{key}:{name}") == [run["id"]]


def test_an_action_that_is_expected_of_the_user_is_not_held_against_the_agent(desk):
    desk.command("import", shared_data("tau2/gpt-4.1_telecom.json"))
    run = desk.search("outcome:good tool:enable_roaming")[0]
    text = OpenCard.at(desk.session("viewer"), f"/runs/{run}/").text
    assert "for the user to do" in text and "not made" not in text
