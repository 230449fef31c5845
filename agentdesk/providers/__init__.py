"""The providers, which ask a model for its next turn."""

from dataclasses import replace
from itertools import takewhile

from agentdesk.config import Model
from agentdesk.providers import hosted, prose, scripted, wrappings
from agentdesk.providers.errors import ModelError, Trouble
from traces.formats import anthropic, flaws, portable
from traces.formats.exchanges import OnText
from traces.messages import Conversation, Flaw, Reply, ToolResult, Turn, UserMessage, Wire
from traces.payloads import JsonObject


def complete(
    model: Model, conversation: Conversation, on_text: OnText, *, wants_json: bool = False
) -> Reply:
    """Try once, or raise `ModelError`. The loop retries, so that no thread waits meanwhile."""
    try:
        if model.provider == "scripted":
            reply = replace(scripted.complete(model, conversation), wire=Wire(model.provider))
        else:
            reply = hosted.complete(model, conversation, on_text)
    except ModelError as error:
        if error.trouble == Trouble.GARBLED:
            return Reply(Turn(), flaw=flaws.garbled(str(error)))
        if error.trouble == Trouble.OVERFLOW:
            return Reply(Turn(), flaw=Flaw(str(error), is_overflow=True))
        raise
    return reply if reply.flaw or reply.paused else _read(reply, model, conversation, wants_json)


def _read(reply: Reply, model: Model, conversation: Conversation, wants_json: bool) -> Reply:
    """Take the wrappings off the text of a well-formed reply, and see whether it is an answer."""
    turn = wrappings.without_thinking(reply.turn)
    turn = wrappings.without_fence(turn) if wants_json and not turn.calls else turn
    if turn.text != reply.turn.text and model.provider == "openai-chat":
        # The other formats have the text as it was written among their opaque fields already.
        turn = replace(turn, opaque={"content": reply.turn.text} | turn.opaque)
    if turn.calls:
        return replace(reply, turn=turn)
    tools = _callable_names(conversation)
    if tools and prose.has_call(turn, tools, _called(conversation)):
        return replace(reply, flaw=flaws.CALL_AS_TEXT)
    if turn.text.strip():
        return replace(reply, turn=turn)
    # After a result, a model may simply have nothing to add.
    flaw = None if isinstance(conversation.messages[-1], ToolResult) else flaws.EMPTY
    return replace(reply, turn=Turn(reasoning=turn.reasoning), flaw=flaw)


def can_enforce(model: Model, schema: JsonObject, *, beside_tools: bool) -> bool:
    """Whether the provider can be asked to hold the reply to this schema.

    Beside tools, llama.cpp and vLLM then force JSON and call nothing, and Gemini may answer 400.
    """
    if model.provider == "anthropic":
        return not anthropic.has_open_object(schema)
    return not beside_tools or (model.provider != "gemini" and not model.base_url)


def _callable_names(conversation: Conversation) -> set[str]:
    names = portable.Names(conversation.tools, "")
    own = [] if conversation.tool_choice == "none" else [tool.name for tool in conversation.tools]
    return {*own, *map(names.theirs, own)}


def _called(conversation: Conversation) -> set[str]:
    """The tools that the model has called since the user last wrote."""
    since = takewhile(
        lambda each: not isinstance(each, UserMessage) or each.by_the_desk,
        reversed(conversation.messages),
    )
    return {call.name for each in since if isinstance(each, Turn) for call in each.calls}
