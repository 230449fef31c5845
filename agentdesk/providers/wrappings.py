"""What a model has written around its answer: thinking before it, and a code fence."""

import re
from dataclasses import replace

from traces import payloads
from traces.messages import Turn

FENCE = re.compile(r"(`{3,9}|~~~)(?:[\w-]*[ \t]*\r?\n|json\b)?(.*?)\1", re.S | re.I)
_WHOLE_FENCE = re.compile(r"(`{3,9})[\w-]*[ \t]*\r?\n(.*)\1", re.S)
_THINKING = [
    re.compile(r"\s*<(think|thinking|thought|reasoning)>(?P<thought>.*?)</\1>", re.S | re.I),
    re.compile(r"\s*\[THINK\](?P<thought>.*?)\[/THINK\]", re.S),
    re.compile(r"\s*<think>(?P<thought>.*)", re.S),
    # Some chat templates write the opening tag themselves, so the reply has only the closing one.
    re.compile(r"(?P<thought>.*?)(?<![ `])</think>[ \t]*\r?\n", re.S),
]
_OPENINGS = ("<think>", "<thinking>", "<thought>", "<reasoning>", "[think]")


def so_far(written: str) -> str:
    """What can be shown of an unfinished reply: no thinking, and no half of a character."""
    text = written[:-1] if "\ud800" <= written[-1:] <= "\udbff" else written
    answer, start = without_thinking(Turn(text)).text, text.lstrip()[:20].lower()
    may_be_thinking = any(tag.startswith(start) or start.startswith(tag) for tag in _OPENINGS)
    return "" if may_be_thinking and answer == text else answer


def without_thinking(turn: Turn) -> Turn:
    """Move a leading block of thinking from the text to the reasoning."""
    for pattern in _THINKING:
        if found := pattern.match(turn.text):
            return _with_text(turn, turn.text[found.end() :], found["thought"])
    return turn


def without_fence(turn: Turn) -> Turn:
    """If the text has one code fence, and that holds JSON, take the JSON as the answer."""
    if (whole := _WHOLE_FENCE.fullmatch(turn.text.strip())) and is_json(whole[2]):
        return _with_text(turn, whole[2], "")
    fences = [] if is_json(turn.text) else list(FENCE.finditer(turn.text))
    if len(fences) != 1 or not is_json(fences[0][2]):
        return turn
    return _with_text(turn, fences[0][2], FENCE.sub("", turn.text))


def is_json(text: str) -> bool:
    return payloads.loads_or_text(text) is not text


def _with_text(turn: Turn, text: str, aside: str) -> Turn:
    reasoning = "\n\n".join(filter(None, [turn.reasoning, aside.strip()]))
    return replace(turn, text=text.strip(), reasoning=reasoning)
