"""Who may decide a request, and whether enough of them have. It counts people, not tokens."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.db.models import F

from approvals import independence
from approvals.models import Approval, Request
from approvals.policy import Quorum
from traces.actors import Ability, Actor
from traces.models import Call, Run, statements
from traces.models.scope import in_team
from traces.models.team import Teams
from traces.refusals import Forbidden
from traces.vocabulary import Risk


def approvers(request: Request, *, signed: bool = False) -> list[Actor]:
    """Everyone who approved the current digest and can see the run, with their present groups."""
    given = statements.select(Approval, along="user", request_id=request.id, digest=request.digest)
    return _givers([each for each in given if each.passkey or not signed]).get(request.id, [])


def approvers_of(requests: Sequence[Request]) -> dict[str, list[Actor]]:
    """This is `approvers` for many requests at once, by their ids."""
    given = Approval.objects.filter(request__in=requests, digest=F("request__digest"))
    return _givers(given.select_related("user"))


def _givers(given: Iterable[Approval]) -> dict[str, list[Actor]]:
    found = sorted((each for each in given if each.user.is_active), key=lambda each: each.id)
    has_teams, people = bool(found and Teams.now().groups), defaultdict[str, list[Actor]](list)
    for each in found:
        giver = [each.giver]
        people[each.request_id] += in_team(giver, each.request.call.run) if has_teams else giver
    return people


def qualified(people: Sequence[Actor], quorum: Quorum, run: Run, call: Call) -> list[Actor]:
    """Those whose approval would count, each taken alone."""
    found = [person for person in people if _has_standing(person, quorum, run, call)]
    barred = independence.barred(run) if found and not quorum.self_approval else ()
    return [person for person in found if person.hands.isdisjoint(barred)]


def counts(person: Actor, quorum: Quorum, run: Run, call: Call) -> bool:
    return bool(qualified([person], quorum, run, call))


def headcount(people: Sequence[Actor], quorum: Quorum, run: Run, call: Call) -> int:
    return independence.headcount(qualified(people, quorum, run, call), quorum.approvals)


def _has_standing(person: Actor, quorum: Quorum, run: Run, call: Call) -> bool:
    if person.end_user:  # Whatever its account may do by now, this was not that account's word.
        return quorum.end_user and person.id == run.started_by_id
    if quorum.groups and person.groups.isdisjoint(quorum.groups):
        return False
    if person.can(Ability.DECIDE):
        return True
    is_own = not quorum.rule and person.id == run.started_by_id
    return is_own and (call.risk == Risk.L2 or call.is_question) and person.can(Ability.CONFIRM)


def met(quorums: Sequence[Quorum], people: Sequence[Actor], run: Run, call: Call) -> bool:
    return all(headcount(people, q, run, call) >= q.approvals for q in quorums)


def progress(request: Request, people: Sequence[Actor]) -> list[tuple[Quorum, int]]:
    """Each of the request's quorums, with how many of the people count towards it."""
    call = request.call
    return [(q, headcount(people, q, call.run, call)) for q in request.quorums]


def tally(request: Request, people: Sequence[Actor]) -> str:
    """Such as "1 of 2 approvals". Quorums are not added up, as one person may count in several."""
    counted = progress(request, people)
    # A demand for anyone's one approval, such as a rule that only asks for a passkey, adds nothing.
    telling = [(q, n) for q, n in counted if q.approvals > 1 or q.groups or not q.self_approval]
    telling = telling or sorted(counted, key=lambda each: each[1])[:1]
    shares = [f"{min(n, q.approvals)} of {q.approvals}" for q, n in telling]
    return f"{' and '.join(shares)} approval{'' if shares in (['0 of 1'], ['1 of 1']) else 's'}"


def is_needed(actor: Actor, request: Request, people: Sequence[Actor]) -> bool:
    """Whether the actor's approval would bring the request nearer to running."""
    short = [(each, n) for each, n in progress(request, people) if n < each.approvals]
    if not short:  # Roles or groups have changed, and one more yes from anyone closes it.
        return True
    is_new, call = all(person.id != actor.id for person in people), request.call
    return is_new and any(headcount([*people, actor], q, call.run, call) > n for q, n in short)


def doubts(request: Request, people: Sequence[Actor], reader: Actor) -> list[str]:
    """Why approvals that were given, or the reader's own, do not close the request."""
    run, call, said = request.call.run, request.call, []
    if met(request.quorums, people, run, call):
        return ["An account has changed since, so that is enough now. Approve again to let it run."]
    everyone = list({each.id: each for each in (*people, reader)}.values())
    for quorum in (each for each, n in progress(request, people) if n < each.approvals):
        said += independence.doubts(qualified(everyone, quorum, run, call))
        said += [
            f"The approval of {each.name} does not count, as they could have asked for this call."
            for each in people
            if _has_standing(each, quorum, run, call) and not counts(each, quorum, run, call)
        ]
    return list(dict.fromkeys(said))


def _require_independence(actor: Actor, run: Run) -> None:
    """A program that can ask for something must not be able to clear the calls that follow."""
    if actor.token in run.requester_tokens:
        raise Forbidden("A token that started a run, or wrote to it, may not decide its calls.")


def require_may_reject(actor: Actor, request: Request, run: Run) -> None:
    if actor.end_user:
        if not _counts_at_all(actor, request, run):
            raise Forbidden(
                "This is for the desk's own people to decide. An end user can only confirm an L2 "
                "call that no rule sends to them, and that cannot repeat a doubtful one."
            )
        return
    if not actor.can(Ability.CONFIRM):  # The refusal then names the roles that this call takes.
        is_for_operators = request.is_plain or request.call.is_question
        actor.require(Ability.CONFIRM if is_for_operators else Ability.DECIDE)
    _require_independence(actor, run)
    if request.groups and actor.groups.isdisjoint(request.groups):
        raise Forbidden(f"Only members of {' or '.join(request.groups)} may decide this call.")
    if not actor.can(Ability.DECIDE) and not _counts_at_all(actor, request, run):
        raise Forbidden(
            "This call needs an approver. Operators confirm L2 calls of their own runs."
        )


def require_may_approve(actor: Actor, request: Request, run: Run) -> None:
    require_may_reject(actor, request, run)
    if not _counts_at_all(actor, request, run):
        raise Forbidden(independence.why_barred(actor, run))


def require_may_settle(actor: Actor, call: Call, request: Request | None) -> None:
    actor.require(Ability.DECIDE)
    _require_independence(actor, call.run)
    if request:
        require_may_reject(actor, request, call.run)


def _counts_at_all(actor: Actor, request: Request, run: Run) -> bool:
    return any(counts(actor, quorum, run, request.call) for quorum in request.quorums)
