"""Erasing a run's content. Its audit records stay, and without its salt they reveal nothing."""

from collections.abc import Sequence

from django.db import connection
from django.dispatch import Signal
from django.utils import timezone

from traces import actions, lineage
from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.models import Call, Run, Setup, Step, TraceSpan
from traces.refusals import Conflict
from traces.search import index

# Sent under the `run`'s lock, for whoever keeps some of its content in a table of their own.
erasing = Signal()


def erase(runs: Sequence[Run], cause: str = "by hand", *, actor: Actor) -> None:
    """Raises `Conflict`, erasing nothing, if any of them cannot be erased."""
    if actor.id:
        actor.require(Ability.MANAGE)
    for run in runs:
        require_erasable(run)
    cleanly = True
    try:
        for run in runs:
            cleanly &= _erase(run.id, cause, actor)
    finally:
        _scrub(cleanly)


def require_erasable(run: Run) -> None:
    if run.calls.unsettled().exists():
        raise Conflict(f"{run.id} has a call whose outcome is unknown. Settle that first.")
    if not run.ended_at or run.calls.open().exists():
        raise Conflict(f"{run.id} has not ended. Let it finish, or stop it.")


def replays_of(run: Run) -> list[Run]:
    """Its replays and theirs, which hold copies of its content, unless they are erased too."""
    return [each for each in lineage.descendants(run) if not each.erased_at]


def _erase(run_id: str, cause: str, actor: Actor) -> bool:
    with actions.locked(run_id) as run:
        if run.erased_at:
            return True
        require_erasable(run)
        erasing.send(Run, run=run)
        cleanly, old_setup = index.forget(run), run.setup_id
        for model in (Call, Step, TraceSpan):
            model.objects.filter(run=run).delete()
        Setup.objects.bulk_create([blank := Setup.of("", [])], ignore_conflicts=True)
        Run.objects.filter(pk=run_id).update(
            erased_at=timezone.now(),
            title="An erased run",
            agent=run.agent if run.is_real else "",
            setup=blank,
            answer=None,
            import_key=None,
            reward=None,
            **dict.fromkeys(("salt", "model", "verdict", "verdict_class"), ""),
            **{name: {} for name in ("context", "source")},
            **dict.fromkeys(("step_count", "call_count", "inherited", "indexed"), 0),
        )
        if not Run.objects.filter(setup=old_setup).exists():
            Setup.objects.filter(pk=old_setup).delete()
        log.append(Event.RUN_ERASED, actor=actor, run=run, cause=cause)
    return cleanly


def _scrub(index_is_clean: bool) -> None:
    """Leave no trace in SQLite's files either. PostgreSQL's are its own vacuum's to clean."""
    index.purge(rebuild=not index_is_clean)
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
