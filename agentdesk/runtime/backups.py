"""Backing up an embedded desk, and restoring one without repeating what was done since."""

import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from django.conf import settings
from django.db import connection, transaction

from agentdesk import environment
from agentdesk.settings_file import reader
from approvals import actions as approvals
from approvals import halts
from approvals.models import RequestStatus
from traces.actors import SHELL, SYSTEM, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.lifecycle import calls
from traces.lifecycle.work import locked
from traces.messages import Failure
from traces.models import AuditRecord, Call
from traces.refusals import Conflict
from traces.vocabulary import CallStatus, ErrorType, Risk

# A backup is marked with this user_version, which stays in the file however that is put back.
_A_COPY = 1


def back_up(folder: Path, settings_files: Iterable[Path], *, actor: Actor) -> None:
    """Copy the database, keys and settings into the folder, which can then be served as a home."""
    if connection.vendor != "sqlite":
        raise Conflict("This desk is on PostgreSQL. Back it up with pg_dump.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Conflict(f"{folder} is not an empty folder, so nothing was written.")
    home = environment.home()
    if not AuditRecord.objects.exists() and not (home / reader.FILE_NAME).exists():
        raise Conflict(f"There is no desk in {home}. Is AGENTDESK_HOME right?")
    state = folder / settings.STATE_DIR.name
    state.mkdir(mode=0o700, parents=True)
    keys = (settings.STATE_DIR / name for name in ("secret_key", "signing_key.pem"))
    for source in (*keys, *settings_files):
        if source.exists() and source.resolve().is_relative_to(home):
            (target := folder / source.resolve().relative_to(home)).parent.mkdir(
                parents=True, exist_ok=True
            )
            shutil.copy2(source, target)
    with transaction.atomic():
        log.append(Event.DESK_BACKED_UP, actor=actor)
    with closing(sqlite3.connect(state / "partial")) as copy:
        connection.connection.backup(copy)
        copy.execute(f"PRAGMA user_version={_A_COPY}")
    (state / "partial").rename(state / Path(connection.settings_dict["NAME"]).name)


def take_up_if_copy() -> bool:
    """Call `take_up` the first time that a backup is opened, and return whether this was it."""
    if connection.vendor != "sqlite":
        return False
    with connection.cursor() as cursor:
        if cursor.execute("PRAGMA user_version").fetchone()[0] != _A_COPY:
            return False
        take_up()
        cursor.execute("PRAGMA user_version=0")
    return True


def take_up() -> None:
    """Halt a restored desk, and make its open writes `unknown`.

    They may have been approved and executed since the copy was taken. Questions and requests for
    help run no tool, so they stay in the inbox.
    """
    with transaction.atomic():
        log.append(Event.DESK_RESTORED, actor=SYSTEM)
        halts.pull(reason="It was restored from a backup.", after_restore=True, actor=SHELL)
    why = "The desk was restored from a backup, and this call may have run after that was taken."
    for run_id in set(Call.objects.open().values_list("run", flat=True)):
        with locked(run_id) as work:
            for call in work.open_calls:
                may_have_run = call.risk in (Risk.L2, Risk.L3)
                if may_have_run and call.status != CallStatus.UNKNOWN:
                    approvals.withdraw(work, call, RequestStatus.CANCELLED)
                    calls.doubt(work, call, Failure(ErrorType.NO_ANSWER, why))
