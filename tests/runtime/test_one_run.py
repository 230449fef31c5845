"""The gated calls and the spans of one trace are one run, and the spans decide nothing."""

import itertools
import json

import pytest
from django.urls import reverse

from approvals.evidence import background
from tests.harness.cards import OpenCard
from tests.harness.driver import Run
from tests.harness.spans import TRACE, chat, post, read, span, tool, traceparent
from traces.models import REPORTED

ASKED = "Refund my kettle, order A-17."
BEFORE = [
    chat(2, ASKED, ("lookup", {"order_id": "A-17"}), session__id="thread-1", user__id="customer-9"),
    tool(3, "lookup", {"order_id": "A-17"}, {"status": "delivered"}),
    chat(4, ASKED, ("refund", {"amount": 40}), gen_ai__usage__input_tokens=900),
]
AFTER = [tool(5, "refund", {"amount": 40}), chat(6, ASKED, "Refunded."), span(1, lasting=9)]


def submit(desk, tool="refund", within=5, by="agent", trace=TRACE, **body):
    body = {"tool": tool, "arguments": {"amount": 40}} | body
    headers = traceparent(within, trace) if within else {}
    answer = desk.api("POST", "/calls", body, by=by, headers=headers)
    assert answer.status_code == 201, answer.text
    return answer.json()


def card_of(desk, call):
    return OpenCard.at(desk.session("approver"), f"/calls/{call['id']}/")


@pytest.mark.parametrize("order", list(itertools.permutations(["call", "before", "after"])))
@pytest.mark.parametrize("within", [5, 1], ids=["in its tool's span", "in the root"])
def test_whichever_comes_first_it_is_one_run_and_the_call_shows_once(desk, order, within):
    for what in order:
        if what == "call":
            call = submit(desk, within=within)
        else:
            post(desk, *(BEFORE if what == "before" else AFTER))
    run = read(desk, TRACE)

    assert desk.search("") == [run.id] == [call["run"]]
    made = desk.get(run.path)
    assert (made["mode"], made["agent"], made["status"]) == ("external", "support", "waiting")
    assert (made["session"], made["user"], made["context"]) == ("thread-1", "customer-9", {})
    assert (made["input_tokens"], made["answer"]) == (900, "Refunded.")
    shown = [(c["tool"], c["status"], c["risk"], c["reported_by_caller"]) for c in run.calls]
    assert shown == [("lookup", "succeeded", None, True), ("refund", "pending", "L3", False)]
    assert [step["text"] for step in run.steps if step["kind"] == "message"] == [ASKED]
    page = desk.page(f"/runs/{run.id}/?span={5:016x}")
    assert "whose own record counts" in page and "has no span for" not in page
    assert desk.index().search("kettle") == desk.search("tool:lookup session:thread-1") == [run.id]
    assert ("run.joined" in [each["action"] for each in run.audit]) == (order[0] != "call")


def test_the_run_completes_with_its_root_span_and_a_later_call_opens_it_again(desk):
    call = submit(desk)
    desk.api("POST", f"/calls/{call['id']}/cancel", by="agent")
    post(desk, *BEFORE)
    path = read(desk, TRACE).path
    assert desk.get(path)["status"] == "running"
    post(desk, *AFTER)
    ended = desk.get(read(desk, TRACE).path)
    assert [ended[key] for key in ("status", "answer")] == ["completed", "Refunded."]
    assert submit(desk, arguments={"amount": 41})["run"] == call["run"]
    assert desk.get(path)["status"] == "waiting"


def test_work_that_outlives_its_root_span_is_not_cut_into_rounds(desk):
    run = post(desk, span(1))
    call = submit(desk)
    assert desk.decide(run.pending()[0], "reject").status_code == 200
    post(desk, *BEFORE)
    assert (call["run"], desk.get(run.path)["status"]) == (run.id, "running")
    assert submit(desk)["error"]["type"] == "already_rejected"


def test_the_card_shows_the_reported_conversation_and_says_when_more_has_come(desk):
    call = submit(desk)
    opened = card_of(desk, call)
    assert "No span of its trace has said so far." in opened.text
    poll = opened.html.split('class="floating"')[0].rpartition('hx-get="')[2].partition('"')[0]
    post(desk, *BEFORE)

    news = desk.session("approver").get(poll.replace("&amp;", "&"), headers={"HX-Request": "true"})
    assert "trace has arrived" in news.text
    text = card_of(desk, call).text
    assert f"last said, as reported by the caller {ASKED}" in text
    assert "status delivered" in text and "as the caller's spans report it" in text


def test_spans_change_neither_a_gated_call_nor_what_rules_and_budgets_see(blank_desk):
    rule = """
        [[rules]]
        name = "look-first"
        tools = ["refund"]
        when = "!calls.exists(c, c.tool == 'lookup') || has(context.service)"
        deny = "Look the order up first."
        """
    desk = blank_desk.declare(rule).edit_settings("max_steps = 8", "max_tokens = 10").start()
    post(desk, *BEFORE)
    denied = submit(desk)
    assert denied["status"] == "denied" and "Look the order up" in denied["error"]["message"]
    run = post(desk, *AFTER)
    assert desk.get(f"/calls/{denied['id']}") == denied
    assert submit(desk, within=7)["error"] == denied["error"]
    assert desk.command("audit", "verify").returncode == 0
    replay = run.replay("recorded")
    assert replay.differences == [] and [c["tool"] for c in replay.calls] == ["refund"] * 2


def test_a_second_execution_that_skipped_the_gate_is_not_hidden(desk):
    submit(desk)
    run = post(desk, *BEFORE, *AFTER, tool(7, "refund", {"amount": 40}))
    assert sorted(c["risk"] or "" for c in run.calls if c["tool"] == "refund") == ["", "L3"]
    assert "refund" in desk.page(f"/runs/{run.id}/").partition("What only its spans report")[2]


@pytest.mark.parametrize(("caller", "sender"), [("agent", "operator"), ("operator", "admin")])
def test_another_accounts_spans_never_join(desk, caller, sender):
    theirs = post(desk, *BEFORE, by=sender)
    call = submit(desk, by=caller)
    post(desk, *AFTER, by=sender)
    assert call["run"] != theirs.id and desk.list(f"/runs/{call['run']}/spans") == []
    assert "kettle" not in card_of(desk, call).text
    assert desk.get(theirs.path)["mode"] == "imported"


def test_the_trace_decides_the_run_and_the_session_only_without_one(desk):
    copies = itertools.count()

    def run_of(**more):
        return submit(desk, copy=next(copies), **more)["run"]

    first = run_of(within=0, session="a, b", user="ann")
    assert run_of(within=0, session="a, b") == first
    traced = run_of(session="a, b")
    assert run_of(session="other") == traced != first
    others = [
        run_of(within=0),
        run_of(within=0, session="a, b", by="operator"),
        run_of(within=0, session="a, b", user="bob"),
        run_of(context={"customer": 2}),
        run_of(trace="cd" * 16),
        run_of(trace="00" * 16),
        run_of(trace="not a trace"),
    ]
    assert len({first, traced, *others}) == 9
    assert desk.search('session:"a, b" user:ann') == [first]
    refused = desk.api("POST", "/calls", {"tool": "refund", "session": "a\nb"}, by="agent")
    assert (refused.status_code, "one line" in refused.text) == (422, True)


def test_the_end_user_is_never_the_rules_user(blank_desk):
    rule = '[[rules]]\nname = "x"\ntools = ["refund"]\nwhen = "user == \'admin\'"\ndeny = "No."'
    desk = blank_desk.declare(rule).start()
    assert submit(desk, user="admin")["status"] == "pending"
    assert submit(desk, by="admin", user="ann")["status"] == "denied"


def test_a_call_may_correct_the_end_user_that_spans_gave_but_not_another_calls(desk):
    run = post(desk, *BEFORE)
    assert submit(desk)["run"] == submit(desk, user="ann")["run"] == run.id
    assert submit(desk, user="bob")["run"] != run.id
    assert desk.get(post(desk, *AFTER).path)["user"] == "ann"


def test_a_stopped_run_takes_no_more_calls_of_its_trace(desk):
    Run(desk, submit(desk)["run"]).post("cancel", by="admin")
    again = desk.api("POST", "/calls", {"tool": "refund"}, by="agent", headers=traceparent(9))
    assert again.status_code == 409


def test_a_review_outlasts_the_joining_and_erasure_keeps_the_spans_away(desk):
    run = post(desk, *BEFORE)
    run.post("review", {"verdict": "bad", "note": "Wrong zebra."})
    desk.index()
    call = submit(desk)
    post(desk, *AFTER)
    assert desk.index().search("zebra verdict:bad") == [run.id]
    assert desk.command("audit", "verify").returncode == 0
    exported = json.loads(desk.export(run=run.id))
    assert [each["tool"] for each in exported["calls"]] == ["lookup", "refund"]
    assert [each["turn"] in exported["reported"] for each in exported["calls"]] == [True, False]

    run.post("cancel", by="admin")
    assert desk.command("erase", run.id).returncode == 0
    assert desk.search("kettle") == desk.search("session:thread-1") == []
    fresh = submit(desk)
    assert fresh["run"] != call["run"]
    body = {"resourceSpans": [{"scopeSpans": [{"spans": BEFORE}]}]}
    headers = {"Content-Type": "application/json"}
    sent = desk.api("POST", "/v1/traces", body, headers=headers, by="agent")
    assert sent.json()["partialSuccess"]["rejectedSpans"] == "3"


def test_a_sessions_runs_read_as_one_conversation(desk):
    said = [("user", "Hello."), ("assistant", "Hi there."), ("user", "Refund it.")]
    history = json.dumps([{"role": role, "content": text} for role, text in said])
    first = post(desk, chat(2, "Hello.", "Hi there.", session__id="s"))
    later = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": history, "session.id": "s"}
    post(desk, span(9, trace="cd" * 16, output="Done.", **later))
    post(desk, chat(2, "Not ours.", "No.", session__id="s"), by="operator")
    submit(desk, within=0, session="s")

    text = OpenCard.at(desk.session("viewer"), f"/runs/{first.id}/session/").text
    conversation = text.partition("3 runs, earliest first.")[2]
    order = ["Hello.", "Hi there.", "Refund it.", "Done.", "refund L3"]
    assert [conversation.count(each) for each in order] == [1] * 5 and "Not ours" not in text
    assert sorted(order, key=conversation.index) == order
    started = {"agent": "support", "input": "Hi", "session": "s", "user": "ann"}
    assert desk.api("POST", "/runs", started).json()["user"] == "ann"


@pytest.mark.parametrize(
    "ending", [{"error": "GraphInterrupt()"}, {"agentdesk__call__status": "unknown"}]
)
def test_nothing_can_be_done_to_a_call_that_only_spans_report(desk, ending):
    submit(desk)
    run = post(desk, tool(7, "ticket", {}, **ending))
    reported, recorded = run.calls[0], len(run.audit)
    answers = [
        desk.api("POST", f"/calls/{reported['id']}/{action}", {"result": 1}, by="agent")
        for action in ("claim", "result", "cancel")
    ]
    for answer in (*answers, desk.settle(reported, "succeeded")):
        assert (answer.status_code, "Only spans report" in answer.text) == (409, True)
    assert (run.calls[0], len(run.audit)) == (reported, recorded)
    receipt = reverse("receipt", args=[run.id, reported["id"]])
    assert desk.session("admin").get(receipt).status_code == 404


def test_the_messages_that_spans_report_keep_nobody_from_stopping_or_erasing_the_run(desk):
    submit(desk)
    run = post(desk, *BEFORE)
    for action in ("cancel", "erase"):
        ((seen,),) = desk.sql("SELECT step_count FROM traces_run")
        answer = desk.session("admin").submit(f"/runs/{run.id}/{action}/", seen=seen)
        assert answer.status_code == 302, action
    assert desk.search("kettle") == []


def test_a_tools_record_counts_only_what_came_to_the_gate(desk):
    def records():
        return [OpenCard.at(desk.session("admin"), p).text for p in ("/tools/", "/tools/refund/")]

    submit(desk)
    before = records()
    post(desk, tool(7, "refund", {"amount": 9}))
    assert records() == before


def test_spans_never_take_the_place_of_what_the_gate_saw_on_the_card(desk, monkeypatch):
    monkeypatch.setattr(background, "MAX_STEPS", 6)
    script = desk.outside.script()
    script.answers["lookup"] = [{"order_id": "kettle", "status": "lost-in-the-post"}]
    sent = {"context": {"script": script.key}}
    submit(desk, "lookup", 3, arguments={"order_id": "kettle"}, **sent)
    call = submit(desk.work(), arguments={"amount": 40, "order": "kettle"}, **sent)
    assert "lost-in-the-post" in card_of(desk, call).text

    claimed = {"order_id": "kettle", "status": "delivered"}
    lookups = [
        tool(n, "lookup", {"order_id": "kettle"}, claimed, at=1e8 + n) for n in range(3, 30, 3)
    ]
    post(desk, *lookups)
    text = card_of(desk, call).text
    assert text.index("lost-in-the-post") < text.index("delivered")


def test_a_gated_call_that_is_passed_off_as_reported_is_found_by_verifying(desk):
    submit(desk)
    post(desk, *AFTER)
    desk.may_be_broken = True
    desk.sql(f"UPDATE traces_call SET number = {REPORTED + 9}")
    assert "only spans report" in (ran := desk.command("audit", "verify")).stdout + ran.stderr
