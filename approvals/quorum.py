"""Who may decide a request, and whether enough of them have. It counts people, not tokens."""

from collections.abc import Sequence

from approvals.models import Approval, Request
from approvals.policy import Quorum
from traces.actors import Ability, Actor
from traces.models import Call, Run, statements
from traces.refusals import Forbidden
from traces.vocabulary import Risk


def approvers(request: Request) -> list[Actor]:
    """Everyone who approved the current digest, with the role and groups that they have now."""
    given = statements.select(Approval, request_id=request.id, digest=request.digest)
    people = [each.user for each in sorted(given, key=lambda each: each.id)]
    return [Actor.of(person) for person in people if person.is_active]


def counts(person: Actor, quorum: Quorum, run: Run, call: Call) -> bool:
    if quorum.groups and person.groups.isdisjoint(quorum.groups):
        return False
    if not quorum.self_approval and person.id in run.requesters:
        return False
    if person.can(Ability.DECIDE):
        return True
    is_own = not quorum.rule and person.id == run.started_by_id
    return is_own and (call.risk == Risk.L2 or call.is_question) and person.can(Ability.CONFIRM)


def met(quorums: Sequence[Quorum], people: Sequence[Actor], run: Run, call: Call) -> bool:
    return all(sum(counts(p, q, run, call) for p in people) >= q.approvals for q in quorums)


def _require_independence(actor: Actor, run: Run) -> None:
    """A program that can ask for something must not be able to clear the calls that follow."""
    if actor.token in run.requester_tokens:
        raise Forbidden("A token that started a run, or wrote to it, may not decide its calls.")


def require_may_reject(actor: Actor, request: Request, run: Run) -> None:
    actor.require(Ability.CONFIRM)
    _require_independence(actor, run)
    groups = sorted({group for quorum in request.quorums for group in quorum.groups})
    if groups and actor.groups.isdisjoint(groups):
        raise Forbidden(f"Only members of {' or '.join(groups)} may decide this call.")
    if not actor.can(Ability.DECIDE) and not _counts_at_all(actor, request, run):
        raise Forbidden(
            "This call needs an approver. Operators confirm L2 calls of their own runs."
        )


def require_may_approve(actor: Actor, request: Request, run: Run) -> None:
    require_may_reject(actor, request, run)
    if not _counts_at_all(actor, request, run):
        raise Forbidden("You started or wrote to this run, so someone else must approve this call.")


def require_may_settle(actor: Actor, call: Call, request: Request | None) -> None:
    actor.require(Ability.DECIDE)
    _require_independence(actor, call.run)
    if request:
        require_may_reject(actor, request, call.run)


def _counts_at_all(actor: Actor, request: Request, run: Run) -> bool:
    return any(counts(actor, quorum, run, request.call) for quorum in request.quorums)
