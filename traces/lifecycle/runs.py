"""The verbs of a run."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from django.db.models import F, QuerySet
from django.utils import timezone

from traces import causes, steps
from traces.actors import SYSTEM, Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.formats import flaws
from traces.lifecycle.transitions import move_run
from traces.lifecycle.work import Work, locked, signed
from traces.models import REPORTED, Run, Setup, Step
from traces.payloads import Json
from traces.refusals import Conflict, Invalid, TooMany
from traces.search import index
from traces.vocabulary import Pause, RunStatus, StepKind, StopReason, Verdict

Said = steps.Message | steps.ModelTurn
MAX_REASON, MAX_QUEUED = 2_000, 100
_OF_AN_EXTERNAL_RUN = (
    *("mode", "agent", "setup", "context", "source", "stop_reason", "ended_at"),
    *("failure", "started_with_token", "idle_s", "attended"),
)


def begin(work: Work, text: str, earlier: Sequence[Said], *, actor: Actor) -> None:
    """What was said `earlier` is only the actor's account of it, and each such step says so."""
    run = work.run
    given = [work.add_step(signed(replace(each, given=True), actor)) for each in earlier]
    run.round = sum(step.kind == StepKind.MESSAGE for step in given)
    _add_message(work, Event.RUN_STARTED, steps.Message(text=text, context=run.context), actor)
    if given:
        sealed = log.seal_steps(run, given)
        work.log(Event.RUN_HISTORY_GIVEN, actor=actor, steps=len(given), content=sealed)


def add_message(work: Work, text: str, *, actor: Actor) -> None:
    """Begin a new round, or queue the message if the run is in the middle of something."""
    run = work.run
    if run.ended_at or not (run.leased or run.paused_for or work.open_calls):
        deliver_queued(work)
        _add_message(work, Event.RUN_CONTINUED, steps.Message(text=text), actor)
        return
    if len(run.queued) >= MAX_QUEUED:
        raise TooMany(f"{MAX_QUEUED} messages are already waiting for this run's next turn.")
    notice = steps.Notice(text=text, queued=True)
    step = work.record(Event.RUN_MESSAGE_QUEUED, notice, actor=actor)
    run.queued = [*run.queued, step.position]
    add_requester(run, actor)


def deliver_queued(work: Work) -> None:
    """Make the queued messages part of the conversation. A run that has just ended goes on."""
    if not work.run.queued:
        return
    work.flush()
    for step in work.run.queued_messages:
        said = step.holding(steps.Notice)
        message = steps.Message(text=said.text, by=said.by, role=said.role, channel=said.channel)
        _add_message(work, Event.RUN_CONTINUED, message, SYSTEM, queued=step.position)
    work.run.queued = []


def retry(work: Work, *, actor: Actor) -> None:
    """Have the model asked again, at the point where the run failed."""
    move_run(work.run, "retry", RunStatus.QUEUED)
    again = steps.Notice(text="The run was retried from where it had stopped.")
    work.record(Event.RUN_RESUMED, again, actor=actor)
    if work.run.stop_reason == StopReason.BAD_ANSWER:  # Its history ends with that answer.
        fault = steps.Fault(StopReason.BAD_ANSWER, "The last answer did not fit its schema.")
        tell = f"{fault.message}\n{flaws.ANSWER_AGAIN}"
        work.record(Event.RUN_RETRIED, steps.Error(error=fault, tell=tell))
    work.run.room = 0  # The model's window may have been enlarged since.
    _begin_afresh(work.run)


def begin_external(work: Work, *, actor: Actor) -> None:
    began = steps.Notice(text="An agent that runs elsewhere began.", context=work.run.context)
    work.record(Event.RUN_STARTED, began, actor=actor, setup=work.run.setup_id)
    work.run.round = 1


def join(work: Work, like: Run, *, actor: Actor) -> None:
    """The first gated call in a trace makes the run of its spans an external one, such as `like`.

    What was read from the spans makes way for the gate's own record. Only reviews stay in that.
    """
    run = work.run
    move_run(run, "join", RunStatus.RUNNING)
    index.forget(run, index.STEPS)
    run.steps.update(position=F("position") + REPORTED)
    run.calls.update(number=F("number") + REPORTED, round=0)
    reviews = list(run.steps.filter(kind=StepKind.REVIEW).order_by("position"))
    for position, step in enumerate(reviews, 1):
        run.steps.filter(pk=step.pk).update(position=position)
    run.step_count, run.call_count, run.reported_calls = len(reviews), 0, run.call_count
    Setup.objects.bulk_create([like.setup], ignore_conflicts=True)
    for name in _OF_AN_EXTERNAL_RUN:
        setattr(run, name, getattr(like, name))
    run.title = run.title if run.round else like.title
    sealed = log.seal_steps(run, reviews)
    work.log(Event.RUN_JOINED, actor=actor, steps=len(reviews), content=sealed)
    begin_external(work, actor=actor)


def begin_replay(work: Work, *, actor: Actor, **facts: Json) -> None:
    """The run was stored as ended, with its copied history. It goes on unless it is played back."""
    run = work.run
    work.log(Event.RUN_REPLAYED, actor=actor, origin=run.origin_id, **facts)
    if run.status == RunStatus.QUEUED:
        run.ended_at = None


def reopen(work: Work, *, actor: Actor) -> None:
    """An external run that had lain idle has been sent another call."""
    run = work.run
    move_run(run, "reopen", RunStatus.RUNNING)
    came_back = steps.Notice(text="An agent that runs elsewhere came back.")
    work.record(Event.RUN_CONTINUED, came_back, actor=actor, setup=run.setup_id)
    run.stop_reason, run.ended_at, run.round = "", None, run.round + 1


def begin_turn(work: Work, lease_ends: datetime) -> None:
    """Give this worker the lease. The new epoch fences off whichever worker had it before."""
    run = work.run
    move_run(run, "begin_turn", RunStatus.RUNNING)
    run.leased, run.epoch, run.due_at = True, run.epoch + 1, lease_ends
    run.paused_for = run.draft = ""


def pause(work: Work, cause: Pause, until: datetime, why: str = "") -> None:
    """Put off the next turn. No worker holds the run meanwhile."""
    if why:
        work.record(Event.RUN_PAUSED, steps.Notice(text=why), cause=cause)
    run = work.run
    run.leased, run.paused_for, run.due_at, run.draft = False, cause, until, ""


def wake(paused: QuerySet[Run]) -> None:
    """Have paused runs looked at again now. Call this outside any transaction."""
    now = timezone.now()
    paused.filter(due_at__gt=now).exclude(paused_for="").update(due_at=now)


def end_turn(work: Work) -> None:
    """Give the lease back."""
    run = work.run
    run.leased, run.due_at, run.takeovers, run.draft = False, None, 0, ""


def complete(work: Work, answer: Step) -> None:
    work.log(Event.RUN_COMPLETED, step=answer)
    work.run.answer = answer
    _end(work.run, "complete", RunStatus.COMPLETED, StopReason.ANSWERED)
    deliver_queued(work)


def complete_idle(work: Work) -> None:
    work.log(Event.RUN_IDLED)
    _end(work.run, "complete", RunStatus.COMPLETED, StopReason.IDLE)


def fail(
    work: Work, reason: StopReason, message: str, since: datetime | None = None, **reply: Json
) -> None:
    """If a reply is the cause, `reply` has the further fields of the error step."""
    error = steps.Error(error=steps.Fault(reason, message), **reply)
    work.record(Event.RUN_FAILED, error, since=since, stop_reason=reason)
    _, work.run.failure = causes.columns("", error)
    _end(work.run, "fail", RunStatus.FAILED, reason)
    deliver_queued(work)


def cancel(work: Work, *, actor: Actor) -> None:
    """The model hears the messages that were queued if the run ever goes on."""
    deliver_queued(work)
    work.record(Event.RUN_CANCELLED, steps.Notice(text="The run was cancelled."), actor=actor)
    _end(work.run, "cancel", RunStatus.CANCELLED, StopReason.CANCELLED)


def review(
    run: Run, verdict: Verdict, note: str, failure_class: str | None, *, actor: Actor
) -> Run:
    """A later review replaces the verdict, and the earlier one stays among the steps."""
    actor.require(Ability.REVIEW)
    if failure_class and verdict == Verdict.GOOD:
        raise Invalid("A class of failure goes with a bad run, not with a good one.")
    said = steps.Review(verdict=verdict, failure_class=failure_class, note=bounded_reason(note))
    with locked(run.id) as work:
        require_content(work.run)
        work.record(Event.RUN_REVIEWED, said, actor=actor, verdict=verdict)
        work.run.verdict, work.run.verdict_class = verdict, failure_class or ""
    return work.run


def add_requester(run: Run, actor: Actor) -> None:
    if actor.id and actor.id not in run.requesters:
        run.requesters = [*run.requesters, actor.id]
    if actor.token and actor.token not in run.requester_tokens:
        run.requester_tokens = [*run.requester_tokens, actor.token]


def require_content(run: Run) -> None:
    if run.erased_at:
        raise Conflict("This run was erased.")


def bounded_reason(reason: str) -> str:
    if len(reason) > MAX_REASON:
        raise Invalid(f"A reason or a note may have up to {MAX_REASON:,} characters.")
    return reason.strip()


def _add_message(
    work: Work, event: Event, message: steps.Message, actor: Actor, **facts: Json
) -> None:
    run = work.run
    move_run(run, "add_message", RunStatus.QUEUED)
    work.record(event, message, actor=actor, setup=run.setup_id, **facts)
    add_requester(run, actor)
    run.round, run.turns, run.recoveries = run.round + 1, 0, 0
    _begin_afresh(run)


def _begin_afresh(run: Run) -> None:
    """Forget how the run last ended, and the troubles that it had with its model."""
    run.stop_reason, run.ended_at, run.answer, run.failure = "", None, None, None
    run.model_failures, run.corrections, run.stalled_at, run.takeovers = 0, 0, None, 0


def _end(run: Run, verb: str, status: RunStatus, reason: StopReason) -> None:
    """A worker that still holds the lease loses it here."""
    move_run(run, verb, status)
    run.stop_reason, run.ended_at = reason, timezone.now()
    run.leased, run.due_at, run.draft, run.paused_for = False, None, "", ""
