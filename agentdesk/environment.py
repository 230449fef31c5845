"""What the desk reads from its environment, and keeping the secrets there out of its records."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from traces import payloads
from traces.payloads import Json

DESK_SECRETS = ("AGENTDESK_SECRET_KEY", "DATABASE_URL", "REDIS_URL")
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST_SECRET = 8


def home() -> Path:
    return Path(os.environ.get("AGENTDESK_HOME") or ".").expanduser().resolve()


def redact(value: Json, named: Iterable[str]) -> Json:
    """Blank out the `named` variables' values, and those of any whose name says it is secret."""
    names = {*named, *DESK_SECRETS, *filter(_SECRET_NAME.search, os.environ)}
    whole = {os.environ.get(name, "") for name in names}
    secrets = whole | {secret.removeprefix("Bearer ") for secret in whole}
    longest_first = sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len)[::-1]
    if not longest_first:
        return value
    pattern = re.compile("|".join(map(re.escape, longest_first)))
    return payloads.map_leaves(
        value, lambda leaf: pattern.sub("[secret]", leaf) if isinstance(leaf, str) else leaf
    )
