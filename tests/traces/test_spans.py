"""Spans are kept as they came, and a run's steps and its tree are read from them."""

import json
import random
import re
from pathlib import Path

import pytest
from opentelemetry.proto.trace.v1 import trace_pb2

from tests.harness.cards import OpenCard
from tests.harness.outside import completion
from tests.harness.spans import TRACE, chat, post, read, says, span, tool
from traces.importing import rewriting, span_steps
from traces.importing.readers import protobuf
from traces.models import Run, TraceSpan

CASES = Path(__file__).with_name("cases")


def job(calls):
    spans = [span(1, lasting=999, gen_ai__operation__name="invoke_agent")]
    for number in range(2, 2 * calls + 2, 2):
        made = ("look", {"n": number})
        spans += [chat(number, "Go.", made), tool(number + 1, *made, f"found {number}")]
    return [*spans, chat(2 * calls + 2, "Go.", "All done.")]


def told(run):
    """The steps, less what differs from one run to another."""
    salted = re.compile(f"^{run.id}|(?<=-said)[0-9a-f]{{8}}")
    return [step | {"id": salted.sub("", step["id"]), "call": None} for step in run.steps]


def text_of(desk, run, query=""):
    return OpenCard.at(desk.session("viewer"), f"/runs/{run.id}/{query}").text


@pytest.mark.parametrize("seed", range(6))
def test_any_order_and_any_batches_come_to_the_same_run(desk, monkeypatch, seed):
    monkeypatch.setattr(rewriting, "PIECE", 3)
    dice, spans = random.Random(seed), job(5)
    spans += [tool(40, "helper", {}, at=2.7, lasting=6), chat(41, "Sub.", "Sub done.", 40, at=5.7)]
    expected = post(desk, *spans, by="operator")
    shuffled = dice.sample(spans * 2, 2 * len(spans))
    while shuffled:
        run = post(desk, *(shuffled.pop() for _ in range(min(len(shuffled), dice.randint(1, 4)))))
        if dice.random() < 0.3:
            run.post("review", {"verdict": "good", "note": "Sound."})
        if dice.random() < 0.5:
            desk.index()
    assert [step for step in told(run) if step["kind"] != "review"] == told(expected)
    assert [(c["tool"], c["result"]) for c in run.calls] == [
        (c["tool"], c["result"]) for c in expected.calls
    ]
    reviews = sum(record["action"] == "run.reviewed" for record in run.audit)
    assert sum(step["kind"] == "review" for step in run.steps) == reviews
    assert len(desk.list(f"{run.path}/spans")) == len(spans)
    assert desk.index().search("sound") == [run.id] * bool(reviews)
    assert desk.command("audit", "verify").returncode == 0


def test_a_reading_that_is_cut_off_leaves_a_sound_run_and_is_taken_up_again(desk, monkeypatch):
    monkeypatch.setattr(rewriting, "PIECE", 4)
    first, *rest = job(6)
    run = post(desk, first, *rest[2:])
    run.post("review", {"verdict": "good"})
    body = {"resourceSpans": [{"scopeSpans": [{"spans": rest[:2]}]}]}
    desk.api("POST", "/v1/traces", body, headers={"Content-Type": "application/json"}, by="agent")
    real, allowed = rewriting.Rewrite.describe, iter(range(4))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(
            rewriting.Rewrite, "describe", lambda *given: [next(allowed), real(*given)][1]
        )
        span_steps.keep_up()

    assert "still being read" in text_of(desk, run) and run.steps[-1]["kind"] == "review"
    assert desk.command("audit", "verify").returncode == 0
    desk.pass_time(minutes=3)
    span_steps.keep_up()
    assert not Run.objects.get(pk=run.id).is_unread and len(run.calls) == 6


def test_links_to_steps_and_calls_last_when_earlier_spans_come_late(desk):
    spans = job(3)
    run = post(desk, *spans[5:])
    (hit,) = desk.index().list("/runs", q='"found 6"')
    call, step = run.calls[0]["id"], hit["matches"][0]["step"]
    page = desk.page(f"/runs/{run.id}/")
    said, _, result, _ = re.findall(r'class="step-meta" href="([^"#]+)', page)

    post(desk, *spans[:5])
    assert desk.get(f"/calls/{call}")["result"] == '"found 6"'
    assert next(each for each in run.steps if each["id"] == step)["result"] == '"found 6"'
    for link, words in ((said, "Go."), (result, "found 6")):
        landed = desk.session("viewer").get(link, follow_redirects=True)
        place = landed.url.params["at"]
        assert words in landed.text.partition(f'id="step-{place}"')[2].partition("</li>")[0]


def test_a_changed_span_is_found_by_verifying(desk):
    post(desk, *job(1))
    desk.may_be_broken = True
    desk.sql("DELETE FROM traces_tracespan WHERE number = 2")
    assert "a span of run_" in (ran := desk.command("audit", "verify")).stdout + ran.stderr


def test_a_span_that_was_slipped_in_is_found_by_verifying(desk):
    post(desk, *job(1))
    desk.may_be_broken = True
    forged = TraceSpan.objects.get(number=4)
    forged.pk, forged.number, forged.span_id = None, 5, "f" * 16
    forged.save()
    assert "a span that no record" in (ran := desk.command("audit", "verify")).stdout + ran.stderr


def test_a_span_with_an_odd_link_or_event_can_be_shown(desk):
    timeless = {"name": "odd", "attributes": [{"key": "event.time", "value": 1e308}]}
    run = post(desk, span(1) | {"links": [{"traceId": "\x00\ud800"}], "events": [timeless]})
    assert "1 event odd" in (text := text_of(desk, run)) and "It links to the trace" in text


def test_the_tree_has_sub_agents_retrieval_errors_and_events_and_all_of_it_is_searched(desk):
    documents = {
        "openinference.span.kind": "RETRIEVER",
        "input.value": "return policy",
        "retrieval.documents.0.document.id": "doc-7",
        "retrieval.documents.0.document.content": "Kettles may be <b>returned</b>.",
    }
    broken = span(5, 3, error="Index offline.", db__cluster="heron-2")
    broken["events"] = [{"name": "retrying-soon", "timeUnixNano": broken["endTimeUnixNano"]}]
    agent = span(3, 1, name="librarian", gen_ai__operation__name="invoke_agent")
    run = post(desk, span(1), chat(2, "Hi.", "Hello."), agent, span(4, 3, **documents), broken)

    page = desk.page(f"/runs/{run.id}/")
    assert re.findall(r"depth-(\d)", page) == ["0", "1", "1", "2", "2"]
    assert "1 document id doc-7 Kettles may be <b>returned</b>." in text_of(
        desk, run, f"?span={4:016x}"
    )
    assert "Next of 1 error" in text_of(desk, run)
    assert "Index offline. 1 event retrying-soon after 500 ms" in text_of(
        desk, run, f"?span={5:016x}"
    )
    assert "3 spans" in text_of(desk, run, f"?under={3:016x}")
    for _ in ("before indexing", "after it"):
        for words, number in (("kettles", 4), ("heron-2", 5), ("retrying-soon", 5)):
            (hit,) = desk.list("/runs", q=words)
            assert [(m["step"], m["span"]) for m in hit["matches"]] == [(None, f"{number:016x}")]
        assert desk.search("hello -heron") == desk.search("otter") == []
        desk.index()
    listed = desk.list(f"{run.path}/spans")
    assert [(each["id"][-1], each["parent"]) for each in listed[:2]] == [
        ("1", None),
        ("2", f"{1:016x}"),
    ]
    assert listed[-1]["attributes"] == {"db.cluster": "heron-2"}


def test_a_long_tree_is_drawn_a_part_at_a_time_and_a_cycle_loses_no_span(desk):
    chain = [span(number, number - 1, note=f"word{number}x") for number in range(1, 1301)]
    run = post(desk, *chain, span(2001, 2002), span(2002, 2001))
    assert "1,302 spans" in (text := text_of(desk, run)) and "1,202 later" in text
    assert "889 earlier" in text_of(desk, run, f"?span={900:016x}")
    assert "span 2002" in text_of(desk, run, "?row=99999&span=nothing&under=%00")
    assert desk.index().search("word1299x word3x") == [run.id]
    assert desk.command("erase", run.id).returncode == 0
    assert desk.sql("SELECT count(*) FROM traces_passage") == [(0,)]


def test_spans_with_other_attribute_names_are_read(desk):
    assert desk.command("import", CASES / "unconventional_spans.json").returncode == 0
    (made,) = desk.list("/runs")
    assert (made["answer"], made["input_tokens"], made["output_tokens"]) == (
        "Four are left.",
        500,
        25,
    )
    (call,) = desk.list(f"/runs/{made['id']}/calls")
    assert (call["tool"], call["arguments"]) == ("get_stock", {"sku": "B17"})
    assert json.loads(call["result"]) == {"left": 4}
    assert desk.list(f"/runs/{made['id']}/steps")[0]["text"] == "How many B17 are left?"
    assert {each["parent"] for each in desk.list(f"/runs/{made['id']}/spans")} == {
        None,
        f"{9000:016x}",
    }


@pytest.mark.parametrize(
    "attributes",
    [
        {"langfuse.observation.type": "generation", "langfuse.observation.input": "Why?"}
        | {"langfuse.observation.output": "Because."},
        {"mlflow.spanType": '"CHAT_MODEL"'}
        | {"mlflow.spanInputs": '{"messages": [{"role": "user", "content": "Why?"}]}'}
        | {"mlflow.spanOutputs": json.dumps(completion("Because."))},
        {"input.value": "Why?", "output.value": "Because."},
    ],
)
def test_an_input_and_an_output_are_read_under_other_names(desk, attributes):
    run = post(desk, span(1, **attributes))
    assert (run.steps[0]["text"], desk.get(run.path)["answer"]) == ("Why?", "Because.")


def test_a_trace_that_begins_with_earlier_turns_has_its_model(desk):
    said = [("user", "Hello."), ("assistant", "Hi."), ("user", "Go.")]
    asked = json.dumps([{"role": role, "content": text} for role, text in said])
    answer = says("assistant", type="text", content="Done.")
    messages = {"gen_ai__input__messages": asked, "gen_ai__output__messages": answer}
    run = post(desk, span(1, gen_ai__request__model="small", **messages))
    assert [each["id"] for each in desk.list("/runs", q="model:small")] == [run.id]


def test_a_parent_id_of_zeros_in_protobuf_names_no_parent():
    ids = {"trace_id": b"t" * 16, "span_id": b"s" * 8, "parent_span_id": bytes(8)}
    batch = {"scope_spans": [{"spans": [ids | {"start_time_unix_nano": 10**18}]}]}
    (root,) = protobuf.spans_in(trace_pb2.TracesData(resource_spans=[batch]).SerializeToString())
    assert root.parent == ""


def test_a_model_span_without_content_is_not_taken_for_an_answer(desk):
    run = post(desk, span(1, gen_ai__operation__name="chat", mystery="Words."))
    made = desk.get(run.path)
    assert (made["answer"], made["stop_reason"]) == (None, "end_of_recording")
    assert "No reply could be read" in run.steps[-1]["text"]


def test_a_pause_for_a_person_is_no_failure(desk):
    desk.command("import", CASES / "paused_spans.json")
    paused = post(desk, span(1, error="GraphInterrupt(())"), tool(2, "pay", {}, error="Timeout"))
    imported, failing = sorted(desk.list("/runs"), key=lambda run: run["id"] == paused.id)
    assert (imported["status"], failing["status"], paused.statuses) == (
        *["completed"] * 2,
        ["failed"],
    )
    assert [c["status"] for c in desk.list(f"/runs/{imported['id']}/calls")] == ["pending"]
    page = desk.page(f"/runs/{imported['id']}/")
    assert "refund paused for a person" in page and "Next of" not in page
    assert desk.list("/approvals") == []


def test_a_call_that_another_desk_refused_or_lost_neither_failed_nor_succeeded(desk):
    refused = tool(2, "pay", {}, error="No.", agentdesk__call__status="rejected")
    run = post(desk, refused, tool(3, "pay", {}, agentdesk__call__status="unknown"))
    assert run.statuses == ["rejected", "unknown"] and desk.list("/approvals") == []


def test_a_call_has_the_arguments_that_its_tool_was_given(desk):
    run = post(desk, chat(2, "Pay.", ("pay", {"n": 40, "to": "a"})), tool(3, "pay", {"n": 1}))
    assert run.calls[0]["arguments"] == {"n": 1, "to": "a"}


def test_an_attribute_that_was_cut_short_is_said_to_be_and_its_start_is_kept(desk):
    whole = says("user", type="text", content="Please refund the kettle that leaks.")
    cut = span(2, gen_ai__operation__name="chat", gen_ai__input__messages=whole[:-15], output="Ok.")
    run = post(desk, cut | {"droppedAttributesCount": 3})
    assert run.steps[0]["text"].startswith("Please refund the kettle")
    notice = f"gen_ai.input.messages was cut short at {len(whole) - 15} characters. Its sender drop"
    assert notice in run.steps[-1]["text"] and f"It is not whole. {notice}" in text_of(desk, run)


def test_a_file_of_a_trace_that_a_colleague_sent_is_already_here(desk):
    post(desk, *job(1), by="admin")
    assert "1 already here" in desk.upload(
        [{"resourceSpans": [{"scopeSpans": [{"spans": job(1)}]}]}]
    )
    assert desk.search("") == [read(desk, TRACE, "admin").id]
