"""What a person typed on a card. A draft only ever fills a form; it never decides anything."""

import base64
import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from cryptography.fernet import Fernet, InvalidToken
from django.contrib.sessions.backends.base import SessionBase
from django.http import HttpRequest

from traces import payloads
from traces.actors import Actor
from traces.models import Call

LIFE_S = 3600


@dataclass(frozen=True)
class Draft:
    form: str = ""  # the name of the route that it was posted to
    values: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def posted(cls, request: HttpRequest) -> Self:
        """A browser posts each line break as CRLF, though what was typed is a plain newline."""
        assert request.resolver_match
        values = {
            name: [text.replace("\r\n", "\n") for text in texts]
            for name, texts in request.POST.lists()
        }
        return cls(request.resolver_match.view_name, values)

    @property
    def texts(self) -> dict[str, str]:
        return {name: texts[-1] for name, texts in self.values.items()}

    def text(self, name: str) -> str:
        return self.values.get(name, [""])[-1]


def keep(session: SessionBase, call: Call, draft: Draft, room: float = math.inf) -> bool:
    """Until this browser next opens the call's card. Signing in keeps a session's contents.

    Returns False, and keeps nothing, if the session's drafts would take more than `room` bytes.
    """
    sealed = _cipher(call).encrypt(payloads.dumps(vars(draft)).encode()).decode()
    kept = session.get("drafts", {}) | {call.id: sealed}
    if fits := sum(map(len, kept.values())) <= room:
        session["drafts"] = kept
    return fits


def take(session: SessionBase, call: Call, reader: Actor) -> Draft:
    """A draft that is too old, or whose form was shown to someone else, is thrown away."""
    if sealed := session.get("drafts", {}).pop(call.id, None):
        session.modified = True
        with suppress(InvalidToken):
            draft = Draft(**payloads.loads(_cipher(call).decrypt(sealed, ttl=LIFE_S)))
            if draft.text("author") in ("", str(reader.id)):
                return draft
    return Draft()


def _cipher(call: Call) -> Fernet:
    """Erasing a run destroys its salt, and so every draft that nobody came back for."""
    key = hashlib.sha256(f"draft:{call.run.salt}".encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))
