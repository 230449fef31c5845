"""Telling the access log who was refused, and who read a team's runs, once they have an answer."""

import logging
from collections.abc import Mapping

from django.db import OperationalError
from django.http import HttpRequest

from agentdesk.accounts import tokens
from agentdesk.accounts.models import Token
from agentdesk.runtime import access_log
from traces.actors import Actor, Channel
from traces.sightings import Look, Sighting, Sightings

logger = logging.getLogger(__name__)
REFUSED = (401, 403)


def of_note(request: HttpRequest, status: int, seen: Sightings) -> list[Sighting]:
    """A change has its own record, so what it looked at on the way needs none."""
    is_read = request.method == "GET" and status < 400
    return [each for each in seen.all if is_read or each.look == Look.MISSED]


def record_request(request: HttpRequest, status: int, sightings: list[Sighting]) -> None:
    """A record has the route's pattern and not the path, in which anyone can write anything."""
    try:
        if actor := _actor(request):
            entries = list(access_log.entries(sightings, actor)) if sightings else []
            if status in REFUSED and (match := request.resolver_match):
                method = request.method if request.method in ("GET", "HEAD") else "POST"
                entries.append(access_log.refusal(f"{method} /{match.route}", status))
            access_log.record(entries, actor)
    except OperationalError as error:
        logger.warning("A read or a refusal could not be put on record: %s", error)


def record_gateway_refusal(headers: Mapping[str, str], status: int) -> None:
    if actor := _bearer(headers, Channel.MCP):
        access_log.record([access_log.refusal("POST /mcp", status)], actor)


def _actor(request: HttpRequest) -> Actor | None:
    """Nothing is recorded of strangers, who could otherwise fill the log."""
    if actor := getattr(request, "actor", None) or _bearer(request.headers, Channel.API):
        return actor
    user = getattr(request, "user", None)
    return user.as_actor(Channel.WEB) if user and user.is_authenticated else None


def _bearer(headers: Mapping[str, str], channel: Channel) -> Actor | None:
    """A token that no longer works still says whose it was."""
    secret = headers.get("Authorization", "").partition(" ")[2]
    token = Token.objects.filter(hash=tokens.hashed(secret)).select_related("user").first()
    return token.user.as_actor(channel, token.id) if token else None
