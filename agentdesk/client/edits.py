"""Telling the model that a person changed its call, so that it does not report the original."""

import logging
from collections.abc import Callable
from typing import Any

logger = logging.getLogger(__name__)
OnEdit = Callable[[Any, str], Any]
NOTE_KEY = "agentdesk_note"


def in_result(result: Any, note: str) -> Any:
    """Text and dictionaries carry the note. Any other type would break for whoever expects it."""
    if type(result) is str:
        return f"{result}\n\n{note}"
    if type(result) is dict:
        return result | {NOTE_KEY: note}
    logger.warning(
        "A %s cannot carry a note, so give `gated` an `on_edit` that tells the model: %s",
        type(result).__name__,
        note,
    )
    return result


def in_error(error: BaseException, note: str) -> None:
    """Frameworks give a model an exception's message, which leaves out its notes."""
    error.add_note(note)
    if error.args == (message := str(error),):
        error.args = (f"{message}\n\n{note}",)
