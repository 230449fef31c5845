"""The loop: turns, calls, and each way that they fail."""

import json

import pytest

from tests.harness.driver import SECRETS
from tests.harness.outside import Http, call, completion


def test_chained_calls_lead_to_an_answer(desk):
    answers = {"lookup": [{"city": "Oslo"}, "Rain"]}
    run = desk.run(call("lookup", q=1), call("lookup", q=2), "Take a coat.", answers=answers)

    done = run.until("completed")
    assert (done["answer"], done["stop_reason"]) == ("Take a coat.", "answered")
    assert (done["input_tokens"], done["output_tokens"]) == (300, 30)
    assert run.script.heard == [{"city": "Oslo"}, "Rain"]
    assert [s["kind"] for s in run.steps] == ["message", "turn", "result", "turn", "result", "turn"]
    first = run.script.requests[0]
    assert first["messages"][0] == {"role": "system", "content": "You help the support team."}
    assert "hidden" not in [tool["function"]["name"] for tool in first["tools"]]


def test_an_http_tool_gets_ids_context_and_its_secret_header(desk):
    run = desk.run(call("lookup"), context={"customer": "Zoë\r\nX-Injected: 1"})
    run.until("completed")

    headers, made = run.script.effects[0].headers, run.calls[0]
    assert headers["Idempotency-Key"] == headers["AgentDesk-Call"] == made["id"]
    assert headers["AgentDesk-Run"] == run.id
    assert json.loads(headers["AgentDesk-Context"])["customer"] == "Zoë\r\nX-Injected: 1"
    assert headers["X-Service"] == SECRETS["TOOL_CREDENTIAL"]
    assert "X-Injected" not in headers
    assert run.script.authorization == f"Bearer {SECRETS['MODEL_CREDENTIAL']}"


def test_a_python_tool_gets_typed_arguments_and_a_context_the_model_cannot_set(desk):
    forged = call("echo", context={"customer": "other"})
    run = desk.run([call("echo", day="2026-01-05"), forged], context={"customer": "c-1"})
    run.until("completed")

    echoed, refused = run.calls
    assert echoed["result"]["weekday"] == 1
    assert echoed["result"]["context"]["customer"] == "c-1"
    assert echoed["result"]["key"] == echoed["id"]
    assert refused["error"]["type"] == "schema_violation"


@pytest.mark.parametrize(
    ("proposed", "status", "error", "words"),
    [
        (call("nonesuch"), "invalid", "unknown_tool", "Its tools: lookup"),
        (call("hidden"), "invalid", "unknown_tool", "no tool named 'hidden'"),
        (call("bad\0\ud800name"), "invalid", "unknown_tool", "<U+0000>"),
        (call("refund", '{"amount": 5'), "invalid", "bad_json", "not valid JSON"),
        (call("refund", "[5]"), "invalid", "bad_json", "JSON object"),
        (call("refund", '{"amount": NaN}'), "invalid", "bad_json", "finite"),
        (call("refund", '{"amount": 1e999}'), "invalid", "bad_json", "finite"),
        (call("refund", '{"amount": 9999, "amount": 1}'), "invalid", "bad_json", "twice"),
        (call("refund", "null"), "invalid", "schema_violation", "'amount' is a required"),
        (call("refund", amount=5001), "invalid", "schema_violation", "maximum"),
        (call("refund", amount=5, order="abc\n"), "invalid", "schema_violation", "order"),
        (call("refund", amount=5, method="archive"), "invalid", "schema_violation", "archive"),
        (call("refund", amount=4500), "invalid", "business_rule", "The limit is 4000."),
        (call("refund", amount=666), "denied", "denied", "Not that amount."),
        (call("explode"), "failed", "tool_error", "RuntimeError: The password [secret] was"),
    ],
)
def test_each_failure_is_a_step_that_the_model_hears(desk, proposed, status, error, words):
    run = desk.run(proposed, call("lookup"), "Corrected.")

    assert run.until("completed")["answer"] == "Corrected."
    assert run.statuses == [status, "succeeded"]
    assert run.steps[2]["error"]["type"] == error
    heard = run.script.heard[0]["error"]
    assert (heard["type"], heard["tool"]) == (error, proposed["function"]["name"])
    assert words in heard["message"]
    assert "arguments" in heard
    assert "Traceback" not in heard["message"]
    assert [effect.tool for effect in run.script.effects] == ["lookup"]
    assert desk.list("/approvals", run=run.id) == []
    assert error.replace("_", " ").capitalize() in desk.page(f"{run.path}/")


@pytest.mark.parametrize("arguments", ["", " ", "null"])
def test_empty_arguments_mean_none(desk, arguments):
    run = desk.run(call("lookup", arguments))
    run.until("completed")
    assert run.script.ran() == [{}]


def test_defaults_and_repairs_are_applied_and_shown(desk):
    run = desk.run(call("refund", amount="10"))
    (request,) = run.pending()
    assert request["arguments"] == {"amount": 10, "method": "card"}
    assert "amount: read &quot;10&quot; as 10" in desk.page(f"/approvals/{request['id']}/")


def test_the_context_reaches_a_check(desk):
    run = desk.run(call("refund", amount=50), context={"limit": 20})
    run.until("completed")
    assert run.script.heard[0]["error"]["message"] == "The limit is 20."


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (Http("Too old.", 422), "business_rule"),
        ({"ok": False, "reason": "Too old."}, "business_rule"),
        (False, "business_rule"),
        (Http("", 500), "gate_error"),
        (Http(status=None), "gate_error"),
    ],
)
def test_a_check_that_does_not_say_yes_refuses(desk, answer, error):
    run = desk.run(call("purge"), answers={"purge_check": [answer]})
    run.until("completed")
    assert run.calls[0]["error"]["type"] == error
    assert run.script.ran() == []


@pytest.mark.parametrize(
    "reply",
    [
        Http(completion(call("lookup"), "length")),
        Http(completion(call("lookup"), "content_filter")),
        Http(completion({"refusal": "No.", "tool_calls": [call("lookup")]})),
        Http(completion([call("lookup"), {"id": "x", "function": {}}])),
        Http(completion([call("lookup") for _ in range(129)])),
        Http(completion("")),
        Http({"choices": []}),
        Http("<html>Sign in to the proxy</html>"),
    ],
)
def test_an_unusable_reply_runs_nothing(desk, reply):
    run = desk.run(*[reply] * 3)
    assert run.until("failed")["stop_reason"] == "bad_reply"
    assert run.calls == []
    assert run.script.effects == []


def test_a_passing_provider_error_is_retried_in_sight(desk):
    run = desk.run(Http({"error": {"message": "Slow down"}}, 429, {"Retry-After": "2"}), "Here.")
    assert run.until("completed")["answer"] == "Here."
    assert (run.steps[1]["kind"], run.steps[1]["retry_in_s"]) == ("error", 2)


@pytest.mark.parametrize(("status", "attempts"), [(503, 2), (401, 1), (None, 2)])
def test_a_provider_error_that_lasts_fails_the_run_with_its_reason(desk, status, attempts):
    said = {"error": {"message": f"No luck with {SECRETS['MODEL_CREDENTIAL']}"}}
    run = desk.run(*[Http(said, status)] * 3)

    assert run.until("failed")["stop_reason"] == "model_error"
    assert len(run.script.requests) == attempts
    reason = f"HTTP {status}: No luck with [secret]" if status else "connection"
    assert reason in run.steps[-1]["error"]["message"]


def test_max_steps_counts_turns_for_each_message(desk):
    run = desk.run(*[call("lookup")] * 7, "Done.", *[call("lookup")] * 20)
    run.until("completed")
    run.post("messages", {"input": "More."})
    assert run.until("failed")["stop_reason"] == "max_steps"
    assert len(run.script.requests) == 16


def test_a_follow_up_continues_the_conversation(desk):
    run = desk.run("First.", "Second.")
    run.until("completed")

    answer = run.post("messages", {"input": "And then?"}).json()
    assert (answer["status"], answer["answer"]) == ("queued", None)
    assert run.until("completed")["answer"] == "Second."
    said = [message["content"] for message in run.script.requests[-1]["messages"]]
    assert said[-2:] == ["First.", "And then?"]


def test_every_ending_gives_a_strict_provider_one_result(desk):
    calls = [
        call("lookup"),
        call("explode"),
        call("refund", amount=1),
        call("refund", amount=2, order="hurry"),
        call("refund", amount=3),
    ]
    run = desk.run(calls, "Understood.")
    desk.eventually(lambda: "expired" in run.statuses)
    desk.decide(run.pending()[0], "reject")

    assert run.post("messages", {"input": "Never mind.", "interrupt": True}).status_code == 200
    assert run.until("completed")["answer"] == "Understood."
    assert run.statuses == ["succeeded", "failed", "rejected", "expired", "cancelled"]
    errors = [heard["error"]["type"] for heard in run.script.heard[1:]]
    assert errors == ["tool_error", "rejected", "expired", "cancelled"]
    assert run.script.requests[-1]["messages"][-1]["content"] == "Never mind."
    assert run.script.ran("refund") == []


def test_opaque_fields_go_back_unchanged_after_a_pause(desk):
    signed = call("refund", amount=1) | {"extra_content": {"z": "c2ln==", "a": [2**70]}}
    message = {"content": "Hm.", "tool_calls": [signed], "reasoning_details": [{"async": 1}]}
    run = desk.run(message).approve()
    run.until("completed")

    sent_back = run.script.requests[-1]["messages"][2]
    assert sent_back == {"role": "assistant"} | message
    assert list(sent_back["tool_calls"][0]["extra_content"]) == ["z", "a"]
