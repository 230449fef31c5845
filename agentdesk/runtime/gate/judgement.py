"""Putting a vetted call before the rules, with all that they may see. It changes nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from agentdesk.accounts.models import User
from agentdesk.config import Config, Tool
from agentdesk.runtime.gate import recent
from agentdesk.runtime.gate.recent import in_effect
from agentdesk.runtime.gate.vetting import Vetted
from agentdesk.runtime.in_force import Settings
from approvals import policy
from approvals.conditions import evaluation
from traces.lifecycle.work import Work
from traces.models import Call
from traces.payloads import JsonObject
from traces.recording import RecordedCall
from traces.vocabulary import NEVER_RAN, UNCLAIMED, CallStatus, Risk

_UNDECLARED = Tool()


@dataclass(frozen=True)
class Circumstances:
    """What a rule may see besides the call. Nothing is read unless a rule has a condition."""

    agent: str
    users: Iterable[str]  # These are the names of the run's requesters.
    context: JsonObject
    calls: Iterable[Call | RecordedCall]
    vantage: Callable[[], recent.Vantage]
    place: Iterable[Call | RecordedCall] = ()  # The call takes the place of these.


def judge(
    work: Work, settings: Settings, vetted: Vetted, itself: Call | None, *, claims: bool = False
) -> policy.Ruling:
    """`claims` says that this is the last look before `itself` starts."""
    run = work.run
    others = (call for call in work.all_calls() if call != itself and not call.is_the_desks)

    def users() -> Iterator[str]:
        names = dict(User.objects.filter(pk__in=run.requesters).values_list("pk", "username"))
        yield from (names[each] for each in run.requesters)

    def vantage() -> recent.Vantage:
        work.flush()
        work.hold_off_changes()  # Calls that race are then judged one after another.
        # An attempt that gave no answer may have taken effect, so its successor counts it.
        is_itself = itself and itself.status != CallStatus.UNKNOWN
        return recent.Vantage(
            itself=itself.id if itself and is_itself else "",
            turn=itself.created_at if itself and claims else None,
        )

    around = Circumstances(run.agent, users(), run.context, others, vantage, _predecessors(itself))
    return judge_among(settings.config, vetted, around)


def judge_among(config: Config, vetted: Vetted, around: Circumstances) -> policy.Ruling:
    tool, calls = vetted.tool, cache(lambda: list(around.calls))
    assert tool

    def others() -> Iterator[JsonObject]:
        yield from (_as_seen(config, call) for call in calls() if call.status not in NEVER_RAN)

    def facts() -> JsonObject:
        given = in_effect(tool, vetted.arguments)
        known = {"args": given, "tool": vetted.name, "cwd": vetted.cwd, "calls": others()}
        known |= {"agent": around.agent, "context": around.context}
        for lookback in evaluation.lookbacks(r.when for r in config.rules if r.covers(vetted.name)):
            with suppress(recent.Unanswerable):  # A condition that needs it cannot be evaluated.
                found = recent.find(config, lookback, known, around.vantage())
                known[lookback.variable] = [_fields(config, call) for call in found]
        return known

    ruling = policy.judge(vetted.name, tool.risk, config.rules, facts, around.users)
    if ruling.confirmed_by or ruling.takes_a_grant:
        place = list(around.place)
        repeated = [c for c in calls() if _is_doubtful(c, place) and _repeats(config, vetted, c)]
        for earlier in (*(call for call in place if call.broke_midway), *repeated):
            ended = "broke midway" if earlier.broke_midway else "gave no answer"
            return ruling.doubted(
                f"An earlier call to {earlier.tool} {ended}, and may have taken effect. "
                "This one could do the same work again."
            )
    is_open = config.agent(around.agent).user_confirms and not vetted.is_the_desks
    return ruling.opened_to_end_user() if is_open else ruling


def _as_seen(config: Config, call: Call | RecordedCall) -> JsonObject:
    """A rule sees of another call only what the record keeps, so that a replay sees the same."""
    tool, status, risk = config.tools.get(call.tool, _UNDECLARED), call.status, call.risk
    takes_a_place = call.follows_id if isinstance(call, Call) else call.follows
    if takes_a_place and status in UNCLAIMED and not (call.needs or call.attempts):
        # No step says when a worker cleared a fallback, so until it starts it stays as it began.
        status, risk = CallStatus.PENDING, tool.risk or Risk.L3
    return _fields(config, call) | {"status": str(status), "risk": str(risk)}


def _fields(config: Config, call: Call | RecordedCall) -> JsonObject:
    given = {"tool": call.tool, "args": in_effect(config.tools.get(call.tool), call.arguments)}
    return given | {"cwd": call.cwd, "status": str(call.status), "risk": str(call.risk)}


def _is_doubtful(call: Call | RecordedCall, place: list[Call | RecordedCall]) -> bool:
    """A second attempt does not doubt its own first, since a person has asked for it."""
    return call.broke_midway or (call.status == CallStatus.UNKNOWN and call not in place)


def _repeats(config: Config, vetted: Vetted, earlier: Call | RecordedCall) -> bool:
    """Whether both calls give the same arguments to one tool, or to a tool and its fallback."""
    assert vetted.tool
    pair = {earlier.tool, vetted.name}
    alike = len(pair) == 1 or any(pair <= {name, *t.fallback} for name, t in config.tools.items())
    given = [in_effect(vetted.tool, each) for each in (earlier.arguments, earlier.before_edits)]
    return alike and in_effect(vetted.tool, vetted.arguments) in given


def _predecessors(call: Call | None) -> Iterator[Call]:
    while call := call and call.follows:
        yield call
