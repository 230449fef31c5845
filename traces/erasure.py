"""Erasing a run's content. Its audit records stay, and without its salt they reveal nothing.

A run from a file or a trace keeps its `import_key`, by which it is turned away if it comes again.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from django.db import IntegrityError, connection
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from traces import history, masking
from traces.actors import Ability, Actor
from traces.audit.events import Event
from traces.expressions import unindexed
from traces.lifecycle.work import locked
from traces.models import AuditRecord, Call, Run, Setup, Step, TraceSpan
from traces.models.team import Teams, mention
from traces.refusals import Conflict
from traces.replay import lineage
from traces.search import index
from traces.vocabulary import Mode

# This is sent under the run's lock, so that other apps erase what they keep of it.
erasing = Signal()

_LONGEST_HOLD_MS = 3  # While the log is being emptied, writers wait for a reader at most this long.
_SETUPS_AT_ONCE = 200
NOT_YET_OVERWRITTEN = (
    "The erased text is still in the database's files, because something else is using them. "
    "The running desk will overwrite it within seconds of their being free."
)


@masking.unmasked
def erase(runs: Sequence[Run], cause: str = "by hand", *, actor: Actor) -> bool:
    """Return whether the text is overwritten in the files too; if not, upkeep sees to that.

    Raises `Conflict`, erasing nothing, if any of the runs cannot be erased.
    """
    if actor.id:
        actor.require(Ability.MANAGE)
    for run in runs:
        require_erasable(run)
    cleanly = True
    try:
        for run in runs:
            cleanly &= _erase(run.id, cause, actor)
    finally:
        _delete_unused_setups()
        history.forget_ended()
        index.purge(rebuild=not cleanly)
        overwritten = overwrite_deleted(patience_s=1)
    return overwritten


def overwrite_deleted(patience_s: float = 0) -> bool:
    """Empty SQLite's write-ahead log, or return False if a reader stays in the way.

    Until then, the files hold deleted text. Writers are never held up for a reader's sake.
    PostgreSQL's files are its vacuum's to clean.
    """
    if connection.vendor != "sqlite":
        return True
    until = time.monotonic() + patience_s
    while not (is_empty := _empty_the_log()) and time.monotonic() < until:
        time.sleep(0.02)
    return is_empty


def _empty_the_log() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()  # This holds up nobody.
        (usual_ms,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout={_LONGEST_HOLD_MS}")
        try:
            is_busy, _, _ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            cursor.execute(f"PRAGMA busy_timeout={usual_ms}")
    return not is_busy


def require_erasable(run: Run) -> None:
    if run.calls.unsettled().exists():
        raise Conflict(f"{run.id} has a call whose outcome is unknown. Settle that first.")
    if not run.ended_at or run.calls.open().exists():
        raise Conflict(f"{run.id} has not ended. Let it finish, or stop it.")


def older_than(moment: datetime) -> QuerySet[Run]:
    """The erasable runs that had ended by then.

    An import carries its recording's dates, which say nothing of how long the desk has held it.
    Its age counts from the last record of its arrival.
    """
    arrived_since = AuditRecord.objects.alias(did=unindexed("action")).filter(
        run=OuterRef("pk"), did__in=[Event.RUN_IMPORTED, Event.SPANS_RECEIVED], at__gte=moment
    )
    imported = Q(mode=Mode.IMPORTED)
    old = (imported & ~Exists(arrived_since)) | (~imported & Q(ended_at__lt=moment))
    return Run.objects.filter(old, erased_at=None).exclude(pk__in=Call.objects.open().values("run"))


def replays_of(run: Run) -> list[Run]:
    """The replays that still hold copies of the run's content."""
    return [each for each in lineage.descendants(run) if not each.erased_at]


def _delete_unused_setups() -> None:
    """A run of spans leaves its prompt behind when a late span or a gated call gives it another.

    Nothing says which run such a prompt was of, so every erasure deletes all of them.
    """
    unused = Setup.objects.filter(~Exists(Run.objects.filter(setup=OuterRef("pk"))))
    while hashes := list(unused.values_list("pk", flat=True)[:_SETUPS_AT_ONCE]):
        with suppress(IntegrityError):  # A run has just taken one, which the next round leaves out.
            Setup.objects.filter(pk__in=hashes).delete()


def _erase(run_id: str, cause: str, actor: Actor) -> bool:
    """Return False if some of the run's words stay in the search index until it is rebuilt."""
    with locked(run_id) as work:
        run = work.run
        if run.erased_at:
            return True
        require_erasable(run)
        erasing.send(Run, run=run)
        cleanly, old_setup = index.forget(run, index.STEPS, index.SPANS), run.setup_id
        for model in (Call, Step, TraceSpan):
            model.objects.filter(run=run).delete()
        # Agents' names from a file are content, but what is left of a team's run stays its own.
        owners = Teams.now().owning(run.id, run.agent)
        run.mentions.all().delete()
        mention((run.id, agent) for agent in owners)
        Setup.objects.bulk_create([blank := Setup.of("", [])], ignore_conflicts=True)
        Run.objects.filter(pk=run_id).update(
            erased_at=timezone.now(),
            title="An erased run",
            agent=run.agent if run.is_real else "",
            setup=blank,
            answer=None,
            reward=None,
            **dict.fromkeys(("salt", "model", "verdict", "verdict_class"), ""),
            **{name: {} for name in ("context", "source", "twins")},
            **dict.fromkeys(("trace", "session", "user", "reading_until", "failure")),
            **dict.fromkeys(("span_count", "spans_read", "reported_calls"), 0),
            **dict.fromkeys(("step_count", "call_count", "inherited"), 0),
        )
        if not Run.objects.filter(setup=old_setup).exists():
            Setup.objects.filter(pk=old_setup).delete()
        work.log(Event.RUN_ERASED, actor=actor, cause=cause)
    return cleanly
