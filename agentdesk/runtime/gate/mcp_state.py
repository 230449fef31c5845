"""Each run's own session with an MCP server.

What a call does may depend on what the run's earlier calls selected. So a call runs in the same
session as those, on whichever worker has it, or else it does not run.
"""

from django.conf import settings as django_settings
from django.db.models import Max, QuerySet
from django.utils import timezone

from agentdesk.executors import mcp_pool
from agentdesk.runtime import leases
from agentdesk.runtime.in_force import Settings
from agentdesk.runtime.models import Heartbeat, McpSession
from agentdesk.served import Served
from approvals import actions as approvals
from traces.lifecycle.work import Work, became_due, locked
from traces.messages import Failure
from traces.models import Call, Run
from traces.vocabulary import NEVER_RAN, UNCLAIMED, CallStatus, ErrorType, RunStatus

MAX_IDLE = 64  # One worker keeps at most this many idle sessions.
MAX_ENDED = 8  # This many of them may be for ended runs, which can still get a follow-up.
ENDED_FOR_S = 600


def hand_to_holder(settings: Settings, call: Call, served: Served | None) -> bool:
    """Returns True if another worker has the run's session, and has now been sent the call."""
    if not served or served.route or settings.config.mcp[served.server].shared:
        return False
    with locked(call.run_id) as work:
        held, _ = McpSession.objects.get_or_create(
            run=work.run, server=served.server, defaults={"worker": leases.WORKER}
        )
        if held.worker == leases.WORKER:
            return False
        alive = Heartbeat.objects.filter(pk=held.worker, until__gt=timezone.now())
        if not (django_settings.REDIS_URL and alive.exists()):
            McpSession.objects.filter(pk=held.pk).update(worker=leases.WORKER)
            return False
    became_due.send(Call, id=call.pk, queue=held.worker)
    return True


def cancel_if_reset(work: Work, settings: Settings, call: Call, session: str) -> None:
    """If the run had built up state in another session, cancel the calls proposed on that state."""
    served = settings.config.tools[call.tool].served
    assert served
    prefix = f"{served.server}__"
    held = McpSession.objects.filter(run=work.run, server=served.server).exclude(session=session)
    earlier = work.run.calls.own().filter(tool__startswith=prefix)
    if not held.update(session=session) or not _since_reset(earlier).exclude(pk=call.pk).exists():
        return
    failure = Failure(
        ErrorType.STATE_RESET,
        f"The state of the MCP server {served.server} was reset: this run's session with it "
        "was lost, so the call did not run. Whatever earlier calls selected or opened there "
        "is gone. Set that up again before you repeat the call.",
    )
    for each in work.open_calls:
        if each.tool.startswith(prefix) and each.status in UNCLAIMED:
            approvals.call_off(work, each, CallStatus.CANCELLED, failure)


def close_idle() -> None:
    """Close the idle sessions that are least likely to be needed.

    A run that has not ended loses its session only past `MAX_IDLE`, and waiting runs come last.
    """
    if not (idle_s := mcp_pool.idle()):
        return
    runs = Run.objects.filter(pk__in={run_id for _, run_id in idle_s}, ended_at=None)
    statuses = dict(runs.values_list("id", "status"))
    newest_first = sorted(idle_s, key=idle_s.__getitem__)
    ended = [key for key in newest_first if key[1] not in statuses][:MAX_ENDED]
    kept = [key for key in newest_first if key[1] in statuses]
    kept.sort(key=lambda key: statuses[key[1]] != RunStatus.WAITING)
    kept += [key for key in ended if idle_s[key] < ENDED_FOR_S]
    for key in idle_s.keys() - kept[:MAX_IDLE]:
        mcp_pool.close(key)


def _since_reset(calls: QuerySet[Call]) -> QuerySet[Call]:
    """The calls that reached the server since the model was last told of a reset.

    The history that a fork has copied counts too, though its session was another run's.
    """
    began = calls.exclude(status__in=[*NEVER_RAN, *UNCLAIMED])
    reached = began.exclude(error_type=ErrorType.UNREACHABLE)
    told = calls.filter(error_type=ErrorType.STATE_RESET).aggregate(at=Max("ended_at"))["at"]
    return reached.filter(started_at__gt=told) if told else reached
