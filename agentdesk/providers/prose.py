"""Telling a tool call that a model wrote as text from one that its answer only quotes.

A call that is found here is only ever a reason to ask again. It is never run.
"""

import re
from collections.abc import Collection

from agentdesk.providers.wrappings import FENCE, is_json
from traces import payloads
from traces.formats.fields import first, objects, word
from traces.messages import Turn
from traces.payloads import Json

_NAMES = ("name", "tool", "tool_name", "function", "action")
_ARGUMENTS = ("arguments", "parameters", "args", "input", "action_input", "tool_input")
_MARKUP = re.compile(
    r"<(?:tool_calls?|tool_use|function_?calls?|toolcall|seed:tool_call)>\s*(?:[{\[<]|\w+\s*[(<{])"
    r"|<function(?:=| name=)|<invoke name=|\[TOOL_(?:CALLS|REQUEST)\]\s*[{\[\w]"
    r"|<[|\uff5c](?:python_tag|tool.?call)|<\|channel\|>\w+ to=|\bto=functions\.\w|\bfunctools\[",
    re.I,
)
_JSON_CALL = re.compile(
    rf"""\{{[^{{}}]{{0,80}}?["']({"|".join(_NAMES)})["']\s*:\s*["'](functions\.)?(?P<tool>[\w.-]+)"""
    rf"""["'][^{{}}]{{0,80}}?["']({"|".join(_ARGUMENTS)})["']\s*:"""
)
_REACT_CALL = re.compile(r"^Action: *(?P<tool>[\w.-]+)\s+Action Input:", re.M)
_PYTHON_CALL = re.compile(
    r"\[?(print\()?(default_api\.)?(?P<tool>[\w.-]+)\((\s*\w+\s*=.*|\s*[{\"'].*|)\)\]?", re.S
)
_CODE = re.compile(rf"{FENCE.pattern}|`[^`\n]{{1,2000}}`", re.S | re.I)
_PACKAGING = re.compile(r"<[^<>]{1,40}>|```\w*")
_WORD = re.compile(r"[^\W\d_]{2}")
_ANNOUNCES = re.compile(
    r"\b(I(.ll| will|( a|.)m going to| need to)|let me|let.s)(?! (now )?(show|explain|quote))\b"
    r"|\bcalling\b|here(.s| is) the (function|tool) call",
    re.I,
)


def has_call(turn: Turn, tools: Collection[str], called: Collection[str] = ()) -> bool:
    """Whether the text is meant as a call. `called` has the tools used since the user wrote."""
    text = turn.text.strip()
    if not text:  # Some servers leave a call in the reasoning.
        return bool(_MARKUP.search(turn.reasoning))
    if fenced := FENCE.fullmatch(text):
        text = fenced[2].strip()
    if is_json(text):
        return _names_a_tool(payloads.loads(text), tools)
    if _has_markup(_CODE.sub("code", text)):
        return True
    if found := _PYTHON_CALL.fullmatch(text) or _REACT_CALL.search(text):
        return found["tool"] in tools
    calls = (each for each in _JSON_CALL.finditer(text) if each["tool"] in tools)
    if (found := next(calls, None)) is None:
        return False
    lead, rest = text[: found.start()], text[text.rfind("}") + 1 :]
    if not _has_words(lead):
        return True
    if _has_words(rest) and "}" in text[found.start() :]:
        return False
    if _ANNOUNCES.search(lead[-200:]):
        return True
    is_shown = "```" in lead or lead.rstrip(" \r\n*").endswith((":", "\uff1a"))
    return not is_shown and found["tool"] not in called


def _has_markup(text: str) -> bool:
    """A model's own markup counts, unless it stands in the middle of a sentence."""
    if (found := _MARKUP.search(text)) is None:
        return False
    before, after = text[: found.start()].rpartition("\n")[2], re.split("[}>]", text[-500:])[-1]
    return not (_has_words(before) and _has_words(after))


def _has_words(text: str) -> bool:
    return bool(_WORD.search(_PACKAGING.sub("", text)))


def _names_a_tool(value: Json, tools: Collection[str]) -> bool:
    if isinstance(value, list):
        return any(_names_a_tool(each, tools) for each in objects(value))
    inner = first(value, "tool_calls", "tool_call", "function_call", "function")
    if isinstance(inner, dict | list):
        return _names_a_tool(inner, tools)
    name = word(value, *_NAMES).removeprefix("functions.")
    return name in tools and first(value, *_ARGUMENTS) is not None
