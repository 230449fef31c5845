"""What replies cost: the sums of each run, and each agent's limit for a day."""

from datetime import UTC, datetime, time, timedelta

from django.db.models import F
from django.utils import timezone

from agentdesk.runtime import in_force
from agentdesk.runtime.in_force import Settings
from agentdesk.runtime.models import DailyCost
from traces.lifecycle import runs
from traces.lifecycle.work import Work
from traces.messages import Usage
from traces.models import Run
from traces.vocabulary import Pause


def add(run: Run, usage: Usage, cost: float | None) -> None:
    run.unpriced |= cost is None or (run.cost is None and run.input_tokens > 0)
    run.input_tokens += usage.input_tokens or 0
    run.output_tokens += usage.output_tokens or 0
    run.cost = None if run.unpriced else (run.cost or 0) + (cost or 0)
    if cost:
        today = {"agent": run.agent, "day": timezone.now().date()}
        DailyCost.objects.bulk_create([DailyCost(**today)], ignore_conflicts=True)
        DailyCost.objects.filter(**today).update(cost=F("cost") + cost)


def pause_if_spent(work: Work, settings: Settings) -> bool:
    """Returns True if the agent has used up its day, and the run's turn has been put off."""
    run, today = work.run, timezone.now().date()
    if (limit := settings.config.agent(run.agent).max_cost_per_day) is None:
        return False
    costs = DailyCost.objects.filter(agent=run.agent, day=today).values_list("cost", flat=True)
    if (spent := sum(costs)) < limit:
        return False
    work.hold_off_changes()
    if in_force.current().hash != settings.hash:  # New settings wake only what is paused by then.
        return True
    why = (
        f"{run.agent} has cost {spent:,.6g} today, and its max_cost_per_day is {limit:,.6g}. "
        "The run waits for the next day in UTC, or for a higher limit."
    )
    midnight = datetime.combine(today + timedelta(days=1), time(), UTC)
    runs.pause(work, Pause.DAILY_COST, midnight, "" if run.paused_for == Pause.DAILY_COST else why)
    run.stalled_at = None
    return True
