"""The part of a worker that asks advisers. It uses none of the places that runs and calls have."""

import logging
import threading
from collections import Counter
from dataclasses import replace
from datetime import timedelta

from django.db import DatabaseError, connection
from django.db.models import F
from django.utils import timezone

from agentdesk.advisers import actions, asking
from agentdesk.advisers.models import Consultation
from agentdesk.providers.errors import ModelError, Trouble
from agentdesk.runtime import in_force, leases
from traces import priority, steps
from traces.priority import Priority

logger = logging.getLogger(__name__)
_AT_ONCE, _ATTEMPTS, _LONGEST_WAIT_S = 4, 3, 60


class Consultant:
    """Each adviser has a few threads of its own, so that one which hangs holds up no other."""

    def __init__(self) -> None:
        self._asking: dict[threading.Thread, Consultation] = {}

    def __call__(self) -> None:
        self._asking = {t: each for t, each in self._asking.items() if t.is_alive()}
        self._renew_leases()
        for each in take(Counter(each.adviser for each in self._asking.values())):
            thread = threading.Thread(target=_on_own_thread, args=[each], daemon=True)
            self._asking[thread] = each
            thread.start()

    def _renew_leases(self) -> None:
        for each in self._asking.values():
            settings = in_force.current()
            half = timedelta(seconds=settings.config.server.lease_s / 2)
            if each.due_at and each.due_at < timezone.now() + half:
                held = actions.fenced(each).filter(due_at=each.due_at)
                each.due_at = leases.lapse_time(settings)
                held.update(due_at=each.due_at)


def take(busy: Counter[str]) -> list[Consultation]:
    """Lease what is due, for each adviser as much as there is room for beside `busy`."""
    due, taken = Consultation.objects.filter(due_at__lte=timezone.now()), []
    for adviser in due.values_list("adviser", flat=True).distinct():
        own = due.filter(adviser=adviser).select_related("trial", "request", "asked__call")
        # Requests that still wait go first, since their advice can still be of use.
        own = own.order_by(F("request__closed_at").desc(nulls_first=True), "id")
        for each in own[: _AT_ONCE - busy[adviser]]:
            unclaimed = actions.fenced(each)
            each.attempts, each.due_at = each.attempts + 1, leases.lapse_time(in_force.current())
            if unclaimed.update(attempts=each.attempts, due_at=each.due_at):
                taken.append(each)
    return taken


def answer(consultation: Consultation) -> None:
    settings, trial = in_force.current(), consultation.trial
    then = in_force.version(consultation.asked.holding(steps.Asking).settings).config
    adviser = trial.adviser if trial else then.advisers[consultation.adviser]
    try:
        if consultation.attempts > _ATTEMPTS:
            raise ModelError("The desk lost track of each attempt to ask it.")
        advice = asking.ask(settings, adviser, consultation.asked, consultation.overflows)
    except ModelError as error:
        if _put_off(consultation, error):
            return
        advice = replace(asking.failure(str(error), settings), model=adviser.model)
    actions.record(consultation, advice)


def _put_off(consultation: Consultation, error: ModelError) -> bool:
    """Returns False if there is to be no further attempt."""
    if consultation.attempts >= _ATTEMPTS or error.trouble == Trouble.LASTING:
        return False
    wait_s = min(max(leases.backoff_s(consultation.attempts), error.retry_after_s), _LONGEST_WAIT_S)
    actions.fenced(consultation).update(
        due_at=timezone.now() + timedelta(seconds=wait_s),
        overflows=consultation.overflows + (error.trouble == Trouble.OVERFLOW),
    )
    return True


def _on_own_thread(consultation: Consultation) -> None:
    try:
        with priority.of(Priority.BULK):
            answer(consultation)
    except DatabaseError as error:
        logger.warning("An adviser could not use the database, and will be asked again: %s", error)
    except Exception:
        logger.exception("Could not ask the adviser %s", consultation.adviser)
    finally:
        connection.close()
