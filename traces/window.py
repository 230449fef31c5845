"""Sending less than the whole history, so that it fits a model's context window.

The oldest results are excerpted first, and then the oldest turns are folded into a note. The system
prompt, the user's words and a list of the writes always stay. The record itself is never changed.
"""

import re
import string
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from traces import desk_tools, payloads
from traces.formats.anthropic import without_thinking
from traces.messages import Conversation, Message, Sent, ToolResult, Turn, UserMessage
from traces.steps import GAP_ENDS, excerpt_of
from traces.text import count

EXCERPT = 400  # An old result keeps this many characters.
_MARKS = 200  # The marks in an excerpt take up about this many characters.
_RECAPPED_READS = 20  # The note on folded turns lists this many of their latest reads.
_HEADROOM = 0.75  # Cutting to this share of the room lets a history stay as it is for a while.
_LEAD_IN = 200  # A part that is found by its text begins at most this many characters before it.
_DENSE = (string.digits + string.punctuation).encode()


def as_sent(whole: Conversation, sent: Sent) -> Conversation:
    tools = (*whole.tools, desk_tools.READ) if sent.reader else whole.tools
    return Conversation(
        "\n\n".join(filter(None, [whole.system, sent.instruction])),
        () if sent.without_tools else tools,
        whole.messages if sent == Sent() else tuple(_messages(whole.messages, sent)),
        sent.tool_choice,
        sent.answer_schema,
    )


def size(whole: Conversation, sent: Sent) -> int:
    """Estimate a request's tokens. Digits and signs take more of them than letters do."""
    conversation = as_sent(whole, sent)
    texts = [conversation.system, *(payloads.dumps(vars(tool)) for tool in conversation.tools)]
    for message in conversation.messages:
        texts.append(message.text)
        if isinstance(message, Turn):
            texts += [message.reasoning, *(call.name + call.arguments for call in message.calls)]
    data = "".join(texts).encode(errors="replace")
    dense = len(data) - len(data.translate(None, _DENSE))
    return len(data) // 4 + dense // 2 + 4 * len(texts)


def fitted(whole: Conversation, usual: Sent, room: int) -> Sent:
    """Shorten `usual` no more than `room` tokens demand. If nothing fits, give the smallest."""
    tried = [usual]
    if size(whole, usual) <= room:
        return usual
    for steps, goal in _stages(whole, usual, room):
        tried += steps[-1:]
        if steps and size(whole, steps[-1]) <= room:
            enough = bisect_left(steps, -goal, key=lambda each: -size(whole, each))
            return steps[min(enough, len(steps) - 1)]
    return min(tried, key=lambda each: size(whole, each))


def part_of(text: str, start: int = 0, length: int = desk_tools.USUAL_PART, find: str = "") -> str:
    """What the tool that reads a result again gives."""
    start = min(start, len(text))
    if find:
        if not (found := re.compile(re.escape(find), re.IGNORECASE).search(text, start)):
            return f"That text is nowhere in this result from character {start} on."
        start = max(start, found.start() - min(_LEAD_IN, length // 4))
    end = min(start + length, len(text))
    return f"{text[start:end]}\n[These are characters {start} to {end} of {len(text)}.]"


def _stages(whole: Conversation, usual: Sent, room: int) -> Iterator[tuple[list[Sent], float]]:
    """Yield ever shorter ways to send the history, in stages, each with the size that it aims at.

    The model has not yet seen the latest results, so they are cut as late and as little as can be.
    """
    messages = whole.messages
    turns = [n for n, each in enumerate(messages) if isinstance(each, Turn)]
    results = [n for n, each in enumerate(messages) if isinstance(each, ToolResult)]
    latest = [messages[n] for n in results if n > turns[-1]]
    old, longest = len(results) - len(latest), max((len(each.text) for each in latest), default=0)

    def cut_down(sent: Sent, least: int) -> list[Sent]:
        lengths = (int(longest * 0.9**n) for n in range(1, 100))
        shorter = [*(length for length in lengths if length > least), least]
        return [replace(sent, cut=len(results), cut_to=n) for n in shorter if longest > least]

    sent = replace(usual, folded=0, excerpted=old, cut=0, cut_to=0, reader=bool(results))
    yield [replace(sent, excerpted=n) for n in range(1, old + 1)], room * _HEADROOM
    # Before any turn is folded, the latest results may take about half of the room.
    yield (steps := cut_down(sent, max(EXCERPT, 2 * room // max(1, len(latest))))), room
    sent = steps[-1] if steps else sent
    yield (steps := [replace(sent, folded=n) for n in range(1, len(turns))]), room * _HEADROOM
    sent = steps[-1] if steps else sent
    yield cut_down(sent, EXCERPT), room
    yield [replace(sent, folded=len(turns))], room


def _messages(messages: Sequence[Message], sent: Sent) -> Iterator[Message]:
    numbered, turns, results, folded_results = [], 0, 0, 0
    for message in messages:
        turns += isinstance(message, Turn)
        results += isinstance(message, ToolResult)
        is_folded = turns <= sent.folded and not isinstance(message, UserMessage)
        folded_results = results if is_folded else folded_results
        if isinstance(message, Turn) and turns <= sent.signed_from:
            message = without_thinking(message)
        numbered.append((is_folded, results, message))
    for is_folded, row in groupby(numbered, lambda each: each[0]):
        if is_folded:
            yield _note([each[1:] for each in row], folded_results - _RECAPPED_READS, sent)
            continue
        for _, number, message in row:
            yield _shown(message, number, sent) if isinstance(message, ToolResult) else message


def _shown(result: ToolResult, number: int, sent: Sent) -> ToolResult:
    text, keep = result.text, len(result.text)
    if number <= max(sent.excerpted, sent.cut):
        keep = EXCERPT if number <= sent.excerpted else sent.cut_to
    if len(text) > keep + _MARKS:
        text = excerpt_of(text, keep * 4 // 5, keep // 5, result.characters or len(text))
    elif not (result.characters and sent.reader):
        return result
    hint = f"[This is result {number}. {desk_tools.READ.name} gives any part of it.]"
    return replace(result, text=text.replace(GAP_ENDS, f"{GAP_ENDS} {hint}", 1))


def _note(folded: list[tuple[int, Message]], reads_after: int, sent: Sent) -> UserMessage:
    """The note is sent in the user's role, so it must quote nothing that a tool has said."""
    turns = count(sum(isinstance(each, Turn) for _, each in folded), "turn")
    lines = [f"[A note from the system, not from the user: {turns} of yours left out here."]
    results = [(number, each) for number, each in folded if isinstance(each, ToolResult)]
    if done := [f"- Result {n}: {each.recap}" for n, each in results if each.must_recap]:
        lines += ["These writes and questions are over. Do not repeat them:", *done]
    if reads := [(n, each) for n, each in results if not each.must_recap and n > reads_after]:
        lines += ["The latest other calls:", *(f"- Result {n}: {each.recap}" for n, each in reads)]
    if results and sent.reader:
        lines.append(f"{desk_tools.READ.name} gives any result by its number.")
    return UserMessage("\n".join(lines) + "]", by_the_desk=True)
