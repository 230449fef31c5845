"""The sample desk's past, made by really running its agent and deciding its calls."""

import secrets
import time

from agentdesk.accounts.actions import add_user
from agentdesk.runtime import actions, decisions
from approvals.models import Request
from traces.actors import SHELL, Actor, Channel, Role
from traces.models import Run
from traces.payloads import JsonObject
from traces.vocabulary import RunStatus

_PATIENCE_S = 60
_CONTEXT = {"on_call": "sample-operator", "service": "shop"}

# These runs need no person, and each ends differently.
_UNATTENDED = (
    "Show the slow queries on billing-primary.",
    "Restart the database.",
    "Open an urgent ticket about replication lag.",
    "What does the runbook say about vacuum?",
    "Show the slow queries on shop-replica.",
    "Write a full post-mortem.",
    "Summarise last night's alerts.",
    "Keep watching the slow queries.",
    "Add an index on orders(status).",
    "Delete orders older than 30 days.",
)
_LEFT_WAITING = (
    "Delete sessions older than 90 days.",
    "Queries on events are slow. Can you fix it?",
    "Open a ticket about the nightly backup running late.",
)


def make() -> str:
    """Create the sample accounts and runs, and return the accounts' password."""
    password = "-".join(secrets.token_hex(2) for _ in range(3))
    people = {
        role: add_user(f"sample-{role}", role, password=password, actor=SHELL).as_actor(Channel.CLI)
        for role in (Role.ADMIN, Role.APPROVER, Role.OPERATOR, Role.AUDITOR)
    }
    operator, approver = people[Role.OPERATOR], people[Role.APPROVER]

    def start(message: str) -> Run:
        return actions.start_run("db-oncall", message, _CONTEXT, actor=operator)

    unattended = [start(message) for message in _UNATTENDED]
    stalled = start("Add an index on sessions(customer_id) on shop-replica.")
    _decide(stalled, approver, "Fine by me; it is only the replica.")
    change = start("Open a change ticket to resize the primary's disk.")
    _decide(change, approver, "Sunday's window is free.")
    actions.cancel_run(_at_rest(start("Add an index on events(created_at).")), actor=operator)
    _decide(start("Open a ticket about disk usage passing 80%."), operator, "")
    refusal = "Finance still needs this quarter's events. Ask again in April."
    _decide(start("Delete events older than 30 days."), approver, refusal, approve=False)
    edit = {"older_than_days": 365}
    _decide(start("Delete events older than 180 days."), approver, "We keep a year.", edit=edit)
    _decide(start("Queries on orders are slow. Can you fix it?"), approver, "Matches the runbook.")
    for message in _LEFT_WAITING:
        _at_rest(start(message))
    for run in (*unattended, change):
        _at_rest(run, RunStatus.WAITING)
    _at_rest(stalled)
    return password


def _decide(
    run: Run, by: Actor, reason: str, *, approve: bool = True, edit: JsonObject | None = None
) -> None:
    request = Request.objects.pending().get(call__run=_at_rest(run))
    edited = request.call.arguments | edit if edit else None
    decisions.decide(
        request, approve=approve, digest=request.digest, reason=reason, arguments=edited, actor=by
    )


def _at_rest(run: Run, *also_busy: RunStatus) -> Run:
    deadline = time.monotonic() + _PATIENCE_S
    run.refresh_from_db()
    while run.status in (RunStatus.QUEUED, RunStatus.RUNNING, *also_busy):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The sample run {run.title!r} is still {run.status}.")
        time.sleep(0.02)
        run.refresh_from_db()
    return run
