"""Loading Django and opening the desk's database, even while a server uses it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import django
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection

from agentdesk import environment, state
from agentdesk.database import patience

_MIGRATING_S = 24 * 3600  # One statement may rewrite a whole table.
_MIGRATION_LOCK = 0xA6DE5C  # This is an arbitrary id for PostgreSQL's advisory lock.


class NoDesk(click.ClickException):
    exit_code = 2  # Status 1 reports a finding, which a wrong folder or an outage is not.


def load_django(*, make_keys: bool = True) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "agentdesk.settings"
    try:
        if make_keys:
            state.create()
        django.setup()
    except (ImproperlyConfigured, OSError) as error:
        raise click.ClickException(str(error)) from None


def open_or_begin() -> None:
    """Open the desk, and make its keys and tables if there is none yet."""
    load_django()
    migrate()


def open_existing() -> None:
    """Open the desk, and create nothing if there is none."""
    load_django(make_keys=False)
    name, on_sqlite = connection.settings_dict["NAME"], connection.vendor == "sqlite"
    if (on_sqlite and not Path(name).is_file()) or not _was_ever_used():
        where = environment.home() if on_sqlite else f"the database {name}"
        raise NoDesk(f"There is no desk in {where}. Are AGENTDESK_HOME and DATABASE_URL right?")
    migrate()


def migrate() -> None:
    with _connected(), patience.of(_MIGRATING_S), _alone():
        try:  # Checking is quicker than a migration with nothing to do, and writes nothing.
            call_command("migrate", "--check", verbosity=0, skip_checks=True)
        except SystemExit:
            call_command("migrate", verbosity=0, skip_checks=True)


def connect() -> None:
    if connection.vendor == "postgresql":
        # The pool would wait long for a server that is away, and then not say what is wrong.
        # Django documents no way round the pool, so this uses the backend's own attributes.
        with connection.wrap_database_errors:
            connection.Database.connect(**connection.get_connection_params()).close()  # type: ignore[attr-defined]
    connection.cursor().close()


def _was_ever_used() -> bool:
    """Runs count as well as audit records, so that a desk whose log was wiped is still checked."""
    models = (apps.get_model("traces", name) for name in ("AuditRecord", "Run"))
    with _connected():
        tables = connection.introspection.table_names()
        return any(model._meta.db_table in tables and model.objects.exists() for model in models)


@contextmanager
def _connected() -> Iterator[None]:
    try:
        connect()
        yield
    except DatabaseError as error:
        raise NoDesk(f"Cannot open the database: {error}") from None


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
