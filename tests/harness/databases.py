"""Databases for desks that run in-process.

Each test gets a copy of one migrated database, and its transactions really commit. Django's own
ways do not fit: the audit triggers refuse a flush, and erasure cannot run inside a transaction.
"""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from django.db import connection


class SqliteFiles:
    def __init__(self, folder):
        self._template = folder / "template.sqlite3"

    @contextmanager
    def template(self):
        with _connected(NAME=self._template):
            yield

    @contextmanager
    def copy(self, state):
        """Gives the variables by which another process would find it."""
        path = shutil.copy(self._template, state / "desk.sqlite3")
        # While one connection stays open, SQLite does not rewrite the file after each request.
        with closing(sqlite3.connect(path)) as idle, _connected(NAME=path):
            idle.execute("SELECT count(*) FROM sqlite_master").fetchall()
            yield {}


class PostgresDatabases:
    def __init__(self, servers):
        self._servers, self._template = servers, servers.new_environment()

    @contextmanager
    def template(self):
        with self._on(self._template):
            yield

    @contextmanager
    def copy(self, state):
        variables = self._servers.new_environment(like=self._template)
        with self._on(variables) as name:
            yield {"DATABASE_URL": variables["DATABASE_URL"]}
        with self._servers.connect() as server:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def _on(self, variables):
        url = urlsplit(variables["DATABASE_URL"])
        try:
            with _connected(NAME=url.path[1:], PORT=url.port):
                yield url.path[1:]
        finally:
            connection.close_pool()


@contextmanager
def _connected(**where):
    connection.settings_dict.update(where)
    try:
        yield
    finally:
        connection.close()
