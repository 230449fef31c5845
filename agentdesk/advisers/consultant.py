"""The part of a worker that asks advisers. It uses none of the places that runs and calls have."""

import threading
from collections import Counter
from dataclasses import replace
from functools import partial

from django.db.models import F
from django.utils import timezone

from agentdesk.advisers import actions, asking
from agentdesk.advisers.models import Consultation
from agentdesk.providers.errors import ModelError, Trouble
from agentdesk.runtime import in_force, side_jobs
from traces import steps
from traces.models import Step

_AT_ONCE, _ATTEMPTS = 4, 3


class Consultant:
    """Each adviser has a few threads of its own, so that one which hangs holds up no other."""

    def __init__(self) -> None:
        self._asking: dict[threading.Thread, Consultation] = {}

    def __call__(self) -> None:
        self._asking = {t: each for t, each in self._asking.items() if t.is_alive()}
        for each in self._asking.values():
            side_jobs.renew(each)
        for each in take(Counter(each.adviser for each in self._asking.values())):
            thread = side_jobs.thread_for(f"Asking {each.adviser}", partial(answer, each))
            self._asking[thread] = each
            thread.start()


def take(busy: Counter[str]) -> list[Consultation]:
    """Lease what is due, for each adviser as much as there is room for beside `busy`."""
    due = Consultation.objects.filter(due_at__lte=timezone.now())
    taken: list[Consultation] = []
    for adviser in due.values_list("adviser", flat=True).distinct():
        own = due.filter(adviser=adviser).select_related("trial", "request", "asked__call")
        # Requests that still wait go first, since their advice can still be of use.
        own = own.order_by(F("request__closed_at").desc(nulls_first=True), "id")
        taken += filter(side_jobs.lease, own[: _AT_ONCE - busy[adviser]])
    return taken


def answer(consultation: Consultation) -> None:
    settings, trial = in_force.current(), consultation.trial
    then = in_force.version(consultation.asked.holding(steps.Asking).settings).config
    adviser = trial.adviser if trial else then.advisers[consultation.adviser]
    try:
        if consultation.attempts > _ATTEMPTS:
            raise ModelError("The desk lost track of each attempt to ask it.")
        advice = asking.ask(settings, adviser, consultation.asked, consultation.overflows)
    except Step.DoesNotExist:  # The run has been erased, and the consultation with it.
        return
    except ModelError as error:
        if _put_off(consultation, error):
            return
        advice = replace(asking.failure(str(error), settings), model=adviser.model)
    actions.record(consultation, advice)


def _put_off(consultation: Consultation, error: ModelError) -> bool:
    """Returns False if there is to be no further attempt."""
    if consultation.attempts >= _ATTEMPTS or error.trouble == Trouble.LASTING:
        return False
    side_jobs.fenced(consultation).update(
        due_at=side_jobs.next_attempt_at(consultation, error.retry_after_s),
        overflows=consultation.overflows + (error.trouble == Trouble.OVERFLOW),
    )
    return True
