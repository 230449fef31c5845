"""What differs between two sets of arguments."""

from dataclasses import dataclass

from traces import payloads
from traces.payloads import JsonObject


@dataclass(frozen=True)
class Change:
    """Each side is JSON text, or empty where the argument is absent."""

    name: str
    before: str
    after: str


def changes(before: JsonObject, after: JsonObject) -> list[Change]:
    def spelled(arguments: JsonObject, name: str) -> str:
        return payloads.dumps(arguments[name]) if name in arguments else ""

    pairs = [Change(name, spelled(before, name), spelled(after, name)) for name in before | after]
    return [change for change in pairs if change.before != change.after]
