"""What a model is sent for a run's next turn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentdesk import providers
from agentdesk.config import Agent, Model
from traces import history, payloads, window
from traces.formats import flaws
from traces.messages import Conversation, Message, Reply, Sent, ToolResult, Turn, UserMessage
from traces.models import Run

_TOKEN_COUNT = re.compile(r"(?<![\w.-])[1-9][0-9]{3,7}\b")


@dataclass(frozen=True)
class Prompt:
    whole: Conversation
    sent: Sent

    @property
    def conversation(self) -> Conversation:
        return window.as_sent(self.whole, self.sent)


def for_next_turn(run: Run, agent: Agent, model: Model) -> Prompt:
    """Choose what to send. Providers cache and sign history, so it is cut only when it must be."""
    whole = history.for_next_turn(run)
    turns = [each for each in whole.messages if isinstance(each, Turn)]
    last = turns[-1].sent if turns else Sent()
    # A forced choice holds for a message's first turn alone, or the model could never answer.
    choice = agent.tool_choice if not run.turns or agent.tool_choice == "none" else "auto"
    has_excerpt = any(isinstance(each, ToolResult) and each.characters for each in whole.messages)
    sent = replace(last, tool_choice=choice, reader=last.reader or has_excerpt)
    sent = _with_schema(sent, agent, model, whole)
    if room := min(filter(None, [run.room, model.request_tokens]), default=0):
        sent = window.fitted(whole, sent, room)
    if replace(sent, tool_choice=last.tool_choice, answer_schema=last.answer_schema) != last:
        sent = replace(sent, signed_from=len(turns))
    return Prompt(whole, sent)


def room_after(prompt: Prompt, reply: Reply, run: Run, model: Model) -> int:
    """The size to keep to, if the reply shows that the window is full and less can be sent."""
    if reply.flaw and reply.flaw.is_overflow:
        # Where an error gives numbers, its two largest are usually the request and the limit.
        stated = sorted(set(map(int, _TOKEN_COUNT.findall(reply.flaw.message))))
        share = 0.85 * stated[-2] / stated[-1] if len(stated) > 1 else 0.6
    elif reply.flaw == flaws.CUT_OFF and run.corrections and _ended_early(reply, model):
        share = 0.75
    else:
        return 0
    size = window.size(prompt.whole, prompt.sent)
    room = max(1, int(size * share))
    smaller = window.size(prompt.whole, window.fitted(prompt.whole, prompt.sent, room))
    return room if smaller < size else 0


def _with_schema(sent: Sent, agent: Agent, model: Model, whole: Conversation) -> Sent:
    """Where a schema conflicts with tools, it is only stated while tools may still be wanted."""
    schema, has_tools = agent.answer_schema, bool(whole.tools) and sent.tool_choice != "none"
    sent = replace(sent, instruction="", without_tools=False, answer_schema=schema)
    if schema is None or providers.can_enforce(model, schema, beside_tools=True):
        return sent
    when = "Use your tools first if the task needs them. Then give" if has_tools else "Give"
    told = f"{when} your final answer as nothing but JSON of this schema: {payloads.dumps(schema)}"
    is_closing = not has_tools or _is_done_with_tools(whole.messages)
    if is_closing and providers.can_enforce(model, schema, beside_tools=False):
        return replace(sent, instruction=told, without_tools=True)
    return replace(sent, instruction=told, answer_schema=None)


def _is_done_with_tools(messages: Sequence[Message]) -> bool:
    """Whether the model has just given an answer that did not fit, and needs no tool to mend it.

    That is taken to be so after a write, which a small model would otherwise make again, and at
    the second such answer. Before that, its prose may only have announced a call.
    """
    answers, has_written, is_answering = 0, False, False
    for message in messages:
        match message:
            case UserMessage(by_the_desk=False):
                answers, has_written, is_answering = 0, False, False
            case Turn(calls=calls):
                answers, is_answering = answers + (not calls), not calls
            case ToolResult(wrote=True):
                has_written = True
    return is_answering and (has_written or answers > 1)


def _ended_early(reply: Reply, model: Model) -> bool:
    """A local server cuts a reply off without saying whether it is the window that is full."""
    sent, written = reply.usage.input_tokens or 0, reply.usage.output_tokens or 0
    return written < min(model.reply_tokens or sent, sent // 8)
