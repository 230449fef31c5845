"""The hook lives in the client, so that it also installs without the server."""

from agentdesk.client.hook import hook as hook_

__all__ = ["hook_"]
