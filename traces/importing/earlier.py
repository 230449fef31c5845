"""Telling whether a run in a file was imported before, perhaps by an earlier release's reader."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from traces import payloads
from traces.actors import Actor
from traces.expressions import LongList
from traces.importing import arrivals
from traces.models import Run
from traces.models.team import hidden_from
from traces.payloads import Json
from traces.recording import Recording

_FIGURES = ("call_count", "input_tokens", "output_tokens", "reward")


@dataclass(frozen=True)
class Identity:
    """What a run's import key is made from. Release 1 made its keys from `plain`."""

    plain: list[Json]  # This is the hash of the record, and which of the equal records it is.
    format: str
    parts: Sequence[Json] = ()  # An earlier reader may have made a run of each of these.

    def keys(self, actor: Actor) -> dict[str, Json]:
        """Every key under which the run may be here, each with what it was made from.

        The first is the usual one. The second, which names the format too, is for a run whose
        usual key is held by an earlier reader's misreading of it. The rest are its parts' keys.
        """
        parts = ([payloads.sha256(part), 1] for part in self.parts)
        every = [self.plain, [*self.plain, self.format], *parts]
        return {arrivals.key_of(each, actor): each for each in every}


class Earlier:
    """The runs that hold any of some import keys."""

    def __init__(self, keys: dict[str, Json], actor: Actor) -> None:
        self._stored = _past_hidden_runs(keys, actor)
        holders = Run.objects.filter(import_key__in=LongList(self._stored.values()))
        holders = holders.only("import_key", "erased_at", "source", *_FIGURES)
        self._runs = arrivals.erased_copies(keys, actor)
        held = {run.import_key: run for run in holders}
        self._runs |= {key: held[stored] for key, stored in self._stored.items() if stored in held}

    def __bool__(self) -> bool:
        return bool(self._runs)

    def copy_of(self, recording: Recording, keys: Sequence[str]) -> Run | None:
        """`keys` are those of its `Identity`, in order.

        A run that another reader made counts only if it has the same figures, or was erased.
        """
        usual, with_format, *_ = keys
        figures = len(recording.calls), *(getattr(recording, name) for name in _FIGURES[1:])
        for key in keys:
            if run := self._runs.get(key):
                has_format = run.source.get("format") == recording.source.get("format")
                is_same_reader = key == with_format or (key == usual and has_format)
                is_alike = figures == tuple(getattr(run, name) for name in _FIGURES)
                if run.erased_at or is_same_reader or is_alike:
                    return run
        return None

    def free(self, keys: Sequence[str]) -> str:
        """The key that a new run takes: its usual one, unless a misreading holds that."""
        usual, with_format, *_ = keys
        return self._stored[with_format if usual in self._runs else usual]


def _past_hidden_runs(keys: Iterable[str], actor: Actor) -> dict[str, str]:
    """Map each key to the one that stands for it, which no run that a team hides has taken.

    An outsider then imports a team's file as if it were new. An erased run still keeps it out.
    """
    stored = {key: key for key in keys}
    while hidden_from(actor):
        runs = Run.objects.filter(import_key__in=LongList(stored.values()), erased_at=None)
        hidden = runs.exclude(pk__in=runs.visible_to(actor))
        if not (taken := set(hidden.values_list("import_key", flat=True))):
            break
        stored = {key: payloads.sha256(now) if now in taken else now for key, now in stored.items()}
    return stored
