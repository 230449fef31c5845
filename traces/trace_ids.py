"""The ids of the traces and spans that the desk itself makes.

They are derived and never stored, so every process agrees on them, before and after a restart.
"""

import base64
import hashlib
import re

from traces.fields import id_from

_CHECK_BYTES = 6


def trace_of(run_id: str) -> str:
    """The id ends with the run's own ten random bytes, since samplers go by its end."""
    own = base64.b32decode(run_id.removeprefix("run_"), casefold=True)
    return (hashlib.sha256(own).digest()[:_CHECK_BYTES] + own).hex()


def run_of(trace: str) -> str | None:
    """The run whose trace this would be, or None for an id that no desk has made."""
    if not re.fullmatch("[0-9a-f]{32}", trace):
        return None
    run_id = id_from("run", bytes.fromhex(trace)[_CHECK_BYTES:])
    return run_id if trace_of(run_id) == trace else None


def span_of(owner_id: str, *part: str | int) -> str:
    """Without a `part`, this is a call's own span, or the root of a run's trace."""
    return hashlib.sha256("/".join([owner_id, *map(str, part)]).encode()).hexdigest()[:16]
