"""The Celery tasks. A message only says "look at this row"; the row says what there is to do."""

import logging
from typing import Any

from celery.signals import task_postrun
from django.dispatch import receiver

from agentdesk.celery import app
from agentdesk.runtime import leases, loop
from agentdesk.runtime.gate import execution
from traces.actions import became_due
from traces.models import Call, Run

logger = logging.getLogger(__name__)

advance = app.task(loop.advance, name="agentdesk.advance")
execute = app.task(execution.execute, name="agentdesk.execute")


@receiver(became_due)
def nudge(sender: type[Run | Call], id: str, **_: Any) -> None:
    try:
        (advance if sender is Run else execute).delay(id)
    except Exception as error:  # the change is committed, and must not be reported as failed
        logger.warning("Could not queue %s, which the sweep will pick up: %s", id, error)


task_postrun.connect(lambda **_: leases.release_connection(), weak=False)
