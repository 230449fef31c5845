"""The `apply`, `serve` and `worker` commands."""

import fcntl
import gc
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from types import FrameType

import click
import uvicorn
from django.conf import settings
from django.db import connection

from agentdesk.accounts.models import User
from agentdesk.advisers.consultant import Consultant
from agentdesk.api import long_polls
from agentdesk.cli import startup
from agentdesk.experiments.experimenter import Experimenter
from agentdesk.runtime import backups, capacity, in_force
from agentdesk.runtime.dispatch import worker
from agentdesk.searches import watch
from agentdesk.settings_file import reader
from agentdesk.uploads.importer import Importer
from agentdesk.web.handler import STALLED_S
from traces.actors import SHELL
from traces.refusals import Conflict
from traces.text import reveal

_APP = "agentdesk.asgi:application"


@click.command("apply")
def apply_() -> None:
    """Check agentdesk.toml and put it in force, without a restart."""
    changed = apply_settings()
    state = "are now in force" if changed else "were already in force"
    click.echo(f"Settings {in_force.current().hash[:12]} {state}.")


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
def serve_(host: str, port: int) -> None:
    """Serve the pages and the API. Without REDIS_URL, this is also the worker."""

    def greet(address: str) -> None:
        click.echo(f"AgentDesk is serving on {address}")
        if not User.objects.exists():
            click.echo("It has no account yet. Make one with: agentdesk user add NAME --role admin")

    serve(host, port, greet)
    exit_now()


@click.command("worker")
def worker_() -> None:
    """Run agents and tools. Any number of workers may run."""
    if not settings.REDIS_URL:
        raise Conflict("A worker needs REDIS_URL. Without it, `agentdesk serve` is the worker.")
    startup.migrate()
    connection.close()
    with worker.running(*_chores()), _until_stopped():
        tune_python()
        click.echo("The worker is running.")
        signal.pause()
    exit_now()


def apply_settings() -> bool:
    startup.migrate()
    loaded = reader.load(reader.home_file(), in_force.current().config)
    held = "{} has changed, and is held until an admin accepts that on /tools/."
    for warning in (*loaded.warnings, *map(held.format, loaded.changed)):
        click.echo(f"Warning: {reveal(warning)}", err=True)
    return in_force.apply(loaded, actor=SHELL)


def serve(host: str, port: int, before_serving: Callable[[str], None]) -> None:
    """Serve until a signal says to stop. `before_serving` is called with the address."""
    with ExitStack() as stack:
        if not settings.REDIS_URL:
            stack.enter_context(_only_server())
        listener = stack.enter_context(_listen(host, port))
        apply_settings()
        if backups.take_up_if_copy():
            click.echo(
                "This desk is a backup. It starts nothing until an admin lifts the halt.", err=True
            )
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        name = f"[{name}]" if ":" in name else name
        settings.ALLOWED_HOSTS.append(name)
        settings.LINK_BASE = settings.PUBLIC_URL or f"http://{name}:{listener.getsockname()[1]}"
        if not settings.REDIS_URL:
            stack.enter_context(worker.running(*_chores()))
        config = uvicorn.Config(
            _APP,
            lifespan="off",
            log_config=None,
            timeout_graceful_shutdown=3,
            forwarded_allow_ips=settings.TRUSTED_PROXIES,
        )
        with _until_stopped():
            import_module(settings.ROOT_URLCONF)
            tune_python()
            before_serving(settings.LINK_BASE)
            connection.close()
            _Server(config).run([listener])


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        capacity.closed.set()  # The worker stops claiming now, and not once requests have ended.
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        long_polls.close()
        await super().shutdown(sockets)


def tune_python() -> None:
    gc.freeze()  # Otherwise the collector stalls a page to scan all the loaded code.
    gc.set_threshold(10_000)  # Most pages make fewer objects than this.
    # After each statement a thread waits this long for a busy one, such as an import, to let it on.
    sys.setswitchinterval(0.0003)


def exit_now() -> None:
    """A normal exit would wait for worker threads, which may be in a model call for minutes."""
    sys.stdout.flush()
    os._exit(0)


@contextmanager
def _until_stopped() -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


@contextmanager
def _only_server() -> Iterator[None]:
    with (settings.STATE_DIR / "serve.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict("This desk is already being served. A second needs REDIS_URL.") from None
        yield


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise Conflict(f"Cannot listen on {host}:{port}: {reason}. Try another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":  # Otherwise closing waits for ever for a reader that stalls.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_S * 1000)
    return listener


def _chores() -> list[Callable[[], None]]:
    return [Consultant(), Experimenter(), Importer(), watch.look_at_all]
