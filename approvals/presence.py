"""Who has a card open, so that two people do not work on one request unawares."""

from contextlib import suppress
from datetime import timedelta

from django.db import IntegrityError
from django.db.models import Q
from django.utils import timezone

from approvals.models import Viewing
from traces.actors import Actor
from traces.models import Call

_LASTS = timedelta(seconds=20)


def note(call: Call, *, actor: Actor) -> None:
    """Note that the actor has the card open. It is polled often, so most polls write nothing."""
    now, own = timezone.now(), Viewing.objects.filter(call=call, name=actor.name)
    if not own.filter(until__gt=now + _LASTS / 2).exists():
        with suppress(IntegrityError):  # The call's run may have been erased just now.
            own.update_or_create(call=call, name=actor.name, defaults={"until": now + _LASTS})


def leave(call: Call, *, actor: Actor) -> None:
    Viewing.objects.filter(Q(call=call, name=actor.name) | Q(until__lt=timezone.now())).delete()


def others(call: Call, reader: Actor) -> list[str]:
    here = Viewing.objects.filter(call=call, until__gt=timezone.now()).exclude(name=reader.name)
    return sorted(here.values_list("name", flat=True))
