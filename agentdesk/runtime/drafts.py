"""What models have written so far of their turns, saved on the runs for any process to show.

One thread saves all drafts together, so a crowd of streams costs no more commits than one does.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from agentdesk.providers import wrappings
from agentdesk.providers.errors import ModelError
from agentdesk.runtime import leases
from traces.formats.exchanges import OnText
from traces.models import Run

MAX_LENGTH = 200_000  # The rest of a longer reply is only shown with its turn.


class _Draft:
    def __init__(self, run: Run) -> None:
        self.run, self.text, self.saved, self.is_wanted = run, "", 0, True

    def add(self, piece: str) -> None:
        if not self.is_wanted:
            raise ModelError("The run was stopped.")
        self.text += piece[: MAX_LENGTH - len(self.text)]

    def save(self) -> None:
        text = self.text
        self.is_wanted = bool(leases.fenced(self.run).update(draft=wrappings.so_far(text)))
        self.saved = len(text)


_open: set[_Draft] = set()


@contextmanager
def writing(run: Run) -> Iterator[OnText]:
    """Yield a function that adds text to the run's draft, and raises once the lease is lost."""
    _open.add(draft := _Draft(run))
    try:
        yield draft.add
    finally:
        _open.remove(draft)


def save_all() -> None:
    if grown := [draft for draft in list(_open) if len(draft.text) > draft.saved]:
        with transaction.atomic():
            for draft in sorted(grown, key=lambda draft: draft.run.id):  # This is the lock order.
                draft.save()
