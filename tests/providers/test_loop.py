"""One agent on every provider, streamed and not, against servers as strict as the real ones."""

import json

import pytest

from tests.harness.outside import call
from tests.harness.providers import AGENTS, PROVIDERS, TABLES


@pytest.fixture
def desk(blank_desk):
    return blank_desk.declare(TABLES).start()


@pytest.mark.parametrize("agent", AGENTS)
def test_calls_that_end_in_every_way_each_get_one_result(desk, agent):
    refunds = [call("refund", amount=n, id="") for n in (2**53 / 2**52, 3)]
    turn = [call("lookup", id="same"), call("explode", id="same"), call("no.such tool"), *refunds]
    run = desk.run(
        [*turn, call("refund", amount=4, order="hurry")],
        call("math_add", a=[2**64 + 1], id="same"),
        "Done.",
        agent=agent,
    )
    desk.eventually(
        lambda: run.statuses[:2] + run.statuses[5:] == ["succeeded", "failed", "expired"]
    )
    desk.decide(run.pending()[0], "reject")
    run.post("messages", {"input": "Never mind.", "interrupt": True})

    made = run.until("completed")
    assert run.statuses == [
        "succeeded",
        "failed",
        "invalid",
        "rejected",
        "cancelled",
        "expired",
        "succeeded",
    ]
    assert (run.calls[-1]["tool"], run.script.ran("add")) == ("math.add", [{"a": [2**64 + 1]}])
    assert (made["answer"], made["input_tokens"], made["output_tokens"]) == ("Done.", 300, 30)
    assert made["cost"] == pytest.approx(0.0009)
    assert "0.0009" in desk.page(f"{run.path}/")


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_forced_tool_holds_for_one_turn_and_the_answer_must_fit(desk, provider):
    replies = [call("math_add", a=[], b=1), "Three.", '{"sum": 3}']
    run = desk.run(*replies, agent=f"{provider}-forced")
    assert run.until("completed")["answer"] == '{"sum": 3}'
    assert run.statuses == ["invalid"]  # by the schema as it was declared
    first, second, third = run.script.requests
    assert "math_add" in json.dumps(first.get("tool_choice") or first["toolConfig"])
    assert not {"tool_choice", "toolConfig"} & set(second)
    assert "sum" in json.dumps(second)
    assert "it is not JSON" in json.dumps(third)


def test_anthropic_is_asked_to_cache_the_prompt(desk):
    run = desk.run("Done.", agent="anthropic")
    run.until("completed")
    assert run.script.requests[0]["cache_control"] == {"type": "ephemeral"}


def test_an_answer_that_never_fits_fails_the_run(desk):
    run = desk.run(*['{"sum": "x"}'] * 5, agent="openai-chat-forced")
    assert (run.until("failed")["stop_reason"], len(run.script.requests)) == ("bad_answer", 3)
