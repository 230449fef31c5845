"""Opening the desk: any command works on a new home, and beside a running server."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

import click
import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from agentdesk import state

_MIGRATION_LOCK = 0xA6DE5C  # any number will do, as long as every desk uses the same


def load_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "agentdesk.settings"
    try:
        state.prepare()
        django.setup()
    except (ImproperlyConfigured, OSError) as error:
        raise click.ClickException(str(error)) from None


def migrate() -> None:
    try:
        if connection.vendor == "postgresql":  # the pool would hide why it cannot connect
            connection.Database.connect(**connection.get_connection_params()).close()  # type: ignore[attr-defined]
        with _alone():
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", verbosity=0, skip_checks=True)
    except (OperationalError, connection.Database.OperationalError) as error:  # type: ignore[attr-defined]
        raise click.ClickException(f"Cannot open the database: {error}") from None


@contextmanager
def _alone() -> Iterator[None]:
    """Processes that start together migrate one after the other."""
    if connection.vendor == "sqlite":
        with (settings.STATE_DIR / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])
