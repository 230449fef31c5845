"""The note that tells a model that a person edited its call."""

import copy
import logging
from collections.abc import Callable, MutableSequence
from typing import Any

logger = logging.getLogger(__name__)
OnEdit = Callable[[Any, str], Any]


def in_result(result: Any, note: str, left_over: MutableSequence[str]) -> Any:
    """Only text and dictionaries can carry the note without breaking whoever reads them."""
    if type(result) is str:
        return f"{result}\n\n{note}"
    if isinstance(result, dict):
        (result := copy.copy(result))["agentdesk_note"] = note
    else:
        leave(note, left_over)
    return result


def in_error(error: BaseException, note: str, left_over: MutableSequence[str]) -> None:
    """Frameworks show a model only an exception's message, so the note goes there too."""
    error.add_note(note)
    if error.args == (message := str(error),):
        error.args = (f"{message}\n\n{note}",)
    if vars(error).get("message") == message:  # Pydantic AI reads this, and not the arguments.
        vars(error)["message"] = f"{message}\n\n{note}"
    if note not in str(error):
        leave(note, left_over)


def leave(note: str, left_over: MutableSequence[str]) -> None:
    left_over.append(note)
    logger.warning("The result cannot carry this note. Pass it on from `notes()`: %s", note)
