"""SQLite, with one line for all the writers in this process.

SQLite has one writer at a time, and its own way of waiting is to sleep and try again. Among many
threads, that starves some of them for as long as the time-out.
"""

from collections.abc import Callable
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

from traces.priority import Line

_WRITES = ("BEGIN", "INSERT", "UPDATE", "DELETE", "PRAGMA wal_checkpoint(TRUNCATE)")
_writers = Line(1)


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._is_writing = False
        self.execute_wrappers.append(self._in_line)

    def commit(self) -> None:
        super().commit()  # If this fails, Django rolls back.
        self._leave()

    def rollback(self) -> None:
        super().rollback()  # If this fails, Django closes the connection.
        self._leave()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._leave()

    def _in_line(self, execute: Callable[..., Any], sql: str, *more: Any) -> Any:
        if self._is_writing or not sql.startswith(_WRITES):
            return execute(sql, *more)
        if not _writers.enter(self.settings_dict["OPTIONS"]["timeout"]):
            raise OperationalError("too many writers are waiting for the database")
        self._is_writing = True
        try:
            return execute(sql, *more)
        finally:
            if not self.connection.in_transaction:
                self._leave()

    def _leave(self) -> None:
        if self._is_writing:
            self._is_writing = False
            _writers.leave()
