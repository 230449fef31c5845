"""The client for agents that run elsewhere. It loads neither Django nor Celery."""

from agentdesk.client.desk import Desk
from agentdesk.client.protocol import DeskError, Pending, Refused, Unreachable

__all__ = ["Desk", "DeskError", "Pending", "Refused", "Unreachable"]
