"""Asking a model for its next turn. Each provider is a module with one function, `complete`."""

from importlib import import_module

from agentdesk.config import Model
from traces.messages import Conversation, Reply


def complete(model: Model, conversation: Conversation) -> Reply:
    """Makes one attempt, and raises `ModelError` if it brings no reply.

    The provider's module is imported on first use, because an SDK takes a second or two to load.
    """
    provider = import_module(f"{__name__}.{model.provider.replace('-', '_')}")
    reply: Reply = provider.complete(model, conversation)
    return reply
