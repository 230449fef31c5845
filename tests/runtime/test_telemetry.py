"""Live runs reach a collector as GenAI spans, and tools are told under which span they run."""

import subprocess
import sys

import pytest

from agentdesk import environment
from agentdesk.runtime.telemetry import feed, variables
from agentdesk.runtime.telemetry.feed import Feed
from tests.harness.collector import ERROR, OK, UNSET, Collector
from tests.harness.driver import Run
from tests.harness.outside import Http, call
from tests.harness.spans import read, traceparent
from traces import payloads
from traces.actors import SHELL
from traces.lifecycle import runs
from traces.lifecycle.work import locked

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@pytest.fixture
def collector(monkeypatch):
    with Collector() as collector:
        monkeypatch.setenv(ENDPOINT, collector.url)
        yield collector


@pytest.fixture
def send(desk, collector):
    return Feed()


@pytest.fixture
def send_content(desk, collector, monkeypatch):
    monkeypatch.setenv(CONTENT, "true")
    return Feed()


def require_one_tree(spans):
    ids = [span.id for span in spans]
    assert len(set(ids)) == len(ids) and len({span.trace for span in spans}) == 1
    assert [span.parent for span in spans if span.parent not in ids] == [""]


def feed_back(desk, collector):
    for body in collector.bodies:
        headers = {"Content-Type": "application/x-protobuf"}
        assert desk.api("POST", "/v1/traces", body, headers=headers, by="agent").status_code == 200
    return read(desk, collector.spans[0].trace)


def test_a_run_is_one_trace_across_a_long_wait_and_a_restart(desk, collector, send):
    script = desk.outside.script(call("lookup"), call("refund", amount=40), "Refunded.")
    body = {"agent": "support", "input": script.key, "context": {"script": script.key}}
    body |= {"session": "thread-1", "user": "customer-9"}
    run = Run(desk, desk.api("POST", "/runs", body, by="operator").json()["id"], script)
    run.until("waiting")
    send()
    desk.pass_time(minutes=50)
    run.approve().completes()
    Feed()()

    require_one_tree(spans := collector.spans)
    assert [span.name for span in spans] == [
        *("chat loopback", "execute_tool lookup", "chat loopback", "wait_for_people refund"),
        *("execute_tool refund", "chat loopback", "invoke_agent support"),
    ]
    chat, lookup, _, wait, refund, _, root = spans
    assert all(root.start <= span.start <= span.end <= root.end for span in spans)
    assert {(s.attributes["session.id"], s.attributes["user.id"]) for s in spans} == {
        ("thread-1", "customer-9")
    }
    assert chat.attributes.items() >= {
        ("gen_ai.provider.name", "openai"),
        ("gen_ai.response.model", "loopback-1"),
        ("gen_ai.usage.input_tokens", 100),
        ("gen_ai.usage.output_tokens", 10),
    }
    assert wait.end - wait.start > 3000 and refund.end - refund.start < 60
    assert wait.events == [("agentdesk.decision", {"decision": "approve", "by": "approver"})]
    assert (refund.code, root.code, root.resource["service.name"]) == (OK, OK, "agentdesk")
    assert [effect.headers["traceparent"] for effect in script.effects] == [
        f"00-{root.trace}-{span.id}-01" for span in (lookup, refund)
    ]
    assert desk.search(f"trace:{root.trace}") == [run.id]
    assert desk.search(f"trace:{'0' * 12}{root.trace[12:]}") == []


def test_each_call_has_its_true_status_and_no_content_leaves(desk, collector, send):
    calls = [call("lookup", q="private"), call("refund", amount=1, note="private")]
    calls += [call("refund", amount=666), call("refund", amount="private"), call("undeclared")]
    answers = {"lookup": [Http("private", 404)], "undeclared": [Http(status=None)]}
    run = desk.run(calls, "It is private.", answers=answers, input="A private matter.")
    refund, undeclared = run.pending()
    desk.decide(refund, "reject", reason="For private reasons.")
    desk.decide(undeclared)
    desk.eventually(lambda: "unknown" in run.statuses)
    send()
    told = {
        span.attributes["agentdesk.call.status"]: (
            span.code,
            span.attributes.get("error.type"),
            span.attributes["agentdesk.call.attempts"],
        )
        for span in collector.named("execute_tool")
    }
    assert told == {
        "failed": (ERROR, "tool_error", 1),
        "rejected": (ERROR, "rejected", 0),
        "denied": (ERROR, "denied", 0),
        "invalid": (ERROR, "schema_violation", 0),
        "unknown": (UNSET, None, 1),
    }

    desk.settle(run.calls[-1], "succeeded", "I saw it in private.")
    run.completes()
    send()
    require_one_tree(collector.spans)
    (doubted,), (settled,) = map(collector.named, ["execute_tool undeclared", "settle_outcome"])
    assert (settled.parent, settled.code) == (doubted.id, OK)
    assert not any(word in body for body in collector.bodies for word in (b"private", b"You help"))


def test_sent_back_to_a_desk_it_reads_as_the_same_conversation(desk, collector, send_content):
    asks = {"content": "Let me look.", "tool_calls": [call("lookup", n=2**70), call("lookup")]}
    answers = {"lookup": [{"found": "\ud83d\0"}] * 2}
    refund = call("refund", amount=40, method="card")
    run = desk.run(asks, refund, "Refunded.", "Good.", "Fine.", answers=answers)
    run.approve().completes()
    for _ in range(2):
        assert run.post("messages", {"input": "Thanks."}).status_code < 300
        run.until("completed")
    send_content()
    require_one_tree(collector.spans)
    copy = feed_back(desk, collector)

    def conversation(run):
        said = [(s["kind"], s["text"]) for s in run.steps if s["kind"] in ("message", "turn")]
        calls = [
            (c["tool"], c["arguments"], c["status"], payloads.structured(c["result"]))
            for c in run.calls
        ]
        totals = [desk.get(run.path)[key] for key in ("agent", "answer", "input_tokens", "status")]
        return said, calls, totals

    assert copy.id != run.id and conversation(copy) == conversation(run)
    sent = len(collector.bodies)
    send_content()
    assert len(collector.bodies) == sent  # A desk that sends to itself makes no loop.
    assert desk.sql(f"SELECT trace, span_count FROM traces_run WHERE id = '{run.id}'") == [
        (None, 0)
    ]


def test_failures_retries_interruptions_and_forks_each_end_an_invocation(desk, collector, send):
    away, refused = Http({"error": {"message": "Away."}}, 503), Http({"error": {}}, 400)
    run = desk.run(away, refused, "", call("refund", amount=1), call("refund", amount=2))
    run.until("failed")
    assert run.post("retry").status_code < 300
    run.until("waiting")
    assert run.post("messages", {"input": "No.", "interrupt": True}).status_code < 300
    run.until("waiting")
    run.post("cancel")
    send()
    require_one_tree(collector.spans)
    failed, interrupted, cancelled = agents = collector.named("invoke_agent")
    assert [(span.attributes["agentdesk.run.status"], span.code) for span in agents] == [
        *(("failed", ERROR), ("interrupted", UNSET), ("cancelled", UNSET))
    ]
    assert failed.events == [("agentdesk.retry", {"error.type": "model_error"})]
    assert [(span.parent, span.code) for span in collector.named("chat")] == [
        *((interrupted.id, ERROR), (interrupted.id, OK), (cancelled.id, OK))
    ]
    assert [span.parent for span in collector.named("wait")] == [interrupted.id, cancelled.id]

    collector.bodies.clear()
    run.replay("dry", "Dry.").until()
    fork = run.replay("live", "Again.", "And again.")
    fork.until("completed")
    send()
    require_one_tree(collector.spans)
    assert {span.attributes["agentdesk.run.id"] for span in collector.spans} == {fork.id}


def test_retries_and_fallbacks_repeat_no_span(blank_desk, collector):
    desk = blank_desk.edit_settings(
        "[tools.retried_read]", '[tools.retried_read]\nfallback = ["lookup"]'
    )
    desk.start()
    send = Feed()
    desk.run(call("retried_read"), answers={"retried_read": [Http(status=500)] * 2}).until()
    send()
    require_one_tree(collector.spans)
    first, fallback = collector.named("execute_tool")
    assert (first.code, first.attributes["agentdesk.call.attempts"], fallback.code) == (
        ERROR,
        2,
        OK,
    )
    assert fallback.attributes["agentdesk.call.follows"] == first.attributes["agentdesk.call.id"]


def test_what_was_rolled_back_or_erased_or_came_before_is_not_sent(desk, collector):
    desk.run("Before.").until("completed")
    send = Feed()
    (erased := desk.run("Gone.")).until("completed")
    assert desk.command("erase", erased.id).returncode == 0
    (run := desk.run(call("refund", amount=1))).until("waiting")
    with pytest.raises(ZeroDivisionError), locked(run.id) as work:
        runs.cancel(work, actor=SHELL)
        work.finish()
        raise ZeroDivisionError
    send()
    assert [(s.name, s.attributes["agentdesk.run.id"]) for s in collector.spans] == [
        ("chat loopback", run.id)
    ]


@pytest.mark.parametrize(
    ("status", "hours", "arrives"),
    [(500, 1, True), (401, 1, True), (400, 1, False), (500, 25, False)],
)
def test_spans_wait_for_a_collector_that_fails(desk, collector, send, status, hours, arrives):
    collector.status = status
    (first := desk.run("One.")).until("completed")
    send()
    send()
    assert len(collector.requests) == 1
    collector.status = 200
    (second := desk.pass_time(hours=hours).run("Two.")).until("completed")
    send()
    told = [span.attributes["agentdesk.run.id"] for span in collector.named("invoke_agent")]
    assert told == [first.id] * arrives + [second.id]


@pytest.mark.parametrize("limit", ["_RECORDS_AT_ONCE", "_CHARACTERS_AT_ONCE"])
def test_a_backlog_goes_in_bounded_batches(desk, collector, send, monkeypatch, limit):
    monkeypatch.setattr(feed, limit, 1)
    desk.run(call("lookup"), call("lookup")).until("completed")
    send()
    require_one_tree(collector.spans)
    assert (len(collector.bodies), len(collector.spans)) == (5, 6)


def test_a_sampler_keeps_or_drops_whole_traces(desk, collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    send = Feed()
    for _ in range(24):
        desk.run("Done.")
    desk.work()
    send()
    chats, roots = ({span.trace for span in collector.named(n)} for n in ("chat", "invoke_agent"))
    assert chats == roots and 0 < len(roots) < 24


def test_checks_and_previews_are_in_the_trace_and_an_approval_still_holds(desk, collector, send):
    seen = []

    def preview(path, headers, text):
        seen.append(headers["traceparent"])
        return Http({"rows": 3})

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(desk.outside.handlers, "/reads/purge_preview", preview)
        desk.run(call("purge")).approve().completes()
    send()
    (root,), (purge,) = map(collector.named, ["invoke_agent", "execute_tool"])
    assert seen == [f"00-{root.trace}-{span.id}-01" for span in (root, purge)]


def test_the_tool_of_an_external_call_gets_its_callers_trace(desk, collector, send):
    script = desk.outside.script()
    body = {"tool": "lookup", "arguments": {}, "context": {"script": script.key}}
    assert desk.api("POST", "/calls", body, by="agent", headers=traceparent(5)).status_code == 201
    (effect,) = desk.eventually(lambda: script.effects)
    send()
    assert effect.headers["traceparent"] == traceparent(5)["traceparent"]
    assert collector.requests == []


@pytest.mark.parametrize(
    ("given", "sends", "warning"),
    [
        ({}, True, ""),
        ({ENDPOINT: ""}, False, ""),
        ({ENDPOINT: "", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1/in"}, True, ""),
        ({"OTEL_SDK_DISABLED": "TRUE"}, False, ""),
        ({"OTEL_TRACES_EXPORTER": "none"}, False, ""),
        ({"OTEL_TRACES_EXPORTER": "console, otlp"}, True, ""),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, False, "does not list otlp"),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, False, "is grpc, but the desk sends only http/"),
        ({ENDPOINT: "127.0.0.1:4318"}, False, "must begin with http://"),
    ],
)
def test_the_variables_say_whether_to_send(monkeypatch, caplog, given, sends, warning):
    for name, value in ({ENDPOINT: "http://127.0.0.1"} | given).items():
        monkeypatch.setenv(name, value)
    assert variables.wants_spans() == sends
    assert warning in caplog.text and bool(caplog.text) == bool(warning)


def test_the_collectors_headers_count_as_a_secret(monkeypatch):
    monkeypatch.setenv(name := "OTEL_EXPORTER_OTLP_HEADERS", "x-key=open-sesame")
    unrelated = [f"not {name}"]  # The pattern is kept for each set of names, so this is a new set.
    assert environment.redact("It has x-key=open-sesame.", unrelated) == "It has [secret]."


def test_a_desk_that_does_not_send_never_loads_the_sdk(desk):
    program = (
        "import sys, agentdesk.asgi, agentdesk.urls, agentdesk.cli.server;"
        "print([name for name in sys.modules if name.startswith('opentelemetry.sdk')])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
