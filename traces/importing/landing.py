"""Storing the runs that have been read from a file, a few at a time, unless they are here."""

from collections import Counter
from dataclasses import dataclass, field, replace

from traces import payloads
from traces.actors import Actor
from traces.fields import is_id, new_id
from traces.formats import native
from traces.importing import arrivals, span_runs
from traces.importing.earlier import Earlier, Identity
from traces.importing.readers import trace
from traces.importing.readers.found import Tree
from traces.importing.readers.transcript import tallied
from traces.importing.span_runs import Arrival
from traces.masks import Mask
from traces.models import Call, Run
from traces.payloads import Json, JsonObject
from traces.recording import Recording
from traces.replay import archive
from traces.spans import Span
from traces.vocabulary import Mode


@dataclass
class Batch:
    """What has been read from one file, and waits for `land` to store it."""

    file: str
    agent: str
    upload: str
    actor: Actor
    mask: Mask | None  # The desk's exports are written under this.
    steps: int = 0  # The waiting recordings have this many.
    spans: list[Span] = field(default_factory=list)
    _recordings: list[tuple[Recording, dict[str, Json]]] = field(default_factory=list)
    _tree_sources: dict[str, JsonObject] = field(default_factory=dict)  # The keys are traces.
    _met_before: list[Arrival] = field(default_factory=list)

    def add(self, run: Recording | Tree, identity: Identity, lost: Counter[str]) -> Counter[str]:
        """Returns what the run's reader passed over. The run also mentions what was `lost`."""
        keys = identity.keys(self.actor)
        if isinstance(run, Tree) and run.conversation and not self._joins_spans(run, keys):
            run = run.conversation
        if isinstance(run, Tree):
            self._add_tree(run, keys, _passed_over(run.passed_over + lost))
            return run.passed_over
        self._recordings.append((run, keys))
        self.steps += len(run.steps)
        if run.id:  # An export only repeats what an earlier import passed over.
            return Counter()
        omitted = Counter[str](run.source.get("passed_over", {}))
        run.source |= _passed_over(omitted + lost)
        return omitted

    def land(self) -> list[Arrival]:
        landed = self._met_before + (arrivals.atomically(self._store) if self._recordings else [])
        if self.spans:
            traced = span_runs.take(self.spans, agent=self.agent, actor=self.actor)
            self._name_sources([each.run for each in traced if each.is_new])
            landed += traced
        self.steps, self.spans = 0, []
        self._recordings, self._tree_sources, self._met_before = [], {}, []
        return landed

    def of_this_upload(self, run_ids: list[str]) -> dict[str, int]:
        """Those of the runs that came with this upload, with the numbers of their calls."""
        runs = Run.objects.filter(pk__in=run_ids if self.upload else [])
        rows = runs.values_list("id", "source", "call_count")
        return {run: calls for run, source, calls in rows if source.get("upload") == self.upload}

    def _joins_spans(self, tree: Tree, keys: dict[str, Json]) -> bool:
        """Whether other parts of its trace came before it, and it is not a run of its own yet."""
        trace_id = tree.spans[0].trace
        is_here = (
            trace_id in self._tree_sources
            or Run.objects.visible_to(self.actor).filter(trace=trace_id).exists()
            or arrivals.erased_traces([trace_id], self.actor)
        )
        return bool(is_here) and not Earlier(keys, self.actor)

    def _add_tree(self, tree: Tree, keys: dict[str, Json], passed_over: JsonObject) -> None:
        earlier = Earlier(keys, self.actor)
        if earlier and (run := earlier.copy_of(trace.read(tree.spans).recording, list(keys))):
            self._met_before.append(Arrival(run.id, False, is_erased=bool(run.erased_at)))
        else:
            self.spans += tree.spans
            source = {"format": tree.format, "file": self.file}
            self._tree_sources[tree.spans[0].trace] = source | passed_over

    def _name_sources(self, run_ids: list[str]) -> None:
        runs = Run.objects.filter(pk__in=run_ids, mode=Mode.IMPORTED, erased_at=None)
        named = list(runs.only("trace", "source")) if self.upload or self._tree_sources else []
        for run in named:
            run.source |= self._tree_sources.get(str(run.trace), {}) | self._origin()
        for start in range(0, len(named), arrivals.PIECE):
            unerased = Run.objects.filter(erased_at=None)
            unerased.bulk_update(named[start : start + arrivals.PIECE], ["source"])

    def _origin(self) -> JsonObject:
        return {"upload": self.upload} if self.upload else {}

    def _store(self) -> list[Arrival]:
        every_key = {key: made for _, keys in self._recordings for key, made in keys.items()}
        earlier = Earlier(every_key, self.actor)
        exported = [each.id for each, _ in self._recordings if is_id("run", each.id)]
        visible = Run.objects.visible_to(self.actor).filter(pk__in=exported)
        erased = set(visible.exclude(erased_at=None).values_list("id", flat=True))
        originals = {r.id: _content(r, self.mask) for r in archive.load(visible, reported=True)}
        taken = set(Run.objects.filter(pk__in=exported).values_list("id", flat=True))

        landed, pairs = [], []
        for recording, keys in self._recordings:
            original = originals.get(recording.id)
            if copy := earlier.copy_of(recording, list(keys)):
                landed.append(Arrival(copy.id, is_new=False, is_erased=bool(copy.erased_at)))
            elif recording.id in erased or (
                original and original == _content(recording, self.mask)
            ):
                landed.append(Arrival(recording.id, False, is_erased=recording.id in erased))
            else:
                recording, key = self._as_imported(recording, taken), earlier.free(list(keys))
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
            is_id("run", recording.id)
            and all(is_id("call", call.id) for call in recording.calls)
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
            source=source | {"file": self.file} | self._origin(),
            calls=[replace(call, id=call.id if keep else "") for call in recording.calls],
        )


def _passed_over(omitted: Counter[str]) -> JsonObject:
    """The part of a run's `source` that says what its import left out."""
    return {"passed_over": counts} if (counts := tallied(omitted)) else {}


def _content(recording: Recording, mask: Mask | None) -> str:
    """The text that an export shares with its run. Older exports lack the fields left out.

    Private values are left out too. An export has masks for them, and a file must test no guess.
    """
    bare = replace(recording, inherited=0, requesters=[], session="", user="", belongs_to=[])
    shared = native.write(bare)
    return payloads.dumps(mask.record(mask.value(shared)) if mask else shared)
