"""Log lines as JSON, each with the run and the call that were being worked on."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_about: ContextVar[dict[str, str]] = ContextVar("about")


@contextmanager
def about(**ids: str) -> Iterator[None]:
    """Tag the block's log lines with the ids, and log an exception instead of raising it."""
    before = _about.set(ids)
    try:
        yield
    except Exception:
        logging.getLogger(__name__).exception("A task failed, and the sweep will send it again")
    finally:
        _about.reset(before)


def add(**ids: str) -> None:
    _about.get({}).update(ids)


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
