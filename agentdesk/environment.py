"""The desk's home, and the redaction of the environment's secrets."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from traces import payloads
from traces.payloads import Json

DESK_SECRETS = ("AGENTDESK_SECRET_KEY", "AGENTDESK_SIGNING_KEY_FILE", "DATABASE_URL", "REDIS_URL")
SECRET_MARK = "[secret]"
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|OTLP_(TRACES_)?HEADERS)$")
_WORD = re.compile(r"[a-z]{1,11}")
_SHORTEST_SECRET = 8


def home() -> Path:
    return Path(os.environ.get("AGENTDESK_HOME") or ".").expanduser().resolve()


def redact(value: Json, named: Iterable[str]) -> Json:
    """Blank out the `named` variables' values, and those of any whose name says it is secret."""
    if (pattern := _secrets(frozenset(named))) is None:
        return value
    return payloads.map_leaves(
        value, lambda leaf: pattern.sub(SECRET_MARK, leaf) if isinstance(leaf, str) else leaf
    )


@lru_cache(maxsize=8)
def _secrets(named: frozenset[str]) -> re.Pattern[str] | None:
    # A plain word, such as "postgres", would be blanked out of every innocent sentence too.
    likely = [n for n, v in os.environ.items() if _SECRET_NAME.search(n) and not _WORD.fullmatch(v)]
    whole = {os.environ.get(name, "").strip() for name in {*named, *DESK_SECRETS, *likely}}
    secrets = whole | {secret.removeprefix("Bearer ") for secret in whole}
    longest_first = sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len)[::-1]
    return re.compile("|".join(map(re.escape, longest_first))) if longest_first else None
