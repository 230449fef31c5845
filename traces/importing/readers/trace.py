"""One trace's spans as a run. The result does not depend on the order in which they arrived.

A trace's calls are its tool spans. Only if it has none are they read from the model's replies.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

from traces import payloads
from traces.formats.fields import first, word
from traces.importing.readers import operations
from traces.importing.readers.spans import Span
from traces.importing.readers.transcript import Transcript
from traces.messages import Answer, Aside, Instruction, ProposedCall, Turn, UserMessage
from traces.recording import Recording

_Pair = tuple[ProposedCall, Span | None]  # A call is paired with the span that carried it out.
_MAX_ANCESTORS = 200
_SESSION = ("gen_ai.conversation.id", "session.id")


def read(spans: Iterable[Span]) -> Recording:
    return _Trace(spans).read()


class _Trace:
    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: (span.start, -span.end, span.id))
        self.by_id = {span.id: span for span in self.spans}
        self.tools = list(filter(operations.is_tool, self.spans))
        self.replies = self._replies()
        self.transcript = Transcript("opentelemetry")
        self.numbers: dict[str, int] = {}  # This maps a tool span's id to its call's number.
        self.said: set[tuple[int, UserMessage]] = set()

    def read(self) -> Recording:
        root, recording = self.spans[0], self.transcript.recording
        proposals, turns = self._proposals(), {span.id: turn for span, turn in self.replies}
        proposed = {tool.id for pairs in proposals.values() for _, tool in pairs if tool}
        events = [(span.start, 1, "ask", span) for span, _ in self.replies]
        events += [(span.start, 2, "start", span) for span in self.tools if span.id not in proposed]
        events += [(span.end, 3, "end", span) for span in self.tools]
        if not self.replies:
            self._add_without_model_spans(root)
        for _, _, what, span in sorted(events, key=lambda event: event[:2]):
            if what == "ask":
                self._add_new_inputs(span)
                self._add_reply(span, turns[span.id], proposals[span.id])
            elif what == "start":
                self._add_turn(span, Turn(), [(operations.call_of(span), span)], span.start)
            else:
                answer = operations.answer_of(span)
                number = self.numbers[span.id]
                self.transcript.answer(number, answer, _time(span.end), _time(span.start))

        if not root.parent and root not in self.tools and (error := operations.error_of(root)):
            self.transcript.fail(error, _time(root.end))
        recording.agent = next(filter(None, map(operations.agent_of, self.spans)), root.service)
        recording.created_at = _time(root.start)
        recording.ended_at = _time(max(span.end for span in self.spans))
        session = next(filter(None, (word(span.attributes, *_SESSION) for span in self.spans)), "")
        labels = {"trace_id": root.trace, "service": root.service, "session": session}
        recording.context = {key: value for key, value in labels.items() if value}
        return self.transcript.finish()

    def _ancestors(self, span: Span) -> Iterator[Span]:
        for _ in range(_MAX_ANCESTORS):  # Parents may form a cycle.
            if span.parent not in self.by_id:
                return
            yield (span := self.by_id[span.parent])

    def _replies(self) -> list[tuple[Span, Turn]]:
        """A framework and its SDK may both wrap a model call. The innermost reply is kept."""
        turns = {s.id: operations.reply_of(s) for s in self.spans if operations.is_model(s)}
        repeats = set()
        for span_id, turn in turns.items():
            for outer in self._ancestors(self.by_id[span_id]):
                if operations.is_tool(outer):
                    break
                if outer.id in turns and outer.id != span_id:
                    silent = turn == Turn() and turns[outer.id] != Turn()
                    repeats.add(span_id if silent else outer.id)
        return [(self.by_id[key], turn) for key, turn in turns.items() if key not in repeats]

    def _proposals(self) -> dict[str, list[_Pair]]:
        waiting: dict[str, list[tuple[Span, ProposedCall]]] = {}
        for tool in self.tools:
            made = operations.call_of(tool)
            waiting.setdefault(made.name, []).append((tool, made))
        found: dict[str, list[_Pair]] = {}
        for span, turn in reversed(self.replies):  # A tool answers the latest reply before it.
            pairs = found[span.id] = []
            for call in turn.calls:
                options = waiting.get(call.name, [])
                later = [pair for pair in options if pair[0].start >= span.start]
                fit = min(later, key=lambda pair: _distance(call, pair[1]), default=None)
                if fit:
                    options.remove(fit)
                pairs.append((call, fit[0] if fit else None))
        return found

    def _add_new_inputs(self, span: Span) -> None:
        """Each model call repeats the history. Take only what is new since the model last spoke."""
        entries, at = operations.inputs_of(span), _time(span.start)
        recording = self.transcript.recording
        if any(map(operations.is_tool, self._ancestors(span))):
            return  # A sub-agent's input is the arguments of the call that started it.
        is_first = span is self.replies[0][0]
        spoken = max((n for n, e in enumerate(entries) if isinstance(e, Turn)), default=-1)
        recording.tools = recording.tools or operations.tools_of(span)
        for index, entry in enumerate(entries):
            is_new = is_first or index > spoken
            match entry:
                case Instruction(text) if is_first:
                    recording.system = recording.system or text
                case UserMessage() if is_new and (index, entry) not in self.said:
                    self.said.add((index, entry))
                    self.transcript.add(entry, at)
                case Turn(text) if is_first and text:
                    self.transcript.add(Turn(text), at)
                case Answer() if index > spoken and not self.tools and not is_first:
                    self.transcript.add(entry, at)

    def _add_reply(self, span: Span, turn: Turn, pairs: list[_Pair]) -> None:
        made = [(call, tool) for call, tool in pairs if tool or not self.tools]
        error = operations.error_of(span)
        if not error or turn != Turn():
            self._add_turn(span, turn, made, span.end)
        for call, _ in (pair for pair in pairs if pair not in made):
            missing = f"The trace has no span for the proposed {call.name}({call.arguments})"
            self.transcript.add(Aside(missing), _time(span.end))
        if error:
            self.transcript.add(Aside(f"The model call failed: {error}"), _time(span.end))

    def _add_turn(self, span: Span, turn: Turn, made: list[_Pair], at: float) -> None:
        for number, (_, tool) in enumerate(made, len(self.transcript.recording.calls) + 1):
            if tool:
                self.numbers[tool.id] = number
        turn = replace(turn, calls=tuple(call for call, _ in made))
        if operations.is_tool(span):
            self.transcript.add(turn, _time(at))
        else:
            agent = next(filter(None, map(operations.agent_of, [span, *self._ancestors(span)])), "")
            about = operations.about_turn(span) | ({"agent": agent} if agent else {})
            self.transcript.add(turn, _time(at), _time(span.start), **about)

    def _add_without_model_spans(self, root: Span) -> None:
        at = _time(root.start)
        if not operations.is_tool(root):
            for entry in operations.inputs_of(root):
                self.transcript.add(entry, at)
            if (given := first(root.attributes, "input.value")) is not None:
                self.transcript.add(UserMessage(payloads.as_text(given)), at)
        if not self.tools:
            names = ", ".join(dict.fromkeys(span.name for span in self.spans))
            self.transcript.add(Aside(f"The trace has no model or tool span, only: {names}"), at)


def _distance(proposed: ProposedCall, made: ProposedCall) -> tuple[bool, bool]:
    arguments = map(payloads.loads_or_text, (proposed.arguments, made.arguments))
    return not (made.id and made.id == proposed.id), not payloads.same(*arguments)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
