"""Each provider's side of the wire: what it refuses, and how it says what a script wants said.

Every reply with calls carries `SIGNATURE`, and a request that does not bring it back is refused.
"""

import json
import re
from functools import cache
from importlib import import_module

GIVEN = "Earlier: "  # A turn that begins so is from a given history, and has no signature.
STREAM = {"Content-Type": "text/event-stream"}
SIGNATURE = "c2lnbmVk/+8="


def as_stream(events):
    named = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    return "".join(
        f"{name}data: {json.dumps(e)}\n\n" for name, e in zip(named, events, strict=True)
    )


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def check_tools(names, schemas):
    assert all(re.fullmatch("[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names), names
    assert len(set(names)) == len(names)
    for schema in schemas:
        assert schema["type"] == "object" and "properties" in schema, schema
        assert not {"anyOf", "oneOf", "allOf", "$ref", "$schema"} & set(schema), schema


def check_answered(turns):
    """`turns` are the ids of each turn's calls, with those of the results right after it."""
    made = [each for calls, _ in turns for each in calls]
    assert all(made) and len(set(made)) == len(made), "call ids are empty or repeated"
    assert all(calls == results for calls, results in turns), "calls and results differ"


def check_keys(body, module, name):
    """The SDK's own types say which fields there are."""
    assert set(body) <= _keys(module, name), set(body) - _keys(module, name)


@cache
def _keys(module, name):
    return {"stream", *getattr(import_module(module), name).__annotations__}


class Chat:
    def check(body):
        tools, turns = [tool["function"] for tool in body.get("tools", [])], []
        check_tools([tool["name"] for tool in tools], [tool["parameters"] for tool in tools])
        for message in body["messages"]:
            if message["role"] == "tool":
                turns[-1][1].append(message["tool_call_id"])
            else:
                assert message.get("tool_calls") or message["content"], "a message is empty"
                turns.append(([made["id"] for made in message.get("tool_calls", [])], []))
        check_answered(turns)

    def reply(completion):
        return completion

    def events(whole):
        (choice,) = whole["choices"]
        deltas = [{"content": half} for half in halves(choice["message"]["content"] or "")]
        for index, made in enumerate(choice["message"].get("tool_calls", [])):
            first, rest = halves(made["function"]["arguments"])
            begun = made | {"index": index, "function": made["function"] | {"arguments": first}}
            deltas += [
                {"tool_calls": [piece]}
                for piece in (begun, {"index": index, "function": {"arguments": rest}})
            ]
        last = {"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]}
        return [*({"choices": [{"delta": d}]} for d in deltas), last, whole | {"choices": []}]


def _said(completion):
    message = completion["choices"][0]["message"]
    return message["content"], [
        c["function"] | {"id": c["id"]} for c in message.get("tool_calls", [])
    ]


class Responses:
    def check(body):
        check_keys(
            body, "openai.types.responses.response_create_params", "ResponseCreateParamsBase"
        )
        tools, turns = body.get("tools", []), []
        check_tools([tool["name"] for tool in tools], [tool["parameters"] for tool in tools])
        assert "include" not in body, "a model that does not reason refuses it"
        assert body["store"] is False and all(tool["strict"] is False for tool in tools)
        for item in body["input"]:
            if item.get("type") == "reasoning":
                assert item["encrypted_content"] == SIGNATURE
                turns.append(([], []))
            elif item.get("type", "").startswith("function_call"):
                turns[-1][item["type"].endswith("output")].append(item["call_id"])
        check_answered(turns)

    def reply(completion):
        text, calls = _said(completion)
        output = [{"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": SIGNATURE}]
        output += [{"type": "function_call", "call_id": c.pop("id"), **c} for c in calls]
        content = [{"type": "output_text", "text": text}]
        output += [{"type": "message", "role": "assistant", "content": content}] if text else []
        return {
            "status": "completed",
            "output": output,
            "id": "resp",
            "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110},
        }

    def events(whole):
        done = [{"type": "response.output_item.done", "item": item} for item in whole["output"]]
        return [*done, {"type": "response.completed", "response": whole | {"output": []}}]


class Anthropic:
    THINKING = {"type": "thinking", "thinking": "Let me see.", "signature": SIGNATURE}

    def check(body):
        check_keys(body, "anthropic.types.message_create_params", "MessageCreateParamsBase")
        tools, messages, turns = body.get("tools", []), body["messages"], []
        check_tools([tool["name"] for tool in tools], [tool["input_schema"] for tool in tools])
        assert body["max_tokens"]
        for name in (name for tool in tools for name in tool["input_schema"]["properties"]):
            assert re.fullmatch("[a-zA-Z0-9_.-]{1,64}", name), name
        assert [m["role"] for m in messages] == ["user", "assistant"] * (len(messages) // 2) + [
            "user"
        ]
        for said, answer in zip(messages[1::2], messages[2::2], strict=True):
            uses = [block for block in said["content"] if block["type"] == "tool_use"]
            is_given = said["content"][0].get("text", "").startswith(GIVEN)
            assert is_given or said["content"][0] == Anthropic.THINKING
            assert all(isinstance(use["input"], dict) for use in uses)
            results = [block.get("tool_use_id") for block in answer["content"][: len(uses)]]
            turns.append(([use["id"] for use in uses], results))
        check_answered(turns)

    def reply(completion):
        text, calls = _said(completion)
        content = [Anthropic.THINKING, *([{"type": "text", "text": text}] if text else [])]
        content += [
            {"type": "tool_use", "input": json.loads(c.pop("arguments")), **c} for c in calls
        ]
        usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 10}
        return {
            "content": content,
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": usage,
        }

    def events(whole):
        usage = whole["usage"] | {"output_tokens": 1}
        events = [{"type": "message_start", "message": {"content": [], "usage": usage}}]
        for index, block in enumerate(whole["content"]):
            pieces = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
            empty = block | dict.fromkeys(pieces, "") | ({"input": {}} if "input" in block else {})
            pieces |= {"partial_json": json.dumps(block["input"])} if "input" in block else {}
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events += [
                {"type": "content_block_delta", "index": index, "delta": {key: half}}
                for key, text in pieces.items()
                for half in halves(text)
            ]
        ending = {"delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 10}}
        return [*events, {"type": "message_delta", **ending}, {"type": "message_stop"}]


class Gemini:
    def check(body):
        types = import_module("google.genai.types")
        for content in body["contents"]:
            types.Content.model_validate_json(json.dumps(content))
        tools = types.Tool(**body["tools"][0]).function_declarations if "tools" in body else []
        check_tools([tool.name for tool in tools], [tool.parameters_json_schema for tool in tools])
        for said, answer in zip(
            body["contents"], [*body["contents"][1:], {"parts": []}], strict=True
        ):
            calls = [part for part in said["parts"] if "functionCall" in part]
            results = [p["functionResponse"] for p in answer["parts"] if "functionResponse" in p]
            assert [part["functionCall"]["name"] for part in calls] == [r["name"] for r in results]
            assert not calls or calls[0]["thoughtSignature"] == SIGNATURE

    def reply(completion):
        text, calls = _said(completion)
        parts = [
            {"functionCall": {"name": c["name"], "args": json.loads(c["arguments"])}} for c in calls
        ]
        parts = parts or [{"text": half} for half in halves(text)]
        parts[0] |= {"thoughtSignature": SIGNATURE} if calls else {}
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 4, "thoughtsTokenCount": 6}
        return {
            "candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }

    def events(whole):
        parts = whole["candidates"][0]["content"]["parts"]
        pieces = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
        return [*pieces, whole | {"candidates": [{"finishReason": "STOP"}]}]


BY_PATH = {
    "completions": Chat,
    "responses": Responses,
    "messages": Anthropic,
    "generateContent": Gemini,
    "streamGenerateContent?alt=sse": Gemini,
}
