"""What the readers of providers' messages would leave unread, so that none of it goes unsaid."""

import re

from traces.formats import gemini
from traces.formats.fields import first, objects, word
from traces.importing.readers.found import UnknownShape
from traces.messages import Aside, Entry, Omission, Turn
from traces.payloads import Json, JsonObject

SPEAKERS = (
    *("", "user", "human", "customer", "client", "system", "developer"),
    *("assistant", "ai", "model", "agent", "tool", "function"),
)
_WORD = re.compile(r"[a-z_-]{1,24}")
_READ_PARTS = re.compile(
    r"(\w+_)?text|refusal|thinking|reasoning|(\w+_)?tool_(use|result)"
    r"|tool[_-]call(_response)?|tool-result"
)
_CALL_KEYS = re.compile(r"(tool|function)_?(call|use|invocation|request)s?", re.IGNORECASE)
_CALL_PARTS = re.compile(r"tool$|(tool|function)[_-]?(call|use|invocation)", re.IGNORECASE)
_MEDIA = (*gemini.MEDIA, "image", "document", "video")
_CONTENTS = ("content", "parts", "refusal")


def role_of(message: JsonObject) -> str:
    """An unknown role is refused, since its words would be taken for the user's."""
    if (role := word(message, "role").strip().lower()) not in SPEAKERS:
        # An upload's report outlasts erasure, so it quotes no more than a word.
        named = f"the unknown role {role}" if _WORD.fullmatch(role) else "an unknown role"
        raise UnknownShape(f"one of its messages has {named}")
    return role


def of_parts(content: Json) -> list[Entry]:
    """Images, files and parts of unknown kinds are named in a message's text, but not kept."""
    found: list[Entry] = []
    for part in objects(content):
        if (kind := word(part, "type")) and not _READ_PARTS.fullmatch(kind):
            found.append(Omission(f"{kind} part"))
        elif not kind and first(part, *_MEDIA):
            found.append(Omission("file part"))
    return found


def of_message(message: JsonObject, entries: list[Entry]) -> list[Entry]:
    """`entries` were read from the message. Raises ValueError if they would misrepresent it."""
    role, content = role_of(message), first(message, "parts", "content")
    has_calls = any(isinstance(e, Aside) or (isinstance(e, Turn) and e.calls) for e in entries)
    beside = (
        objects(value) or (isinstance(value, dict) and any(value.values()))
        for key, value in message.items()
        if _CALL_KEYS.fullmatch(key)
    )
    among = (_CALL_PARTS.match(word(part, "type")) for part in objects(content))
    if role not in ("tool", "function") and not has_calls and (any(beside) or any(among)):
        raise UnknownShape("one of its messages has tool calls in an unknown form")
    is_blank = all(isinstance(e, Turn) and not (e.text or e.calls or e.reasoning) for e in entries)
    if is_blank and role and message.keys().isdisjoint(_CONTENTS):
        if first(message, "text", "value", "message", "body"):
            raise UnknownShape("one of its messages has its text in an unknown form")
        return [Omission("empty message")]
    # A result is kept whole, with any images in it.
    return [] if role in ("tool", "function") else of_parts(content)
