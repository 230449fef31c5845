"""Asking a model for its next turn."""

from agentdesk.config import Model
from agentdesk.providers import hosted, scripted
from traces.formats.exchanges import OnText
from traces.messages import Conversation, Reply


def complete(model: Model, conversation: Conversation, on_text: OnText) -> Reply:
    """Makes one attempt, and raises `ModelError` if it brings no reply.

    Retries are the loop's: there they show as steps, and hold no thread while they wait.
    """
    if model.provider == "scripted":
        return scripted.complete(model, conversation)
    return hosted.complete(model, conversation, on_text)
