"""One agent on every provider, streamed and not, against servers as strict as the real ones."""

import json
import threading

import pytest

from tests.harness.basics import eventually
from tests.harness.dialects import STREAM, Chat, as_stream
from tests.harness.driver import STANDARD_HOME
from tests.harness.outside import Http, call, completion

PROVIDERS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
AGENTS = [f"{provider}{way}" for provider in PROVIDERS for way in ("", "-streamed")]
ODD_TOOL = """
[tools."math.add"]
risk = "L1"
url = "$outside/tools/add"
parameters."$schema" = "http://json-schema.org/draft-07/schema#"
parameters.oneOf = [{ required = ["a"], properties.a.type = "array" }, { required = ["b"] }]
"""


def tables(name):
    provider = name.removesuffix("-streamed")
    return f"""
[models.{name}]
provider = "{provider}"
model = "m"
base_url = "$outside{"/v1" if "openai" in name else ""}"
stream = {str(name != provider).lower()}
input_price = 2
output_price = 10
[agents.{name}]
model = "{name}"
system = "Be brief."
tools = ["*"]
[agents.{name}-forced]
model = "{name}"
tools = ["math.add"]
tool_choice = "math.add"
answer_schema = {{ type = "object", required = ["sum"], properties.sum.type = "integer" }}
"""


@pytest.fixture(scope="module")
def desk(open_desk):
    standard = (STANDARD_HOME / "agentdesk.toml").read_text()
    with open_desk("sqlite", standard + ODD_TOOL + "".join(map(tables, AGENTS))) as desk:
        yield desk.start()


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
    eventually(lambda: run.statuses[:2] + run.statuses[5:] == ["succeeded", "failed", "expired"])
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


def test_signed_reasoning_outlasts_a_pause_and_a_restart(desk):
    runs = [desk.run(call("refund", amount=1), agent=agent) for agent in AGENTS]
    for run in runs:
        run.pending()
    desk.kill()
    desk.start()
    for run in runs:
        run.approve().until("completed")


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_forced_tool_holds_for_one_turn_and_the_answer_must_fit(desk, provider):
    replies = [call("math_add", a=[], b=1), "Three.", '{"sum": 3}']
    run = desk.run(*replies, agent=f"{provider}-forced")
    assert run.until("completed")["answer"] == '{"sum": 3}'
    assert run.statuses == ["invalid"]  # by the schema as it was declared
    first, second, third = run.script.requests
    assert "math_add" in json.dumps(first.get("tool_choice") or first["toolConfig"])
    assert not {"tool_choice", "toolConfig"} & set(second)
    assert '"sum"' in json.dumps(second)
    assert "it is not JSON" in json.dumps(third)


def test_an_answer_that_never_fits_fails_the_run(desk):
    run = desk.run(*['{"sum": "x"}'] * 5, agent="openai-chat-forced")
    assert (run.until("failed")["stop_reason"], len(run.script.requests)) == ("bad_answer", 3)


def test_text_appears_on_the_page_as_it_is_streamed(desk):
    events, go_on = Chat.events(completion("<b>First half, later part.")), threading.Event()
    reply = Http((as_stream(events[:1]), go_on, as_stream(events[1:])), headers=STREAM)
    run = desk.run(reply, agent="openai-chat-streamed")
    eventually(lambda: "&lt;b&gt;First half" in desk.page(f"{run.path}/steps/?after=1"))
    go_on.set()
    assert run.until("completed")["answer"] == "<b>First half, later part."
    assert "is writing" not in desk.page(f"{run.path}/")
