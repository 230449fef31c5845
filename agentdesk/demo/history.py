"""The sample desk's past, made by really running its agent and deciding its calls."""

import secrets
import time
from collections.abc import Callable

from agentdesk.accounts.actions import add_user
from agentdesk.advisers import actions as advisers
from agentdesk.demo import traced
from agentdesk.demo.tour import Sights
from agentdesk.runtime import actions, decisions
from approvals.models import Request
from traces.actors import SHELL, Actor, Channel, Role
from traces.models import Call, Run
from traces.payloads import JsonObject
from traces.vocabulary import ErrorType, RunStatus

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
    *(f"Delete orders older than {days} days." for days in (30, 180, 365)),
)
_REFUNDS = (
    "Refund 400 dollars for order A123. The parcel never came.",
    "Refund 400 dollars for order A123 to the card 4111 1111 1111 1111. I am still waiting.",
)


def make() -> tuple[str, Sights]:
    """Create the sample accounts and runs. The first value is the accounts' password."""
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
    old = start("Delete events older than 390 days.")
    _decide(old, approver, "They are past their year.")
    _at_rest(old, RunStatus.WAITING)  # The next preview counts the rows that this one leaves.
    too_many = start("Delete events older than 180 days.")
    edited = _decide(too_many, approver, "We keep a year.", edit={"older_than_days": 365})
    _decide(start("Queries on orders are slow. Can you fix it?"), approver, "Matches the runbook.")
    signed = _request(start("Queries on events are slow. Can you fix it?"))
    _request(start("Open a ticket about the nightly backup running late."))
    for run in (*unattended, change):
        _at_rest(run, RunStatus.WAITING)
    _at_rest(stalled)

    seen = traced.run(operator, lambda run: _decide(run, approver, "The errors began with v42."))
    member = add_user(
        "sample-billing", Role.APPROVER, groups=["billing"], password=password, actor=SHELL
    ).as_actor(Channel.CLI)
    _at_rest(actions.start_run("billing", _REFUNDS[0], {}, actor=member))
    limited = _request(actions.start_run("billing", _REFUNDS[1], {}, actor=member))
    advised = _request(start("Delete sessions older than 30 days."))
    _wait(
        lambda: any(each.advice for each in advisers.of_requests([advised])[advised.id]), "advice"
    )
    denied = Call.objects.filter(error_type=ErrorType.DENIED).latest("created_at")
    return password, Sights(advised, edited, seen, denied, limited, signed)


def _request(run: Run) -> Request:
    _wait((waiting := Request.objects.pending().filter(call__run=run)).exists, repr(run.title))
    return waiting.get()


def _decide(
    run: Run, by: Actor, reason: str, *, approve: bool = True, edit: JsonObject | None = None
) -> Call:
    request = _request(run)
    edited = request.call.arguments | edit if edit else None
    decisions.decide(
        request, approve=approve, digest=request.digest, reason=reason, arguments=edited, actor=by
    )
    return request.call


def _at_rest(run: Run, *also_busy: RunStatus) -> Run:
    busy = Run.objects.filter(
        pk=run.pk, status__in=[RunStatus.QUEUED, RunStatus.RUNNING, *also_busy]
    )
    _wait(lambda: not busy.exists(), repr(run.title))
    run.refresh_from_db()
    return run


def _wait(is_ready: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not is_ready():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The sample desk is still waiting for {what}.")
        time.sleep(0.02)
