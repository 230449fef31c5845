"""Replies as real models give them: wrapped, garbled, empty, in odd pieces, or far too long."""

import gzip
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentdesk.providers import prose, wire, wrappings
from agentdesk.providers.errors import ModelError, Trouble
from tests.harness.dialects import STREAM, Anthropic, as_stream
from tests.harness.outside import Http, call, completion
from tests.harness.providers import PROVIDERS, TABLES
from traces.formats import anthropic, gemini, openai_chat, openai_responses, portable
from traces.messages import Declaration, ProposedCall, Turn

REFUND = '{"name": "refund", "arguments": {"amount": 5}}'
AS_TEXT = [
    f"<tool_call>\n{REFUND}\n</tool_call>",
    REFUND,
    "<tool_call><function=refund><parameter=amount>5</parameter></function></tool_call>",
    f"Sure, refunding now.\n<tool_call>{REFUND}",
    f"```json\n{REFUND}\n```",
    f"I'll refund it:\n```json\n{REFUND}\n```",
    f"Certainly.\n{REFUND}",
    f"[{REFUND}]",
    f"{REFUND}\n{REFUND}",
    f"[TOOL_CALLS][{REFUND}]",
    '[TOOL_CALLS]refund[ARGS]{"amount": 5}',
    '<|python_tag|>{"name": "refund", "parameters": {"amount": 5}}',
    '{"type": "function", "function": {"name": "refund", "arguments": "{}"}}',
    '<function=refund>{"amount": 5}</function>',
    '<function_calls><invoke name="refund"></invoke></function_calls>',
    "<tool_call>refund\n<arg_key>amount</arg_key><arg_value>5</arg_value></tool_call>",
    "[refund(amount=5)]",
    f"I will refund it now. {REFUND}",
    f"Here is the function call:\n```json\n{REFUND}\n```",
    f"{REFUND}\n</tool_call>",
    f"{REFUND}<|im_end|>",
    f"<tools>{REFUND}</tools>",
    f"{REFUND}; {REFUND}",
    REFUND[:-1],
    REFUND.replace('"', "'"),
    'Thought: I must refund.\nAction: refund\nAction Input: {"amount": 5}',
    f"The order was late. <tool_call>{REFUND}</tool_call>",
    "```tool_code\nprint(default_api.refund(amount=5))\n```",
]
ANSWERS = [
    f"I sent {REFUND} and it went through.",
    f"The request was:\n```json\n{REFUND}\n```",
    f"A call looks like this:\n```\n<tool_call>{REFUND}</tool_call>\n```\nThat is all.",
    "Qwen wraps calls in `<tool_call>{...}</tool_call>` tags.",
    '{"name": "Ada", "arguments": ["she was first"]}',
    '{"name": "refund", "done": true}',
    '{"late": true}',
    "The refund (5 euros) is done (see the receipt)",
    "max(1, 2)",
    "refund(B17) was approved (by Ann)",
    f"The log shows <tool_call>{REFUND}</tool_call> at ten.",
    f"It went through. For the record, this was the call.\n```json\n{REFUND}\n```",
    f"**Request sent:**\n{REFUND}",
    f"### Example\n```\n{REFUND}\n```",
    f"Let me show you what I sent:\n```json\n{REFUND}\n```",
    f'{{"last_call": {REFUND}}}',
]
TABLES += """
[agents.strict]
model = "main"
tools = ["lookup", "refund"]
answer_schema = { type = "object", required = ["late"], properties.late.type = "boolean" }
[tools.deals]
risk = "L1"
url = "$outside/tools/deals"
parameters.required = ["$top"]
parameters.properties."filter[status]".type = "string"
parameters.properties."$top".type = "integer"
"""


@pytest.fixture
def desk(blank_desk):
    return blank_desk.declare(TABLES).start()


def kinds(run):
    return [step["kind"] for step in run.steps]


@pytest.mark.parametrize("text", AS_TEXT + ANSWERS)
def test_a_call_written_as_text_is_told_from_a_quoted_one(text):
    assert prose.has_call(Turn(text), {"refund"}) == (text in AS_TEXT)


def test_a_call_written_as_text_is_never_run_and_is_asked_for_again(desk):
    run = desk.run(AS_TEXT[0], AS_TEXT[1], call("lookup"), AS_TEXT[2], ANSWERS[0])
    assert run.until("completed")["answer"] == ANSWERS[0]
    assert kinds(run) == ["message", "error", "error", "turn", "result", "error", "turn"]
    assert [effect.tool for effect in run.script.effects] == ["lookup"]
    assert run.steps[1]["received"] == AS_TEXT[0]
    assert [message["role"] for message in run.script.requests[2]["messages"]] == ["system", "user"]
    assert "real tool call" in run.script.requests[1]["messages"][-1]["content"]
    assert run.until()["input_tokens"] == sum(step.get("input_tokens", 0) for step in run.steps)
    assert "gave no usable answer" in desk.page(f"{run.path}/")


COMMENTARY = {"type": "message", "phase": "commentary", "content": [{"text": "Looking."}]}
NO_ANSWERS = [
    ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}),
    ("gemini", {"candidates": [{"finishReason": "UNEXPECTED_TOOL_CALL"}]}),
    ("gemini", {"candidates": [{"content": {"parts": []}, "finishReason": "STOP"}]}),
    ("openai-chat", completion("Half a", "error")),
    ("openai-chat", {"error": {"message": "Upstream went wrong", "code": 502}}),
    ("openai-chat", completion(call("lookup", '{"a": "hal'), "length")),
    ("openai-chat", completion({"content": None}, "tool_calls")),
    ("openai-chat", Http({"error": {"code": "tool_use_failed"}}, 400)),
    ("openai-chat", Http({"error": {"message": "Failed to parse tool call arguments"}}, 500)),
    ("openai-responses", {"status": "completed", "output": [COMMENTARY]}),
    ("anthropic", Anthropic.reply(completion(call("lookup"))) | {"stop_reason": "max_tokens"}),
]


@pytest.mark.parametrize(("agent", "body"), NO_ANSWERS)
def test_a_reply_that_is_no_answer_is_asked_for_twice_more(desk, agent, body):
    bad = body if isinstance(body, Http) else Http(body)
    cured = desk.run(bad, bad, "Here.", agent=agent)
    assert cured.until("completed")["answer"] == "Here."
    assert kinds(cured) == ["message", "error", "error", "turn"]

    lost = desk.run(*[bad] * 4, agent=agent)
    assert (lost.until("failed")["stop_reason"], len(lost.script.requests)) == ("bad_reply", 3)
    assert cured.script.effects == lost.script.effects == []


@pytest.mark.parametrize(
    ("agent", "body"),
    [
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}),
        ("anthropic", {"content": [], "stop_reason": "refusal"}),
        ("openai-chat", completion("", "content_filter")),
    ],
)
def test_a_refusal_is_not_argued_with(desk, agent, body):
    run = desk.run(Http(body), agent=agent)
    assert (run.until("failed")["stop_reason"], len(run.script.requests)) == ("bad_reply", 1)


def test_a_correction_uses_up_neither_a_step_nor_a_forced_tool(desk):
    run = desk.run("", call("math_add", a=[]), '{"sum": 0}', agent="openai-chat-forced")
    run.until("completed")
    assert ["tool_choice" in each for each in run.script.requests] == [True, True, False]


def test_commentary_is_no_part_of_a_final_answer():
    final = {"type": "message", "phase": "final_answer", "content": [{"text": "Late."}]}
    turn = openai_responses.read_reply({"output": [COMMENTARY, final]}).turn
    assert (turn.text, turn.reasoning) == ("Late.", "Looking.")


@pytest.mark.parametrize("agent", PROVIDERS)
def test_an_empty_reply_after_a_result_completes_the_run_and_is_never_sent_back(desk, agent):
    run = desk.run(call("lookup"), "", "It went through.", agent=agent)
    assert run.until("completed")["answer"] == ""
    assert "without saying anything more" in desk.page(f"{run.path}/")
    assert run.post("messages", {"input": "Did it work?"}).status_code == 200
    assert run.until("completed")["answer"] == "It went through."
    request = run.script.requests[-1]
    said = request.get("messages") or request.get("input") or request["contents"]
    own = [m for m in said if m.get("role") in ("assistant", "model") or "encrypted_content" in m]
    assert len(own) == 1


@pytest.mark.parametrize(
    ("text", "reasoning"),
    [
        ('<think>\nIt left on Monday.\n</think>\n\n{"late": true}', "It left on Monday."),
        ('It left on Monday.\n</think>\n{"late": true}', "It left on Monday."),
        ('```json\n{"late": true}\n```', None),
        ('<think>Hm.</think>```JSON\r\n{"late": true}\r\n```\r\n', "Hm."),
        ('Here it is:\n```\n{"late": true}\n```', "Here it is:"),
    ],
)
def test_a_wrapped_answer_fits_its_schema(desk, text, reasoning):
    run = desk.run(text, agent="strict")
    assert run.until("completed")["answer"] == '{"late": true}'
    assert (run.steps[1].get("reasoning"), run.steps[1]["opaque"]) == (reasoning, {"content": text})


def test_a_local_model_is_not_forced_into_json_while_it_may_want_a_tool(desk):
    run = desk.run(
        call("lookup"), "It is late.", "Late, as I said.", '{"late": true}', agent="strict"
    )
    run.until("completed")
    sent = [("tools" in each, "response_format" in each) for each in run.script.requests]
    assert sent == [(True, False)] * 3 + [(False, True)]
    assert all('"late"' in each["messages"][0]["content"] for each in run.script.requests)


def test_after_a_write_a_correction_cannot_make_the_model_write_again(desk):
    run = desk.run(call("refund", amount=5), "Refunded.", '{"late": true}', agent="strict")
    run.approve().until("completed")
    assert ["tools" in each for each in run.script.requests] == [True, True, False]


def test_a_model_that_reads_again_after_each_correction_is_brought_to_an_answer(desk):
    run = desk.run(*[call("lookup"), "It is late."] * 2, '{"late": true}', agent="strict")
    run.until("completed")
    assert ["tools" in each for each in run.script.requests] == [True] * 4 + [False]


def test_a_model_that_keeps_trying_to_call_is_not_forced_to_answer_instead(desk):
    text = '{"name": "lookup", "arguments": {}}'
    run = desk.run(text, text, call("lookup"), '{"late": true}', agent="strict")
    run.until("completed")
    assert not any("response_format" in each for each in run.script.requests)


@pytest.mark.parametrize(("agent", "enforced"), [("anthropic", True), ("gemini", False)])
def test_a_schema_is_enforced_beside_tools_only_where_that_works(desk, agent, enforced):
    run = desk.run(call("math_add", a=[]), '{"sum": 0}', agent=f"{agent}-forced")
    run.until("completed")
    assert bool({"output_config", "generationConfig"} & set(run.script.requests[1])) == enforced


def piece(arguments=None, name=None, id=None, index=0):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


def assembled(*pieces):
    events = [{"choices": [{"delta": {"tool_calls": [each]}}]} for each in pieces]
    body = openai_chat.assemble([*events, {"choices": [{"finish_reason": "tool_calls"}]}], str)
    return [(c.name, json.loads(c.arguments)) for c in openai_chat.read_reply(body).turn.calls]


HEAD, TAIL, WHOLE = '{"sku":', '"B17"}', '{"sku":"B17"}'


@pytest.mark.parametrize(
    "pieces",
    [
        [piece(HEAD, id="k1"), piece(TAIL, "ship")],
        [piece(HEAD, "ship", "k1"), piece(TAIL, "ship")],
        [piece(WHOLE, "ship", "k1"), piece("", "ship", "k1")],
        [piece("", "ship", "k1"), piece(WHOLE), piece(WHOLE, "ship", "k1")],
        [piece(HEAD, "ship", "k1"), piece(WHOLE)],
        [piece(WHOLE, "ship", "k1"), piece(WHOLE)],
        [piece(WHOLE, "ship"), piece('{"sku": "B17"}', "ship")],
        [piece(HEAD, "ship", "k1"), piece(TAIL, "ship", "k2"), piece("", "ship", "k3")],
        [piece("{}", "ship", "k1"), piece(WHOLE, "ship", "k1")],
        [piece("{}", "ship", "k1"), piece(HEAD), piece(TAIL)],
        [piece("", "sh", "k1"), piece("", "ip"), piece(WHOLE)],
        [piece(HEAD, "ship", "k1"), piece(TAIL, index=None)],
        [piece(HEAD, "ship", "k1"), piece(TAIL, index=1)],
        [piece(WHOLE, "ship", "k1"), piece("{}", "ship", "k1")],
        [piece({"sku": "B17"}, "ship", "k1")],
    ],
)
def test_a_streamed_call_runs_once_however_it_is_cut(pieces):
    assert assembled(*pieces) == [("ship", {"sku": "B17"})]


@pytest.mark.parametrize("second", [piece(WHOLE, "ship", "k2"), piece(WHOLE, "ship", "k1", 1)])
def test_two_streamed_calls_stay_two(second):
    assert len(assembled(piece(WHOLE, "ship", "k1"), second)) == 2


@pytest.mark.parametrize("again", [lambda each: each, lambda each: ""])
def test_two_calls_that_are_both_sent_again_stay_two(again):
    both = [(WHOLE, "ship", "k1", 0), ('{"sku":"C3"}', "ship", "k2", 1)]
    pieces = [piece(*each) for each in both] + [piece(again(text), *rest) for text, *rest in both]
    assert assembled(*pieces) == [("ship", {"sku": "B17"}), ("ship", {"sku": "C3"})]


def test_a_second_call_at_one_index_may_get_its_name_late():
    pieces = [piece(WHOLE, "ship", "k1"), piece(HEAD, id="k2"), piece(TAIL, "hold")]
    assert [name for name, _ in assembled(*pieces)] == ["ship", "hold"]


def test_a_call_that_was_made_may_be_quoted_bare():
    turn = Turn(f"That is done.\n{REFUND}")
    assert (prose.has_call(turn, {"refund"}), prose.has_call(turn, {"refund"}, {"refund"})) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    "text",
    ["[Reasoning] It is late.", "[Thinking](url) is a book.", "End it with </think>\nThen go."],
)
def test_an_answer_that_only_looks_like_thinking_is_kept(text):
    assert wrappings.without_thinking(Turn(text)).text == text


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_retry_after_three_misfits_asks_the_model_again(desk, provider):
    run = desk.run("a", "b", "c", '{"sum": 0}', agent=f"{provider}-forced")
    run.until("failed")
    run.post("retry")
    run.until("completed")
    assert "The last answer did not fit" in json.dumps(run.script.requests[-1])


@pytest.mark.parametrize(
    ("status", "said", "trouble"),
    [
        (400, "Input length (5000 tokens) exceeds the maximum allowed length", Trouble.OVERFLOW),
        (400, "prompt token count of 140000 exceeds the limit of 128000", Trouble.OVERFLOW),
        (400, "Range of input length should be [1, 30720]", Trouble.OVERFLOW),
        (400, "Prompt exceeds max length", Trouble.OVERFLOW),
        (422, "`inputs` must have less than 4096 tokens", Trouble.OVERFLOW),
        (500, "Context size has been exceeded.", Trouble.OVERFLOW),
        (429, "Request too large for m on tokens per min", Trouble.OVERFLOW),
        (429, "You would exceed your input tokens per minute", Trouble.OUTAGE),
        (503, "Too many tokens, please wait before trying again", Trouble.OUTAGE),
        (200, "api_error", Trouble.OUTAGE),
        (400, "max_tokens: 64000 > 8192, which is the maximum allowed", Trouble.LASTING),
    ],
)
def test_what_an_error_calls_for(status, said, trouble):
    assert ModelError.from_response(status, {"error": said}, {}).trouble == trouble


@given(st.dictionaries(st.text('{}a"'), st.text('{}a"'), min_size=1), st.data(), st.booleans())
def test_arguments_survive_any_cutting(arguments, data, so_far):
    text = json.dumps(arguments)
    ends = [*sorted(data.draw(st.sets(st.integers(1, len(text) - 1)))), len(text)]
    name = data.draw(st.sampled_from([None, "ship"]))
    cut = [text[0 if so_far else a : b] for a, b in zip([0, *ends], ends, strict=False)]
    pieces = [piece("", "ship", "k1"), *(piece(each, name) for each in cut)]
    assert assembled(*pieces) == [("ship", arguments)]


def test_the_other_formats_streams_give_a_repeated_call_once():
    item = {"type": "function_call", "call_id": "k1", "name": "ship", "arguments": WHOLE}
    done = {"type": "response.output_item.done", "output_index": 0, "item": item}
    part = {"functionCall": {"id": "k1", "name": "ship", "args": {"sku": "B17"}}}
    chunk = {"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}
    block = {"type": "tool_use", "id": "k1", "name": "ship", "input": {"sku": "B17"}}
    whole_at_its_start = [
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"index": 0, "delta": {"partial_json": ""}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ]
    for format, events in [
        (openai_responses, [done, done, {"type": "response.completed", "response": {}}]),
        (gemini, [chunk, chunk]),
        (anthropic, whole_at_its_start),
    ]:
        calls = format.read_reply(format.assemble(events, str)).turn.calls
        assert [each.arguments for each in calls] == [WHOLE]


@pytest.mark.parametrize("agent", ["anthropic", "gemini-streamed"])
def test_property_names_that_a_provider_refuses_are_translated_both_ways(desk, agent):
    run = desk.run(call("deals", filter_status="open", top=3), agent=agent)
    run.until("completed")
    assert run.script.ran() == [{"filter[status]": "open", "$top": 3}]
    assert '"required": ["top"]' in json.dumps(run.script.requests[0])
    assert '{"filter_status": "open", "top": 3}' in json.dumps(run.script.requests[1])


@given(st.lists(st.text("a$_[é1", min_size=1, max_size=70), min_size=1, max_size=6, unique=True))
def test_any_property_names_come_back_at_any_depth_and_free_keys_are_left_alone(names):
    inner = {"type": "object", "properties": {name: {"type": "object"} for name in names}}
    listed = {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/inner"}]}}
    schema = {"properties": dict.fromkeys(names, listed), "$defs": {"inner": inner}}
    translator = portable.Names([tool := Declaration("t", "", schema)], "gemini")
    aliases = list(translator.declaration(tool).parameters["properties"])
    assert all(alias.isidentifier() and alias.isascii() and len(alias) < 65 for alias in aliases)

    def value(keys):
        return {key: [{key: dict.fromkeys(aliases, 1)}] for key in keys}

    (received,) = translator.received(
        Turn(calls=(ProposedCall("t", json.dumps(value(aliases))),))
    ).calls
    assert json.loads(received.arguments) == value(names)


@pytest.mark.parametrize("reference", ["#/$defs/a~1b%20c/allOf/0", "#filter"])
def test_an_alias_is_translated_back_behind_any_reference_that_the_gate_follows(reference):
    inner = {"$anchor": "filter", "properties": {"$top": {"type": "integer"}}}
    schema = {"properties": {"query": {"$ref": reference}}, "$defs": {"a/b c": {"allOf": [inner]}}}
    translator = portable.Names([Declaration("t", "", schema)], "gemini")
    (received,) = translator.received(Turn(calls=(ProposedCall("t", '{"query":{"top":1}}'),))).calls
    assert json.loads(received.arguments) == {"query": {"$top": 1}}


@pytest.mark.parametrize("agent", ["openai-chat", "anthropic-streamed", "gemini"])
@pytest.mark.parametrize("status", [200, 500])
def test_reading_stops_at_the_limit_even_if_the_reply_is_compressed(
    desk, monkeypatch, agent, status
):
    monkeypatch.setattr(wire, "MAX_REPLY_MB", 1)
    headers = {"Content-Encoding": "gzip"} | (STREAM if "streamed" in agent else {})
    endless = gzip.compress(as_stream([{"type": "ping"}]).encode() * 100_000)
    run = desk.run(Http(endless, status, headers), agent=agent)
    assert run.until("failed")["stop_reason"] == "bad_reply"
    assert "longer than 1 MB" in run.steps[-1]["error"]["message"]


def test_a_compressed_reply_is_read(desk):
    packed = gzip.compress(json.dumps(completion("Here.")).encode())
    assert desk.run(Http(packed, headers={"Content-Encoding": "gzip"})).until()["answer"] == "Here."


RACE = """
import importlib.machinery, sys, threading, time
from agentdesk import providers
from agentdesk.config import Model
from traces.messages import Conversation, UserMessage

def ask(provider, url):
    model = Model(provider=provider, model="m", base_url=url)
    return providers.complete(model, Conversation("", (), (UserMessage("Hi"),)), str).turn.text

load, half_loaded = importlib.machinery.SourceFileLoader.exec_module, threading.Event()
def slowly(loader, module):
    if module.__name__ == "httpx":
        half_loaded.set()
        time.sleep(1)
    load(loader, module)

import openai
importlib.machinery.SourceFileLoader.exec_module = slowly
threading.Thread(target=importlib.import_module, args=["httpx"], daemon=True).start()
assert half_loaded.wait(60)
print(ask("openai-chat", sys.argv[1] + "/v1"))
"""


def test_a_library_that_another_thread_is_loading_does_not_fail_a_request(outside):
    assert subprocess.check_output([sys.executable, "-c", RACE, outside.url]) == b"Done.\n"
