"""PostgreSQL, with a line for the pool's connections, and a limit on how long it may be silent.

A frozen server keeps its sockets open and ignores its own time-outs, so the client must keep one.
"""

from typing import Any

import psycopg
from django.db.backends.postgresql import base

from agentdesk.database import patience
from traces.priority import Line

CONNECTIONS, CONNECTING_S = 12, 3
_users = Line(CONNECTIONS, reserved=3)


class _Connection(psycopg.Connection[Any]):
    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or patience.seconds())
        except psycopg.OperationalError as error:
            if self.pgconn.transaction_status != psycopg.pq.TransactionStatus.ACTIVE:
                raise
            self.pgconn.finish()  # Its answer may still come, so it cannot be used again.
            raise psycopg.OperationalError("the database did not answer in time") from error


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], *arguments: Any) -> None:
        super().__init__(settings_dict, *arguments)
        self._has_place = False
        # The line does the waiting, so the pool's time-outs are only for reaching the server.
        settings_dict["OPTIONS"]["pool"] = {
            "connection_class": _Connection,
            "min_size": 1,
            "max_size": CONNECTIONS,
            "timeout": CONNECTING_S,
            "reconnect_timeout": CONNECTING_S,
        }

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        self._has_place = self._has_place or _users.enter(patience.seconds())
        if not self._has_place:
            raise psycopg.OperationalError("all connections to the database are in use")
        try:
            with patience.of(CONNECTING_S):  # The pool tries each connection before it lends it.
                return super().get_new_connection(conn_params)
        except BaseException:
            self._leave()
            raise

    def preparing_cursor(self) -> Any:
        """This is for statements that never vary. Others are best planned for their values."""
        cursor = self.cursor()
        cursor.cursor = psycopg.Cursor(self.connection)
        return cursor

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._leave()

    def _leave(self) -> None:
        if self._has_place:
            self._has_place = False
            _users.leave()
