"""What an import says of one file, folder or archive."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from traces.importing.readers.found import UnknownShape
from traces.importing.readers.table import KNOWN_FORMATS
from traces.importing.readers.transcript import tallied
from traces.text import count, one_line

MAX_LISTED_PROBLEMS = 100
_KNOWN = f". The known formats are {', '.join(KNOWN_FORMATS[:-1])} and {KNOWN_FORMATS[-1]}"


@dataclass
class Report:
    file: str
    runs: int = 0
    calls: int = 0
    already_here: int = 0
    erased: int = 0  # These runs were here, and are not brought back.
    refused: int = 0
    passed_over: dict[str, int] = field(default_factory=dict)  # The keys are singular nouns.
    problems: list[str] = field(default_factory=list)

    @property
    def is_blank(self) -> bool:
        return not (self.runs or self.already_here or self.erased or self.refused)

    @property
    def summary(self) -> str:
        said = f"imported {count(self.runs, 'run')} with {count(self.calls, 'call')}"
        said += f"; {self.already_here:,} already here" if self.already_here else ""
        said += f"; left out {count(self.erased, 'erased run')}" if self.erased else ""
        omitted = ", ".join(count(number, what) for what, number in self.passed_over.items())
        said += f"; passed over {omitted}" if omitted else ""
        said += f"; refused {count(self.refused, 'record')}" if self.refused else ""
        unlisted = self.refused > len(self.problems)
        said += f", of which the first {len(self.problems)} are listed" if unlisted else ""
        return f"{said}."

    def pass_over(self, counts: Mapping[str, int]) -> None:
        self.passed_over = tallied(Counter(self.passed_over) + Counter(counts))

    def refuse(self, place: str, why: ValueError | str) -> None:
        """The first unknown shape is refused with the formats that are known."""
        self.refused += 1
        if len(self.problems) < MAX_LISTED_PROBLEMS:
            told = any(problem.endswith(_KNOWN) for problem in self.problems)
            known = _KNOWN if isinstance(why, UnknownShape) and not told else ""
            self.problems.append(f"{one_line(place, 400)}: {one_line(str(why), 400)}{known}")
