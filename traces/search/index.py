"""The index: FTS5 on SQLite, GIN on PostgreSQL. It is written after the steps, never with them.

A run has two series of texts, its steps and its spans. Steps that were read from spans are left
out, since they may move and the spans hold their words.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from django.db import connection, transaction
from django.db.models import F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from traces import steps
from traces.models import REPORTED, UNINDEXED, Passage, Run, Step, TraceSpan, span
from traces.models.run import UNREAD
from traces.search import words
from traces.search.bitmaps import Bitmap
from traces.search.words import Document
from traces.vocabulary import Mode, RunStatus

Options = Sequence[Sequence[str]]  # A passage matches if it has all the terms of one option.


class Series(NamedTuple):
    """A run's steps or its spans, which are indexed alike."""

    done: str  # This column of the run counts the texts that are indexed.
    total: str  # This column counts all of them.
    offset: int  # A text's position is its number plus this.

    def passages(self, run: Run) -> QuerySet[Passage]:
        own = Passage.objects.filter(run=run)
        return own.filter(up_to__gt=REPORTED) if self.offset else own.filter(up_to__lt=REPORTED)


STEPS, SPANS = Series("indexed", "step_count", 0), Series("spans_indexed", "span_count", REPORTED)

_BATCH = 200
_PIECE, _PIECE_RUNS = 150_000, 25  # One transaction writes about this many characters of terms.
_SPANS_AT_ONCE = 200
_SAMPLE = 48  # How common a word is gets estimated from this many of the newest passages.
_LAG = 100  # A busy run may get this many steps ahead of the index.
_MOVING = UNREAD & Q(mode=Mode.IMPORTED)  # Reading their new spans may renumber their steps.
_COLUMNS = ("context", "mode", "salt", "indexed", "step_count", "spans_indexed", "span_count")
OF_A_SPAN = ("run", "number", "deflated")
_REMOVE = "INSERT INTO traces_terms (traces_terms, rowid, terms) VALUES ('delete', %s, %s)"
_MERGE = "INSERT INTO traces_terms (traces_terms, rank) VALUES ('merge', %s)"


def passages_with(questions: Sequence[Options]) -> list[Bitmap]:
    asked = [_spelled(options) for options in questions if options]
    found = iter(Bitmap.select(f"FROM traces_terms WHERE {_matches()}", asked))
    return [next(found) if options else Bitmap() for options in questions]


def shares_with(questions: Sequence[Sequence[str]]) -> list[float]:
    """Estimate, erring low, the share of the newest passages that has each set of terms."""
    if not questions:
        return []
    # SQLite reads all that has a prefix before it looks at ids, so only the whole word is counted.
    asked = [_spelled([[term.rstrip("*") for term in terms]]) for terms in questions]
    if connection.vendor == "sqlite":
        newest = f"traces_terms WHERE rowid > (SELECT max(id) FROM traces_passage) - {_SAMPLE} AND"
    else:
        newest = f"(SELECT terms FROM traces_terms ORDER BY rowid DESC LIMIT {_SAMPLE}) AS t WHERE"
    counts = [f"(SELECT count(*) FROM {newest} {_matches()})"] * len(asked)
    return [count / _SAMPLE for count in _numbers(f"SELECT {', '.join(counts)}", asked)]


def _matches() -> str:
    return "traces_terms MATCH %s" if connection.vendor == "sqlite" else "terms @@ %s::tsquery"


def _spelled(options: Options) -> str:
    if connection.vendor == "sqlite":
        spelled = [[f'"{t.rstrip("*")}"{"*" * t.endswith("*")}' for t in ts] for ts in options]
        return " OR ".join(f"({' AND '.join(ts)})" for ts in spelled)
    spelled = [[f"'{t.rstrip('*')}'{':*' * t.endswith('*')}" for t in ts] for ts in options]
    return " | ".join(f"({' & '.join(ts)})" for ts in spelled)


def keep_up() -> None:
    """Index the steps that have come to rest, so that a short run makes a single document."""
    busy = Q(status__in=[RunStatus.QUEUED, RunStatus.RUNNING], step_count__lt=F("indexed") + _LAG)
    _catch_up(Run.objects.all(), SPANS)
    _catch_up(Run.objects.exclude(busy), STEPS)


def catch_up(runs: QuerySet[Run]) -> None:
    for series in (SPANS, STEPS):
        _catch_up(runs, series)


def _catch_up(runs: QuerySet[Run], series: Series) -> None:
    behind = runs.filter(UNINDEXED, **{f"{series.done}__lt": F(series.total)})
    behind = behind.exclude(_MOVING) if series is STEPS else behind
    while batch := list(behind.only(*_COLUMNS).order_by("id")[:_BATCH]):
        texts, piece = _texts(batch, series), dict[Run, list[Document]]()
        for run in batch:
            after, up_to = _stretch(run, series)
            piece[run] = _documents(run, texts[run.id], after, up_to)
            size = sum(len(document.terms) for each in piece.values() for document in each)
            if size > _PIECE or len(piece) == _PIECE_RUNS or run is batch[-1]:
                _write(piece, series)
                piece = {}
        is_all = all(
            _stretch(r, series)[1] == series.offset + getattr(r, series.total) for r in batch
        )
        if len(batch) < _BATCH and is_all:
            return


def _stretch(run: Run, series: Series) -> tuple[int, int]:
    """The position after which to index next, and the last one to take."""
    done, total = getattr(run, series.done), getattr(run, series.total)
    up_to = min(total, done + _SPANS_AT_ONCE) if series is SPANS else total
    return series.offset + done, series.offset + up_to


def forget(run: Run, *which: Series) -> bool:
    """Remove a run's terms, under its lock and before its steps change.

    SQLite's index keeps no copy of a document, and must be given the same terms to remove it. This
    returns False if some terms could not be made again, and so are left behind.
    """
    cleanly = [_forget(run, series) for series in which]
    Run.objects.filter(pk=run.pk).update(**{s.done: 0 for s in which}, **_passage_range())
    run.refresh_from_db(fields=[*(series.done for series in which), *_passage_range()])
    return all(cleanly)


def _forget(run: Run, series: Series) -> bool:
    passages = list(series.passages(run).order_by("id"))
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            texts = _texts([run], series, whole=True)[run.id]
            ends = sorted({p.up_to for p in passages})
            batches = zip([series.offset, *ends], ends, strict=False)
            again = {d.checksum: d.terms for each in batches for d in _documents(run, texts, *each)}
            rows = [(p.id, again[p.checksum]) for p in passages if p.checksum in again]
            cursor.executemany(_REMOVE, rows)
            cleanly = len(rows) == len(passages)
        else:
            ids, cleanly = [p.id for p in passages], True
            cursor.execute("DELETE FROM traces_terms WHERE rowid = ANY(%s)", [ids])
    series.passages(run).delete()
    return cleanly


def purge(*, rebuild: bool) -> None:
    """SQLite only marks removed terms, until it merges the pages that hold them."""
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        if rebuild:
            with transaction.atomic():
                cursor.execute("INSERT INTO traces_terms (traces_terms) VALUES ('delete-all')")
                Passage.objects.all().delete()
                Run.objects.update(indexed=0, spans_indexed=0, **_passage_range())
        # Merging goes in short steps, so that runs can go on meanwhile. To FTS5, a negative number
        # of pages begins a merge of everything, and fewer than two changes mean that it is done.
        pages, before = -100, -2
        while (changes := _numbers("SELECT total_changes()")[0]) > before + 1:
            cursor.execute(_MERGE, [pages])
            pages, before = 100, changes


def _numbers(sql: str, values: Sequence[str] = ()) -> list[int]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return list(cursor.fetchone())


def heading(run: Run) -> str:
    """What can be searched of a run apart from its steps."""
    return words.flatten([run.id, run.context])


def _texts(runs: list[Run], series: Series, *, whole: bool = False) -> dict[str, dict[int, str]]:
    """Each run's texts by their positions: all of them, or those to index next."""
    texts: dict[str, dict[int, str]] = defaultdict(dict)
    if series is SPANS:
        spans, done = TraceSpan.objects.filter(run__in=runs), F("run__spans_indexed")
        spans = spans if whole else spans.filter(number__range=(done + 1, done + _SPANS_AT_ONCE))
        for run_id, number, deflated in spans.order_by("number").values_list(*OF_A_SPAN):
            texts[run_id][REPORTED + number] = words.text_of_span(span.unpack(deflated))
        return texts
    found = Step.objects.filter(run__in=runs, span=None)
    found = found if whole else found.filter(position__gt=F("run__indexed"))
    rows = found.values_list("run", "position", "kind", "body", "attachment__value")
    for run_id, position, kind, body, attachment in rows.order_by("position"):
        texts[run_id][position] = words.text_of(steps.read(kind, body), attachment)
    return texts


def _documents(run: Run, texts: dict[int, str], after: int, up_to: int) -> list[Document]:
    within = {position: text for position, text in texts.items() if after < position <= up_to}
    return list(words.documents(within if after else {0: heading(run)} | within))


@transaction.atomic
def _write(documents: dict[Run, list[Document]], series: Series) -> None:
    ours = {run: each for run, each in documents.items() if _advance(run, series)}
    _add(ours, series)
    Run.objects.filter(pk__in=[run.id for run in ours]).update(**_passage_range())


def _advance(run: Run, series: Series) -> bool:
    """Mark the texts as indexed, unless another process did, or they have changed meanwhile."""
    same = [series.done, "salt"]
    if series is STEPS and run.span_count and not run.is_joined:
        same += ["mode", "span_count"]
    unchanged = Run.objects.filter(pk=run.pk, **{name: getattr(run, name) for name in same})
    return bool(unchanged.update(**{series.done: _stretch(run, series)[1] - series.offset}))


def _add(documents: dict[Run, list[Document]], series: Series) -> None:
    pairs = [(_passage(run, d, series), d.terms) for run, own in documents.items() for d in own]
    Passage.objects.bulk_create(passage for passage, _ in pairs)
    value = "%s" if connection.vendor == "sqlite" else "array_to_tsvector(string_to_array(%s, ' '))"
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO traces_terms (rowid, terms) VALUES (%s, {value})",
            [(passage.id, terms) for passage, terms in pairs],
        )


def _passage_range() -> dict[str, Coalesce]:
    own = Passage.objects.filter(run=OuterRef("pk")).values("id")
    picks = {
        "first_passage": own.order_by("id")[:1],
        "penultimate_passage": own.order_by("-id")[1:2],
        "last_passage": own.order_by("-id")[:1],
    }
    return {column: Coalesce(Subquery(pick), 0) for column, pick in picks.items()}


def _passage(run: Run, document: Document, series: Series) -> Passage:
    place = {"first": document.first, "last": document.last, "up_to": _stretch(run, series)[1]}
    return Passage(run_id=run.id, checksum=document.checksum, **place)
