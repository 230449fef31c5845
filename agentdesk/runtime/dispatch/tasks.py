"""The Celery tasks. A message only says "look at this row"; the row says what there is to do."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from celery.signals import task_postrun
from django.db import OperationalError
from django.dispatch import receiver

from agentdesk import logs
from agentdesk.celery import app
from agentdesk.runtime import leases, loop
from traces.lifecycle.work import became_due
from traces.models import Call, Run

logger = logging.getLogger(__name__)
_broker = SimpleNamespace(rests_until=0.0)


@contextmanager
def _logged(**ids: str) -> Iterator[None]:
    logs.about(**ids)
    try:
        yield
    except OperationalError as error:
        logger.warning("A task could not use the database, and will be sent again: %s", error)
    except Exception:
        logger.exception("A task failed, and the sweep will send it again")
    finally:
        logs.about()


def _advance(run_id: str) -> None:
    with _logged(run=run_id):
        loop.advance(run_id)


def _execute(call_id: str) -> None:
    with _logged(call=call_id):
        loop.execute(call_id)


advance = app.task(_advance, name="agentdesk.advance")
execute = app.task(_execute, name="agentdesk.execute")


@receiver(became_due)
def nudge(sender: type[Run | Call], id: str, queue: str | None = None, **_: Any) -> None:
    """Queue a look at the row. A broker that fails is left alone a while, to save time-outs."""
    if time.monotonic() < _broker.rests_until:
        return
    try:
        (advance if sender is Run else execute).apply_async((id,), queue=queue)
    except Exception as error:  # The change is committed, and must not be reported as failed.
        _broker.rests_until = time.monotonic() + 2
        logger.warning("Could not queue %s, which the sweep will pick up: %s", id, error)


task_postrun.connect(lambda **_: leases.release_connection(), weak=False)
