"""Bringing a run's stored steps into line with a fresh reading of its spans, a piece at a time.

What has not changed stays. The rest is cut off from the end and then written anew, so after every
piece the run is a sound, shorter one, and a crash loses nothing that the spans do not hold.
"""

import hashlib
from copy import copy
from itertools import accumulate, takewhile

from django.db import transaction

from traces import payloads
from traces.actors import SYSTEM, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.expressions import stored_text
from traces.fields import id_from
from traces.importing.arrivals import PIECE, listed_as
from traces.importing.readers.trace import Reading
from traces.models import REPORTED, Attachment, Call, Run, Setup, Step, statements
from traces.models.run import in_lock_order
from traces.replay import archive
from traces.search import index
from traces.steps import Message
from traces.text import one_line
from traces.vocabulary import StepKind

# A reading gives an imported run all of these, and an external one only the first few.
_USAGE = ("model", "input_tokens", "output_tokens")
_DESCRIPTION = (
    *(*_USAGE, "title", "agent", "status", "stop_reason", "context"),
    *("setup_id", "created_at", "ended_at", "round", "failure"),
)


class Rewrite:
    """The rows that one run should have, and how far its stored rows have been brought."""

    def __init__(self, run: Run, reading: Reading) -> None:
        self.run, self.reading, recording = run, reading, reading.recording
        # In an external run, what the spans report is numbered apart from the gate's own record.
        self.offset = REPORTED if run.is_joined else 0
        # A run keeps its name if its sender leaves the team. The command line has no account.
        if run.started_by and one_line(recording.agent) != run.agent:
            recording.agent = listed_as(recording.agent, Actor.of(run.started_by))
        recording.agent = run.source.get("agent") or recording.agent
        for call in recording.calls:
            call.id = _call_id(run, *reading.places[call.turn - 1], call.slot)
        self.wanted = copy(run)
        archive.fill(self.wanted, recording)
        self.wanted.setup = Setup.of(recording.system, recording.tools)
        self.steps = archive.step_rows(self.wanted, recording)
        self.calls = archive.call_rows(self.wanted, recording, self.steps)
        self._place_rows()
        self.bodies = [payloads.dumps(step.body) for step in self.steps]
        # So many steps are stored, of which the first `right` are as the reading has them.
        self.stored, self.right = self._compare() if run.step_count else (0, 0)
        self.is_done = False

    @property
    def work_left(self) -> int:
        return self.stored - self.right + len(self.steps) - self.right

    def cut(self, run: Run) -> None:
        """Remove a piece of what is no longer right."""
        if self.stored > self.right:
            self.stored = max(self.right, self.stored - PIECE)
            run.steps.filter(position__gt=self.offset + self.stored).delete()

    def extend(self) -> range:
        """The places, from 0, of the steps to add next. There are none while some remain to cut."""
        if self.stored > self.right:
            return range(0)
        first = self.right
        self.stored = self.right = min(len(self.steps), first + PIECE)
        self.is_done = self.right == len(self.steps)
        return range(first, self.right)

    def calls_at(self, places: range) -> list[Call]:
        """The calls that begin or end at those steps, once these have been stored."""
        found = []
        for row, call in zip(self.calls, self.reading.recording.calls, strict=True):
            has_ended = call.outcome and call.outcome - 1 in places
            if has_ended or call.turn - 1 in places:
                row.turn_id = self.steps[call.turn - 1].pk
                row.outcome_id = self.steps[call.outcome - 1].pk if call.outcome else None
                found.append(row)
        return found

    def describe(self, run: Run) -> list[str]:
        """Bring the run's own columns up to date, and return their names."""
        reading, recording = self.reading, self.reading.recording
        made = sum(call.turn <= self.stored for call in recording.calls)
        columns: payloads.JsonObject = {"reported_calls" if self.offset else "call_count": made}
        if self.is_done:
            names = [*_USAGE] if self.offset else [*_DESCRIPTION]
            if self.offset and run.round == 1 and recording.contents(Message):
                names.append("title")  # The user's words say more than the first call's name.
            columns |= {name: getattr(self.wanted, name) for name in names}
            columns |= {"spans_read": self.run.span_count, "twins": reading.twins}
            columns["answer_id"] = self.steps[recording.answer - 1].pk if recording.answer else None
            columns["session"] = run.session or one_line(reading.session) or None
            columns["user"] = run.user or one_line(reading.user) or None
        vars(run).update(columns)
        return list(columns)

    def _place_rows(self) -> None:
        """An external run's steps are merged by their times, which so must never go backwards."""
        times = accumulate((step.at for step in self.steps), max)
        for step, place, at in zip(self.steps, self.reading.places, times, strict=True):
            step.position += self.offset
            (step.span, step.part), step.at = place, at if self.offset else step.at
        for call in self.calls:
            call.number += self.offset
            call.round = 0 if self.offset else call.round

    def _compare(self) -> tuple[int, int]:
        """Count the stored steps, and those at their start that can stay as they are."""
        held = self.run.steps.filter(position__gt=self.offset).exclude(kind=StepKind.REVIEW)
        columns = ("position", "span", "part", "call", "at", "duration_ms", stored_text("body"))
        old = list(held.order_by("position").values_list("id", *columns))
        new = (
            (s.position, s.span, s.part, s.call_id, s.at, s.duration_ms, body)
            for s, body in zip(self.steps, self.bodies, strict=True)
        )
        right = sum(takewhile(bool, (a[1:] == b for a, b in zip(old, new, strict=False))))
        # A call is kept only with both its turn and its result, and only if it ends as it did.
        calls = self.run.calls.filter(number__gt=self.offset)
        endings = set(
            calls.values_list("id", "status", "outcome__position", stored_text("arguments"))
        )
        for call in reversed(self.reading.recording.calls):
            outcome = call.outcome and call.outcome + self.offset
            ending = (call.id, call.status, outcome, payloads.dumps(call.arguments))
            if ending not in endings or (call.outcome or 0) > right:
                right = min(right, call.turn - 1)
        for step, row in zip(self.steps[:right], old, strict=False):
            step.pk = row[0]
        return old[-1][1] - self.offset if old else 0, right


def write(rewrites: list[Rewrite]) -> None:
    """Short traces share a transaction, and a long one takes several."""
    while rewrites:
        sizes = accumulate(each.work_left + 1 for each in rewrites)
        together = max(1, sum(size <= PIECE for size in sizes))
        rewrites = _write_piece(rewrites[:together]) + rewrites[together:]


@transaction.atomic
def _write_piece(rewrites: list[Rewrite]) -> list[Rewrite]:
    """Return those that are not finished. One whose run has been taken from it is dropped."""
    lease = rewrites[0].run.reading_until
    held = Run.objects.filter(pk__in=[each.run.id for each in rewrites], reading_until=lease)
    runs = {run.id: run for run in in_lock_order(held)}
    pairs = [(each, runs[each.run.id]) for each in rewrites if each.run.id in runs]
    reviews = {run: _set_aside_reviews(run) for each, run in pairs if not each.offset}
    for each, run in pairs:
        each.cut(run)
    _add({each: each.extend() for each, _ in pairs})
    with log.batch() as record:
        for each, run in pairs:
            columns = each.describe(run)
            if not each.offset:
                columns += _put_back(reviews[run], run, each.stored)
            statements.update(run, columns)
            if each.is_done and not each.offset:
                bodies = each.bodies + [payloads.dumps(step.body) for step in reviews[run]]
                sealed = {"steps": run.step_count, "content": log.seal_bodies(run, bodies)}
                record(Event.RUN_IMPORTED, actor=SYSTEM, run=run, format="opentelemetry", **sealed)
    return [each for each, _ in pairs if not each.is_done]


def _add(places: dict[Rewrite, range]) -> None:
    added = [
        (each.steps[at], each.reading.recording.steps[at]) for each in places for at in places[each]
    ]
    setups = {each.wanted.setup for each in places if each.is_done and not each.offset}
    Setup.objects.bulk_create(setups, ignore_conflicts=True)
    statements.insert([row for row, _ in added])
    Attachment.objects.bulk_create(
        Attachment(step=row, value=step.attachment) for row, step in added if step.ending.is_cut
    )
    calls = [call for each in places for call in each.calls_at(places[each])]
    begun_before = [call for call in calls if not call._state.adding]
    statements.insert([call for call in calls if call._state.adding])
    for call in begun_before:
        statements.update(call, ["outcome_id"])


def _set_aside_reviews(run: Run) -> list[Step]:
    """Reviews stay at the end of an imported run. The index knows them by their positions."""
    if run.indexed:
        index.forget(run, index.STEPS)
    if not run.verdict:
        return []
    found = run.steps.filter(kind=StepKind.REVIEW)
    reviews = list(found.order_by("position"))
    found.delete()
    return reviews


def _put_back(reviews: list[Step], run: Run, after: int) -> list[str]:
    for position, step in enumerate(reviews, after + 1):
        step.position = position
    Step.objects.bulk_create(reviews)
    run.step_count = after + len(reviews)
    return ["step_count"]


def _call_id(run: Run, span: str, part: str, slot: int) -> str:
    """A call keeps its id, and so its address, however often its trace is read."""
    digest = hashlib.sha256(f"{run.id} {span} {part} {slot}".encode()).digest()
    return id_from("call", digest[:10])
