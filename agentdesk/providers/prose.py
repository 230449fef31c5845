"""What a model has written into its text that is not its answer: thinking, fences and calls.

A call that is found here is only ever a reason to ask again. It is never run.
"""

import re
from collections.abc import Collection
from dataclasses import replace

from traces import payloads
from traces.formats.fields import first, objects, word
from traces.messages import Turn
from traces.payloads import Json

_THINKING = re.compile(
    r"\s*[<\[](think|thinking|thought|reasoning)[>\]](.*?)(?:[<\[]/\1[>\]]|\Z)", re.S | re.I
)
# Some chat templates write the opening tag themselves, so the reply has only the closing one.
_END_OF_THINKING = re.compile(r"</think>[ \t]*\r?\n")
_FENCE = re.compile(r"(```|~~~)(?:[\w-]*[ \t]*\r?\n|json\b)?(.*?)\1", re.S | re.I)
_INLINE_CODE = re.compile(r"`[^`\n]{1,2000}`")
_MARKUP = re.compile(
    r"<(?:tool_calls?|tool_use|function_?calls?|toolcall|seed:tool_call)>\s*(?:[{\[<]|\w+\s*[(<{])"
    r"|<function(?:=| name=)|<invoke name=|\[TOOL_(?:CALLS|REQUEST)\]\s*[{\[\w]"
    r"|<[|\uff5c](?:python_tag|tool.?call)|to=functions\.\w|\bfunctools\[",
    re.I,
)
_STARTS_JSON = re.compile(r"^[{\[]", re.M)
_ANNOUNCES = re.compile(
    r"\b(I(?:.ll| will| am going|.m going| need to)|let me|let.s|calling)\b", re.I
)
_PYTHON_CALL = re.compile(
    r"\[?\s*(?:print\()?(?:default_api\.|functions\.)?([\w.-]+)\(.*\)\s*\]?", re.S
)
_NAMES = ("name", "tool", "tool_name", "function", "action")
_ARGUMENTS = ("arguments", "parameters", "args", "input", "action_input", "tool_input")


def without_thinking(turn: Turn) -> Turn:
    """Move a leading block of thinking from the text to the reasoning."""
    if found := _THINKING.match(turn.text):
        thought = found[2]
    elif (found := _END_OF_THINKING.search(turn.text)) and "<think>" not in turn.text:
        thought = turn.text[: found.start()]
    else:
        return turn
    return _with_text(turn, turn.text[found.end() :], thought)


def without_fence(turn: Turn) -> Turn:
    """If the text has one code fence, and that holds JSON, take the JSON as the answer."""
    fences = [] if _is_json(turn.text) else list(_FENCE.finditer(turn.text))
    if len(fences) != 1 or not _is_json(fences[0][2]):
        return turn
    return _with_text(turn, fences[0][2], _FENCE.sub("", turn.text))


def has_call(turn: Turn, tools: Collection[str]) -> bool:
    """Whether the model meant to call a tool. Text that only quotes a call is an answer."""
    text = turn.text.strip()
    if not text:  # Some servers leave a call in the reasoning.
        return bool(_MARKUP.search(turn.reasoning))
    if _is_json(text):
        return _is_call(text, tools)
    if _MARKUP.search(_INLINE_CODE.sub("", _FENCE.sub("", text))):
        return True
    lead, ending = _last_block(text)
    is_introduced_as_a_quote = lead.endswith(":") and not _ANNOUNCES.search(lead[-300:])
    return not is_introduced_as_a_quote and _is_call(ending, tools)


def _last_block(text: str) -> tuple[str, str]:
    """Split the text before the code fence, or the JSON, with which it ends."""
    for fence in _FENCE.finditer(text):
        if fence.end() == len(text):
            return text[: fence.start()].strip(), fence[2].strip()
    start = found.start() if (found := _STARTS_JSON.search(text)) else 0
    return text[:start].strip(), text[start:]


def _is_call(text: str, tools: Collection[str]) -> bool:
    if found := _PYTHON_CALL.fullmatch(text):
        return found[1] in tools
    one_to_a_line = f"[{','.join(text.splitlines())}]"
    value = payloads.structured(text if _is_json(text) else one_to_a_line)
    return bool(_MARKUP.match(text)) or _names_a_tool(value, tools)


def _names_a_tool(value: Json, tools: Collection[str]) -> bool:
    if isinstance(value, list):
        return any(_names_a_tool(each, tools) for each in objects(value))
    inner = first(value, "tool_calls", "tool_call", "function_call", "function")
    if isinstance(inner, dict | list):
        return _names_a_tool(inner, tools)
    name = word(value, *_NAMES).removeprefix("functions.")
    return name in tools and first(value, *_ARGUMENTS) is not None


def _is_json(text: str) -> bool:
    return payloads.loads_or_text(text) is not text


def _with_text(turn: Turn, text: str, aside: str) -> Turn:
    reasoning = "\n\n".join(filter(None, [turn.reasoning, aside.strip()]))
    return replace(turn, text=text.strip(), reasoning=reasoning)
