"""What a list says of each request, gathered in a few queries for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from agentdesk.advisers import actions as advisers
from agentdesk.config import Config, Tool
from agentdesk.runtime import in_force
from approvals import halts, inbox, quorum
from approvals.evidence.layout import Layout
from approvals.models import Request, RequestStatus
from traces.actors import Ability, Actor
from traces.models import Call
from traces.payloads import JsonObject
from traces.vocabulary import UNCLAIMED


@dataclass(frozen=True)
class Row:
    call: Call
    arguments: JsonObject
    request: Request | None = None  # The row of an unknown outcome has none.
    tally: str = ""  # This is empty where one approval is all that it takes.
    advice: tuple[tuple[str, str], ...] = ()  # Each adviser has its verdict, once it has answered.
    standing: str = ""  # This says why the reader cannot decide it.
    is_halted: bool = False


def of(requests: Sequence[Request], reader: Actor, unknown: Sequence[Call] = ()) -> list[Row]:
    config, advice = in_force.current().config, advisers.of_requests(requests)
    pending = [each for each in requests if each.status == RequestStatus.PENDING]
    approvers = quorum.approvers_of(pending)
    mine = set(inbox.mine(reader, pending).values_list("id", flat=True))
    covering = cache(halts.covering)
    rows = [Row(call, _in_brief(call, config)) for call in unknown]
    for each in requests:
        call, people, standing = each.call, approvers[each.id], ""
        if each in pending and each.id not in mine and reader.can(Ability.CONFIRM):
            standing = _why_not_mine(each, people, reader)
        takes_several = each in pending and sum(q.approvals for q in each.quorums) > 1
        rows.append(
            Row(
                call,
                _in_brief(call, config),
                each,
                quorum.tally(each, people) if takes_several else "",
                tuple((c.adviser, c.advice.verdict if c.advice else "") for c in advice[each.id]),
                standing,
                call.status in UNCLAIMED and bool(covering(call.run.agent, call.tool)),
            )
        )
    return rows


def _why_not_mine(request: Request, people: Sequence[Actor], reader: Actor) -> str:
    others = [person for person in people if person.id != reader.id]
    twin = next((person for person in others if person.hands & reader.hands), None)
    if twin and quorum.doubts(request, people, reader):
        return f"unconfirmed: you and {twin.name} count as one"
    return "you approved" if len(others) < len(people) else "not yours"


def _in_brief(call: Call, config: Config) -> JsonObject:
    tool = config.tools.get(call.tool, Tool())
    return Layout(tool.arguments_schema, tool.show).in_brief(call.arguments)
