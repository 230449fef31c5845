"""What a passkey signs, and the check of its signature, as in `docs/reference/audit-log.md`.

Stored logs hold such signatures, so the challenge of an approval must never change.
"""

import base64
import hashlib
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from traces import payloads
from traces.text import one_line

Subject = tuple[str, ...]  # Its first word is the purpose, so no signature serves two purposes.


@dataclass(frozen=True)
class Assertion:
    """One signature, as the log holds it. The last three fields are the browser's, in base64url."""

    id: str  # This is the passkey's fingerprint.
    origin: str
    nonce: str
    client_data: str
    authenticator_data: str
    signature: str

    def check(self, subject: Subject, public_key: str, host: str, last_count: int = 0) -> int:
        """Return the authenticator's new count of signatures, or raise ValueError."""
        response = {
            "clientDataJSON": self.client_data,
            "authenticatorData": self.authenticator_data,
            "signature": self.signature,
        }
        try:
            verified = library().verify_authentication_response(
                # No signature covers the credential's id, which only serves to find the key.
                credential={"id": "AA", "rawId": "AA", "type": "public-key", "response": response},
                expected_challenge=challenge(subject, self.nonce),
                expected_rp_id=host,
                expected_origin=self.origin,
                credential_public_key=library().base64url_to_bytes(public_key),
                credential_current_sign_count=last_count,
                require_user_verification=True,
            )
        except Exception as error:  # The library lets its parsers' own errors through.
            raise ValueError(one_line(str(error), 200).rstrip(".")) from None
        return int(verified.new_sign_count)


def of_approval(person: str, call: str, tool: str, digest: str) -> Subject:
    """The digest covers the call and tool too, but only a file with content can open it."""
    return ("agentdesk approval", person, call, tool, digest)


def challenge(subject: Subject, nonce: str) -> bytes:
    return hashlib.sha256(payloads.dumps([*subject, nonce]).encode()).digest()


def fingerprint(public_key: str) -> str:
    return f"pk_{hashlib.sha256(public_key.encode()).hexdigest()[:32]}"


def as_text(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def library() -> Any:
    """py_webauthn is slow to import, and most processes never need it."""
    return import_module("webauthn")
