"""What readers call a group of failures.

A group's key is a hash of its true message. Where a mask hides words of that message, the key would
confirm a guess at them, so the group goes by the id of a call or a run that has it instead.
"""

import re

from django.db.models import QuerySet

from traces import masking
from traces.causes import Cause
from traces.masks import holds_mask, without_masks
from traces.models import Call, Run, Step
from traces.vocabulary import StepKind


def of(key: str, example: Step) -> str:
    """`example` is a step that tells of this failure."""
    return (example.call_id or example.run_id) if _hides_words(example) else key


def among(key: str, runs: QuerySet[Run]) -> str:
    example = _example(key, runs) if masking.current() else None
    return of(key, example) if example else key


def key_for(id: str, visible: QuerySet[Run]) -> str | None:
    """An id from outside the `visible` runs names no group, and nor does a key that is hidden."""
    holders = {"call": Call.objects.filter(run__in=visible), "run": visible}
    if (rows := holders.get(id.partition("_")[0])) is not None:
        return rows.filter(pk=id).values_list("failure", flat=True).first()
    return id if among(id, visible) == id else None


def outlasting(ids: str, run: Run, others: QuerySet[Run]) -> str:
    """Rewrite a filter's ids so that they do without the run, where another has their group."""
    return re.sub(r"(?:call|run)_\w+", lambda id: _successor(id[0], run, others) or id[0], ids)


def _successor(id: str, run: Run, others: QuerySet[Run]) -> str | None:
    """If the group's id is that of the run or one of its calls, its id in the latest other run."""
    latest = others.exclude(pk=run.pk).order_by("-created_at")
    if id == run.id and run.failure:
        return latest.filter(failure=run.failure).values_list("id", flat=True).first()
    if key := run.calls.filter(pk=id).values_list("failure", flat=True).first():
        alike = Call.objects.filter(failure=key, run__in=latest).order_by("-run__created_at")
        return alike.values_list("id", flat=True).first()
    return None


def _example(key: str, runs: QuerySet[Run]) -> Step | None:
    calls = Call.objects.filter(failure=key, run__in=runs).values("outcome")[:1]
    failed = runs.filter(failure=key).values("id")[:1]
    errors = Step.objects.filter(run__in=failed, kind=StepKind.ERROR, call=None)
    return Step.objects.filter(pk__in=calls).first() or errors.order_by("position").last()


def _hides_words(step: Step) -> bool:
    """A cause leaves out numbers and addresses, so most masks hide nothing that its key is of."""
    if not holds_mask(step.ending.complaint):
        return False
    shown, true = (Cause.of("", each.ending) for each in (step, masking.true(step)))
    return _words(shown) != _words(true)


def _words(cause: Cause | None) -> list[str]:
    return re.findall(r"\w+", without_masks(cause.message)) if cause else []
