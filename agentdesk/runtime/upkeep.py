"""A worker's chores: writing checkpoints, erasing old runs, and clearing what is left behind."""

import logging
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import httpx2
from django.contrib.sessions.backends.db import SessionStore
from django.db.models import Q
from django.utils import timezone

from agentdesk import environment
from agentdesk.accounts.models import Submission
from agentdesk.addresses import is_url
from agentdesk.config import Audit
from agentdesk.runtime import access_log, in_force
from approvals.models import Halt
from traces import erasure, history
from traces.actors import SYSTEM
from traces.audit import exports, offline, signing
from traces.audit.events import Event
from traces.audit.offline import Broken
from traces.audit.signing import Statement
from traces.audit.verification import verify_newest
from traces.models import AuditHead, AuditRecord
from traces.models.team import Custody, Mention
from traces.refusals import Conflict
from traces.vocabulary import Mode

logger = logging.getLogger(__name__)
_RETRY_S = 60
_ERASE_EVERY_S = 3600
_ERASED_AT_ONCE = 1_000
_TIDY_EVERY_S = 60
_SENT_FORMS_KEPT = timedelta(days=30)


def _checkpoint_folder(audit: Audit) -> Path | None:
    is_folder = audit.checkpoint_to and not is_url(audit.checkpoint_to)
    return environment.home() / Path(audit.checkpoint_to).expanduser() if is_folder else None


def latest_checkpoint(audit: Audit) -> list[Statement]:
    """The newest in the folder that this desk's key signed, if there is one."""
    folder, own = _checkpoint_folder(audit), signing.public_key(exports.own_key())
    for path in sorted(folder.glob("*.json"), reverse=True)[:100] if folder else ():
        with suppress(Broken, OSError):
            return offline.read_checkpoints([path], own)
    return []


class Upkeep:
    """Each chore is done at start, whenever its settings change, and then on its schedule."""

    def __init__(self) -> None:
        self._audit, self._settings = Audit(), ""
        self._next_checkpoint = self._next_erasure = self._next_tidying = 0.0
        self._signed: list[Statement] = []
        self._overwritten: int | None = None  # The erasures up to this record are off the disk.

    def __call__(self) -> None:
        history.forget_ended()
        settings, now = in_force.current(), time.monotonic()
        audit = settings.config.audit
        if settings.hash != self._settings:  # An agent may now keep its runs for less time.
            self._settings, self._next_erasure = settings.hash, 0
        if audit != self._audit:
            self._audit, self._signed, self._next_checkpoint = audit, [], 0
        if audit.checkpoint_to and now >= self._next_checkpoint:
            wait_s = audit.checkpoint_every_s
            self._next_checkpoint = now + (wait_s if self._checkpoint() else min(wait_s, _RETRY_S))
        if now >= self._next_erasure and not Halt.objects.filter(after_restore=True).exists():
            self._next_erasure = now + _ERASE_EVERY_S
            if _erase_due(audit):
                self._next_erasure = now
        if now >= self._next_tidying:
            self._next_tidying = now + _TIDY_EVERY_S
            _tidy()
        # Any process may have left an erasure's overwriting undone.
        erasures = AuditRecord.objects.filter(action=Event.RUN_ERASED).values_list("seq", flat=True)
        if (newest := erasures.last()) != self._overwritten and erasure.overwrite_deleted():
            self._overwritten = newest

    def _checkpoint(self) -> bool:
        """Write a checkpoint if the log has grown, and return False if that must be tried again.

        A log that contradicts the previous checkpoint is signed only after a restore.
        """
        previous = self._signed or latest_checkpoint(self._audit)
        restores = AuditRecord.objects.filter(action=Event.DESK_RESTORED)
        try:
            verify_newest(
                1, [each for each in previous if not restores.filter(at__gte=each.at).exists()]
            )
        except Broken as broken:
            logger.error("No checkpoint is written, as the audit log does not verify. %s", broken)
            return False
        head = AuditHead.objects.get()
        if any(each.hash == head.hash for each in previous):
            return True
        line = exports.checkpoint(head)
        try:
            if folder := _checkpoint_folder(self._audit):
                folder.mkdir(parents=True, exist_ok=True)
                path = folder / f"{timezone.now():%Y%m%dT%H%M%S.%f}-{head.seq}.json"
                (draft := path.with_suffix(".part")).write_text(line)
                draft.rename(path)
            else:
                url, headers = self._audit.checkpoint_to, {"Content-Type": "application/json"}
                httpx2.post(url, content=line, headers=headers).raise_for_status()
        except (OSError, httpx2.HTTPError) as error:
            logger.warning(
                "Could not write a checkpoint, and will try again: %s", type(error).__name__
            )
            return False
        self._signed = [signing.read_statement(line.strip(), None)]
        return True


def _tidy() -> None:
    SessionStore.clear_expired()
    access_log.close_periods()
    Submission.objects.filter(at__lt=timezone.now() - _SENT_FORMS_KEPT).delete()


def _erase_due(audit: Audit) -> bool:
    """Erase a batch of the runs that are past their period, and return whether more are due.

    An agent's own period takes the place of the desk's. A run with the content of several such
    agents goes after the shortest of their periods.
    """
    own = dict(
        Custody.objects.exclude(erase_after_days=None).values_list("agent", "erase_after_days")
    )
    periods = [(_content_of([agent]), days) for agent, days in own.items()]
    periods.append((~_content_of(own), audit.erase_after_days))
    return _ERASED_AT_ONCE in [_erase_old(which, days) for which, days in periods if days]


def _content_of(agents: Collection[str]) -> Q:
    """Select the agents' runs, and the imports and replays that hold their content.

    What a gated run's spans name does not count, or its caller could choose when it is erased.
    """
    mentions = Mention.objects.filter(agent__in=agents).values("run")
    is_copy = Q(mode=Mode.IMPORTED) | Q(origin__isnull=False)
    return Q(agent__in=agents) | (is_copy & Q(pk__in=mentions))


def _erase_old(which: Q, days: float) -> int:
    old = erasure.older_than(timezone.now() - timedelta(days=days))
    runs = list(old.filter(which)[:_ERASED_AT_ONCE])
    if runs:
        with suppress(Conflict):  # If one was written to just now, they all go next time.
            erasure.erase(runs, f"as it was older than {days:g} days", actor=SYSTEM)
    return len(runs)
