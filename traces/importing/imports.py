"""Importing a file. Good records land whatever is wrong with the others, and only once."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import IO

from traces import payloads
from traces.actors import Ability, Actor
from traces.fields import new_id
from traces.formats import native
from traces.formats.fields import first, word
from traces.importing import arrivals, span_runs
from traces.importing.readers import conversations, records, spans, wrappers
from traces.importing.span_runs import Arrival
from traces.models import Call, Run
from traces.payloads import Json
from traces.recording import Recording
from traces.replay import archive
from traces.search import index
from traces.spans import Span
from traces.text import count, one_line

MAX_LISTED_PROBLEMS = 100
# Runs are written in short pieces. Spans wait longer, as each that comes late rebuilds its run.
_PIECE_BYTES, _SPAN_BATCH_BYTES = 512 * 1024, 8 * 1024 * 1024
_SESSION = ("sessionId", "session_id", "conversation_id", "thread_id")
_OUR_ID = re.compile("(run|call)_[a-z2-7]{16}")


@dataclass
class Report:
    file: str
    runs: int = 0
    calls: int = 0
    already_here: int = 0
    erased: int = 0  # These runs were here, and are not brought back.
    refused: int = 0
    passed_over: int = 0  # These are a log's lines that are no messages.
    problems: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        said = f"imported {count(self.runs, 'run')} with {count(self.calls, 'call')}"
        said += f"; {self.already_here:,} already here" if self.already_here else ""
        said += f"; left out {count(self.erased, 'erased run')}" if self.erased else ""
        said += f"; passed over {count(self.passed_over, 'other line')}" if self.passed_over else ""
        said += f"; refused {count(self.refused, 'record')}" if self.refused else ""
        unlisted = self.refused > len(self.problems)
        said += f", of which the first {len(self.problems)} are listed" if unlisted else ""
        return f"{said}."


def import_file(
    file: IO[bytes],
    name: str,
    *,
    agent: str = "",
    on_run: Callable[[str], object] = lambda run_id: None,
    actor: Actor,
) -> Report:
    """Return once the runs are searchable. `on_run` hears of each, new or met before."""
    actor.require(Ability.IMPORT)
    # What has been met in this file is counted on disk, so that memory stays flat.
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE met (what TEXT PRIMARY KEY, times INTEGER)")
        importer = _Importer(Report(one_line(name)), scratch, agent, on_run, actor)
        importer.read(file)
    return importer.report


@dataclass
class _Importer:
    report: Report
    scratch: sqlite3.Connection
    agent: str
    on_run: Callable[[str], object]
    actor: Actor
    waiting: dict[str, Recording] = field(default_factory=dict)  # The keys are import keys.
    identities: dict[str, Json] = field(default_factory=dict)  # The keys were made from these.
    waiting_spans: list[Span] = field(default_factory=list)
    waiting_steps: int = 0

    def read(self, file: IO[bytes]) -> None:
        # A log with a message to a line makes one run of each session.
        logs: dict[str, list[records.Record]] = defaultdict(list)
        events, flushed_at = list[int](), 0
        for record in records.records(file):
            value = record.value
            if record.problem:
                self._refuse(f"line {record.line}", record.problem)
            elif spans.recognises(value):
                self._add_spans(record)
            elif conversations.message_in(value) and not conversations.history_in(value):
                logs[word(value, *_SESSION)].append(record)
            elif _is_log_event(value):
                events.append(record.line)
            else:
                self._add_runs(record)
            if file.tell() - flushed_at > (_PIECE_BYTES if self.waiting else _SPAN_BATCH_BYTES):
                flushed_at = file.tell()
                self._flush()
        for log in logs.values():
            self._add_log(log)
        for line in () if logs else events:
            self._add_runs(records.Record(line))
        self.report.passed_over = len(events) if logs else 0
        self._flush()
        report = self.report
        if not (report.runs or report.already_here or report.erased or report.refused):
            self._refuse("line 1", "it holds no run")

    def _add_log(self, log: list[records.Record]) -> None:
        sound = []
        for record in log:
            try:
                conversations.entries_of(conversations.message_in(record.value) or {})
                sound.append(record)
            except ValueError as error:
                self._refuse(f"line {record.line}", str(error))
        if all(first(record.value, "role") == "assistant" for record in sound):
            for reply in sound:  # Nobody else speaks, so these are a provider's separate replies.
                self._add_runs(reply)
        else:
            self._add_runs(records.Record(log[0].line, [record.value for record in sound]))

    def _add_spans(self, record: records.Record) -> None:
        for span in spans.spans_in(record.value):
            if isinstance(span, str):
                self._refuse(f"line {record.line}", span)
            else:
                self.waiting_spans.append(span)

    def _add_runs(self, record: records.Record) -> None:
        for found in wrappers.runs_in(record.value):
            try:
                # A result may have the full depth inside its wrapping.
                payloads.shallow(found.value, payloads.MAX_DEPTH + 8)
                recording = found.read()
            except ValueError as error:
                self._refuse(f"line {record.line}, {found.place}".removesuffix(", "), str(error))
                continue
            # Equal records in one file are separate runs, such as two trials that went alike.
            content = payloads.sha256(found.value)
            identity = [content, self._count(content)]
            key = arrivals.key_of(identity, self.actor)
            self.waiting[key], self.identities[key] = recording, identity
            self.waiting_steps += len(recording.steps)
            if self.waiting_steps > arrivals.PIECE:
                self._flush()

    def _flush(self) -> None:
        landed = arrivals.atomically(self._store) if self.waiting else []
        if self.waiting_spans:
            landed += span_runs.take(self.waiting_spans, agent=self.agent, actor=self.actor)
        self.waiting, self.identities, self.waiting_spans, self.waiting_steps = {}, {}, [], 0
        index.catch_up(Run.objects.filter(pk__in=[each.run for each in landed]))
        for each in landed:
            self.report.calls += each.calls_added
            if each.spans_refused and not each.is_erased:
                self._refuse(each.run, each.why_refused)
            if self._count(each.run) == 1:
                self.report.runs += each.is_new
                self.report.already_here += not (each.is_new or each.is_erased)
                self.report.erased += each.is_erased
                self.on_run(each.run)

    def _store(self) -> list[Arrival]:
        copies = arrivals.erased_copies(self.identities, self.actor)
        here: dict[str | None, str] = {key: run.id for key, run in copies.items()}
        here |= Run.objects.filter(import_key__in=self.waiting).values_list("import_key", "id")
        exported = [each.id for each in self.waiting.values() if _OUR_ID.fullmatch(each.id)]
        visible = Run.objects.visible_to(self.actor).filter(pk__in=exported)
        met_before = visible | Run.objects.filter(pk__in=here.values())
        erased = set(met_before.exclude(erased_at=None).values_list("id", flat=True))
        originals = {each.id: _content(each) for each in archive.load(visible, reported=True)}
        taken = set(Run.objects.filter(pk__in=exported).values_list("id", flat=True))

        landed, pairs = [], []
        for key, recording in self.waiting.items():
            original = originals.get(recording.id)
            came_from_here = original and original == _content(recording)
            if key in here or came_from_here or recording.id in erased:
                run_id = here.get(key, recording.id)
                landed.append(Arrival(run_id, is_new=False, is_erased=run_id in erased))
                continue
            recording = self._as_imported(recording, taken)
            run = Run(id=recording.id, import_key=key, started_by_id=self.actor.id)
            pairs.append((run, recording))
            landed.append(Arrival(run.id, is_new=True, calls_added=len(recording.calls)))
        if pairs:
            arrivals.admit(pairs, self.actor)
        return landed

    def _as_imported(self, recording: Recording, taken: set[str]) -> Recording:
        """An exported run keeps its ids, so that links to it hold, unless they are in use."""
        ids = [recording.id, *(call.id for call in recording.calls)]
        keep = (
            all(map(_OUR_ID.fullmatch, ids))
            and len(set(ids)) == len(ids)
            and taken.isdisjoint(ids)
            and not Call.objects.filter(pk__in=ids).exists()
        )
        taken.update(ids)
        source = recording.source
        if recording.id:
            earlier = {"mode": recording.mode, "started_by": recording.started_by}
            source = earlier | source | {"format": "agentdesk"}
        return replace(
            recording,
            id=recording.id if keep else new_id("run"),
            agent=self.agent or recording.agent,
            source=source | {"file": PurePath(self.report.file).name},
            calls=[replace(call, id=call.id if keep else "") for call in recording.calls],
        )

    def _count(self, what: str) -> int:
        counting = "INSERT INTO met VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1"
        return int(self.scratch.execute(f"{counting} RETURNING times", [what]).fetchone()[0])

    def _refuse(self, place: str, why: str) -> None:
        self.report.refused += 1
        if len(self.report.problems) < MAX_LISTED_PROBLEMS:
            self.report.problems.append(f"{self.report.file}, {place}: {one_line(why, 400)}")


def _is_log_event(value: Json) -> bool:
    """A log has events, such as summaries, between its messages. They are passed over."""
    return isinstance(value, dict) and "type" in value and not wrappers.holds_runs(value)


def _content(recording: Recording) -> str:
    """The text that an export shares with its run. Older exports lack the two fields left out."""
    return payloads.dumps(native.write(replace(recording, inherited=0, requesters=[])))
