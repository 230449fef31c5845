"""Tables written as TOML, for people to paste into the settings file."""

from collections.abc import Iterable

from agentdesk.config import Adviser
from approvals.policy import Rule
from traces import payloads


def rules(listed: Iterable[Rule]) -> str:
    return "\n".join(_table("[[rules]]", rule) for rule in listed)


def adviser(name: str, draft: Adviser) -> str:
    return _table(f"[advisers.{name}]", draft)


def _table(header: str, table: Rule | Adviser) -> str:
    """These tables hold only text, numbers and lists, which JSON and TOML spell alike."""
    keys = table.model_dump(exclude_defaults=True).items()
    text = "".join(f"{key} = {payloads.dumps(value)}\n" for key, value in keys)
    return f"{header}\n{text}".replace("\x7f", r"\u007f")  # Only TOML needs DEL to be escaped.
