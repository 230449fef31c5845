"""The chain's arithmetic, as `docs/audit.md` specifies it. Changing it breaks every stored log."""

import hashlib
import hmac

VERSION = 1
GENESIS = "0" * 64


def link(previous_hash: str, line: str) -> str:
    """A record's hash. It covers the stored bytes, and through `previous_hash` all before them."""
    return hashlib.sha256(f"{previous_hash}\n{line}".encode()).hexdigest()


def seal(run_salt: str, label: str, content: str) -> str:
    """A digest that proves content without holding it, and is useless once the salt is erased.

    Each label has a key of its own, so one item can be opened to an outsider without the rest.
    """
    key = hmac.digest(run_salt.encode(), label.encode(), "sha256")
    return hmac.digest(key, content.encode(), "sha256").hex()
