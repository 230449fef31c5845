"""Telling whether a run in a file was imported before, perhaps by an earlier release's reader."""

from collections.abc import Sequence
from dataclasses import dataclass

from traces import payloads
from traces.actors import Actor
from traces.expressions import LongList
from traces.importing import arrivals
from traces.models import Run
from traces.payloads import Json
from traces.recording import Recording

_FIGURES = ("call_count", "input_tokens", "output_tokens", "reward")


@dataclass(frozen=True)
class Identity:
    """What a run's import key is made from. Release 1 made its keys from `plain`."""

    plain: list[Json]  # This is the hash of the record, and which of the equal records it is.
    format: str
    parts: Sequence[Json] = ()

    def keys(self, actor: Actor) -> dict[str, Json]:
        """The run takes the second key if a misreading has the first. The rest are its parts'."""
        parts = ([payloads.sha256(part), 1] for part in self.parts)
        every = [self.plain, [*self.plain, self.format], *parts]
        return {arrivals.key_of(each, actor): each for each in every}


class Earlier:
    """The runs that hold any of some import keys."""

    def __init__(self, keys: dict[str, Json], actor: Actor) -> None:
        holders = Run.objects.filter(import_key__in=LongList(keys))
        holders = holders.only("import_key", "erased_at", "source", *_FIGURES)
        self._runs = arrivals.erased_copies(keys, actor)
        self._runs |= {str(run.import_key): run for run in holders}

    def __bool__(self) -> bool:
        return bool(self._runs)

    def copy_of(self, recording: Recording, keys: Sequence[str]) -> Run | None:
        """A run that another reader made counts if it has the same figures, or was erased."""
        figures = len(recording.calls), *(getattr(recording, name) for name in _FIGURES[1:])
        for number, key in enumerate(keys):
            if run := self._runs.get(key):
                is_ours = number < 2 and run.source.get("format") == recording.source.get("format")
                is_alike = figures == tuple(getattr(run, name) for name in _FIGURES)
                if run.erased_at or is_ours or is_alike or number == 1:
                    return run
        return None

    def free(self, keys: Sequence[str]) -> str:
        return keys[keys[0] in self._runs]
