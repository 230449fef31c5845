"""What the rules' `recent()` found when a call was held or denied, as far as a reader may see."""

from dataclasses import dataclass, replace

from agentdesk.runtime import in_force
from agentdesk.runtime.gate import recent
from approvals.conditions import evaluation
from approvals.conditions.lookbacks import Lookback
from approvals.evidence.card import Card
from traces import masking
from traces.models import Call, Step
from traces.steps import Asking
from traces.vocabulary import ErrorType

_LISTED = 10


@dataclass(frozen=True)
class Tally:
    tools: list[str]
    lookback: Lookback
    calls: list[Call]  # The reader may see these. Nothing tells how many others were counted.
    fault: str = ""

    @property
    def latest(self) -> list[Call]:
        return self.calls[::-1][:_LISTED]


def of(card: Card) -> list[Tally]:
    """The rules counted by true values, and the calls that they found are shown masked."""
    tallies = _counted(card, card.call)
    if not masking.current():
        return tallies
    shown = Call.objects.in_bulk([call.id for each in tallies for call in each.calls])
    return [
        replace(
            each,
            calls=[shown[call.id] for call in each.calls if call.id in shown],
            fault=masking.shown(each.fault),
        )
        for each in tallies
    ]


@masking.unmasked
def _counted(card: Card, call: Call) -> list[Tally]:
    run = call.run
    if run.is_real and call.error_type == ErrorType.DENIED:
        settings, at = in_force.current(), call.ended_at
    elif card.request:
        asked = Step.objects.get(pk=card.request.asked_id)  # The card must keep no true row.
        settings, at = in_force.version(asked.holding(Asking).settings), asked.at
    else:
        return []
    config, found = settings.config, []
    given = recent.in_effect(config.tools.get(call.tool), call.arguments)
    facts = {"args": given, "tool": call.tool, "agent": run.agent, "context": run.context}
    vantage, known = recent.Vantage(at=at, itself=call.id), evaluation.Facts(facts)
    conditions = [rule.when for rule in config.rules if rule.when and rule.covers(call.tool)]
    # No count mattered to a condition that the call alone decides, as a guard or its agent may.
    undecided = [when for when in conditions if evaluation.holds(when, known, cwd=call.cwd) is None]
    for lookback in evaluation.lookbacks(undecided):
        tools = lookback.tools_for(call.tool)
        try:
            counted = recent.find(config, lookback, facts, vantage)
        except recent.Unanswerable as fault:
            found.append(Tally(tools, lookback, [], str(fault)))
        else:
            visible = Call.objects.visible_to(card.reader).filter(pk__in=[c.id for c in counted])
            ids = set(visible.values_list("id", flat=True))
            found.append(Tally(tools, lookback, [each for each in counted if each.id in ids]))
    return found
