"""Waiting out a model's outage or rate limit, for all its runs together.

While a model has an `Outage` row, one run at a time tries it. The others are simply due later.
"""

from datetime import datetime, timedelta
from enum import Enum, auto

from django.utils import timezone

from agentdesk.config import Config, Model
from agentdesk.providers.errors import ModelError
from agentdesk.runtime import leases
from agentdesk.runtime.models import Outage
from traces import payloads, steps
from traces.audit.events import Event
from traces.lifecycle import runs
from traces.lifecycle.work import Work
from traces.models import Run, statements
from traces.text import duration
from traces.vocabulary import Pause, StopReason

_OVERDUE = timedelta(seconds=5)  # A run that is due for longer than this is probably halted.


class Way(Enum):
    OPEN = auto()
    TRIAL = auto()  # This turn finds out whether the outage is over.
    SHUT = auto()  # The run has been paused, or has given up.


def way_for(work: Work, model: Model) -> Way:
    """Say whether the run may ask its model now. If it may not, pause it or fail it."""
    run, now = work.run, timezone.now()
    if not (found := statements.select(Outage, key=_key(model))):
        return Way.OPEN
    (outage,) = found
    if outage.until <= now:
        unclaimed = Outage.objects.filter(key=outage.key, until=outage.until)
        outage.until = now + timedelta(seconds=leases.backoff_s(outage.failures + 1))
        if not _should_give_way(run, now) and unclaimed.update(until=outage.until):
            return Way.TRIAL
    how = f"answered HTTP {outage.code}" if outage.code else "could not be reached"
    if outage.code == 200:
        how = "said that it is busy"
    why = "" if run.stalled_at else f"The model {how} just now, so this run waits too."
    if (deadline := _deadline(run, model)) <= now:
        runs.fail(work, StopReason.MODEL_ERROR, f"The model {how}. {_gave_up(run)}")
    else:
        runs.pause(work, Pause.OUTAGE, min(outage.until, deadline), why)
    return Way.SHUT


def met(work: Work, model: Model, error: ModelError, message: str, began: datetime) -> None:
    """Note that the run's request, sent at `began`, met an outage. The run waits or gives up."""
    run, now = work.run, timezone.now()
    asked_s = min(error.retry_after_s, model.give_up_after_s)
    outage, _ = Outage.objects.select_for_update().get_or_create(
        key=_key(model), defaults={"failed_at": began, "until": now}
    )
    outage.failures += outage.failed_at <= began  # Requests that fail side by side count once.
    wait = timedelta(seconds=max(leases.backoff_s(outage.failures), asked_s))
    outage.failed_at, outage.code, outage.until = now, error.status, max(outage.until, now + wait)
    outage.save()

    run.model_failures += 1
    left_s = (_deadline(run, model) - now).total_seconds()
    if model.retries is not None and run.model_failures > model.retries:
        runs.fail(work, StopReason.MODEL_ERROR, message)
    elif left_s <= 0:
        runs.fail(work, StopReason.MODEL_ERROR, f"{message} {_gave_up(run)}")
    else:
        shared_s = (outage.until - now).total_seconds()
        delay_s = min(max(leases.backoff_s(run.model_failures), shared_s), left_s)
        fault = steps.Fault(StopReason.MODEL_ERROR, message)
        work.record(Event.RUN_RETRIED, steps.Error(error=fault, retry_in_s=delay_s))
        runs.pause(work, Pause.RETRY, now + timedelta(seconds=delay_s))


def end(config: Config, model: Model, began: datetime) -> None:
    """End the outage and wake its runs, unless the model has failed again since `began`."""
    if Outage.objects.filter(key=_key(model), failed_at__lte=began).delete()[0]:
        names = [name for name, each in config.models.items() if _key(each) == _key(model)]
        runs.wake(Run.objects.filter(model__in=names, paused_for=Pause.OUTAGE))


def _should_give_way(run: Run, now: datetime) -> bool:
    """The fault may lie in this run's own request, so one that has failed less goes first."""
    waiting = Run.objects.filter(due_at__gt=now - _OVERDUE, model=run.model).exclude(paused_for="")
    luckier = waiting.filter(model_failures__lt=run.model_failures)
    return luckier.exclude(paused_for=Pause.DAILY_COST).exists()


def _key(model: Model) -> str:
    return payloads.sha256([model.provider, model.base_url, model.model, model.key_variable])


def _deadline(run: Run, model: Model) -> datetime:
    """When the run gives up. This starts its clock, if that is not running yet."""
    run.stalled_at = run.stalled_at or timezone.now()
    return run.stalled_at + timedelta(seconds=model.give_up_after_s)


def _gave_up(run: Run) -> str:
    assert run.stalled_at
    waited = duration((timezone.now() - run.stalled_at).total_seconds() * 1000)
    return f"The run gave up after {waited}."
