"""Carrying notices: as Standard Webhooks, or as mail and chat through Apprise."""

import json
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib import import_module

import httpx2
from django.conf import settings
from django.urls import reverse
from standardwebhooks import Webhook

from agentdesk.config import Channel
from agentdesk.runtime.models import Notice
from traces import desk_tools
from traces.vocabulary import Topic

TIMEOUT_S = 10
_LISTED = 15
_SENTENCES = {
    Topic.REQUEST_WAITING: "{risk} call to {tool} by {agent} is waiting for a decision",
    Topic.REQUEST_ESCALATED: "{risk} call to {tool} by {agent} is still waiting, and was escalated",
    Topic.CALL_DECIDED: "{risk} call to {tool} by {agent} is now {status}",
    Topic.CALL_UNKNOWN: "{risk} call to {tool} by {agent} gave no answer; its outcome is unknown",
    Topic.RUN_WAITING: "A run of {agent} is waiting for a person",
    Topic.RUN_ENDED: "A run of {agent} has ended as {status}",
    Topic.SEARCH_NEW_GROUP: "A new kind of failure has appeared in the search {name}",
    Topic.SEARCH_OVER_LIMIT: "The search {name} has passed its limit of {limit} runs",
    Topic.PASSKEY_ADDED: "The passkey {passkeys[0]} was added to the account {user}",
    Topic.PASSKEY_REMOVED: "The passkey {passkeys[0]} was removed from the account {user}",
    Topic.PASSKEY_RESET: "The passkeys of the account {user} were reset by {by}",
}


def send(channel: Channel, notices: Sequence[Notice]) -> str:
    """Send the notices, and return why that failed, or "" if it did not."""
    variable = channel.secret_env or channel.url_env or ""
    if not (secret := os.environ.get(variable)):
        return f"The environment variable {variable} is not set."
    return _post(channel.webhook, secret, notices[0]) if channel.webhook else _tell(secret, notices)


def sentence(notice: Notice) -> str:
    if "call" in notice.facts and not notice.facts["risk"]:
        if notice.facts["tool"] == desk_tools.ASK.name:
            return "A run of {agent} has a question for a person".format_map(notice.facts)
        return "A run of {agent} needs help, since {tool} failed".format_map(notice.facts)
    return _SENTENCES[Topic(notice.topic)].format_map(notice.facts)


def path(notice: Notice) -> str:
    if "passkeys" in notice.facts:
        return reverse("passkeys")
    page = next(key for key in ("search", "request", "call", "run") if key in notice.facts)
    return reverse(page, args=[notice.facts[page]])


def _post(url: str, secret: str, notice: Notice) -> str:
    data = notice.facts | {"url": settings.LINK_BASE + path(notice)}
    body = json.dumps(
        {"type": notice.topic, "timestamp": notice.created_at.isoformat(), "data": data}
    )
    now = datetime.now(UTC)
    try:
        signature = Webhook(secret).sign(notice.id, now, body)
    except Exception:  # The library raises a different type for each kind of fault.
        return "Its secret must be whsec_ and then base64."
    headers = {"webhook-id": notice.id, "webhook-timestamp": str(int(now.timestamp()))}
    headers |= {"webhook-signature": signature, "Content-Type": "application/json"}
    try:
        with httpx2.stream(
            "POST", url, content=body, headers=headers, timeout=TIMEOUT_S
        ) as response:
            return "" if response.is_success else f"It answered HTTP {response.status_code}."
    except httpx2.HTTPError as error:
        return f"It could not be reached ({type(error).__name__})."


def _tell(urls: str, notices: Sequence[Notice]) -> str:
    services = import_module("apprise").Apprise()  # It takes a while to load.
    # With several addresses, each retry for one that fails would reach all the others again.
    if not services.add(urls) or len(services) > 1:
        return "Its variable must hold one address that Apprise knows."
    lines = [f"{sentence(each)}: {settings.LINK_BASE}{path(each)}" for each in notices[:_LISTED]]
    title = sentence(notices[0])
    if len(notices) > 1:
        title = f"{len(notices)} things need attention"
        lines.append(f"All that is waiting: {settings.LINK_BASE}{reverse('inbox')}")
    result = services.notify(
        "\n".join(lines), f"AgentDesk: {title}", body_format="text", timeout=TIMEOUT_S
    )
    said = [entry.message for entry in result.logs()]
    return "" if result else said[0] if said else "It was not accepted."
