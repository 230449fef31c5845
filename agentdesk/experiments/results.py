"""What an experiment has found. Every count is made afresh from the trials that a reader sees."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from agentdesk.experiments import judging
from agentdesk.experiments.cases import Wanted
from agentdesk.experiments.judging import Outcome
from agentdesk.experiments.models import Case, Experiment, Trial
from agentdesk.providers import prices
from traces.actors import Actor
from traces.text import count

# Each judged case has one of these standings, and they are shown in this order.
STANDINGS = ("broken", "fixed", "unsure", "still failing", "still passing")


@dataclass(frozen=True)
class Result:
    """How one case fared, over all of its trials in one experiment."""

    case: Case
    trials: list[Trial]

    @cached_property
    def outcome(self) -> Outcome | None:
        """It is None until every trial of the case has ended."""
        outcomes = [trial.outcome for trial in self.trials]
        return judging.of_trials(outcomes) if all(outcomes) else None

    @property
    def standing(self) -> str:
        """This sets the outcome against what the model did in the recording."""
        if self.outcome == Outcome.PASSED:
            return "still passing" if self.case.passed_before else "fixed"
        if self.outcome == Outcome.FAILED:
            return "broken" if self.case.passed_before else "still failing"
        return self.outcome or "waiting"

    @property
    def telling(self) -> Trial:
        """The first trial that ended as the case did."""
        return next((each for each in self.trials if each.outcome == self.outcome), self.trials[0])

    @property
    def why(self) -> str:
        passed = sum(trial.outcome == Outcome.PASSED for trial in self.trials)
        share = f" {passed} of {len(self.trials)} trials passed." if len(self.trials) > 1 else ""
        return f"{self.telling.why}{share}"


@dataclass(frozen=True)
class Report:
    experiment: Experiment
    results: list[Result]

    def where(self, standing: str) -> list[Result]:
        return [each for each in self.results if each.standing == standing]

    @property
    def judged(self) -> list[Result]:
        return [each for standing in STANDINGS for each in self.where(standing)]

    @property
    def counts(self) -> dict[str, int]:
        outcomes = [each.outcome for each in self.results]
        found = {outcome.value: outcomes.count(outcome) for outcome in Outcome}
        return found | {standing: len(self.where(standing)) for standing in ("fixed", "broken")}

    @property
    def trials(self) -> list[Trial]:
        return [trial for each in self.results for trial in each.trials]

    @property
    def done(self) -> int:
        return sum(bool(trial.outcome) for trial in self.trials)

    @property
    def models(self) -> list[str]:
        return sorted({trial.model for trial in self.trials})

    @property
    def cost(self) -> float | None:
        return prices.total([trial.cost for trial in self.trials])

    @property
    def caveats(self) -> list[str]:
        """What a reader must know before trusting the counts."""
        found = []
        kinds = {(each.case.gist.expect.kind, each.case.passed_before) for each in self.results}
        if (Wanted.NO_CALL, False) in kinds and (Wanted.CALL, True) not in kinds:
            found.append(
                "No case is of a call that went well, so a prompt that refuses everything would "
                "break nothing. Add approved calls or good runs."
            )
        if bare := sum(each.telling.has_bare_tools for each in self.results):
            found.append(bare_tools_caveat(bare))
        return found


def bare_tools_caveat(cases: int) -> str:
    return (
        f"In {count(cases, 'case')} nothing declares the tools, so the model gets only their "
        "names. Choose an agent to take them from."
    )


def report(experiment: Experiment, actor: Actor) -> Report:
    trials = Trial.objects.visible_to(actor).filter(experiment=experiment)
    by_case = defaultdict(list)
    for trial in trials.order_by("id"):
        by_case[trial.case_id].append(trial)
    cases = Case.objects.filter(pk__in=trials.values("case")).defer("scene").order_by("at", "key")
    return Report(
        experiment, [Result(case, by_case[case.id]) for case in cases if by_case[case.id]]
    )


@dataclass(frozen=True)
class Pair:
    """One case in two experiments. Either may lack it."""

    old: Result | None
    new: Result | None

    @property
    def case(self) -> Case:
        either = self.new or self.old
        assert either
        return either.case

    @property
    def was_edited(self) -> bool:
        return bool(self.old and self.old.case.gist.expect != self.case.gist.expect)


def differences(old: Report, new: Report) -> list[Pair]:
    """The cases that did not end alike, in the order of the new experiment."""
    olds, news = ({each.case.key: each for each in side.judged} for side in (old, new))
    pairs = (Pair(olds.get(key), news.get(key)) for key in news | olds)
    return [
        pair
        for pair in pairs
        if not (pair.old and pair.new) or pair.old.outcome != pair.new.outcome or pair.was_edited
    ]
