"""Tokens are counted whole, and a cost is either true or unknown."""

import pytest

from agentdesk.config import Model
from agentdesk.providers import prices
from tests.harness.outside import Http, call, completion
from traces.formats.usage import usage_of
from traces.messages import Usage

PRICED = """
[models.priced]
provider = "openai-chat"
model = "m"
base_url = "$outside/v1"
input_price = 1000
cached_input_price = 100
output_price = 2000
[agents.priced]
model = "priced"
tools = ["lookup"]
max_tokens = 10_000
[agents.daily]
model = "priced"
tools = ["lookup"]
max_cost_per_day = 0.2
"""
ASKED = {"prompt_tokens": 700, "completion_tokens": 20}
APART = ASKED | {"completion_tokens_details": {"reasoning_tokens": 30_000}}


@pytest.fixture
def desk(blank_desk):
    return blank_desk.declare(PRICED).start()


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        (APART | {"total_tokens": 30_720}, Usage(700, 30_020, reasoning_tokens=30_000)),
        (APART, Usage(700, 30_020, reasoning_tokens=30_000)),
        (ASKED | {"total_tokens": 30_720}, Usage(700, 30_020)),
        (ASKED | {"reasoning_tokens": 5, "total_tokens": 720}, Usage(700, 20, reasoning_tokens=5)),
        (ASKED | {"reasoning_tokens": 5, "total_tokens": 725}, Usage(700, 25, reasoning_tokens=5)),
        (ASKED | {"prompt_tokens_details": {"cached_tokens": 600}}, Usage(700, 20, 600)),
        (ASKED | {"prompt_cache_hit_tokens": 600}, Usage(700, 20, 600)),
        (ASKED | {"cached_tokens": 900, "total_tokens": 1620}, Usage(1600, 20, 900)),
        (
            {"input_tokens": 9, "output_tokens": 4, "input_tokens_details": {"cached_tokens": 6}},
            Usage(9, 4, 6),
        ),
        (
            {"input_tokens": 1, "cache_read_input_tokens": 2, "cache_creation_input_tokens": 4},
            Usage(7, None, 2, 4),
        ),
        (
            {"promptTokenCount": 9, "cachedContentTokenCount": 6, "thoughtsTokenCount": 3},
            Usage(9, 3, 6, 0, 3),
        ),
        (None, Usage()),
    ],
)
def test_tokens_are_counted_whole_wherever_a_server_reports_them(reported, expected):
    assert usage_of(reported) == expected


def test_reasoning_that_is_reported_apart_counts_towards_max_tokens(desk):
    run = desk.run(Http(completion(call("lookup")) | {"usage": APART}), agent="priced")
    ended = run.until("failed")
    assert (ended["stop_reason"], ended["output_tokens"]) == ("max_tokens", 30_020)
    assert run.script.effects == []


def test_cached_input_has_its_own_price(desk):
    usage = ASKED | {"prompt_tokens_details": {"cached_tokens": 600}}
    run = desk.run(Http(completion("Done.") | {"usage": usage}), agent="priced")
    assert run.until("completed")["cost"] == pytest.approx(0.1 + 0.06 + 0.04)
    assert "(600 cached)" in desk.page(f"{run.path}/")


def cost(name, usage, provider="openai-chat", **more):
    return prices.cost(Model(provider=provider, model=name, **more), usage)


def test_prices_come_from_the_list_unless_the_settings_have_their_own():
    used = Usage(100_000, 10_000, cached_tokens=50_000)
    assert cost("gpt-4o", used) == pytest.approx(0.125 + 0.0625 + 0.1)
    assert cost("gpt-4o", used, base_url="http://gateway.test/v1") == cost("gpt-4o", used)
    assert cost("gpt-4o", used, input_price=1, output_price=0) == pytest.approx(0.1)
    stored = Usage(100_000, 0, cache_write_tokens=100_000)
    own = cost("claude-sonnet-4-5", stored, "anthropic", input_price=3, output_price=15)
    assert cost("claude-sonnet-4-5", stored, "anthropic") == pytest.approx(own) == 0.375


@pytest.mark.parametrize("name", ["mystery", "gpt-oss-20b", "gemma-3", "llama-3.1-8b-instant"])
def test_a_model_on_ones_own_server_has_no_listed_price(name):
    assert cost(name, Usage(1000, 10), base_url="http://127.0.0.1:1/v1") is None


def test_a_cost_that_is_partly_unknown_is_unknown(desk):
    silent = Http(completion("First.") | {"usage": None})
    run = desk.run(silent, "Second.", agent="priced")
    run.until("completed")
    run.post("messages", {"input": "More."})
    for each in (run, desk.run("Unpriced.")):
        assert each.until("completed")["cost"] is None
        assert "<dt>Cost</dt><dd>unknown</dd>" in desk.page(f"{each.path}/")


@pytest.mark.parametrize("way_on", ["next day", "higher limit"])
def test_past_its_daily_cost_an_agents_turns_wait(desk, way_on):
    first = desk.run(call("lookup"), call("lookup"), "Done.", agent="daily")  # Each costs 0.12.
    desk.work()
    second, other = desk.run("Done.", agent="daily"), desk.run("Done.", agent="priced")
    desk.work().apply("max_tokens = 10_000", "max_tokens = 20_000")
    desk.work()
    assert [len(run.script.requests) for run in (first, second, other)] == [2, 0, 1]
    paused = desk.get(second.path)
    assert (paused["paused_for"], paused["resumes_at"][11:19]) == ("daily_cost", "00:00:00")
    assert [step["kind"] for step in second.steps] == ["message", "notice"]
    assert "cost limit for today" in desk.page(f"{first.path}/")

    if way_on == "next day":
        desk.pass_time(days=1)
    else:
        desk.apply("max_cost_per_day = 0.2", "max_cost_per_day = 5")
    desk.work()
    assert [desk.get(run.path)["status"] for run in (first, second)] == ["completed"] * 2


def test_a_daily_limit_needs_prices(blank_desk):
    checked = blank_desk.edit_settings("max_steps = 8", "max_cost_per_day = 5").command("check")
    assert "max_cost_per_day: needs the prices of [models.main]" in checked.stderr


def test_the_default_time_out_fits_the_longest_reply():
    def patience_s(provider, **more):
        return Model(provider=provider, **more).patience_s

    assert patience_s("anthropic") >= 450
    assert patience_s("anthropic", options={"max_tokens": 64_000}) >= 1800
    assert patience_s("gemini", options={"generationConfig": {"maxOutputTokens": 64_000}}) >= 1800
    assert patience_s("anthropic", timeout_s=5) == 5
