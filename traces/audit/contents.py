"""Whether what is stored of runs is still what the records sealed."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from django.db.models import Exists, F, Max, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.dispatch import Signal

from traces import masking, payloads
from traces.audit import chain, log
from traces.audit.events import ENDINGS, Event
from traces.audit.ledger import DECISIONS, STARTS
from traces.audit.offline import Broken
from traces.expressions import stored_text, unindexed
from traces.models import REPORTED, Attachment, AuditRecord, Call, Run, Setup, Step, TraceSpan
from traces.models.run import UNREAD
from traces.payloads import JsonObject
from traces.vocabulary import REAL_MODES, Mode, StepKind

_KINDS = {
    **dict.fromkeys([*DECISIONS, Event.CALL_REJECTED, Event.CALL_HELPED], StepKind.DECISION),
    **dict.fromkeys([Event.CALL_PROPOSED, Event.RUN_COMPLETED], StepKind.TURN),
    **dict.fromkeys(ENDINGS, StepKind.RESULT),
    Event.CALL_HELD: StepKind.REQUEST,
    Event.CALL_ADVISED: StepKind.ADVICE,
}
_CALL_PAYLOADS = ("arguments", "before_edits", "repairs", "cwd")
# A full verification sends this. A receiver raises `Broken` if its table contradicts the log.
verifying = Signal()


@masking.unmasked
def check(records: Sequence[JsonObject]) -> None:
    records = [record for record in records if "run" in record]
    stored = Stored(records)
    for record in records:
        # Look twice: the run may have been erased or rebuilt between two of the queries.
        if stored.fault(record) and (fault := Stored([record]).fault(record)):
            raise Broken(f"Record {record['seq']} no longer matches what is stored: {fault}.")


def check_nothing_is_unrecorded() -> None:
    about_run = AuditRecord.objects.filter(run=OuterRef("pk")).values("run")
    sealed = Subquery(about_run.annotate(last=Max("step")).values("last"))
    own = Step.objects.filter(run=OuterRef("pk"), position__lt=REPORTED)
    held = own.order_by("-position").values("position")[:1]
    runs = Run.objects.exclude(UNREAD & Q(mode=Mode.IMPORTED)).alias(
        sealed=Coalesce(sealed, 0), held=Subquery(held)
    )
    if run := runs.filter(held__gt=F("sealed")).values_list("id", flat=True).first():
        raise Broken(f"The run {run} has a step that no record seals.")
    starts = AuditRecord.objects.filter(action=Event.CALL_STARTED).values("call")
    executed = Call.objects.own().filter(run__mode__in=REAL_MODES, attempts__gt=0).values_list("id")
    if unrecorded := list(executed.difference(starts)[:1]):
        raise Broken(f"The call {unrecorded[0][0]} was executed, but no record says so.")
    endings = AuditRecord.objects.filter(action__in=[*ENDINGS, Event.CALL_SETTLED]).values("call")
    ended = (
        Call.objects.own().filter(run__mode__in=REAL_MODES, run__inherited=0).exclude(ended_at=None)
    )
    if unrecorded := list(ended.values_list("id").difference(endings)[:1]):
        raise Broken(f"The call {unrecorded[0][0]} has ended, but no record says so.")
    strays = Q(position__lt=1) | Q(position__gte=REPORTED, run__span_count=0)
    if step := Step.objects.filter(strays).first():
        raise Broken(f"The run {step.run_id} has a step that no record seals.")
    _check_no_span_is_unrecorded()
    verifying.send(None)


def _check_no_span_is_unrecorded() -> None:
    """A run's last batch ends with its last span. Spans from release 1 came without a record."""
    batches = AuditRecord.objects.alias(did=unindexed("action")).filter(
        run=OuterRef("pk"), did=Event.SPANS_RECEIVED
    )
    held = TraceSpan.objects.filter(run=OuterRef("pk")).order_by("-number").values("number")[:1]
    runs = Run.objects.filter(Exists(held))
    latest = batches.order_by("-seq").values("line")[:1]
    for run, last, line in runs.values_list("id", Subquery(held), Subquery(latest)).iterator():
        if line and last >= (record := json.loads(line))["first"] + record["spans"]:
            raise Broken(f"The run {run} has a span that no record seals.")


class _Step(NamedTuple):
    id: int
    call: str | None
    kind: str
    body: str


class _Call(NamedTuple):
    tool: str
    status: str
    outcome: int | None
    turn: int
    slot: int
    number: int
    arguments: str
    before_edits: str | None
    repairs: str
    cwd: str


class Stored:
    """The rows that some records speak of. Payloads are kept as the text that was sealed."""

    def __init__(self, records: Sequence[JsonObject]) -> None:
        ids = list({record["run"] for record in records})
        columns = ("id", "salt", "started_by", "agent", "setup", "mode", "trace")
        runs = Run.objects.filter(pk__in=ids).values(*columns, labels=stored_text("context"))
        self.runs = {run["id"]: run for run in runs}

        # Once a run is erased, or its steps are read afresh from its spans, the earlier records of
        # its steps no longer apply. Spans cannot do that to an external run, which names its agent.
        changed = [r["id"] for r in runs if not r["salt"] or r["mode"] == "imported" or r["trace"]]
        resets = Q(action__in=[Event.RUN_ERASED, Event.RUN_IMPORTED, Event.RUN_JOINED])
        resets |= Q(action=Event.SPANS_RECEIVED, agent="")
        later = AuditRecord.objects.filter(resets, run__in=changed)
        self._reset_at = dict(later.values_list("run").annotate(Max("seq")))

        sealed = [record for record in records if "content" in record]
        whole = {record["run"] for record in sealed if "steps" in record}
        positions = [record["step"] for record in sealed if "step" in record]
        span = min(positions, default=1), max(positions, default=0)
        near = Q(run__in=ids, position__range=span)
        steps = Step.objects.filter(near | Q(run__in=whole) if whole else near)
        rows = steps.values_list("run", "position", "id", "call", "kind", stored_text("body"))
        self.steps = {row[:2]: _Step(*row[2:]) for row in rows}
        calls = Call.objects.filter(
            pk__in={record["call"] for record in records if "call" in record}
        ).values_list("id", *(stored_text(n) if n in _CALL_PAYLOADS else n for n in _Call._fields))
        self.calls = {row[0]: _Call(*row[1:]) for row in calls}
        self._seal = cache(chain.seal)  # Most records of a call seal the same arguments.
        self._setup_holds = cache(_setup_holds)

    def salt(self, record: JsonObject) -> str:
        return str(self.runs[record["run"]]["salt"]) if record["run"] in self.runs else ""

    def body(self, record: JsonObject) -> str:
        step = self.steps.get((record["run"], record["step"]))
        return step.body if step else "{}"

    def sealed_arguments(self, record: JsonObject) -> str:
        call, action = self.calls[record["call"]], record["action"]
        if action == Event.CALL_HELD:
            return payloads.dumps(json.loads(self.body(record)).get("arguments"))
        if call.before_edits and action == Event.CALL_PROPOSED:
            return call.before_edits
        if call.before_edits and action in STARTS:
            return _before_next_edit(record) or call.arguments
        return call.arguments

    def seal(self, record: JsonObject, text: str) -> str:
        """The seal that a record of a call would give to its arguments, repairs or folder."""
        return self._seal(self.salt(record), record["call"], text)

    def cwd_holds(self, proposed: JsonObject) -> bool:
        cwd = self.calls[proposed["call"]].cwd
        return proposed.get("cwd") == (None if cwd == '""' else self.seal(proposed, cwd))

    def openings(self, record: JsonObject) -> Iterator[tuple[str, str, str]]:
        """What a call's record sealed: each field, with the label and the text of its seal."""
        call = record["call"]
        if "content" in record:
            yield "content", f"{record['run']}-{record['step']}", self.body(record)
        if "arguments" in record:
            yield "arguments", call, self.sealed_arguments(record)
        if "cwd" in record:
            yield "cwd", call, self.calls[call].cwd
        if record["action"] == Event.CALL_HELD:
            shown = json.loads(self.body(record))
            covered = [call, record["revision"], record["tool"]]
            covered += map(shown.get, ("target", "arguments", "preview"))
            covered += [shown["cwd"]] if "cwd" in shown else []
            yield "digest", f"{call}/{record['revision']}", payloads.dumps(covered)

    def fault(self, record: JsonObject) -> str:
        """Say how the stored rows differ from what the record sealed, or nothing if they don't."""
        run_id, action = record["run"], record["action"]
        if action == Event.SPANS_RECEIVED and (salt := self.salt(record)):
            return "" if _spans_hold(record, salt) else f"a span of {run_id} was changed or removed"
        if record["seq"] < self._reset_at.get(run_id, 0) or action == Event.RUN_ERASED:
            return ""
        if not (salt := self.salt(record)):
            return f"the content of {run_id} is gone, and no record says that it was erased"
        if "steps" in record:
            steps = [self.steps.get((run_id, n + 1)) for n in range(record["steps"])]
            text = f"[{','.join(step.body for step in steps if step)}]"
            is_sealed = chain.seal(salt, run_id, text) == record["content"]
            if not (is_sealed and all(map(_is_whole, steps))):
                return f"a step of {run_id} was changed or removed"
        elif "step" in record:
            label, step = f"{run_id}-{record['step']}", self.steps.get((run_id, record["step"]))
            is_sealed = self._seal(salt, label, self.body(record)) == record["content"]
            if not (step and is_sealed and _is_whole(step)):
                return f"the step {label} was changed or removed"
            if step.call != record.get("call") and step.kind != StepKind.TURN:
                return f"the step {label} was moved to another call"
            if step.kind != _KINDS.get(action, step.kind):
                return f"the kind of the step {label} was changed"
        if action == Event.RUN_STARTED and not self._start_holds(record):
            return f"the agent, prompt, context or starter of {run_id} was changed"
        return self._call_fault(record) if "call" in record else ""

    def _start_holds(self, record: JsonObject) -> bool:
        run = self.runs[record["run"]]
        context = payloads.dumps(json.loads(self.body(record)).get("context", {}))
        stored = (run["started_by"], run["agent"], run["setup"], run["labels"])
        recorded = (record["actor"].get("id"), record["agent"], record["setup"], context)
        return stored == recorded and self._setup_holds(run["setup"])

    def _call_fault(self, record: JsonObject) -> str:
        call_id, action = record["call"], record["action"]
        if not (call := self.calls.get(call_id)):
            return f"the call {call_id} was removed"
        if call.number > REPORTED:
            return f"the call {call_id} was made to look as if only spans report it"
        if record.get("tool", call.tool) != call.tool:
            return f"the tool of {call_id} was changed"
        sealed = record.get("arguments")
        if sealed is not None and self.seal(record, self.sealed_arguments(record)) != sealed:
            return f"the arguments of {call_id} were changed"
        if action == Event.CALL_PROPOSED:
            repairs = None if call.repairs == "[]" else self.seal(record, call.repairs)
            turn = self.steps[record["run"], record["step"]].id
            if (call.turn, call.slot, repairs) != (turn, record["slot"], record.get("repairs")):
                return f"the proposal of {call_id} was changed"
            if not self.cwd_holds(record):
                return f"the folder of {call_id} was changed"
        elif action in ENDINGS:
            outcome = self.steps[record["run"], record["step"]].id
            if (call.status, call.outcome) != (record["status"], outcome):
                return f"the outcome of {call_id} was changed"
            if sealed is None and call.before_edits is not None:
                return f"the arguments of {call_id} were changed"
        return ""


def _before_next_edit(started: JsonObject) -> str | None:
    """A call that was asked about again between two attempts may have been edited then."""
    edits = AuditRecord.objects.alias(did=unindexed("action")).filter(
        run=started["run"], call=started["call"], did=Event.CALL_EDITED, seq__gt=started["seq"]
    )
    step = Step.objects.filter(
        run=started["run"], position=edits.order_by("seq").values("step")[:1]
    )
    body = step.values_list("body", flat=True).first()
    return payloads.dumps(body.get("before")) if body else None


def _is_whole(step: _Step | None) -> bool:
    """A long result lies apart from its step, which holds its hash."""
    body = json.loads(step.body) if step and '"excerpt":' in step.body else {}
    if not step or "excerpt" not in body:
        return step is not None
    kept = Attachment.objects.filter(step=step.id).values_list(stored_text("value"), flat=True)
    return _sha256(kept.first() or "") == str(body.get("sha256"))


def _spans_hold(record: JsonObject, salt: str) -> bool:
    numbers = record["first"], record["first"] + record["spans"] - 1
    rows = TraceSpan.objects.filter(run=record["run"], number__range=numbers).order_by("number")
    stored = list(rows.values_list("deflated", flat=True))
    return bool(log.seal_spans(salt, record["run"], stored) == record["sent"])


def _setup_holds(hash: str) -> bool:
    rows = Setup.objects.filter(pk=hash).values_list(stored_text("system"), stored_text("tools"))
    return any(_sha256(f"[{system},{tools}]") == hash for system, tools in rows)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
