"""Making and changing suites. No case outlives its run's content."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.dispatch import receiver

from agentdesk.config import Config
from agentdesk.experiments.cases import NAME, Basis, Expectation, Spec
from agentdesk.experiments.judging import Judge
from agentdesk.experiments.labels import Labels
from agentdesk.experiments.models import Case, Experiment, Status, Suite, Trial, agent_hash
from agentdesk.runtime import in_force
from traces import masking, payloads
from traces.actors import ANONYMOUS, Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.erasure import erasing
from traces.fields import new_id
from traces.lifecycle.runs import require_content
from traces.masks import holds_mask
from traces.models import Call, Run
from traces.models.run import in_lock_order
from traces.models.team import Teams, hidden_from
from traces.refusals import Conflict, Invalid, NotFound
from traces.replay import archive
from traces.search import finder, query
from traces.text import count, one_line

MAX_CASES, MAX_RUNS, MAX_NOTE = 1_000, 5_000, 2_000
_AT_ONCE = 25  # One transaction stores this many cases, so that the gate never waits long.


class Added(NamedTuple):
    suite: Suite
    cases: int
    left_out: int

    @property
    def summary(self) -> str:
        added = f"Added {count(self.cases, 'case')} to {self.suite.name}."
        if teams := [
            agent for agent in Teams.now().groups if agent_hash(agent) in self.suite.agents
        ]:
            added += f" Only those who can see {' and '.join(teams)} can see this suite."
        why = "whose run was erased, is a team's, or lacks the history that a model needs"
        return f"{added} Left out {count(self.left_out, 'case')} {why}." if self.left_out else added


@receiver(erasing)
def erase_cases(run: Run, **_: object) -> None:
    """An experiment's prompt may be adapted from a run's, so it goes with its last trial."""
    tried = list(Trial.objects.filter(case__run=run).values_list("experiment", flat=True))
    Case.objects.filter(run=run).delete()
    has_trials = Exists(Trial.objects.filter(experiment=OuterRef("pk")))
    Experiment.objects.filter(~has_trials, pk__in=tried).exclude(system=None).update(system="")


def find(name: str, actor: Actor) -> Suite:
    actor.require(Ability.READ_ALL)
    try:
        return Suite.objects.find(name, actor)
    except NotFound:
        raise NotFound(f"There is no suite named {one_line(name, 80)!r}.") from None


def cases_of(suite: Suite, actor: Actor) -> QuerySet[Case]:
    return Case.objects.visible_to(actor).current().filter(suite=suite)


def experiments_on(suite: Suite, actor: Actor) -> QuerySet[Experiment]:
    return Experiment.objects.visible_to(actor).filter(suite=suite).order_by("-at")


def make(name: str, q: str, *, failed_calls: bool = False, actor: Actor) -> Added:
    """Make a new suite with the cases of all runs that the search finds."""
    actor.require(Ability.REVIEW)
    _require_usable(name, actor)
    if Suite.objects.filter(pk=name).exists():
        raise _taken(name)
    ids = list(islice(finder.every_id(query.parse(q), actor), MAX_RUNS + 1))
    if len(ids) > MAX_RUNS:
        raise Invalid(f"That search finds more than {MAX_RUNS:,} runs. Narrow it.")
    with masking.lifted():
        found = list(islice(_cases_in(ids, failed_calls), MAX_CASES + 1))
    if len(found) > MAX_CASES:
        raise Invalid(f"That search gives more than {MAX_CASES:,} cases. Narrow it.")
    suite, is_new = _open(name, actor)
    if not is_new:
        raise _taken(name)
    return _store(suite, found, actor)


def labels_of(run: Run) -> Labels:
    require_content(run)
    return Labels(archive.load_one(run.id), in_force.current().config)


@masking.unmasked
def add_from_run(name: str, run: Run, keys: Sequence[str], *, actor: Actor) -> Added:
    """`keys` choose from what `Labels.offered` gives. A case that the suite has stays as it is."""
    actor.require(Ability.REVIEW)
    labels = labels_of(run)
    if not (chosen := [label for label in labels.offered() if label.key in keys]):
        raise Invalid("Choose at least one case to add.")
    has = _keys_in(name)
    return add(name, [labels.case(each) for each in chosen if each.key not in has], actor=actor)


@masking.unmasked
def add(name: str, cases: Sequence[Spec | None], *, actor: Actor) -> Added:
    """The suite is made if it is new. A case takes the place of the one that has its id."""
    actor.require(Ability.REVIEW)
    _require_usable(name, actor)
    here = _keys_in(name)
    if len(here | {case.id for case in cases if case}) > MAX_CASES:
        raise Invalid(f"A suite holds at most {MAX_CASES:,} cases.")
    for case in (each for each in cases if each and each.id in here):
        _require_nothing_lost(name, case)
    return _store(_open(name, actor)[0], cases, actor)


@masking.unmasked
@transaction.atomic
def edit_case(seen: Case, expect: Expectation, note: str, *, actor: Actor) -> None:
    actor.require(Ability.REVIEW)
    if len(note) > MAX_NOTE:
        raise Invalid(f"A note has at most {MAX_NOTE:,} characters.")
    old = seen.spec
    if mask := in_force.current().config.privacy.projection:
        arguments = mask.restored(expect.arguments, old.expect.arguments)
        expect = expect.model_copy(update={"arguments": arguments})
        note = mask.restored(note, old.note)
    if not payloads.same(expect.arguments, old.expect.arguments):
        masking.require_no_mask(expect.arguments, "The arguments")
    # What a person has turned into another demand no longer rests on the decision.
    is_alike = expect.model_copy(update={"ignore": old.expect.ignore}) == old.expect
    basis = old.basis if is_alike else Basis.WRITTEN
    new = old.model_copy(update={"expect": expect, "note": note, "basis": basis})
    _retire_seen(seen)
    row = _row(seen.suite, new, seen.run_id, in_force.current().config)
    row.at = seen.at
    row.save()
    log.append(Event.CASE_EDITED, actor=actor, suite=seen.suite_id, case=seen.id, now=row.id)


@masking.unmasked
@transaction.atomic
def remove_case(seen: Case, *, actor: Actor) -> None:
    actor.require(Ability.REVIEW)
    _retire_seen(seen)
    log.append(Event.CASE_REMOVED, actor=actor, suite=seen.suite_id, case=seen.id)


@transaction.atomic
def remove(suite: Suite, *, actor: Actor) -> None:
    """Its experiments go with it."""
    actor.require(Ability.REVIEW)
    if suite.experiments.count() > experiments_on(suite, actor).count():
        raise Conflict("Only an admin can remove this suite.")
    if suite.experiments.filter(status=Status.RUNNING).exists():
        raise Conflict("An experiment on this suite is running. Let it end, or cancel it.")
    facts = {"suite": suite.name, "cases": cases_of(suite, actor).count()}
    suite.cases.only("id").delete()
    suite.delete()
    log.append(Event.SUITE_REMOVED, actor=actor, **facts)


def _require_nothing_lost(suite: str, case: Spec) -> None:
    """An export is masked, and must not take the place of the true case that it was made from."""
    if holds_mask(case.model_dump()):
        old = Case.objects.current().filter(suite=suite, key=case.id).first()
        if old and not holds_mask([old.brief, old.scene]):
            raise Invalid(
                f"The case {case.id} has masks where the suite has true values. "
                "Load the file under another name."
            )


def _require_usable(name: str, actor: Actor) -> None:
    """A team's suite is refused before any of it is read, and the attempt goes on record."""
    if not re.fullmatch(NAME, name):
        raise Invalid("A suite's name takes 1 to 64 letters, digits, _ and -.")
    if Suite.objects.filter(pk=name).exists():
        try:
            Suite.objects.find(name, actor)
        except NotFound:
            raise _taken(name) from None


def _taken(name: str) -> Conflict:
    return Conflict(f"There is already a suite named {name}.")


def _keys_in(name: str) -> set[str]:
    return set(Case.objects.current().filter(suite=one_line(name)).values_list("key", flat=True))


@transaction.atomic
def _open(name: str, actor: Actor) -> tuple[Suite, bool]:
    suite, is_new = Suite.objects.get_or_create(name=name, defaults={"by": actor.name})
    if is_new:
        log.append(Event.SUITE_CREATED, actor=actor, suite=name)
    elif not Suite.objects.visible_to(actor).filter(pk=name).exists():
        raise _taken(name)
    return suite, is_new


def _cases_in(ids: Sequence[str], failed_calls: bool) -> Iterator[Spec | None]:
    config, runs = in_force.current().config, Run.objects.filter(erased_at=None)
    if not failed_calls:  # Most runs have no label, and need not be read.
        held = Exists(Call.objects.filter(run=OuterRef("pk")).exclude(needs=""))
        runs = runs.filter(~Q(verdict="") | Q(reward__isnull=False) | held)
    for start in range(0, len(ids), _AT_ONCE):
        some = runs.filter(pk__in=ids[start : start + _AT_ONCE]).order_by("-created_at", "-id")
        for recording in archive.load(some, attachments=False):
            labels = Labels(recording, config)
            yield from map(labels.case, labels.found(failed_calls=failed_calls))


@masking.unmasked
def _store(suite: Suite, cases: Sequence[Spec | None], actor: Actor) -> Added:
    config, usable, stored = in_force.current().config, [*filter(None, cases)], 0
    for start in range(0, len(usable), _AT_ONCE):
        piece = usable[start : start + _AT_ONCE]
        stored += _store_piece(
            [_row(suite, case, one_line(case.run), config) for case in piece], actor
        )
    return Added(suite, stored, len(cases) - stored)


@transaction.atomic
def _store_piece(rows: list[Case], actor: Actor) -> int:
    """The runs are locked, so that none is erased between this look at it and the commit."""
    named = Run.objects.filter(pk__in=[row.run_id for row in rows])
    here = set(in_lock_order(named).values_list("id", flat=True))
    hidden = hidden_from(actor)
    # Even the actor's own run is left out if it names a team's agent, as it would close the suite.
    clear = named.visible_to(actor).clear_of(hidden, ANONYMOUS).filter(erased_at=None)
    usable = set(clear.values_list("id", flat=True))
    rows = [row for row in rows if row.run_id in usable or row.run_id not in here]
    rows = [row for row in rows if row.scene.get("agent") not in hidden]
    for row in rows:  # A file from another desk names runs that this one never had.
        row.run_id = row.run_id if row.run_id in here else None
    if rows:
        suite = rows[0].suite
        _note_agents(suite, rows)
        _retire(suite.cases.filter(key__in=[row.key for row in rows]))
        Case.objects.bulk_create(rows)
        log.append(Event.CASES_ADDED, actor=actor, suite=suite.name, cases=len(rows))
    return len(rows)


def _note_agents(suite: Suite, rows: Sequence[Case]) -> None:
    """Note whose content the cases have, which decides who sees the suite from now on."""
    runs = Run.objects.filter(pk__in=[row.run_id for row in rows])
    agents = {row.scene.get("agent") for row in rows}.union(
        *runs.values_list("agent", "mentions__agent")
    )
    suite.refresh_from_db(from_queryset=Suite.objects.select_for_update(no_key=True))
    suite.agents = sorted({*suite.agents, *map(agent_hash, filter(None, agents))})
    suite.save(update_fields=["agents"])


def _row(suite: Suite, case: Spec, run_id: str | None, config: Config) -> Case:
    judge = Judge(case, [tool.declaration for tool in case.scene.tools], config)
    brief = case.model_dump(exclude_defaults=True)
    return Case(
        id=new_id("case"),
        suite=suite,
        key=case.id,
        run_id=run_id,
        passed_before=judge.passed_before(),
        scene=brief.pop("scene"),
        brief=brief,
    )


def _retire_seen(seen: Case) -> None:
    list(Run.objects.filter(pk=seen.run_id or "").select_for_update())  # Erasure waits for this.
    if not _retire(Case.objects.filter(pk=seen.pk)):
        raise Conflict("This case has been changed or removed since you saw it.")


def _retire(cases: QuerySet[Case]) -> int:
    """A row stays only for as long as an experiment shows it."""
    retired = cases.filter(is_current=True).update(is_current=False)
    cases.filter(trials=None).delete()
    return retired
