"""The Celery app, on Redis if REDIS_URL is set, and otherwise on a queue inside this process."""

import ssl
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from celery import Celery
from celery.loaders.app import AppLoader
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.crypto import salted_hmac
from kombu.transport import memory
from kombu.utils.url import parse_url

from agentdesk import state

_BROKER_URL = settings.REDIS_URL or "memory://localhost/"
_message_put = threading.Event()


class WakingChannel(memory.Channel):
    def basic_publish(self, *arguments: Any, **options: Any) -> None:
        super().basic_publish(*arguments, **options)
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


class DeskCelery(Celery):  # type: ignore[misc]
    """This app ignores the CELERY_* variables, which a Python tool may need for its own Celery."""

    backend_cls = "disabled"

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(_BROKER_URL, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(_BROKER_URL, **options)


class DeskLoader(AppLoader):  # type: ignore[misc]
    def read_configuration(self, env: str = "") -> None:
        """The module that CELERY_CONFIG_MODULE names belongs to another application."""


def tls_options() -> dict[str, Any]:
    """The TLS options verify the server, unless REDIS_URL's query says otherwise."""
    try:
        given: dict[str, Any] = parse_url(_BROKER_URL).get("ssl", {})
    except (KeyError, ValueError):
        raise ImproperlyConfigured(
            "REDIS_URL cannot be read. Its port must be a number, signs in its password must be "
            "percent-encoded, and ssl_cert_reqs must be required, optional or none."
        ) from None
    for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if name in given and not Path(given[name]).is_file():
            raise ImproperlyConfigured(f"REDIS_URL's {name} is {given[name]}, which is not a file.")
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True} | given


app = DeskCelery("agentdesk", loader=DeskLoader, fixups=[])
app.set_default()  # Otherwise worker threads make an app of their own from CELERY_* variables.
app.conf.update(
    task_default_queue="agentdesk",
    task_ignore_result=True,
    # The sweep sends a lost message again, so publishing never waits or retries.
    task_publish_retry=False,
    broker_connection_max_retries=None,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
)
if settings.REDIS_URL:
    # Desks that share a Redis are told apart by their secret keys.
    _desk = salted_hmac(__name__, "keys", state.secret_key()).hexdigest()[:12]
    app.conf.update(
        broker_use_ssl=settings.REDIS_URL.startswith("rediss://") and tls_options(),
        broker_transport_options={
            "global_keyprefix": f"agentdesk:{_desk}:",
            "socket_connect_timeout": 2,
            "socket_timeout": 2,
            "socket_keepalive": True,
            "max_retries": 0,
        },
        worker_prefetch_multiplier=1,
    )
else:
    app.conf.update(broker_transport=f"{__name__}:WakingTransport", worker_prefetch_multiplier=0)
