"""Signed files: lines of JSON, then one that signs them all. See `docs/reference/audit-log.md`."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Protocol

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import NoEncryption, PrivateFormat, PublicFormat

from traces.audit import chain
from traces.payloads import Json, JsonObject
from traces.refusals import Invalid

_PEM = serialization.Encoding.PEM


class Head(Protocol):
    @property
    def seq(self) -> int: ...
    @property
    def hash(self) -> str: ...


@dataclass(frozen=True)
class Statement:
    """What a signature vouches for."""

    signed: str  # This is the kind of file.
    seq: int  # `seq` and `hash` are of the log's head at the time.
    hash: str
    at: str
    sha256: str  # This is the hash of all the lines before the signature.
    filters: JsonObject
    public_key: str

    @property
    def key_id(self) -> str:
        return key_id(self.public_key)

    def was_made_before(self, moment: str) -> bool:
        """A time without a fraction stands for the whole of its second."""
        latest = datetime.fromisoformat(self.at) + timedelta(seconds="." not in self.at)
        return latest < datetime.fromisoformat(moment)


def new_private_key() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(_PEM, PrivateFormat.PKCS8, NoEncryption())


def read_private_key(path: Path) -> Ed25519PrivateKey:
    if not path.exists():
        raise Invalid(f"The desk's signing key must be at {path}, but there is no such file.")
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Invalid(f"{path} must hold an unencrypted Ed25519 private key, as PEM.")
    return key


def read_public_key(path: Path) -> str:
    try:
        key = serialization.load_pem_public_key(path.read_text("utf-8-sig").encode())
    except (OSError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Invalid(
            f"{path} must hold an Ed25519 public key, as `agentdesk audit key` prints it."
        )
    return key.public_bytes_raw().hex()


def public_key(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def public_pem(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes(_PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def key_id(public: str) -> str:
    return hashlib.sha256(bytes.fromhex(public)).hexdigest()[:16]


def signed(
    chunks: Iterable[str], key: Ed25519PrivateKey, kind: str, head: Head, filters: Json = None
) -> Iterator[str]:
    """Give the chunks, each of whole lines, and then the line that signs them and `head`."""
    checksum = hashlib.sha256()
    for chunk in chunks:
        checksum.update(chunk.encode())
        yield chunk
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    statement = Statement(
        kind, head.seq, head.hash, now, checksum.hexdigest(), filters or {}, public_key(key)
    )
    fields = {"v": chain.VERSION, **vars(statement), "key_id": statement.key_id}
    line = json.dumps(fields, separators=(",", ":"))
    yield chain.with_field(line, "signature", key.sign(line.encode()).hex()) + "\n"


def read_statement(line: str, trusted: str | None) -> Statement:
    """Raises ValueError unless the line is signed: by `trusted`, or else by the key it names."""
    text, signature = chain.without_field(line, "signature")
    match json.loads(text):
        case {
            "v": chain.VERSION,
            "signed": str(kind),
            "seq": int(seq),
            "hash": str(hash),
            "at": str(at),
            "sha256": str(sha256),
            "filters": dict(filters),
            "public_key": str(public),
        }:
            statement = Statement(kind, seq, hash, at, sha256, filters, public)
            if not datetime.fromisoformat(at).tzinfo:
                raise ValueError("its time states no zone")
        case _:
            raise ValueError(f"it is not a signature of version {chain.VERSION}")
    if trusted and public != trusted:
        raise ValueError(f"it was made with the key {key_id(public)}, not with {key_id(trusted)}")
    try:
        if bytes.fromhex(signature).hex() != signature:
            raise InvalidSignature
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(public)).verify(
            bytes.fromhex(signature), text.encode()
        )
    except InvalidSignature:
        raise ValueError("its signature does not match") from None
    return statement
