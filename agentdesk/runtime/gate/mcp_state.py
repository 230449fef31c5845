"""Each run's own session with an MCP server.

What a call does may depend on what the run's earlier calls selected. So a call runs in the same
session as those, on whichever worker has it, or else it does not run.
"""

from django.conf import settings as django_settings
from django.db.models import Max, QuerySet
from django.utils import timezone

from agentdesk.config import Tool
from agentdesk.executors import mcp_pool
from agentdesk.runtime import leases
from agentdesk.runtime.in_force import Settings
from agentdesk.runtime.models import Heartbeat, McpSession
from approvals import actions as approvals
from traces import lifecycle
from traces.actors import SYSTEM
from traces.messages import Failure
from traces.models import Call, Run
from traces.vocabulary import NEVER_RAN, CallStatus, ErrorType, RunStatus

MAX_IDLE = 64  # sessions in one worker
MAX_ENDED = 8  # of those, for runs that have ended but may still get a follow-up
ENDED_FOR_S = 600


def hand_to_holder(settings: Settings, call: Call, tool: Tool) -> bool:
    """True if another worker has the run's session, and has now been sent the call."""
    if not tool.served or settings.config.mcp[tool.served.server].shared:
        return False
    with lifecycle.locked(call.run_id) as run:
        held, _ = McpSession.objects.get_or_create(
            run=run, server=tool.served.server, defaults={"worker": leases.WORKER}
        )
        if held.worker == leases.WORKER:
            return False
        alive = Heartbeat.objects.filter(pk=held.worker, until__gt=timezone.now())
        if not (django_settings.REDIS_URL and alive.exists()):
            McpSession.objects.filter(pk=held.pk).update(worker=leases.WORKER)
            return False
    lifecycle.became_due.send(Call, id=call.pk, queue=held.worker)
    return True


def goes_on(settings: Settings, call: Call, session: str) -> bool:
    """False if the run had built up state in another session than this one.

    Then every call that the model proposed on that state is cancelled, and it hears why.
    """
    served = settings.config.tools[call.tool].served
    assert served
    with lifecycle.locked(call.run_id) as run:
        held = McpSession.objects.filter(run=run, server=served.server).exclude(session=session)
        calls = run.calls.filter(tool__startswith=f"{served.server}__")
        if not held.update(session=session) or not _since_reset(calls).exclude(pk=call.pk).exists():
            return True
        failure = Failure(
            ErrorType.STATE_RESET,
            f"The state of the MCP server {served.server} was reset: this run's session with it "
            "was lost, so the call did not run. Whatever earlier calls selected or opened there "
            "is gone. Set that up again before you repeat the call.",
        )
        unclaimed = calls.filter(status__in=[CallStatus.PENDING, CallStatus.APPROVED])
        for each in unclaimed.order_by("number"):
            approvals.call_off(run, each, CallStatus.CANCELLED, failure, actor=SYSTEM)
    return False


def close_idle() -> None:
    """The session of a run that has not ended goes only past `MAX_IDLE`; a waiting one's last."""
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
    """Those that reached the server since the model was last told of a reset.

    The history that a fork has copied counts too, though its session was another run's.
    """
    began = calls.exclude(status__in=[*NEVER_RAN, CallStatus.PENDING, CallStatus.APPROVED])
    reached = began.exclude(error_type=ErrorType.UNREACHABLE)
    told = calls.filter(error_type=ErrorType.STATE_RESET).aggregate(at=Max("ended_at"))["at"]
    return reached.filter(started_at__gt=told) if told else reached
