"""What `recent(tools, period, key...)` asks for. The gate looks that up before it evaluates.

So all that `recent` is given must be plain from the condition's text.
"""

import hashlib
import re
from dataclasses import dataclass
from datetime import timedelta

from approvals.conditions import syntax
from approvals.conditions.syntax import Node, Unparsable

FUNCTION = "recent"
OWN_TOOL = ""  # Among the names of tools, this means the tool of the call being judged.
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_LONGEST = timedelta(days=366)
_EXAMPLE = "recent('refund', '24h', args.order_id)"

Key = tuple[str, ...]  # This is a path, such as ("args", "order_id").


@dataclass(frozen=True)
class Lookback:
    tools: tuple[str, ...]
    period: str  # This is as it was written, such as "24h".
    keys: tuple[Key, ...]

    @property
    def length(self) -> timedelta:
        return timedelta(**{_UNITS[self.period[-1]]: int(self.period[:-1])})

    @property
    def variable(self) -> str:
        """The condition is given the calls that were found under this name."""
        return f"_recent_{hashlib.sha256(repr(self).encode()).hexdigest()[:16]}"

    def tools_for(self, own: str) -> list[str]:
        return sorted({name or own for name in self.tools})


def read(node: Node) -> Lookback:
    """Raises `Unparsable` unless the node is a sound call of `recent`."""
    if node.call.HasField("target") or len(node.call.args) < 2:
        raise Unparsable(f"recent() takes a tool, a period and any keys, as in {_EXAMPLE}")
    named, period, *keys = node.call.args
    if not (tools := tools_named(named)):
        raise Unparsable(
            "recent() first takes a tool's name in quotes, a list of such names, or `tool`"
        )
    found = Lookback(tuple(sorted(tools)), syntax.text_of(period) or "", tuple(map(_key, keys)))
    if not re.fullmatch(r"[1-9][0-9]{0,7}[smhd]", found.period) or found.length > _LONGEST:
        raise Unparsable(
            "the period of recent() is written like '90s', '30m', '24h' or '7d', up to '366d'"
        )
    return found


def tools_named(node: Node) -> frozenset[str] | None:
    """Return the tools that a name, a list of names or `tool` stands for."""
    items = node.list.elements or [node]
    names = [OWN_TOOL if item.ident.name == "tool" else syntax.text_of(item) for item in items]
    return None if None in names else frozenset(name for name in names if name is not None)


def _key(node: Node) -> Key:
    match path := _path(node):
        case ("agent",) | ("args" | "context", _, *_):
            return path
    raise Unparsable(
        f"a key of recent() is args.NAME, context.NAME or agent, without quotes, as in {_EXAMPLE}"
    )


def _path(node: Node) -> Key:
    """Anything but a chain of fields gives a path that begins with an empty name."""
    if node.HasField("select") and not node.select.test_only:
        return (*_path(node.select.operand), node.select.field)
    if node.call.function == "_[_]" and (name := syntax.text_of(node.call.args[1])):
        return (*_path(node.call.args[0]), name)
    return (node.ident.name,)
