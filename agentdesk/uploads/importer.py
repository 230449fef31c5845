"""The part of a worker that imports uploads, one at a time.

Every write to an upload is fenced by its count of attempts. Whoever takes over an upload begins
again with the file that was in hand, which is safe because no run is imported twice.
"""

import logging
import tempfile
import threading
import time
from dataclasses import asdict
from functools import partial

from django.db import OperationalError
from django.utils import timezone

from agentdesk.runtime import privacy, side_jobs
from agentdesk.uploads.models import Chunk, Upload
from traces.actors import Actor, Channel
from traces.importing import imports, sources
from traces.importing.reports import Report
from traces.refusals import Conflict, Forbidden, Refusal

logger = logging.getLogger(__name__)
ATTEMPTS = 5
_TELL_EVERY_S = 0.5


class _TakenOver(Exception):
    pass


class Importer:
    """The import has a thread of its own, so that its lease is renewed however long a run takes."""

    def __init__(self) -> None:
        self._in_hand: tuple[threading.Thread, Upload] | None = None

    def __call__(self) -> None:
        if self._in_hand and self._in_hand[0].is_alive():
            side_jobs.renew(self._in_hand[1])
        elif upload := take():
            thread = side_jobs.thread_for("An import", partial(work_on, upload))
            self._in_hand = thread, upload
            thread.start()


def take() -> Upload | None:
    """Lease the oldest upload that is due."""
    due = Upload.objects.filter(due_at__lte=timezone.now())
    oldest = due.select_related("started_by").order_by("due_at")[:5]
    return next(filter(side_jobs.lease, oldest), None)


def work_on(upload: Upload) -> None:
    """If the database is out of reach, the lease lapses, and the upload is taken up again."""
    failure = ""
    try:
        if upload.attempts > ATTEMPTS:
            raise Conflict(f"It was interrupted {ATTEMPTS} times.")
        if not upload.started_by.is_active:
            raise Forbidden("The account that sent it has been disabled.")
        for number in range(upload.files_done, len(upload.files)):
            _import(upload, number, Actor.of(upload.started_by, Channel.WEB))
    except _TakenOver:
        return
    except OperationalError:
        raise
    except Refusal as refusal:
        failure = str(refusal)
    except Exception:
        logger.exception("Could not import %s", upload.id)
        failure = "The desk met an error of its own, which is in its log."
    held = Chunk.objects.filter(upload__in=side_jobs.fenced(upload))
    for chunk in list(held.values_list("pk", flat=True)):
        held.filter(pk=chunk).delete()
    side_jobs.fenced(upload).update(due_at=None, failure=failure)


def _import(upload: Upload, number: int, actor: Actor) -> None:
    name, sizes = upload.files[number]["name"], [each["size"] for each in upload.files]
    earlier, next_telling = upload.told[:number], 0.0

    def tell(report: Report, done: float, is_last: bool = False) -> None:
        nonlocal next_telling
        if is_last or time.monotonic() >= next_telling:
            percent = int(100 * (sum(sizes[:number]) + done * sizes[number]) / max(1, sum(sizes)))
            upload.told, next_telling = [*earlier, asdict(report)], time.monotonic() + _TELL_EVERY_S
            news = {"told": upload.told, "percent": percent, "files_done": number + is_last}
            if not side_jobs.fenced(upload).update(**news):
                raise _TakenOver

    with tempfile.TemporaryFile() as file:
        chunks = upload.chunks.filter(file=number).order_by("pk")
        for chunk in list(chunks.values_list("pk", flat=True)):
            file.writelines(chunks.filter(pk=chunk).values_list("data", flat=True))
        if file.tell() != sizes[number]:
            raise Conflict("Its files were not stored whole.")
        report = imports.import_sources(
            sources.in_file(file, name),
            name,
            agent=upload.agent,
            upload=f"{upload.id}/{number}",
            mask=privacy.mask_in_force(),
            on_progress=tell,
            actor=actor,
        )
    tell(report, 1, is_last=True)
