"""Recording a vetted call, and applying the policy: refuse it, hold it, or let it be claimed."""

from django.utils import timezone

from agentdesk.runtime.gate import judging, ordering
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals import grants, policy
from traces import lifecycle
from traces.actors import SYSTEM, Role
from traces.fields import unindexed
from traces.messages import Failure
from traces.models import Call, Run, Step
from traces.prepared import Prepared
from traces.vocabulary import CallStatus, ErrorType, Risk

_rejected = Prepared(
    lambda run, round, tool: (
        Call.objects.alias(its_tool=unindexed("tool"))
        .filter(run=run, round=round, its_tool=tool, status=CallStatus.REJECTED)
        .values_list("arguments", "before_edits", "cwd")
    )
)


def admit(
    settings: Settings, run: Run, turn: Step, slot: int, vetted: Vetted, follows: Call | None = None
) -> Call:
    """Call this under the run's lock."""
    ruling = None if vetted.failure else judging.judge(settings, run, vetted, follows)
    call = lifecycle.add_call(
        run,
        turn,
        slot,
        vetted.name,
        **vetted.columns | ({"risk": ruling.risk} if ruling else {}),
        wanted_at=timezone.now() if run.attended else None,
        follows=follows,
        before_edits=follows.before_edits if follows else None,
        recovery=follows.recovery if follows else [],
    )
    again = "The outcome of the first attempt is unknown." if follows else ""
    route(settings, run, call, vetted, ruling, again)
    return call


def route(
    settings: Settings,
    run: Run,
    call: Call,
    vetted: Vetted,
    ruling: policy.Ruling | None,
    again: str = "",
) -> None:
    """There is no ruling on a call that failed its vetting."""
    if ruling is None:
        lifecycle.end_call(run, call, CallStatus.INVALID, vetted.failure, actor=SYSTEM)
    elif ruling.denial:
        lifecycle.end_call(run, call, CallStatus.DENIED, judging.denial(ruling), actor=SYSTEM)
    elif ruling.quorums and _was_rejected(run, call):
        message = "A person already rejected this same call. Do not repeat it; ask the user."
        failure = Failure(ErrorType.ALREADY_REJECTED, message)
        lifecycle.end_call(run, call, CallStatus.DENIED, failure, actor=SYSTEM)
    elif ruling.takes_a_grant and not call.follows_id and grants.covering(run, call):
        call.needs = ruling.needs  # the use is counted, and checked again, as the call is claimed
        call.save(update_fields=["needs"])
        _clear(run, call)
    elif ruling.quorums and _inbox_is_full(settings, run):
        message = f"This account has {settings.config.server.max_pending:,} calls waiting already."
        lifecycle.end_call(
            run, call, CallStatus.DENIED, Failure(ErrorType.INBOX_FULL, message), actor=SYSTEM
        )
    elif ruling.quorums:
        approvals.ask(
            run, call, vetted.subject(settings), ruling, again=f"{again} {ruling.doubt}".strip()
        )
    else:
        _clear(run, call)


def _clear(run: Run, call: Call) -> None:
    if call.risk == Risk.L1 or not ordering.holds_back(run, call):
        lifecycle.clear_call(run, call)


def _was_rejected(run: Run, call: Call) -> bool:
    """Whether a person said no to these very arguments since the user last wrote."""
    rejected = _rejected(run.id, run.round, call.tool)
    return any(call.arguments in pair and call.cwd == cwd for *pair, cwd in rejected)


def _inbox_is_full(settings: Settings, run: Run) -> bool:
    if not (run.started_with_token and run.started_by and run.started_by.role == Role.AGENT):
        return False
    waiting = Call.objects.open().filter(status__in=[CallStatus.PENDING, CallStatus.UNKNOWN])
    return (
        waiting.filter(run__started_by=run.started_by).count() > settings.config.server.max_pending
    )
