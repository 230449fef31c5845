"""The chain's arithmetic, as in `docs/reference/audit-log.md`. A change breaks every stored log."""

import hashlib
import hmac

VERSION = 1
GENESIS = "0" * 64


def link(previous_hash: str, line: str) -> str:
    """A record's hash. It covers the stored bytes, and through `previous_hash` all before them."""
    return hashlib.sha256(f"{previous_hash}\n{line}".encode()).hexdigest()


def seal(run_salt: str, label: str, content: str) -> str:
    """A keyed hash that proves content without holding it, and is useless without the salt.

    Each label has a key of its own, so one item can be opened to an outsider without the rest.
    """
    return seal_with(key_for(run_salt, label), content)


def key_for(run_salt: str, label: str) -> bytes:
    return hmac.digest(run_salt.encode(), label.encode(), "sha256")


def seal_with(key: bytes, content: str) -> str:
    return hmac.digest(key, content.encode(), "sha256").hex()


def with_field(line: str, name: str, value: str) -> str:
    """Add a last field to a line of JSON, leaving every byte that was hashed or signed as it is."""
    return f'{line[:-1]},"{name}":"{value}"}}'


def without_field(line: str, name: str) -> tuple[str, str]:
    """Undo `with_field`. Raises ValueError if that is not the line's last field."""
    rest, found, value = line.rpartition(f',"{name}":"')
    if not found or not value.endswith('"}'):
        raise ValueError(f"it does not end with its {name}, so it was changed or reformatted")
    return rest + "}", value[:-2]
