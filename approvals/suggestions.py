"""Rules that people's past decisions on a tool suggest. Each is only a draft, to be back-tested."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from approvals import policy
from approvals.arguments.kinds import words_of
from approvals.conditions import evaluation
from approvals.fates import Fate, fate_of
from approvals.models import Request, RequestStatus
from approvals.policy import Rule
from traces.actors import Actor
from traces.masks import holds_mask
from traces.models import Call
from traces.payloads import Json, JsonObject
from traces.vocabulary import Risk

LATEST = 300
_ENOUGH_CONFIRMED, _ENOUGH_REJECTED = 5, 3
_RESERVED = ("in", "true", "false", "null")
_CONFIRMED, _EDITED, _REJECTED = "confirmed", "edited", "rejected"


@dataclass(frozen=True)
class Past:
    """A call that people have decided."""

    call: Call
    verdict: str
    is_plain: bool  # It was an L2 call that no rule sent to particular people.

    @property
    def facts(self) -> JsonObject:
        call, run = self.call, self.call.run
        known = {"args": call.proposed_arguments, "agent": run.agent, "context": run.context}
        return known | {"tool": call.tool, "cwd": call.cwd, "calls": []}


@dataclass(frozen=True)
class Suggestion:
    rule: Rule
    matches: list[Past]  # The rule's condition holds for these.

    @property
    def rejected(self) -> int:
        return sum(each.verdict == _REJECTED for each in self.matches)


def for_tool(tool: str, risk: Risk | None, rules: Sequence[Rule], actor: Actor) -> list[Suggestion]:
    """Draft a rule that confirms and one that denies, where either would spare people work."""
    decided = Request.objects.visible_to(actor).decided().filter(call__tool=tool)
    latest = decided.select_related("call__run").order_by("-created_at")[:LATEST]
    past, found = list(map(_past, latest)), []
    drafts: dict[str, tuple[str | None, JsonObject]] = {
        "confirm": (_always_confirmed(past), {"auto_confirm": True}),
        "refuse": (_often_rejected(past), {"deny": "People usually reject such a call."}),
    }
    for verb, (when, effect) in drafts.items():
        name = f"{verb}-{tool}"[:64]
        if when is None or holds_mask(when) or any(rule.name == name for rule in rules):
            continue
        matches = [p for p in past if not when or evaluation.holds(when, evaluation.Facts(p.facts))]
        matches = [each for each in matches if each.is_plain or verb == "refuse"]
        rulings = (_ruling_today(each, risk, rules) for each in matches)
        still_held = (ruling for ruling in rulings if fate_of(ruling) == Fate.HELD)
        if any(verb == "refuse" or ruling.takes_a_grant for ruling in still_held):
            rule = Rule(name=name, tools=[tool], when=when or None, **effect)
            found.append(Suggestion(rule, matches))
    return found


def _ruling_today(past: Past, risk: Risk | None, rules: Sequence[Rule]) -> policy.Ruling:
    """Judge the call on its own: `calls` is empty, and `recent()` finds nothing."""
    lookbacks = evaluation.lookbacks(rule.when for rule in rules)
    facts: JsonObject = past.facts | {each.variable: [] for each in lookbacks}
    return policy.judge(past.call.tool, risk, rules, lambda: facts)


def _past(request: Request) -> Past:
    call = request.call
    verdict = _CONFIRMED if call.before_edits is None else _EDITED
    verdict = _REJECTED if request.status == RequestStatus.REJECTED else verdict
    return Past(call, verdict, request.is_plain)


def _always_confirmed(past: Sequence[Past]) -> str | None:
    """The condition for the largest kind of call that people always confirmed, if there is one.

    It also keeps to the agents, amounts and choices that people have seen.
    """
    kinds = [
        (test, [each for each in group if each.is_plain])
        for test, group in _kinds(past)
        if all(each.verdict == _CONFIRMED for each in group)
    ]
    test, group = max(kinds, key=lambda kind: len(kind[1]), default=("", []))
    if len(group) < _ENOUGH_CONFIRMED:
        return None
    tests = [_one_of("agent", [each.call.run.agent for each in group]), test]
    for name, pairs in _columns(group).items():
        values = [value for value, _ in pairs]
        if _is_amount(name, values):
            bound = f"args.{name} >= {min(0, *values)} && args.{name} <= {max(values)}"
            tests = [each for each in tests if each != f"args.{name} <= {max(values)}"]
        elif _are_choices(values):
            bound = _one_of(f"args.{name}", values)
        else:
            continue
        tests.append(bound if len(values) == len(group) else f"(!has(args.{name}) || {bound})")
    return " && ".join(dict.fromkeys(filter(None, tests)))


def _often_rejected(past: Sequence[Past]) -> str | None:
    """Find the kind in which rejections most outnumber the rest."""
    scored = []
    for test, group in _kinds(past):
        rejected = sum(each.verdict == _REJECTED for each in group)
        if rejected >= max(_ENOUGH_REJECTED, len(group) / 2):
            scored.append((2 * rejected - len(group), test))
    if not scored:
        return None
    test = max(scored, key=lambda each: each[0])[1]
    # A denial that cannot be evaluated applies, so it must not trip over an absent argument.
    return f"has({test.split()[0]}) && {test}" if test.startswith("args.") else test


def _kinds(past: Sequence[Past]) -> Iterator[tuple[str, list[Past]]]:
    """Yield conditions of at most one test, each with the calls that meet it."""
    yield "", list(past)
    for agent in sorted({each.call.run.agent for each in past}):
        yield _one_of("agent", [agent]), [each for each in past if each.call.run.agent == agent]
    for name, pairs in _columns(past).items():
        if _is_amount(name, values := [value for value, _ in pairs]):
            for limit in sorted(set(values)):
                yield f"args.{name} <= {limit}", [each for value, each in pairs if value <= limit]
                yield f"args.{name} >= {limit}", [each for value, each in pairs if value >= limit]
            continue
        choices = sorted((p for p in pairs if _is_choice(p[0])), key=lambda pair: str(pair[0]))
        for value, same in groupby(choices, key=lambda pair: pair[0]):
            yield _one_of(f"args.{name}", [value]), [each for _, each in same]


def _columns(past: Sequence[Past]) -> dict[str, list[tuple[Json, Past]]]:
    """Gather the values of each argument whose name a condition can write after `args.`."""
    columns = defaultdict(list)
    for each in past:
        for name, value in each.call.proposed_arguments.items():
            if name.isascii() and name.isidentifier() and name not in _RESERVED:
                columns[name].append((value, each))
    return columns


def _is_amount(name: str, values: Sequence[Json]) -> bool:
    are_numbers = all(type(each) in (int, float) and abs(each) < 2**53 for each in values)
    return are_numbers and words_of(name)[-1:] not in (["id"], ["number"])


def _is_choice(value: Json) -> bool:
    return isinstance(value, bool) or (
        isinstance(value, str) and len(value) <= 80 and value.isprintable()
    )


def _are_choices(values: Sequence[Json]) -> bool:
    """Values that repeat are taken for choices, and those that do not for free text or names."""
    return all(map(_is_choice, values)) and len(set(values)) <= min(5, len(values) / 2)


def _one_of(variable: str, values: Sequence[Json]) -> str:
    written = sorted({json.dumps(value, ensure_ascii=False) for value in values})
    written = [f"'{w[1:-1]}'" if w[0] == '"' and "'" not in w else w for w in written]
    if len(written) == 1:
        return f"{variable} == {written[0]}"
    return f"{variable} in [{', '.join(written)}]"
