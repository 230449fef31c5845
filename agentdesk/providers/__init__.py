"""The providers, which ask a model for its next turn."""

from agentdesk.config import Model
from agentdesk.providers import hosted, scripted
from traces.formats.exchanges import OnText
from traces.messages import Conversation, Reply


def complete(model: Model, conversation: Conversation, on_text: OnText) -> Reply:
    """Try once, or raise `ModelError`. The loop retries, so that no thread waits meanwhile."""
    if model.provider == "scripted":
        return scripted.complete(model, conversation)
    return hosted.complete(model, conversation, on_text)
