"""Loading runs as `Recording`s and storing them, many at a time."""

from collections.abc import Sequence
from itertools import accumulate

from django.contrib.auth import get_user_model
from django.db.models import QuerySet
from django.utils import timezone

from traces import causes
from traces.fields import new_id
from traces.models import Attachment, Call, Run, Setup, Step
from traces.recording import RecordedCall, RecordedStep, Recording
from traces.steps import Message, ModelTurn, Review
from traces.text import one_line
from traces.vocabulary import CallStatus, Mode, RunStatus, StepKind

_ROWS_AT_ONCE = 500
_COPIED = (
    *("stop_reason", "context", "source", "inherited"),
    *("input_tokens", "output_tokens", "cost", "reward"),
)
_COPIED_OF_CALL = (
    *("slot", "arguments", "risk", "repairs", "before_edits"),
    *("attempts", "started_at", "cwd", "broke_midway"),
)


def load(
    runs: QuerySet[Run], *, attachments: bool = True, reported: bool = False
) -> list[Recording]:
    """Load each run as it was at one moment. Whatever a live run adds meanwhile is left out.

    An external run comes without what only its spans report, unless that is asked for.
    """
    found = {run.id: run for run in runs.select_related("setup", "started_by")}
    steps: dict[str, list[Step]] = {run_id: [] for run_id in found}
    calls: dict[str, list[Call]] = {run_id: [] for run_id in found}
    rows = Step.objects.filter(run__in=found).order_by("position")
    for step in rows.select_related("attachment") if attachments else rows:
        if step.position <= found[step.run_id].step_count or (reported and step.is_reported):
            steps[step.run_id].append(step)
    for call in Call.objects.filter(run__in=found).order_by("number"):
        if call.number <= found[call.run_id].call_count or (reported and call.is_reported):
            calls[call.run_id].append(call)
    for run in (run for run in found.values() if reported and run.is_joined):
        steps[run.id], calls[run.id] = _merged(steps[run.id], calls[run.id])
    return [_recording(run, steps[run.id], calls[run.id], attachments) for run in found.values()]


def load_one(run_id: str) -> Recording:
    return load(Run.objects.filter(pk=run_id))[0]


def store(pairs: Sequence[tuple[Run, Recording]]) -> None:
    """Fill each run from its recording, as a past that nothing is waiting on.

    The runs are new. The caller adds the audit record.
    """
    setups, steps, attachments = {}, {}, []
    for run, recording in pairs:
        run.setup = Setup.of(recording.system, recording.tools)
        setups[run.setup_id] = run.setup
        for call in recording.calls:
            call.id = call.id or new_id("call")
        fill(run, recording)
        steps[run.id] = step_rows(run, recording)
        attachments += [
            Attachment(step=row, value=step.attachment)
            for row, step in zip(steps[run.id], recording.steps, strict=True)
            if step.ending.is_cut
        ]
    Setup.objects.bulk_create(setups.values(), ignore_conflicts=True)
    # The steps can be stored before their runs and calls, since foreign keys are checked at commit.
    Step.objects.bulk_create((step for rows in steps.values() for step in rows), _ROWS_AT_ONCE)
    Attachment.objects.bulk_create(attachments)
    calls = []
    for run, recording in pairs:
        run.answer = steps[run.id][recording.answer - 1] if recording.answer else None
        calls += call_rows(run, recording, steps[run.id])
    Run.objects.bulk_create((run for run, _ in pairs), _ROWS_AT_ONCE)
    Call.objects.bulk_create(calls, _ROWS_AT_ONCE)


def _merged(steps: list[Step], calls: list[Call]) -> tuple[list[Step], list[Call]]:
    """Order them by time, and drop any half of a call whose spans were being read meanwhile."""
    steps = sorted(steps, key=lambda step: step.at)
    order = {step.pk: place for place, step in enumerate(steps)}
    calls = sorted((c for c in calls if c.turn_id in order), key=lambda call: order[call.turn_id])
    ids = {None, *(call.id for call in calls)}
    return [step for step in steps if step.call_id in ids], calls


def _recording(run: Run, steps: list[Step], calls: list[Call], attachments: bool) -> Recording:
    positions = {step.pk: position for position, step in enumerate(steps, 1)}
    numbers: dict[str | None, int] = {call.id: number for number, call in enumerate(calls, 1)}
    return Recording(
        id=run.id,
        agent=run.agent,
        mode=Mode(run.mode),
        status=RunStatus(run.status),
        model=run.model,
        system=run.setup.system,
        tools=list(run.setup.declarations),
        started_by=run.started_by.username if run.started_by else "",
        requesters=_first_requesters(run),
        reported=[positions[step.pk] for step in steps if step.is_reported],
        session=run.session or "",
        user=run.user or "",
        created_at=run.created_at,
        ended_at=run.ended_at,
        answer=positions.get(run.answer_id or 0),
        **{name: getattr(run, name) for name in _COPIED},
        steps=[
            RecordedStep(
                StepKind(step.kind),
                step.body,
                numbers.get(step.call_id),
                step.at,
                step.duration_ms,
                step.attachment.value if attachments and hasattr(step, "attachment") else None,
            )
            for step in steps
        ],
        calls=[
            RecordedCall(
                turn=positions[call.turn_id],
                tool=call.tool,
                status=CallStatus(call.status),
                id=call.id,
                needs=call.needs,
                follows=numbers.get(call.follows_id),
                outcome=positions.get(call.outcome_id or 0),
                **{name: getattr(call, name) for name in _COPIED_OF_CALL},
            )
            for call in calls
        ],
    )


def _first_requesters(run: Run) -> list[str]:
    """The people for whom a replay's rules were judged from its start."""
    if run.origin is None:
        kept = run.source.get("requesters")
        return list(map(str, kept)) if isinstance(kept, list) else []
    if run.mode != Mode.LIVE:
        origin = run.origin
        starter = origin.source.get("started_by") if origin.source else origin.started_by
        return _first_requesters(origin) or [str(starter or "")]
    ids = [each for each in run.requesters if each in (*run.origin.requesters, run.started_by_id)]
    names = dict(get_user_model().objects.filter(pk__in=ids).values_list("pk", "username"))
    return [names[each] for each in ids]


def fill(run: Run, recording: Recording) -> None:
    """Set the run's own columns from the recording, without saving it."""
    for name in _COPIED:
        setattr(run, name, getattr(recording, name))
    if recording.source and recording.requesters:  # They may have no accounts on this desk.
        run.source = recording.source | {"requesters": recording.requesters}
    messages = recording.contents(Message)
    said = [each.text for each in messages.values() if not each.given]
    said += [turn.text for turn in recording.contents(ModelTurn).values()]
    tools = ", ".join(dict.fromkeys(call.tool for call in recording.calls))
    run.title = one_line(next(filter(str.strip, said), tools or "A run without a message"))
    run.agent, run.model = one_line(recording.agent or "unnamed"), one_line(recording.model)
    run.mode, run.status = recording.mode, recording.status
    run.failure = None
    times = [step.at for step in recording.steps if step.at]
    run.created_at = recording.created_at or min(times, default=timezone.now())
    run.ended_at = recording.ended_at or max([*times, run.created_at])
    run.step_count, run.call_count = len(recording.steps), len(recording.calls)
    run.round, run.indexed = len(messages), 0
    errors = [
        step.ending for step in recording.steps if step.kind == StepKind.ERROR and not step.call
    ]
    if errors and recording.status == RunStatus.FAILED:
        _, run.failure = causes.columns("", errors[-1])
    for review in recording.contents(Review).values():
        run.verdict, run.verdict_class = review.verdict, review.failure_class or ""


def step_rows(run: Run, recording: Recording) -> list[Step]:
    rows, at = [], run.created_at
    for position, step in enumerate(recording.steps, 1):
        call_id, at = recording.calls[step.call - 1].id if step.call else None, step.at or at
        copied = {"kind": step.kind, "body": step.body, "duration_ms": step.duration_ms}
        rows.append(Step(run_id=run.id, position=position, call_id=call_id, at=at, **copied))
    return rows


def call_rows(run: Run, recording: Recording, steps: list[Step]) -> list[Call]:
    rounds = list(accumulate(int(step.kind == StepKind.MESSAGE) for step in steps))
    return [
        Call(
            id=call.id,
            run_id=run.id,
            number=number,
            round=rounds[call.turn - 1],
            turn_id=steps[call.turn - 1].pk,
            follows_id=recording.calls[call.follows - 1].id if call.follows else None,
            tool=one_line(call.tool),
            status=call.status,
            needs=one_line(call.needs, 2000),
            **_cause(call, recording),
            outcome_id=steps[call.outcome - 1].pk if call.outcome else None,
            created_at=steps[call.turn - 1].at,
            ended_at=steps[(call.outcome or call.turn) - 1].at,
            **{name: getattr(call, name) for name in _COPIED_OF_CALL},
        )
        for number, call in enumerate(recording.calls, 1)
    ]


def _cause(call: RecordedCall, recording: Recording) -> dict[str, str | None]:
    outcome = recording.outcome_of(call)
    type, key = causes.columns(one_line(call.tool), outcome.ending) if outcome else ("", None)
    return {"error_type": type, "failure": key}
