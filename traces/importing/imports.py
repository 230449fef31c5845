"""Importing files. Good records land whatever is wrong with the others, and only once."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import PurePath

from traces import payloads
from traces.actors import Ability, Actor
from traces.importing import arrivals
from traces.importing.earlier import Identity
from traces.importing.landing import Batch
from traces.importing.readers import conversations, spans, table, wrappers
from traces.importing.readers.found import MAX_RUN_DEPTH, Found, Tree, UnknownShape
from traces.importing.readers.records import Record
from traces.importing.reports import Report
from traces.importing.sources import Source, Unread
from traces.masks import Mask
from traces.models import Run
from traces.search import index
from traces.text import one_line

# Runs are written in short pieces. Spans wait longer, as each that comes late rebuilds its run.
_PIECE_BYTES, _SPAN_BATCH_BYTES = 512 * 1024, 8 * 1024 * 1024
_SPAN_BATCH = 5_000


def import_sources(
    found: Iterable[Source | Unread],
    name: str,
    *,
    agent: str = "",
    upload: str = "",
    mask: Mask | None = None,
    on_run: Callable[[str], object] = lambda run_id: None,
    on_progress: Callable[[Report, float], object] = lambda report, done: None,
    actor: Actor,
) -> Report:
    """Return once the runs are searchable. `on_run` hears of each, new or met before.

    The runs that an interrupted attempt made of the same `upload` are reported as new. With
    the desk's `mask`, a masked export is known for a copy of its run.
    """
    actor.require(Ability.IMPORT)
    report = Report(one_line(name))
    # What has been met is counted on disk, so that memory stays flat.
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE met (what TEXT PRIMARY KEY, times INTEGER)")
        for number, source in enumerate(found):
            if isinstance(source, Source):
                file = PurePath(one_line(source.name, 4000)).name
                batch = Batch(file, agent, upload, actor, mask)
                _Importer(source, number, report, batch, scratch, on_run, on_progress).read()
            elif source.problem:
                report.refuse(source.name, source.problem)
            else:
                report.pass_over({"other file": 1})
    if report.is_blank:
        report.refuse(name, UnknownShape("it holds no run"))
    return report


@dataclass
class _Importer:
    """The import of one file."""

    source: Source
    number: int
    report: Report
    batch: Batch
    scratch: sqlite3.Connection
    on_run: Callable[[str], object]
    on_progress: Callable[[Report, float], object]
    pieces: list[Record] = field(default_factory=list)  # These make runs only with each other.
    broken: int = 0  # This many lines were refused, and may have been among the pieces.
    done: float = 0  # The runs in this many bytes have been read.

    def read(self) -> None:
        flushed_at = 0
        for record in self.source.records:
            read_to = self.source.tell()
            if record.problem:
                self._refuse(f"line {record.line}", record.problem)
                self.broken += 1
            elif spans.recognises(record.value):
                self._add_spans(record)
            elif wrappers.is_piece(record.value):
                self.pieces.append(record)
            else:
                self._add_runs(wrappers.runs_in(record.value), record.line, read_to)
            self.done = self.done if self.pieces else read_to
            if read_to - flushed_at > (_PIECE_BYTES if self.batch.steps else _SPAN_BATCH_BYTES):
                flushed_at = read_to
                self._flush()
        if self.pieces:
            self._add_pieces()
        self.done = self.source.size
        self._flush()

    def _add_pieces(self) -> None:
        values, line = [record.value for record in self.pieces], self.pieces[0].line
        if any(map(table.reader_of, values)):
            found = wrappers.gathered(values)
            self._add_runs(found, line, self.source.size, Counter({"unreadable line": self.broken}))
            return
        said = [record for record in self.pieces if conversations.is_one_message(record.value)]
        if not said:
            for record in self.pieces:
                self._refuse(f"line {record.line}", UnknownShape())
            return
        sound = []
        for record in said:
            try:
                conversations.entries_of(conversations.message_in(record.value) or {})
                sound.append(record.value)
            except ValueError as error:
                self._refuse(f"line {record.line}", error)
        lost = {"other line": len(self.pieces) - len(said)}
        lost["unreadable line"] = self.broken + len(said) - len(sound)
        self._add_runs(wrappers.runs_in_log(sound), line, self.source.size, Counter(lost))

    def _add_spans(self, record: Record) -> None:
        for span in spans.spans_in(record.value):
            if isinstance(span, str):
                self._refuse(f"line {record.line}", span)
            else:
                self.batch.spans.append(span)

    def _add_runs(
        self, runs: list[Found], line: int, read_to: int, lost: Counter[str] | None = None
    ) -> None:
        """Nothing says to which run the `lost` lines of a log belong, so each run mentions them."""
        self.report.pass_over(lost or {})
        each_takes = (read_to - self.done) / max(1, len(runs))
        for found in runs:
            self.done += each_takes
            try:
                payloads.shallow(found.value, MAX_RUN_DEPTH)
                run = found.read()
            except (ValueError, RecursionError) as error:
                why = error if isinstance(error, ValueError) else payloads.TOO_DEEP
                self._refuse(f"line {line}, {found.place}".removesuffix(", "), why)
                continue
            # Equal records in one file are separate runs, such as two trials that went alike.
            content = payloads.sha256(found.value)
            format = run.format if isinstance(run, Tree) else str(run.source.get("format"))
            identity = Identity([content, self._count(content)], format, found.parts)
            self.report.pass_over(self.batch.add(run, identity, lost or Counter()))
            if self.batch.steps > arrivals.PIECE or len(self.batch.spans) > _SPAN_BATCH:
                self._flush()

    def _flush(self) -> None:
        report, landed = self.report, self.batch.land()
        index.catch_up(Run.objects.filter(pk__in=[each.run for each in landed]))
        resumed = self.batch.of_this_upload([each.run for each in landed if not each.is_new])
        for each in landed:
            is_first = self._count(each.run, anywhere=True) == 1
            is_resumed = is_first and each.run in resumed
            report.calls += resumed[each.run] if is_resumed else each.calls_added
            if each.spans_refused and not each.is_erased:
                self._refuse(each.run, each.why_refused)
            if self._count(each.run) == 1:
                report.runs += each.is_new or is_resumed
                report.already_here += not (each.is_new or is_resumed or each.is_erased)
                report.erased += each.is_erased
            if is_first:
                self.on_run(each.run)
        self.on_progress(report, self.source.share.at(self.done / max(1, self.source.size)))

    def _count(self, what: str, anywhere: bool = False) -> int:
        """How often this has now been met in this file, or in any file of the import."""
        counting = "INSERT INTO met VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1"
        key = what if anywhere else f"{self.number} {what}"
        return int(self.scratch.execute(f"{counting} RETURNING times", [key]).fetchone()[0])

    def _refuse(self, place: str, why: ValueError | str) -> None:
        self.report.refuse(f"{self.source.name}, {place}", why)
