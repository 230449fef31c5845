"""The context for the sidebar and the banners, which frame every page."""

from django.contrib.messages import get_messages
from django.http import HttpRequest

from agentdesk.runtime import replays
from approvals import inbox
from approvals.models import Halt
from traces.actors import Ability, Actor


def context(request: HttpRequest) -> dict[str, object]:
    actor: Actor | None = getattr(request, "actor", None)
    if actor is None:
        return {"actor": None}
    return {
        "actor": actor,
        "can": {ability.name.lower(): actor.can(ability) for ability in Ability},
        "may_replay": lambda run: replays.is_on_offer(run, actor),
        "waiting": lambda: inbox.count_mine(actor),  # Most fragments never need the count.
        "halts": lambda: list(Halt.objects.visible_to(actor).order_by("at")),
        "flashed": get_messages(request),
    }
