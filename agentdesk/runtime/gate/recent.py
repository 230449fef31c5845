"""The calls that a condition's `recent()` finds across runs, now or at a past moment.

A call counts from when it is cleared until the period has passed since it ended, unless it is
known to have had no effect. Whatever cannot be found in full is `Unanswerable`, never cut short.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache, reduce
from operator import or_

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Length
from django.utils import timezone

from agentdesk.config import Config, Tool
from approvals.conditions.lookbacks import Key, Lookback
from traces import payloads
from traces.actors import Actor
from traces.expressions import stored_text, unindexed
from traces.models import Call, Run
from traces.payloads import Json, JsonObject
from traces.recording import RecordedCall, Recording
from traces.replay import archive, chronology
from traces.vocabulary import REAL_MODES, CallStatus, Mode

MAX_CALLS, MAX_CHARACTERS, MAX_KEY = 1_000, 5_000_000, 500
MAX_SEARCHED = 100_000  # No index holds arguments, and other changes wait while these are searched.
_COUNTED = (CallStatus.APPROVED, CallStatus.RUNNING, CallStatus.SUCCEEDED, CallStatus.UNKNOWN)
_COUNTS = Q(its_status__in=_COUNTED) | Q(broke_midway=True)
_COLUMNS = {"args": "its_args", "context": "its_context"}
_FIXED = ("id", "run", "tool", "cwd", "risk", "created_at")
_READ = (
    *("tool", "arguments", "cwd", "status", "risk", "attempts", "broke_midway"),
    *("created_at", "ended_at", "run__agent", "run__context"),
)


class Unanswerable(Exception):
    """The message says why, as a sentence for a reviewer."""


@dataclass(frozen=True)
class Vantage:
    """From where a call looks at the others."""

    at: datetime | None = None  # Without it, the calls are read as they stand now.
    itself: str = ""  # The call with this id is left out.
    # At its claim, a call gives its own `created_at` here. Of the calls that are cleared but have
    # not started, it then counts only the earlier ones, so two cannot each stop the other.
    turn: datetime | None = None
    modes: Sequence[Mode] = REAL_MODES
    run: str = ""  # This run's calls are not read, since a retrial has its own view of them.
    own: Iterable[Call] = ()  # This is that view.
    history: "History" = field(default_factory=lambda: History())
    reader: Actor | None = None  # Whoever writes the condition counts only calls that they can see.


class History:
    """Where calls stood in the past. It keeps the runs that it has read last."""

    def __init__(self) -> None:
        self._recording = lru_cache(maxsize=32)(_load)

    def as_of(self, call: Call, at: datetime) -> Call | None:
        """An unsaved copy of the call as it was at a moment when it was open."""
        recording, moments = self._recording(call.run_id)
        if call.id not in moments:  # Its run was erased just now.
            return None
        then = chronology.standing(recording, moments[call.id], at)
        fixed = {name: getattr(call, name) for name in _FIXED}
        return Call(status=then.status, arguments=then.arguments, attempts=then.attempts, **fixed)


@dataclass
class Past:
    """A recorded run's place among the others, for a retrial of it."""

    old: Recording
    history: History = field(default_factory=History)
    reader: Actor | None = None

    def vantage(
        self,
        call: RecordedCall,
        at: datetime | None,
        others: Iterable[Call | RecordedCall],
        *,
        claims: bool,
    ) -> Vantage:
        """Without `at`, it is the moment at which the call was proposed."""
        proposed_at = self._times.get(call.id, (self._original.created_at, None))[0]
        return Vantage(
            at=at if at and call.id in self._times else proposed_at,
            turn=proposed_at if claims else None,
            # An import may be an export of this desk, so imports and real runs are never mixed.
            modes=REAL_MODES if self._original.is_real else [Mode.IMPORTED],
            run=self._original.id,
            own=(self._as_a_row(each, proposed_at) for each in others if self._is_its_own(each)),
            history=self.history,
            reader=self.reader,
        )

    @cached_property
    def _original(self) -> Run:
        run = Run.objects.get(pk=self.old.id)
        while run.origin and not run.is_real:
            run = run.origin
        return run

    @cached_property
    def _times(self) -> dict[str, tuple[datetime, datetime | None]]:
        rows = self._original.calls.values_list("id", "created_at", "ended_at")
        return {id: (created_at, ended_at) for id, created_at, ended_at in rows}

    def _is_its_own(self, call: Call | RecordedCall) -> bool:
        """What a live fork copied is counted in the run that made it."""
        copied = self._original.inherited if self._original.is_real else 0
        return isinstance(call, Call) or call.turn > copied or not self.old.inherited

    def _as_a_row(self, call: Call | RecordedCall, otherwise: datetime) -> Call:
        created_at, ended_at = self._times.get(call.id, (otherwise, None))
        kept = ("tool", "arguments", "cwd", "status", "risk", "attempts", "broke_midway")
        run = Run(agent=self.old.agent, context=self.old.context)
        row = Call(run=run, **{name: getattr(call, name) for name in kept})
        row.created_at, row.ended_at = created_at, ended_at
        return row


def find(config: Config, lookback: Lookback, facts: JsonObject, vantage: Vantage) -> list[Call]:
    """Return copies of the calls, oldest first. `facts` are those of the call being judged."""
    wanted = {key: _spelling(facts, key) for key in lookback.keys}
    for key in (key for key, spelling in wanted.items() if spelling is None):
        raise Unanswerable(
            f"This call's {'.'.join(key)} is not a number, a boolean or a text of up to "
            f"{MAX_KEY} characters, so no calls could be counted by it."
        )
    tools, until = lookback.tools_for(facts["tool"]), (vantage.at or timezone.now())
    since = until - lookback.length
    if Call.objects.filter(tool__in=tools, ended_at__range=(since, until))[MAX_SEARCHED:].exists():
        raise Unanswerable(
            f"There were more than {MAX_SEARCHED:,} calls to search in {lookback.period}. "
            "The rule needs a shorter period."
        )

    def counts(call: Call) -> bool:
        given = in_effect(config.tools.get(call.tool), call.arguments)
        its = {"args": given, "context": call.run.context, "agent": call.run.agent}
        is_behind = call.status == CallStatus.APPROVED and not call.attempts
        return (
            (call.status in _COUNTED or call.broke_midway)
            and not (is_behind and vantage.turn and call.created_at > vantage.turn)
            and all(_spelling(its, key) == spelling for key, spelling in wanted.items())
        )

    rows = _candidates(config, tools, wanted, vantage)
    own = [c for c in vantage.own if c.tool in tools and not (c.ended_at and c.ended_at < since)]
    found = list(filter(counts, [*_read(rows, since, vantage), *own]))
    _require_few(len(found))
    return sorted(found, key=lambda call: call.created_at)


def in_effect(tool: Tool | None, arguments: Json) -> Json:
    """A default need not be sent, but the tool acts on it, so leaving it out must dodge no rule."""
    return (
        arguments | tool.assumes(arguments) if tool and isinstance(arguments, dict) else arguments
    )


def _spelling(facts: JsonObject, key: Key) -> str | None:
    """The key's value as text, so that 42, 42.0 and "42" are one order. None means it is odd."""
    value: Json = facts
    for name in key:
        value = value.get(name) if isinstance(value, dict) else None
    if isinstance(value, float):
        # Past this size a float has lost digits, and could be any of several ids.
        value = None if not abs(value) < 2**53 else int(value) if value.is_integer() else value
    if not isinstance(value, str | int | float):
        return None
    return text if len(text := payloads.as_text(value)) <= MAX_KEY else None


def _candidates(
    config: Config, tools: list[str], wanted: Mapping[Key, str | None], vantage: Vantage
) -> QuerySet[Call]:
    rows = Call.objects.own().filter(tool__in=tools, run__mode__in=vantage.modes)
    rows = rows.visible_to(vantage.reader) if vantage.reader else rows
    rows = rows.exclude(pk=vantage.itself).exclude(run=vantage.run)
    rows = rows.filter(turn__position__gt=F("run__inherited"))  # A fork's copies never ran.
    rows = rows.alias(
        its_status=unindexed("status"),
        its_args=stored_text("arguments"),
        its_context=stored_text("run__context"),
    )
    for key, spelling in wanted.items():
        defaults = (_spelling({"args": in_effect(config.tools.get(t), {})}, key) for t in tools)
        if key == ("agent",):
            rows = rows.filter(run__agent=spelling)
        elif spelling not in defaults:  # A call that relies on a default does not spell it out.
            # What an edit replaced is no longer in the row, but it may have stood in the past.
            at = vantage.at
            edited = Q(before_edits__isnull=False) & ~Q(ended_at__lte=at) if at else Q()
            rows = rows.filter(_spells(key, spelling or "") | edited)
    return rows


def _spells(key: Key, spelling: str) -> Q:
    """A test of the stored JSON's text, which all matching calls pass and few others do."""
    quoted = payloads.dumps(spelling)
    forms = [quoted]
    if quoted[1:-1] == spelling and not isinstance(payloads.loads_or_text(spelling), str):
        forms += [f"{spelling},", f"{spelling}}}", f"{spelling}.0"]
        forms += ["-0.0"] if spelling == "0" else []
    test, name = f"{_COLUMNS[key[0]]}__contains", payloads.dumps(key[-1])
    return reduce(or_, (Q((test, f"{name}:{form}")) for form in forms))


def _read(rows: QuerySet[Call], since: datetime, vantage: Vantage) -> Iterator[Call]:
    """Each query is one range of the index `call_by_end`. Sizes are read before contents."""
    at = vantage.at
    if at is None:
        parts = [rows.filter(_COUNTS, ended_at=None), rows.filter(_COUNTS, ended_at__gte=since)]
    else:
        rows = rows.filter(Q(created_at__lt=at) | Q(created_at=at, run__lt=vantage.run))
        parts = [rows.filter(ended_at=None), rows.filter(ended_at__gt=at)]
        parts.append(rows.filter(_COUNTS, ended_at__range=(since, at)))
    size = Length(stored_text("arguments")) + Length(stored_text("run__context"))
    sizes = {id: n for part in parts for id, n in part.values_list("id", size)[: MAX_CALLS + 1]}
    _require_few(len(sizes))
    if sum(sizes.values()) > MAX_CHARACTERS:
        raise Unanswerable(f"The calls to count hold more than {MAX_CHARACTERS:,} characters.")
    for call in Call.objects.filter(pk__in=sizes).select_related("run").only(*_READ):
        if not at or (call.ended_at and call.ended_at <= at):
            yield call
        elif then := vantage.history.as_of(call, at):
            yield then


def _require_few(number: int) -> None:
    if number > MAX_CALLS:
        raise Unanswerable(f"There were more than {MAX_CALLS:,} calls to count.")


def _load(run_id: str) -> tuple[Recording, dict[str, list[chronology.Moment]]]:
    (recording,) = archive.load(Run.objects.filter(pk=run_id), attachments=False)
    moments = defaultdict(list)
    for moment in chronology.moments(recording):
        moments[recording.calls[moment.number - 1].id].append(moment)
    return recording, moments
