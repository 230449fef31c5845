"""Which of a trace's tool spans and proposals are the calls that went through the gate."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from traces import payloads
from traces.importing.readers import operations
from traces.messages import ProposedCall
from traces.payloads import Json
from traces.spans import Span


@dataclass(frozen=True)
class Gated:
    id: str
    tool: str
    versions: Sequence[Json]  # These are its arguments, before and after any edit.
    span: str  # Its caller made it within this span.
    at: float

    def is_named(self, made: ProposedCall) -> bool:
        """A framework may put the name of an MCP server in front of a tool's."""
        return made.name == self.tool or made.name.endswith(f"_{self.tool}")

    def has_arguments(self, made: ProposedCall) -> bool:
        """Either side may lack defaults that the other has, and a span may lack all arguments."""
        given = payloads.loads_or_text(made.arguments)
        return isinstance(given, dict) and any(
            isinstance(own, dict) and all(own[name] == given[name] for name in own.keys() & given)
            for own in self.versions
        )


class Twins:
    """Each gated call stands for one span at most, so a second execution is never hidden."""

    def __init__(
        self, gated: Sequence[Gated], tools: Sequence[Span], around: Callable[[str], Span | None]
    ) -> None:
        """`around` gives the nearest tool span that holds a span, or is it."""
        self.of_spans: dict[str, str] = {}
        made = {span.id: operations.call_of(span) for span in tools} if gated else {}
        self._left = []
        for call in gated:
            tool = around(call.span)
            if tool and (call.is_named(own := made[tool.id]) or self._is_renamed(call, own)):
                self.of_spans[tool.id] = call.id
            else:
                self._left.append(call)
        named = defaultdict(list)
        for span in (span for span in tools if self._left and span.id not in self.of_spans):
            named[made[span.id].name].append(span)
        for call in list(self._left):
            fitting = (
                span
                for spans in named.values()
                for span in (spans if call.is_named(made[spans[0].id]) else ())
                if span.id not in self.of_spans and call.has_arguments(made[span.id])
            )
            if nearest := min(fitting, key=lambda span: abs(span.start - call.at), default=None):
                self.of_spans[nearest.id] = call.id
                self._left.remove(call)

    def take(self, proposed: ProposedCall, span: Span | None) -> bool:
        """Whether the proposal is a gated call. One that still waits has no span yet."""
        if span:
            return span.id in self.of_spans
        for call in self._left:
            if call.is_named(proposed) and call.has_arguments(proposed):
                self._left.remove(call)
                return True
        return False

    @staticmethod
    def _is_renamed(call: Gated, made: ProposedCall) -> bool:
        given = payloads.loads_or_text(made.arguments)
        return bool(given) and given in call.versions
