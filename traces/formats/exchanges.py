"""What every format's writer needs: each turn with its calls' ids, and with their results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from traces import payloads
from traces.messages import Conversation, ProposedCall, ToolResult, Turn, UserMessage
from traces.payloads import JsonObject

OnText: TypeAlias = Callable[[str], None]  # It is given each piece of a streamed reply's text.


class Unfinished(Exception):
    """A stream ended before its reply did."""


@dataclass(frozen=True)
class Exchange:
    turn: Turn
    results: list[tuple[ProposedCall, ToolResult]] = field(default_factory=list)


def exchanges(conversation: Conversation) -> list[UserMessage | Exchange]:
    """Providers refuse an empty turn, so it is left out. An empty or repeated id is replaced."""
    found: list[UserMessage | Exchange] = []
    used = {""}

    def distinct(turn: Turn) -> Iterator[ProposedCall]:
        for slot, call in enumerate(turn.calls):
            call = replace(call, id=f"call_{len(found)}_{slot}") if call.id in used else call
            used.add(call.id)
            yield call

    for message in conversation.messages:
        if isinstance(message, UserMessage):
            found.append(message)
        elif isinstance(message, Turn):
            if not message.is_empty:
                found.append(Exchange(replace(message, calls=tuple(distinct(message)))))
        elif isinstance(last := found[-1], Exchange):
            last.results.append((last.turn.calls[message.slot], message))
    return found


def arguments_of(call: ProposedCall) -> JsonObject:
    """Providers refuse a whole request over one call whose arguments are broken, so send none.

    The model still sees what it wrote, because the call's error quotes it.
    """
    try:
        arguments = payloads.loads_strictly(call.arguments)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}
