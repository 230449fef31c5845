"""What a person typed on a card. A draft only ever fills a form; it never decides anything."""

import base64
import hashlib
from dataclasses import dataclass, field
from typing import Self

from cryptography.fernet import Fernet
from django.contrib.sessions.backends.base import SessionBase
from django.http import HttpRequest

from traces import payloads
from traces.models import Call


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


def keep(session: SessionBase, call: Call, draft: Draft) -> None:
    """Until this browser next opens the call's card. Signing in keeps a session's contents."""
    session[_key(call)] = _cipher(call).encrypt(payloads.dumps(vars(draft)).encode()).decode()


def take(session: SessionBase, call: Call) -> Draft:
    kept = session.pop(_key(call), None)
    return Draft(**payloads.loads(_cipher(call).decrypt(kept))) if kept else Draft()


def _key(call: Call) -> str:
    return f"draft:{call.id}"


def _cipher(call: Call) -> Fernet:
    """Erasing a run destroys its salt, and so every draft that nobody came back for."""
    key = hashlib.sha256(f"draft:{call.run.salt}".encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))
