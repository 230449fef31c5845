"""One trace's spans as a run. The result does not depend on the order in which they arrived.

A trace's calls are its tool spans. Only if it has none are they read from the model's replies.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from traces import payloads
from traces.formats.fields import word
from traces.importing.readers import operations
from traces.importing.readers.transcript import Transcript
from traces.importing.readers.twins import Gated, Twins
from traces.messages import Answer, Aside, Instruction, ProposedCall, Turn, UserMessage
from traces.recording import Recording
from traces.spans import Span
from traces.text import clip
from traces.vocabulary import NEVER_RAN, CallStatus, StepKind, StopReason

_Pair = tuple[ProposedCall, Span | None]  # A call is paired with the span that carried it out.
_MAX_ANCESTORS = _MAX_OPTIONS = 200
_SESSION = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_USER = ("user.id", "enduser.id", "langfuse.user.id")


@dataclass(frozen=True)
class Reading:
    recording: Recording
    places: list[tuple[str, str]]  # Each step has its span, and its own name within that span.
    twins: dict[str, str]
    session: str = ""
    user: str = ""


def read(
    spans: Iterable[Span], gated: Sequence[Gated] = (), known: Collection[str] = (), salt: str = ""
) -> Reading:
    """The `gated` calls and the `known` messages are on record already, and are left out.

    With the run's `salt`, the name of a message cannot confirm a guess at its masked text.
    """
    return _Trace(spans, gated, known, salt).read()


class _Trace:
    def __init__(
        self, spans: Iterable[Span], gated: Sequence[Gated], known: Collection[str], salt: str
    ) -> None:
        self.spans = sorted(spans, key=lambda span: (span.start, -span.end, span.id))
        self.by_id, self.known = {span.id: span for span in self.spans}, known
        self.salt = salt
        self.kinds = {span.id: operations.kind_of(span) for span in self.spans}
        self.tools = list(filter(self._is_tool, self.spans))
        self.replies = self._replies()
        self.twins = Twins(gated, self.tools, self._tool_around)
        self.transcript = Transcript("opentelemetry")
        self.numbers: dict[str, int] = {}  # This maps a tool span's id to its call's number.
        self.said: set[tuple[int, UserMessage]] = set()  # Each has its place in the history.
        self.gated_ids: set[str] = set()  # The provider gave these ids to the gated calls.
        self.places: list[tuple[str, str]] = []
        self.times_named = Counter[tuple[str, str]]()

    def read(self) -> Reading:
        root, recording = self.spans[0], self.transcript.recording
        proposals, turns = self._proposals(), {span.id: turn for span, turn in self.replies}
        proposed = {tool.id for pairs in proposals.values() for _, tool in pairs if tool}
        ungated = [span for span in self.tools if span.id not in self.twins.of_spans]
        # Each event has its time, and a rank that orders the events of one instant.
        events = [(span.start, 1, "ask", span) for span, _ in self.replies]
        events += [(span.start, 2, "start", span) for span in ungated if span.id not in proposed]
        events += [(span.end, 3, "end", span) for span in ungated]
        if not any(operations.inputs_of(span) for span, _ in self.replies[:1]):
            self._add_input_of(root)
        for _, _, what, span in sorted(events, key=lambda event: event[:2]):
            if what == "ask":
                self._add_new_inputs(span)
                self._add_reply(span, turns[span.id], proposals[span.id])
            elif what == "start":
                self._add_turn(span, Turn(), [(operations.call_of(span), span)], span.start)
            else:
                self._add_result(span)
            self._name_new_steps(span)
        self._add_ending(root)

        recording.agent = next(filter(None, map(operations.agent_of, self.spans)), root.service)
        recording.created_at = _time(root.start)
        recording.ended_at = _time(max(span.end for span in self.spans))
        session = self._label(_SESSION)
        labels = {"trace_id": root.trace, "service": root.service, "session": session}
        recording.context = {key: value for key, value in labels.items() if value}
        self.transcript.finish()
        if recording.answer and not recording.steps[recording.answer - 1].body.get("text"):
            recording.answer, recording.stop_reason = None, StopReason.END_OF_RECORDING
        return Reading(recording, self.places, self.twins.of_spans, session, self._label(_USER))

    def _label(self, keys: Sequence[str]) -> str:
        holders = (each for span in self.spans for each in (span.attributes, span.resource))
        return next(filter(None, (word(holder, *keys) for holder in holders)), "")

    def _name_new_steps(self, span: Span) -> None:
        """A message is named by its text, since it moves to any earlier span that repeats it."""
        for step in self.transcript.recording.steps[len(self.places) :]:
            part = str(step.kind)
            if step.kind == StepKind.MESSAGE:
                part = f"said{payloads.sha256([self.salt, step.body])[:8]}"
            self.times_named[span.id, part] += 1
            times = self.times_named[span.id, part]
            self.places.append((span.id, f"{part}{f'_{times}' * (times > 1)}"))

    def _is_tool(self, span: Span) -> bool:
        return self.kinds[span.id] == "tool"

    def _tool_around(self, span_id: str) -> Span | None:
        span = self.by_id.get(span_id)
        return next(filter(self._is_tool, [span, *self._ancestors(span)]), None) if span else None

    def _ancestors(self, span: Span) -> Iterator[Span]:
        for _ in range(_MAX_ANCESTORS):  # Parents may form a cycle.
            if span.parent not in self.by_id:
                return
            yield (span := self.by_id[span.parent])

    def _replies(self) -> list[tuple[Span, Turn]]:
        """A framework and its SDK may both wrap a model call. The innermost reply is kept."""
        turns = {s.id: operations.reply_of(s) for s in self.spans if self.kinds[s.id] == "model"}
        repeats = set()
        for span_id, turn in turns.items():
            for outer in self._ancestors(self.by_id[span_id]):
                if self._is_tool(outer):
                    break
                if outer.id in turns and outer.id != span_id:
                    silent = turn == Turn() and turns[outer.id] != Turn()
                    repeats.add(span_id if silent else outer.id)
        return [(self.by_id[key], turn) for key, turn in turns.items() if key not in repeats]

    def _proposals(self) -> dict[str, list[_Pair]]:
        """By model span, the calls in its reply, each with the tool span that fits it best."""
        waiting: dict[str, list[tuple[Span, ProposedCall]]] = {}
        for tool in self.tools:
            made = operations.call_of(tool)
            waiting.setdefault(made.name, []).append((tool, made))
        found: dict[str, list[_Pair]] = {}
        for span, turn in reversed(self.replies):  # A tool answers the latest reply before it.
            pairs = found[span.id] = []
            for call in turn.calls:
                options = waiting.get(call.name, [])
                first = bisect_left(options, span.start, key=lambda pair: pair[0].start)
                later = range(first, min(len(options), first + _MAX_OPTIONS))
                fit = min(((_distance(call, options[at][1]), at) for at in later), default=None)
                pairs.append((call, options.pop(fit[1])[0] if fit else None))
        return found

    def _add_new_inputs(self, span: Span) -> None:
        """Each model call repeats the history. Take only what is new since the model last spoke."""
        entries, at = operations.inputs_of(span), _time(span.start)
        recording = self.transcript.recording
        if any(map(self._is_tool, self._ancestors(span))):
            return  # A sub-agent's input is the arguments of the call that started it.
        is_first = span is self.replies[0][0]
        spoken = max((n for n, e in enumerate(entries) if isinstance(e, Turn)), default=-1)
        recording.tools = recording.tools or operations.tools_of(span)
        for index, entry in enumerate(entries):
            is_new = is_first or index > spoken
            match entry:
                case Instruction(text) if is_first:
                    recording.system = recording.system or text
                case UserMessage(text) | Turn(text) if text in self.known:
                    pass
                case Answer(id=given) if given in self.gated_ids:
                    pass
                case UserMessage() if is_new and (index, entry) not in self.said:
                    self.said.add((index, entry))
                    self.transcript.add(entry, at)
                case Turn(text) if is_first and text:
                    self.transcript.add(Turn(text), at)
                case Answer() if index > spoken and not self.tools and not is_first:
                    self.transcript.add(entry, at)

    def _add_reply(self, span: Span, turn: Turn, pairs: list[_Pair]) -> None:
        ungated = [pair for pair in pairs if not self.twins.take(*pair)]
        self.gated_ids.update(pair[0].id for pair in pairs if pair not in ungated)
        made = [(call, tool) for call, tool in ungated if tool or not self.tools]
        error = operations.error_of(span)
        if not error or turn != Turn():
            self._add_turn(span, turn, made, span.end)
        for call, _ in (pair for pair in ungated if pair not in made):
            self._note(
                f"The trace has no span for the proposed {call.name}({call.arguments})", span
            )
        if error:
            self._note(f"The model call failed: {error}", span)
        elif turn == Turn():
            self._note(f"No reply could be read from the span {span.name}.", span)
        self._note_losses(span)

    def _add_result(self, span: Span) -> None:
        number = self.numbers[span.id]
        call = self.transcript.recording.calls[number - 1]
        given = payloads.loads_or_text(operations.call_of(span).arguments)
        if isinstance(given, dict) and isinstance(call.arguments, dict):
            # What the tool was given counts for more than what the model had proposed.
            call.arguments |= {name: given[name] for name in given.keys() & call.arguments}
        # A desk's own spans say if a call never ran, or has an outcome that nobody knows.
        status = word(span.attributes, "agentdesk.call.status")
        if status in (CallStatus.UNKNOWN, *NEVER_RAN):
            call.status = CallStatus(status)
            self._note(f"The span of {call.tool} gives its status as {status}.", span)
        elif asked := operations.pause_of(span):
            call.status = CallStatus.PENDING
            self._note(f"{call.tool} paused for a person: {clip(asked, 2000)}", span)
        else:
            answer = operations.answer_of(span)
            self.transcript.answer(number, answer, _time(span.end), _time(span.start))
        self._note_losses(span)

    def _note_losses(self, span: Span) -> None:
        if losses := operations.losses_of(span):
            self._note(f"The span {span.name} is not whole. {' '.join(losses)}", span)

    def _note(self, text: str, span: Span) -> None:
        self.transcript.add(Aside(text), _time(span.end))

    def _add_turn(self, span: Span, turn: Turn, made: list[_Pair], at: float) -> None:
        for number, (_, tool) in enumerate(made, len(self.transcript.recording.calls) + 1):
            if tool:
                self.numbers[tool.id] = number
        turn = replace(turn, calls=tuple(call for call, _ in made))
        if self._is_tool(span):
            self.transcript.add(turn, _time(at))
        else:
            agent = next(filter(None, map(operations.agent_of, [span, *self._ancestors(span)])), "")
            about = operations.about_turn(span) | ({"agent": agent} if agent else {})
            self.transcript.add(turn, _time(at), _time(span.start), **about)

    def _add_input_of(self, root: Span) -> None:
        if self.kinds[root.id] not in ("tool", "model"):
            for entry in operations.inputs_of(root):
                if getattr(entry, "text", None) not in self.known:
                    self.transcript.add(entry, _time(root.start))
        self._name_new_steps(root)

    def _add_ending(self, root: Span) -> None:
        is_whole_job = not root.parent and not self._is_tool(root)
        if not self.replies and not self._is_tool(root):
            if (said := operations.reply_of(root)) != Turn():
                self.transcript.add(Turn(said.text), _time(root.end))
            self._note_losses(root)
        if not (self.replies or self.tools):
            names = clip(", ".join(dict.fromkeys(span.name for span in self.spans)), 2000)
            self._note(f"The trace has no model or tool span, only: {names}", root)
        if is_whole_job and (error := operations.error_of(root)):
            self.transcript.fail(error, _time(root.end))
        elif is_whole_job and operations.pause_of(root):
            self._note("The agent paused for a person.", root)
        self._name_new_steps(root)


def _distance(proposed: ProposedCall, made: ProposedCall) -> tuple[bool, bool]:
    """Sorts first the span that has the proposal's id, and then one that has its arguments."""
    arguments = map(payloads.loads_or_text, (proposed.arguments, made.arguments))
    return not (made.id and made.id == proposed.id), not payloads.same(*arguments)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
