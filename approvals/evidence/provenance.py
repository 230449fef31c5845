"""Where in its run each argument of a call can be found. It matches text, so it is only a hint."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from approvals.arguments.schemas import place
from traces import payloads
from traces.formats.fields import objects
from traces.models import Call, Step
from traces.payloads import Json, JsonObject
from traces.search import words
from traces.steps import Message, Result
from traces.text import clip
from traces.vocabulary import StepKind

_MAX_VALUES, _MAX_STEPS, _MAX_SOURCES = 20, 500, 3
_PROSE = 4  # A text of more words than this is the model's own writing, unless it is found whole.


@dataclass(frozen=True)
class Origin:
    name: str
    value: Json
    # The kinds are user, context, prompt, result, nowhere, unchecked, and written for new prose.
    kind: str
    step: Step | None = None

    @property
    def stands_out(self) -> bool:
        return self.kind in ("result", "nowhere", "unchecked")


@dataclass
class Source:
    """A result that holds some of the arguments."""

    step: Step
    is_lookup: bool  # Its own call named one, so it is likely the record that is acted on.
    patterns: list[str] = field(default_factory=list)

    @property
    def parts(self) -> list[tuple[str, bool]]:
        result = payloads.structured(self.step.holding(Result).shown)
        text = "\n".join(_lines(result)) if isinstance(result, dict) else payloads.as_text(result)
        found = re.compile(f"({'|'.join(self.patterns)})", re.IGNORECASE)
        start = max(0, first.start() - 1500) if (first := found.search(text)) else 0
        shown = ("…" if start else "") + clip(text[start:], 3000)
        return [(piece, bool(n % 2)) for n, piece in enumerate(found.split(shown))]


def trace(call: Call) -> tuple[list[Origin], list[Source]]:
    run = call.run
    earlier = run.steps.filter(
        position__lt=call.turn.position, kind__in=[StepKind.MESSAGE, StepKind.RESULT]
    )
    said, results = [], []
    for step in earlier.select_related("call").order_by("-position")[:_MAX_STEPS]:
        match step.content:
            case Message(text=text):
                said.append((step, text))
            case Result(error=None, shown=shown) if step.call:
                results.append((step, words.flatten(shown), words.flatten(step.call.arguments)))
    by_argument = [list(_values(v, (k,))) for k, v in islice(call.proposed_arguments.items(), 100)]
    origins, sources = [], dict[int, Source]()
    for name, value in (each for argument in by_argument for each in argument[:_MAX_VALUES]):
        if any(repair.startswith(f"{name}: filled in") for repair in call.repairs):
            continue
        found = re.compile(pattern := _pattern(value), re.IGNORECASE).search
        # A tool that was given the value only echoes it, so the value did not come from there.
        holding = [(step, bool(found(given))) for step, text, given in results if found(text)]
        if message := next((step for step, text in said if found(text)), None):
            origin = Origin(name, value, "user", message)
        elif found(words.flatten(run.context)):
            origin = Origin(name, value, "context")
        elif found(run.setup.system):
            origin = Origin(name, value, "prompt")
        elif giving := next((step for step, echoes in holding if not echoes), None):
            origin = Origin(name, value, "result", giving)
        else:
            is_prose = len(str(value).split()) > _PROSE
            origin = Origin(name, value, "written" if is_prose else "nowhere")
        origins.append(origin)
        lookup = next((step for step, echoes in holding if echoes and len(str(value)) > 3), None)
        for step in filter(None, [lookup, origin.step if origin.kind == "result" else None]):
            sources.setdefault(step.position, Source(step, step is lookup)).patterns.append(pattern)
    origins += [
        Origin(each[_MAX_VALUES][0], len(each) - _MAX_VALUES, "unchecked")
        for each in by_argument
        if len(each) > _MAX_VALUES
    ]
    ranked = sorted(
        sources.values(), key=lambda s: (not s.is_lookup, -len(s.patterns), -s.step.position)
    )
    return origins, ranked[:_MAX_SOURCES]


def _lines(record: JsonObject) -> Iterator[str]:
    """Plain fields come first, since they matter most and would be lost below the nested ones."""
    for key, value in sorted(record.items(), key=lambda field: isinstance(field[1], dict | list)):
        if isinstance(value, list) and objects(value):
            yield f"{key}:"
            yield from (f"  - {words.flatten(item)}" for item in value)
        else:
            told = words.flatten(value) if isinstance(value, dict) else payloads.as_text(value)
            yield f"{key}: {told}"


def _values(value: Json, path: tuple[str | int, ...]) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(item, (*path, key))
    elif not isinstance(value, bool | None) and str(value).strip():
        yield place(path), value


def _pattern(value: Json) -> str:
    """Match the value as a whole: 50 is not found in 500 or in 50.25, but is in 50.00."""
    if isinstance(value, str):
        return rf"(?<![A-Za-z0-9]){re.escape(value.strip()[:2000])}(?![A-Za-z0-9])"
    whole, _, fraction = str(value).removesuffix(".0").partition(".")
    digits = ",?".join(map(re.escape, whole))
    digits += rf"\.{re.escape(fraction)}0*" if fraction else r"(?:\.0+)?"
    return rf"(?<![A-Za-z0-9.,]){digits}(?![A-Za-z0-9]|[.,][0-9])"
