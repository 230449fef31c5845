"""A history that outgrows the model's window is sent shorter, and the record stays whole."""

import hashlib
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness import dialects
from tests.harness.outside import Http, call, completion
from traces import window
from traces.formats.exchanges import exchanges
from traces.messages import Conversation, ProposedCall, Sent, ToolResult, Turn, UserMessage

READ = "agentdesk_read_result"
OVERFLOWS = {
    "openai-chat": "request ({0} tokens) exceeds the available context size ({1} tokens)",
    "openai-responses": "Your input exceeds the context window of this model.",
    "anthropic": "prompt is too long: {0} tokens > {1} maximum",
    "gemini": "The input token count ({0}) exceeds the maximum number of tokens allowed ({1}).",
}
ROUTES = {
    "openai-chat": ("/v1/chat/completions", dialects.Chat),
    "openai-responses": ("/v1/responses", dialects.Responses),
    "anthropic": ("/v1/messages", dialects.Anthropic),
    "gemini": ("/v1/models/m:generateContent", dialects.Gemini),
}
SETTINGS = """
[models.small]
provider = "{provider}"
model = "m"
base_url = "$outside/small{ending}"
{more}
[agents.small]
model = "small"
system = "Be thorough."
tools = ["lookup", "refund"]
max_steps = 99
"""


class SmallModel:
    """It counts four characters to a token. As Claude does, it signs thinking for its prefix."""

    def __init__(self, desk, provider, replies, size=4000, more=""):
        path, self.dialect = ROUTES[provider]
        self.provider, self.replies, self.size = provider, list(replies), size
        self.accepted, self.refused = [], 0
        desk.outside.handlers[f"/small{path}"] = self.answer
        ending = "/v1" if "openai" in provider else ""
        desk.declare(SETTINGS.format(provider=provider, ending=ending, more=more)).start()

    def answer(self, path, headers, text):
        body, is_claude = json.loads(text), self.provider == "anthropic"
        if len(text) // 4 > self.size:
            self.refused += 1
            said = OVERFLOWS[self.provider].format(len(text) // 4, self.size)
            return Http({"error": {"code": 400, "message": said}}, 400)
        try:
            self.check_signatures(body) if is_claude else self.dialect.check(body)
        except AssertionError as complaint:
            return Http({"error": {"message": repr(complaint)}}, 400)
        self.accepted.append(body)
        reply = self.dialect.reply(completion(self.replies.pop(0)))
        if is_claude:
            signed = {"signature": self.signature(body, len(body["messages"]))}
            reply["content"][0] = reply["content"][0] | signed
        return Http(reply)

    def check_signatures(self, body):
        for number, message in enumerate(body["messages"]):
            for block in (each for each in message["content"] if each["type"] == "thinking"):
                assert block["signature"] == self.signature(body, number), "the prefix has changed"

    def signature(self, body, number):
        prefix = [body["system"], body["tools"], body["messages"][:number]]
        return hashlib.md5(json.dumps(prefix).encode()).hexdigest()


def page(number, length=6000):
    words = f"Page {number} begins. " + "lorem ipsum " * (length // 24)
    return f"{words}The code is K{number}X. {words}"


def reading(desk, pages):
    return desk.run(agent="small", input="Read it all.", answers={"lookup": list(pages)})


@pytest.mark.parametrize("provider", OVERFLOWS)
def test_six_pages_that_do_not_fit_together_are_read(blank_desk, provider):
    replies = [*(call("lookup", page=n) for n in range(6)), call(READ, result=1, find="code is")]
    model = SmallModel(blank_desk, provider, [*replies, call("lookup"), "Read."])
    run = reading(blank_desk, map(page, range(6)))

    assert run.until("completed")["answer"] == "Read."
    assert [each["result"] for each in run.calls[:6]] == list(map(page, range(6)))
    assert len(run.script.effects) == 7
    assert 1 <= model.refused <= 2
    assert [step.get("retry_in_s") for step in run.steps].count(0) == model.refused
    assert all(f"K{n}X" in json.dumps(model.accepted[n + 1]) for n in range(6))
    assert "K0X" not in json.dumps(model.accepted[6])
    assert "K0X" in json.dumps(model.accepted[7])
    if provider == "anthropic":  # Thinking from after the last change is still sent.
        assert '"thinking"' in json.dumps(model.accepted[8])


def test_with_context_tokens_the_provider_never_has_to_refuse(blank_desk):
    replies = [[call("lookup", page=n) for n in range(6)], call("lookup"), "Read."]
    model = SmallModel(blank_desk, "openai-chat", replies, more="context_tokens = 4000")
    run = reading(blank_desk, [*map(page, range(6)), page(7, 30_000)])
    run.until("completed")
    assert model.refused == 0
    assert all(f"Page {n} begins" in json.dumps(model.accepted[1]) for n in range(6))


def test_folding_keeps_the_users_words_and_the_writes_and_is_on_record(blank_desk):
    replies = [call("refund", amount=17), "Refunded.", *(call("lookup", n=n) for n in range(25))]
    model = SmallModel(blank_desk, "openai-chat", [*replies, "Read."], size=2000)
    run = reading(blank_desk, (page(n, 900) for n in range(25))).approve()
    run.until("completed")
    run.post("messages", {"input": "Now read on."})
    run.until("completed")

    last = model.accepted[-1]["messages"]
    assert last[0] == {"role": "system", "content": "Be thorough."}
    assert re.search(
        r"Read it all.*refund\(.*17.*\): succeeded.*Now read on", last[1]["content"], re.S
    )
    assert "lorem" not in last[1]["content"]
    turns = [step["id"].rpartition("-")[2] for step in run.steps if step["kind"] == "turn"]
    for position, request in zip(turns, model.accepted, strict=True):
        shown = json.loads(blank_desk.page(f"{run.path}/steps/{position}/sent/?download"))
        texts = [
            "\n\n".join(m["content"] or "" for m in each["messages"]) for each in (shown, request)
        ]
        assert (texts[0], len(shown["tools"])) == (texts[1], len(request["tools"]))
    assert "was shortened to fit" in blank_desk.page(f"{run.path}/steps/{turns[-1]}/sent/")


def test_a_message_that_can_never_fit_fails_the_run_at_once_and_says_so(blank_desk):
    model = SmallModel(blank_desk, "openai-chat", ["Read."])
    run = blank_desk.run(agent="small", input="Long. " * 4000)
    assert (run.until("failed")["stop_reason"], model.refused) == ("model_error", 1)
    assert "nothing more can be left out" in run.steps[-1]["error"]["message"]
    model.size = 100_000
    run.post("retry")
    assert run.until("completed")["answer"] == "Read."


def test_any_part_of_a_long_result_is_read_without_running_the_tool_again(blank_desk):
    long = "".join(f"{n:09} " for n in range(10_000))
    asked = [call(READ, result=1, start=60_000, length=19), call(READ, result=9)]
    replies = [call("lookup"), asked, "Read."]
    model = SmallModel(blank_desk, "anthropic", replies * 3, size=10**6)
    run = reading(blank_desk, [long])
    run.until("completed")

    assert [len(each["tools"]) for each in model.accepted] == [2, 3, 3]
    assert "This is result 1" in json.dumps(model.accepted[1])
    assert run.calls[1]["result"].startswith("000006000 000006001\n")
    assert (run.statuses, len(run.script.effects)) == (["succeeded", "succeeded", "invalid"], 1)
    assert "What did not run" not in blank_desk.page(f"{run.path}/")
    for mode in ("recorded", "dry"):
        replay = run.replay(mode)
        assert (replay.until("completed")["answer"], replay.differences) == ("Read.", [])


def test_a_fork_and_an_export_of_a_shortened_run_carry_on(blank_desk):
    replies = [*(call("lookup", page=n) for n in range(4)), "", "Read."]
    model = SmallModel(blank_desk, "anthropic", ["", *replies])
    run = reading(blank_desk, map(page, range(4)))
    run.until("completed")
    fork = run.replay("live", from_step=run.steps[-1]["id"])
    assert fork.until("completed")["answer"] == "Read."
    assert "last reply was empty" in json.dumps(model.accepted[-1])
    assert "truncated" in json.dumps(model.accepted[-1])
    exported = blank_desk.export(run=run.id).replace(run.id, "run_from_elsewhere")
    assert "imported 1 run" in blank_desk.upload(exported)


def test_a_reply_that_a_full_window_keeps_cutting_off_gets_more_room(desk):
    cut = Http(
        completion("So", "length") | {"usage": {"prompt_tokens": 4090, "completion_tokens": 6}}
    )
    run = desk.run(call("lookup"), cut, cut, "Read.", answers={"lookup": [page(1, 16_000)]})
    run.until("completed")
    sizes = [len(json.dumps(each)) for each in run.script.requests]
    assert sizes[3] < 0.85 * sizes[2]


@st.composite
def histories(draw):
    messages = [UserMessage("Question 0")]
    for number in range(1, draw(st.integers(1, 12))):
        lengths = draw(st.lists(st.integers(0, 9000), max_size=3))
        calls = tuple(ProposedCall("t", "{}", f"c{number}-{n}") for n in range(len(lengths)))
        messages.append(Turn("word " * draw(st.integers(1, 400)), calls))
        for slot, length in enumerate(lengths):
            recap = {"recap": f"deed {number}-{slot};", "must_recap": draw(st.booleans())}
            messages.append(ToolResult(slot, "x" * length, **recap))
        messages += [] if calls else [UserMessage(f"Question {number}")]
    return Conversation("Prompt", (), tuple(messages))


@given(histories(), st.integers(1, 9000))
def test_whatever_is_left_out_calls_stay_paired_and_nothing_vital_is_lost(whole, room):
    how = window.fitted(whole, Sent(), room)
    sent = window.as_sent(whole, how)
    assert window.size(whole, how) <= max(room, 900)
    assert window.size(whole, Sent()) > room or sent == whole
    users = [m for m in whole.messages if isinstance(m, UserMessage)]
    assert [m for m in sent.messages if isinstance(m, UserMessage) and not m.by_the_desk] == users
    for each in exchanges(sent):
        assert isinstance(each, UserMessage) or len(each.results) == len(each.turn.calls)
    told = "".join(m.recap if isinstance(m, ToolResult) else m.text for m in sent.messages)
    assert all(m.recap in told for m in whole.messages if getattr(m, "must_recap", False))
