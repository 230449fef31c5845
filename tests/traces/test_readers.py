"""Shapes are recognised, whoever wrote them."""

import contextlib
import copy
import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness.outside import call
from tests.harness.strategies import any_json
from traces.formats import native
from traces.importing.readers import records, spans, trace, wrappers
from traces.importing.readers.found import Tree

ASK, DONE = {"role": "user", "content": "Pay."}, {"role": "assistant", "content": "Done."}
CHAT = [
    ASK,
    {"role": "assistant", "tool_calls": [call("pay", id="", n=1)]},
    {"role": "tool", "content": "no funds", "is_error": True},
    DONE,
]
USE = {"type": "tool_use", "id": "t", "name": "pay", "input": {"n": 1}}
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": "no funds", "is_error": True}
ITEMS = [
    {"type": "reasoning", "summary": [{"text": "Hm."}]},
    {"type": "web_search_call", "id": "w"},
    {"type": "function_call", "call_id": "c", "name": "pay", "arguments": '{"n": 1}'},
    {"type": "function_call_output", "call_id": "c", "output": "no funds", "status": "failed"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]},
]
CONTENTS = [
    {"parts": [{"text": "Pay."}]},
    {"role": "model", "parts": [{"functionCall": {"name": "pay", "args": {"n": 1}}}]},
    {
        "role": "user",
        "parts": [{"function_response": {"name": "pay", "response": {"error": "no funds"}}}],
    },
]
ATIF = {
    "schema_version": "ATIF-v1.6",
    "steps": [
        {"source": "user", "message": [{"type": "text", "text": "Pay."}]},
        {
            "source": "agent",
            "tool_calls": [{"tool_call_id": "c", "function_name": "pay", "arguments": {"n": 1}}],
            "observation": {"results": [{"content": "no funds", "extra": {"is_error": True}}]},
        },
        {"source": "agent", "message": "Done."},
    ],
}
SHAPES = {
    "bare": CHAT,
    "string": {"id": 7, "messages": json.dumps(CHAT)},
    "any key": {"result": {"dialogue": CHAT}},
    "log": {
        "request": {"body": {"messages": CHAT[:-1]}},
        "response": {"body": {"choices": [{"message": DONE}]}},
    },
    "results": {"info": {}, "episodes": [{"transcript": CHAT}]},
    "legacy": [
        ASK,
        {"role": "assistant", "function_call": {"name": "pay", "arguments": '{"n": 1}'}},
        {"role": "function", "name": "pay", "content": "no funds", "error": True},
        DONE,
    ],
    "langchain": [
        {"type": "human", "data": {"type": "human", "content": "Pay."}},
        {"type": "ai", "content": "", "tool_calls": [{"name": "pay", "args": {"n": 1}, "id": "c"}]},
        {"type": "tool", "content": "no funds", "tool_call_id": "c", "status": "error"},
        {"type": "ai", "content": "Done."},
    ],
    "anthropic": {
        "request": {
            "messages": [
                ASK,
                {"role": "assistant", "content": [USE]},
                {"role": "user", "content": [RESULT]},
            ]
        },
        "response": {"role": "assistant", "content": [{"type": "text", "text": "Done."}]},
    },
    "responses": {"request": {"model": "m", "input": "Pay."}, "response": {"output": ITEMS}},
    "gemini": {
        "contents": CONTENTS,
        "response": {"candidates": [{"content": {"role": "model", "parts": [{"text": "Done."}]}}]},
    },
    "atif": {"trajectory": ATIF},
    "completion": {"prompt": CHAT[:1], "completion": CHAT[1:]},
    "evaluation": {"input": {"messages": CHAT[:1]}, "output": {"messages": CHAT}},
    "strings": {"request": json.dumps({"messages": CHAT[:-1]}), "response": json.dumps(DONE)},
    "capitals": [{"role": "agent", "messages": [m | {"role": m["role"].title()} for m in CHAT]}],
    "bedrock": [
        {"role": "user", "content": [{"text": "Pay."}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "pay", "input": {"n": 1}}}]},
        {
            "role": "user",
            "content": [{"toolResult": {"content": [{"text": "no funds"}], "status": "error"}}],
        },
        DONE,
    ],
    "vercel": [
        ASK,
        {
            "role": "assistant",
            "content": [{"type": "tool-call", "toolName": "pay", "input": {"n": 1}}],
        },
        {
            "role": "tool",
            "content": [{"type": "tool-result", "result": "no funds", "isError": True}],
        },
        DONE,
    ],
}

TOOL = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "pay",
    "gen_ai.tool.call.arguments": '{"n": 1}',
}
MODEL = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.content": "Pay.",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "pay",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"n": 1}',
}
TRACE = "ab" * 16
SPANS = {
    "jaeger": {
        "data": [
            {
                "traceID": TRACE,
                "processes": {"p1": {"serviceName": "shop"}},
                "spans": [
                    {
                        "traceID": TRACE,
                        "spanID": f"{n}",
                        "operationName": "x",
                        "processID": "p1",
                        "startTime": (1_800_000_000 + n) * 10**6,
                        "duration": 250_000,
                        "tags": [{"key": k, "value": v} for k, v in attributes.items()],
                    }
                    for n, attributes in [(1, MODEL), (2, TOOL | {"error": True})]
                ],
            }
        ]
    },
    "sdk": [
        {
            "name": "x",
            "context": {"trace_id": f"0x{TRACE}", "span_id": f"0x{n:016x}"},
            "parent_id": None,
            "start_time": f"2027-01-15T08:00:0{n}.000000Z",
            "end_time": f"2027-01-15T08:00:0{n}.250000Z",
            "status": {"status_code": status},
            "attributes": attributes,
            "resource": {"attributes": {"service.name": "shop"}},
        }
        for n, attributes, status in [(1, MODEL, "UNSET"), (2, TOOL, "ERROR")]
    ],
    "javascript": [
        {
            "traceId": TRACE,
            "id": f"{n:016x}",
            "timestamp": (1_800_000_000 + n) * 10**6,
            "duration": 250_000.4,
            "status": {"code": n},
            "attributes": attributes,
            "resource": {"attributes": {"service.name": "shop"}},
        }
        for n, attributes in enumerate(
            [
                {
                    "ai.prompt.messages": json.dumps([ASK]),
                    "ai.response.toolCalls": '[{"toolName": "pay", "args": {"n": 1}}]',
                },
                {"ai.toolCall.name": "pay", "ai.toolCall.args": '{"n": 1}'},
            ],
            1,
        )
    ],
}


def read(value):
    if spans.recognises(value):
        found = [span for span in spans.spans_in(value) if not isinstance(span, str)]
        return [trace.read(found).recording] if found else []
    runs = [found.read() for found in wrappers.runs_in(value)]
    return [
        (run.conversation or trace.read(run.spans).recording) if isinstance(run, Tree) else run
        for run in runs
    ]


@pytest.mark.parametrize("shape", SHAPES)
def test_one_conversation_in_many_shapes(shape):
    (run,) = read(SHAPES[shape])
    assert (run.steps[0].body["text"], run.steps[run.answer - 1].body["text"]) == ("Pay.", "Done.")
    ((made),) = run.calls
    assert (made.tool, made.arguments, made.status) == ("pay", {"n": 1}, "failed")
    assert "no funds" in run.outcome_of(made).body["error"]["message"]


@pytest.mark.parametrize("shape", SPANS)
def test_one_trace_in_many_shapes(shape):
    (run,) = read(SPANS[shape])
    assert [step.kind for step in run.steps] == ["message", "turn", "result"]
    assert (run.agent, run.calls[0].status, run.steps[2].duration_ms) == ("shop", "failed", 250)


@pytest.mark.parametrize(
    "file",
    [
        {"task-1": {"messages": CHAT}, "task-2": {"messages": CHAT}},
        {"task-1": CHAT, "task-2": CHAT},
        {"train": [{"messages": CHAT}], "test": [{"messages": CHAT}]},
        {"first": ATIF, "second": ATIF},
    ],
)
def test_runs_side_by_side_are_all_found(file):
    assert [len(run.calls) for run in read(file)] == [1, 1]


def test_rewards_and_failure_flags_are_kept():
    wrapped = [
        {"reward": "0.5", "status": "no_error"},
        {"result": {"rewards": {"reward": 1}}, "is_error": True},
    ]
    runs = read([{"messages": CHAT} | more for more in wrapped])
    assert [(run.reward, run.status) for run in runs] == [(0.5, "completed"), (1, "failed")]


def test_a_trace_without_tool_spans_takes_its_calls_from_the_replies():
    (run,) = read(SPANS["sdk"][:1])
    assert [(made.tool, made.status) for made in run.calls] == [("pay", "unknown")]


def test_repeated_ids_are_answered_in_order_within_their_own_turn():
    def turn(*names):
        return {"role": "assistant", "tool_calls": [call(name, id="same") for name in names]}

    answers = [{"role": "tool", "tool_call_id": "same", "content": text} for text in "12"]
    (run,) = read([ASK, turn("lost"), turn("a", "b"), *answers])
    results = [(step := run.outcome_of(made)) and step.whole_result for made in run.calls]
    assert results == [None, "1", "2"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'\xef\xbb\xbf\r\n{"a": 1}\r\n\r\n[2]\r\n', [(2, {"a": 1}), (4, [2])]),
        (b'{\n  "a": 1\n}\n{\n  "a": 2\n}', [(1, {"a": 1}), (4, {"a": 2})]),
        (b'[\n{"a": 1},\n{"a": 2}\n]', [(1, [{"a": 1}, {"a": 2}])]),
        (
            b'{"a": 1,\n{"a": 2}\noops\n{"a": "\xff"}\n[3]',
            [(1, None), (2, {"a": 2}), (3, None), (4, None), (5, [3])],
        ),
        (b'{"a": "long enough to be cut",\n{"a": 2}', [(1, None), (2, {"a": 2})]),
        (b"[" * 100_000, [(1, None)]),
    ],
    ids=["windows", "one after another", "unindented", "broken lines", "cut", "deep"],
)
def test_the_values_in_a_file(content, expected):
    assert [(each.line, each.value) for each in records.records(io.BytesIO(content))] == expected


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from places(item, (*path, key))


EXPORT = json.loads(json.dumps(native.write(read(CHAT)[0]) | {"id": "run_a"}))
CASES = [
    [record.value for record in records.records(io.BytesIO(path.read_bytes()))]
    for path in sorted((Path(__file__).parent / "cases").glob("*.json*"))
    if path.suffix != ".gz"
]
SAMPLES = [*SHAPES.values(), *SPANS.values(), EXPORT, *CASES]


@settings(max_examples=2500)
@given(st.sampled_from([(sample, path) for sample in SAMPLES for path in places(sample)]), any_json)
def test_a_damaged_record_is_refused_or_gives_a_sound_run(where, junk):
    sample, (*path, last) = where
    holder = damaged = copy.deepcopy(sample)
    for key in path:
        holder = holder[key]
    holder[last] = junk
    runs = []
    with contextlib.suppress(ValueError):
        runs = read(damaged)
    for run in runs:
        assert native.read(json.loads(json.dumps(native.write(run) | {"id": "run_a"})))


def test_a_step_that_a_wrong_clock_makes_decades_long_can_be_exported():
    damaged = copy.deepcopy(SPANS["sdk"])
    damaged[0]["start_time"] = "1970-02-01T00:00:00Z"
    (run,) = read(damaged)
    again = native.read(json.loads(json.dumps(native.write(run) | {"id": "run_a"})))
    assert max(step.duration_ms or 0 for step in again.steps) > 50 * 365 * 86_400_000

    run.steps[-1].duration_ms = 10**13
    with pytest.raises(ValueError, match="durations is out of range"):
        native.read(json.loads(json.dumps(native.write(run) | {"id": "run_a"})))


def test_a_tool_call_that_is_only_text_is_refused():
    with pytest.raises(ValueError, match="names no function"):
        read([{"role": "user", "content": "Hi."}, {"role": "assistant", "tool_calls": ["x"]}])


@pytest.mark.parametrize(
    ("position", "odd", "why"),
    [
        (1, {"by": 5}, "step 1: by: Input should be a valid string"),
        (1, {"context": "none"}, "step 1: context: Input should be a valid dictionary"),
        (1, {"excerpt": "Pay"}, "step 1: its attachment does not have the hash"),
        (2, {"model": ["m"]}, "step 2: model: Input should be a valid string"),
        (2, {"calls": [{"name": "pay"}]}, "step 2: calls.0.arguments: Field required"),
        (3, {"error": "no funds"}, "step 3: error: Input should be a valid dictionary"),
        (3, {"recovery": [1]}, "step 3: recovery.0: Input should be a valid string"),
    ],
)
def test_an_export_with_an_odd_body_is_refused_by_its_place(position, odd, why):
    export = copy.deepcopy(EXPORT)
    export["steps"][position - 1]["body"] |= odd
    with pytest.raises(ValueError, match=why):
        native.read(export)


def test_only_a_step_that_can_end_a_call_is_taken_as_its_outcome():
    export = copy.deepcopy(EXPORT)
    export["steps"][0]["body"]["status"], export["calls"][0]["outcome"] = "failed", 1
    with pytest.raises(ValueError, match="call 1 does not fit"):
        native.read(export)


def test_a_turn_stores_the_keys_that_its_format_gives():
    (chat,), (atif,) = read([ASK, DONE | {"model": "m"}]), read(ATIF)
    said = {"text": "Done.", "calls": []}
    assert chat.steps[-1].body == said | {"model": "m"}
    assert atif.steps[-1].body == said | {"model": "", "input_tokens": None, "output_tokens": None}


def test_a_speaker_in_another_case_and_a_count_with_a_point_are_understood():
    step = {"source": " Agent", "message": "Done.", "metrics": {"prompt_tokens": 682.0}}
    chat = [ASK, {"role": "Assistant ", "content": "Done.", "usage": {"prompt_tokens": 682.0}}]
    for (run,) in (read(ATIF | {"steps": [step]}), read(chat)):
        assert (run.steps[-1].kind, repr(run.input_tokens)) == ("turn", "682")


def test_an_atif_step_from_an_unknown_source_is_not_taken_for_the_users():
    with pytest.raises(ValueError, match="source of its step 1 is not system, user or agent"):
        read(ATIF | {"steps": [{"source": "robot", "message": "Done."}]})
