"""Recording a vetted call and applying the policy: the call is refused, held or cleared."""

from dataclasses import replace

from django.utils import timezone

from agentdesk.runtime.gate import judgement, ordering
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import actions as approvals
from approvals import grants
from approvals.fates import Fate, fate_of
from approvals.policy import Quorum, Ruling
from traces.actors import SYSTEM, Role
from traces.expressions import unindexed
from traces.lifecycle import calls
from traces.lifecycle.work import Work
from traces.messages import Failure
from traces.models import Call, Step
from traces.vocabulary import CallStatus, Risk


def admit(
    work: Work,
    settings: Settings,
    turn: Step,
    slot: int,
    vetted: Vetted,
    follows: Call | None = None,
) -> Call:
    """Record and route a new call. One that `follows` another retries an unknown outcome."""
    if follows and (request := approvals.request_of(follows)):
        vetted = replace(vetted, described=approvals.as_described(request))
    is_judged = not vetted.failure and vetted.part is None
    ruling = judgement.judge(work, settings, vetted, follows) if is_judged else None
    call = calls.propose(
        work,
        turn,
        slot,
        vetted.name,
        **vetted.columns | ({"risk": ruling.risk} if ruling and not vetted.is_the_desks else {}),
        wanted_at=timezone.now() if work.run.attended else None,
        follows=follows,
        join_key=follows.join_key if follows else None,
        before_edits=follows.before_edits if follows else None,
        recovery=follows.recovery if follows else [],
    )
    again = "The outcome of the first attempt is unknown." if follows else ""
    _route(work, settings, call, vetted, ruling, again)
    return call


def admit_fallback(work: Work, settings: Settings, call: Call, vetted: Vetted) -> None:
    """Route a fallback, which was recorded unvetted when the call before it failed."""
    ruling = None if vetted.failure else judgement.judge(work, settings, vetted, call)
    call.risk = ruling.risk if ruling else call.risk
    _route(work, settings, call, vetted, ruling, call.recovery[-1])


def _route(
    work: Work, settings: Settings, call: Call, vetted: Vetted, ruling: Ruling | None, again: str
) -> None:
    """Answer, refuse, hold or clear the call. `again` tells reviewers why it is not the first."""
    if vetted.part is not None:
        calls.stand_in(work, call, CallStatus.SUCCEEDED, vetted.part)
        return
    if ruling is None:
        assert vetted.failure
        calls.call_off(work, call, CallStatus.INVALID, vetted.failure, actor=SYSTEM)
        return
    ruling = _for_a_question(ruling) if vetted.is_the_desks else ruling
    fate = _fate(work, settings, call, ruling)
    if isinstance(fate, Failure):
        calls.call_off(work, call, CallStatus.DENIED, fate, actor=SYSTEM)
    elif fate == Fate.HELD:
        again = f"{again} {ruling.doubt}".strip()
        approvals.ask(work, call, vetted.as_shown(settings), ruling, again=again)
    else:
        call.needs = ruling.needs  # The claim looks again for a grant that meets this need.
        if call.risk == Risk.L1 or not ordering.holds_back(work, call):
            calls.clear(work, call)


def _for_a_question(ruling: Ruling) -> Ruling:
    """Rules may say who answers and how soon. One answer is enough, and no rule can give it."""
    eased = (replace(each, approvals=1, passkey=False) for each in ruling.quorums)
    quorums = tuple(eased) or (Quorum(),)
    why = ("The agent asked a question.", *ruling.why[1:])
    return replace(ruling, risk=Risk.L2, quorums=quorums, confirmed_by="", why=why)


def _fate(work: Work, settings: Settings, call: Call, ruling: Ruling) -> Fate | Failure:
    """The facts that can change a call's fate are looked up only if it would be held."""
    if (fate := fate_of(ruling)) != Fate.HELD:
        return fate
    may_use_a_grant = ruling.takes_a_grant and not (call.follows_id or call.is_the_desks)
    return fate_of(
        ruling,
        was_rejected=_was_rejected(call),
        has_grant=may_use_a_grant and grants.covering(work.run, call) is not None,
        full_inbox=_full_inbox(work, settings.config.server.max_pending),
    )


def _was_rejected(call: Call) -> bool:
    """Whether a person said no to these very arguments since the user last wrote."""
    of_tool = call.run.calls.own().alias(its_tool=unindexed("tool")).filter(its_tool=call.tool)
    rejected = of_tool.filter(round=call.round, status=CallStatus.REJECTED)
    said = rejected.values_list("arguments", "before_edits", "cwd")
    return any(call.arguments in versions and call.cwd == cwd for *versions, cwd in said)


def _full_inbox(work: Work, limit: int) -> int | None:
    """Returns the limit if the new call takes an agent's account past it."""
    run = work.run
    if not (run.started_with_token and run.started_by and run.started_by.role == Role.AGENT):
        return None
    work.hold_off_changes()  # Calls of the account's other runs are counted one after another.
    work.flush()
    waiting = Call.objects.open().filter(status__in=[CallStatus.PENDING, CallStatus.UNKNOWN])
    return limit if waiting.filter(run__started_by=run.started_by).count() > limit else None
