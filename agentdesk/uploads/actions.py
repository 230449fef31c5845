"""Taking in an upload."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from django.core.files import File
from django.utils import timezone

from agentdesk.uploads.models import Chunk, Upload
from traces import masking, priority
from traces.actors import Ability, Actor
from traces.fields import new_id
from traces.priority import Priority
from traces.refusals import Invalid
from traces.text import one_line

CHUNK_BYTES = 256 * 1024
# If the web process dies while it stores the bytes, a worker clears them away after this long.
_LONGEST_STORING = timedelta(minutes=15)


@masking.unmasked
def receive(files: Sequence["File[bytes]"], agent: str, *, actor: Actor) -> Upload:
    """Each chunk is a transaction of its own, so that no decision waits for a large file."""
    actor.require(Ability.IMPORT)
    assert actor.id, "only accounts upload"
    if not files:
        raise Invalid("Choose a file to import.")
    with priority.of(Priority.BULK):
        upload = Upload.objects.create(
            id=new_id("upload"),
            started_by_id=actor.id,
            agent=agent,
            files=[{"name": one_line(str(file.name)), "size": file.size} for file in files],
            due_at=timezone.now() + _LONGEST_STORING,
        )
        for number, file in enumerate(files):
            for data in iter(partial(file.read, CHUNK_BYTES), b""):
                Chunk.objects.create(upload=upload, file=number, data=data)
        Upload.objects.filter(pk=upload.pk, attempts=0).update(due_at=timezone.now())
    return upload
