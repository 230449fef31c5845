"""Log lines as JSON, each with the run and the call that were being worked on."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

_about: ContextVar[dict[str, str]] = ContextVar("about")


def about(**ids: str) -> None:
    """Tag this thread's further log lines with these ids, in place of any earlier ones."""
    _about.set(ids)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        stack = {"stack": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | _about.get({}) | getattr(record, "ids", {}) | stack)
