"""The Celery app: on Redis when there is one, and otherwise on a queue inside this process."""

import threading
from contextlib import suppress
from typing import Any

from celery import Celery
from django.conf import settings
from kombu.transport import memory

_message_put = threading.Event()


class WakingChannel(memory.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        super()._put(queue, message, **options)
        _message_put.set()


class WakingTransport(memory.Transport):
    """kombu's memory transport, woken by a new message instead of polling for one."""

    Channel = WakingChannel

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        _message_put.clear()
        with suppress(TimeoutError):
            super().drain_events(connection, timeout=0)
            return
        _message_put.wait(timeout)


app = Celery("agentdesk", fixups=[])
app.conf.update(
    task_ignore_result=True,
    # A lost message only delays: the sweep sends it again. So publishing never waits or retries.
    task_publish_retry=False,
    broker_connection_max_retries=None,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
)
if settings.REDIS_URL:
    app.conf.update(
        broker_url=settings.REDIS_URL,
        broker_transport_options={
            "socket_connect_timeout": 2,
            "socket_timeout": 5,
            "max_retries": 0,
        },
        worker_prefetch_multiplier=1,
    )
else:
    app.conf.update(
        broker_url="memory://localhost/",
        broker_transport=f"{__name__}:WakingTransport",
        worker_prefetch_multiplier=0,
    )
