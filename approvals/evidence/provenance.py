"""Where in its run each argument of a call can be found. It matches text, so it is only a hint."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice

from approvals.arguments.schemas import place
from approvals.evidence import glosses
from approvals.evidence.layout import Layout, amounts
from traces.models import Call, Step
from traces.payloads import Json, Path, leaves
from traces.search import words
from traces.steps import Message, ModelTurn, Result

_MAX_VALUES = 20
_LONGEST_PATTERN = 2_000  # A longer text is slow to compile, so it is looked for as it is.
_PROSE = 4  # A text of more words than this is the model's own writing, unless it is found whole.


@dataclass(frozen=True)
class Origin:
    name: str
    value: Json
    # The kinds are user, context, prompt, result, nowhere, unchecked, and written for new prose.
    kind: str
    step: Step | None = None
    is_in_several: bool = False  # The results of other steps have it too.
    was_shown: bool = False  # The agent told the user this value, and the user has spoken since.

    @property
    def stands_out(self) -> bool:
        return self.kind in ("result", "nowhere", "unchecked")


def trace(call: Call, earlier: Sequence[Step], layout: Layout) -> list[Origin]:
    """Find each proposed value's origin. `earlier` has the steps before the call, latest first."""
    # `said` is what the user wrote, and `told` is what the agent wrote before their last message.
    run, said, told, results = call.run, [], [], []
    for step in earlier:
        match step.content:
            case Message(text=text):
                said.append((step, text))
            case ModelTurn(text=text) if said:
                told.append(text)
            case Result(error=error, shown=shown) if step.call:
                heard = error.message if error else words.flatten(shown)
                results.append((step, heard, words.flatten(step.call.arguments)))
    by_argument = [list(_values(v, (k,))) for k, v in islice(call.proposed_arguments.items(), 100)]
    # A user who asks for 520 dollars never writes the 52000 cents that the tool takes.
    as_written = {
        place(path): float(glosses.in_currency(field.value, field.kind))
        for path, field in amounts(layout.fields(call.proposed_arguments))
    }
    origins = []
    for name, value in (each for argument in by_argument for each in argument[:_MAX_VALUES]):
        if any(repair.startswith(f"{name}: filled in") for repair in call.repairs):
            continue
        found = _finder(value, as_written.get(name))
        # A tool that was given the value only echoes it, so the value did not come from there.
        holding = [(step, bool(found(given))) for step, text, given in results if found(text)]
        if message := next((step for step, text in said if found(text)), None):
            origin = Origin(name, value, "user", message)
        elif found(words.flatten(run.context)):
            origin = Origin(name, value, "context")
        elif found(run.setup.system):
            origin = Origin(name, value, "prompt")
        elif giving := next((step for step, echoes in holding if not echoes), None):
            origin = Origin(name, value, "result", giving, is_in_several=len(holding) > 1)
        else:
            is_prose = len(str(value).split()) > _PROSE
            origin = Origin(name, value, "written" if is_prose else "nowhere")
        origins.append(replace(origin, was_shown=origin.stands_out and any(map(found, told))))
    origins += [
        Origin(each[_MAX_VALUES][0], len(each) - _MAX_VALUES, "unchecked")
        for each in by_argument
        if len(each) > _MAX_VALUES
    ]
    return origins


def _values(value: Json, path: Path) -> Iterator[tuple[str, Json]]:
    for own, leaf in leaves(value, path):
        # A single digit or letter turns up in any text, so finding it would mean nothing.
        if not isinstance(leaf, bool | None) and len(str(leaf).strip()) > 1:
            yield place(own), leaf


def _finder(value: Json, amount: float | None) -> Callable[[str], object]:
    if isinstance(value, str) and len(value) > _LONGEST_PATTERN:
        whole = value.strip().casefold()
        return lambda text: whole in text.casefold()
    spellings = [value] if amount is None or amount in range(10) else [value, amount]
    return re.compile("|".join(map(pattern, spellings)), re.IGNORECASE).search


def pattern(value: Json) -> str:
    """Match the value as a whole: 50 is not found in 500 or in 50.25, but is in 50.00."""
    if isinstance(value, str):
        written = "|".join([re.escape(value.strip()), *_in_words(value)])
        return rf"(?<![A-Za-z0-9])(?:{written})(?![A-Za-z0-9])"
    whole, _, fraction = str(value).removesuffix(".0").partition(".")
    digits = ",?".join(map(re.escape, whole))
    digits += rf"\.{re.escape(fraction)}0*" if fraction else r"(?:\.0+)?"
    return rf"(?<![A-Za-z0-9.,]){digits}(?![A-Za-z0-9]|[.,][0-9])"


def _in_words(value: str) -> list[str]:
    """People write one_way as "one-way", and 2024-05-19 as "May 19th" or "19 May"."""
    if re.fullmatch("[A-Za-z]+(_[A-Za-z]+)+", value):
        return [value.replace("_", "[ -]")]
    try:
        day = date.fromisoformat(value)
    except ValueError:
        return []
    month, number = f"(?:{day:%B}|{day:%b})", f"0?{day.day}(?:st|nd|rd|th)?"
    return [f"{month} {number}", f"{number} (?:of )?{month}"]
