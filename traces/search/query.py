"""The search box's language: words, quoted phrases, `key:value` filters, and `-` to negate."""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import reduce
from itertools import product
from urllib.parse import quote, unquote

from django.db.models import Q
from django.utils import timezone

from traces import masking, payloads, trace_ids
from traces.expressions import LongList, stored_text
from traces.fields import is_id
from traces.masks import holds_mask
from traces.models import Call, Run
from traces.models.call import INFERRED
from traces.models.run import BAD, GOOD
from traces.payloads import Json
from traces.refusals import Invalid
from traces.search.needles import Needle
from traces.text import one_line
from traces.vocabulary import (
    CallStatus,
    ErrorType,
    FailureClass,
    Mode,
    Risk,
    RunStatus,
    StopReason,
    Verdict,
)

MAX_LENGTH, MAX_PARTS = 500, 16
# A minus negates, except in `--force` and `->`.
_PART = re.compile(r'(-(?![->])|)(?:(context\.[^\s:"]+|[A-Za-z]+):(?!//))?(?:"([^"]*)"?|(\S*))')
_QUOTES = str.maketrans("“”„", '"""')  # Phones type curly quotes.
_MAY_HOLD_COMMAS = ("session", "user")
_APART = "uses"  # This filter speaks of any call, and not of the one that others describe.
_SPECIAL = re.compile('[%",*“”„]')
_AGO = re.compile(r"([0-9]{1,4})([mhdw])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_COMPARISON = re.compile(r"(<=|>=|<|>|)(-?[0-9]{1,15}(?:\.[0-9]+)?)")
_LOOKUPS = {"": "exact", "<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}


@dataclass(frozen=True)
class Condition:
    """A test that a run passes by its own columns, by one of its calls, or by a person's part."""

    run: Q | None = None
    call: Q | None = None
    people: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()  # What these ids stand for depends on who searches.
    negated: bool = False
    beside: Q | None = None  # A run that passes by its own columns must have such a call too.


@dataclass
class Query:
    wanted: list[Needle] = field(default_factory=list)
    unwanted: list[Needle] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)


def parse(text: str) -> Query:
    parts = [found for found in _PART.finditer(text[:MAX_LENGTH].translate(_QUOTES)) if found[0]]
    if len(text) > MAX_LENGTH or len(parts) > MAX_PARTS:
        raise Invalid(f"A search takes up to {MAX_PARTS} words and {MAX_LENGTH} characters.")
    query = Query()
    of_calls: dict[str, list[Condition]] = defaultdict(list)
    for part in parts:
        minus, key, phrase, word = part.groups()
        value = word if phrase is None else phrase
        # A pasted "Error: …" is text, not a filter.
        is_empty_label = phrase == "" and (key or "").startswith("context.")
        if key and not value and key.lower() not in FILTERS and not is_empty_label:
            key, value = None, key
        if not key and is_id("call", value):
            query.conditions.append(Condition(call=Q(id=value), negated=bool(minus)))
        elif not key and value.strip():
            needles = query.unwanted if minus else query.wanted
            needles.append(Needle.of(value.strip(), quoted=phrase is not None))
        elif key:
            condition = _condition(key, value, negated=bool(minus))
            about_call = condition.call and not minus and key.lower() != _APART
            (of_calls[key.lower()] if about_call else query.conditions).append(condition)
    return replace(query, conditions=query.conditions + _of_one_call(of_calls.values()))


def filter_for(key: str, value: str) -> str:
    """The filter that matches this very value, whatever signs it holds."""
    escaped = _SPECIAL.sub(lambda sign: quote(sign[0]), value)
    return f'{key}:"{escaped}"' if re.search(r"^$|^//|\s", escaped) else f"{key}:{escaped}"


def joined(text: str, more: str) -> str:
    """A quote that the search leaves open is closed first, as it would take in what follows."""
    parts = [found for found in _PART.finditer(text.translate(_QUOTES)) if found[0]]
    is_open = bool(parts) and parts[-1].end(3) == len(text)
    return f'{text}" {more}' if is_open else f"{text} {more}".strip()


def label_of(context: Json, key: str) -> str | None:
    """A context's value as a filter spells it. Only texts, numbers and booleans have a spelling."""
    value = context.get(key) if isinstance(context, dict) else None
    return payloads.as_text(value) if isinstance(value, str | int | float) else None


def _context(key: str, value: str) -> Condition:
    """Contexts are stored as text, so those that seem to have the pair are then read to be sure."""
    name, spellings = payloads.dumps(key), (payloads.dumps(value), one_line(value))
    seems = reduce(operator.or_, (Q(text__contains=f"{name}:{each}") for each in spellings))
    runs = Run.objects.alias(text=stored_text("context"))
    runs = runs.filter(Q(text__contains=name) if holds_mask(value) else seems)
    found = runs.values_list("id", "context")
    return Condition(Q(pk__in=LongList(id for id, held in found if label_of(held, key) == value)))


def _of_one_call(by_key: Collection[list[Condition]]) -> list[Condition]:
    """`tool:refund call:rejected` speaks of one call; `tool:a tool:b call:failed` of two."""
    if math.prod(map(len, by_key)) > MAX_PARTS:
        raise Invalid("That is too many filters on calls. Use commas for alternatives.")
    return [
        Condition(
            # A run's own failure belongs to no call, so it goes with any that fits the rest.
            call=reduce(operator.and_, (each.call or Q() for each in together)),
            run=next((each.run for each in together if each.run), None),
            beside=reduce(operator.and_, (c.call or Q() for c in together if not c.run), Q()),
        )
        for together in product(*by_key)
        if together
    ]


def _condition(key: str, value: str, *, negated: bool) -> Condition:
    if key.startswith("context."):
        return replace(_context(unquote(key.partition(".")[2]), unquote(value)), negated=negated)
    if (key := key.lower()) not in FILTERS:
        raise Invalid(
            f"There is no filter {key}:. Valid filters: {', '.join(f'{k}:' for k in FILTERS)}, "
            "context.KEY:. "
            "To search for this as text, put it in quotes."
        )
    try:
        values = [value] if key in _MAY_HOLD_COMMAS else value.split(",")
        read = FILTERS[key][1](list(map(one_line, values)))
    except (ValueError, OverflowError):
        wrong = f"{one_line(value, 60)!r} is not valid for" if value else "Give a value for"
        raise Invalid(f"{wrong} {key}:. It takes {FILTERS[key][0]}.") from None
    return replace(read, negated=negated)


def _chosen(values: list[str], valid: Iterable[str]) -> list[str]:
    """Spell each value as `valid` does, whatever its case. Raises ValueError for any other."""
    spellings = {each.lower(): each for each in valid}
    if not all(value.lower() in spellings for value in values):
        raise ValueError
    return [spellings[value.lower()] for value in values]


def _given(values: list[str]) -> list[str]:
    """Undo the escapes that `filter_for` writes. Raises ValueError for an empty value."""
    if not all(values):
        raise ValueError
    return [one_line(unquote(each)) for each in values]


def _starts(values: list[str]) -> tuple[str, ...]:
    """A value such as `files__*` stands for any name that begins so."""
    return tuple(value[:-1] for value in values if value.endswith("*"))


def _agent(values: list[str]) -> Condition:
    begun = (Q(agent__regex=f"^{re.escape(start)}") for start in _starts(values))
    return Condition(reduce(operator.or_, begun, Q(agent__in=_given(values))))


def _tool(values: list[str]) -> Condition:
    """Calls are too many to match each against a pattern, so the names are matched first."""
    known, starts = Call.objects.values_list("tool", flat=True).distinct(), _starts(values)
    begun = [name for name in known if name.startswith(starts)] if starts else []
    return Condition(call=Q(tool__in=[*_given(values), *begun]))


def _error(values: list[str]) -> Condition:
    chosen = _chosen(values, _ERRORS)
    classes = [FailureClass(each) for each in chosen if each in list(FailureClass)]
    errors = [*chosen, *(error for each in classes for error in each.errors)]
    return Condition(
        Q(stop_reason__in=errors) | Q(verdict_class__in=classes), Q(error_type__in=errors)
    )


def _call(values: list[str]) -> Condition:
    chosen = _chosen(values, CallStatus)
    return Condition(call=Q(status__in=chosen) | (INFERRED if CallStatus.FAILED in chosen else Q()))


def _outcome(values: list[str]) -> Condition:
    tests = {"good": GOOD, "bad": BAD}
    return Condition(reduce(operator.or_, (tests[each] for each in _chosen(values, tests))))


def _failure(values: list[str]) -> Condition:
    return Condition(failures=tuple(_given(values)))


def _named(column: str) -> Callable[[list[str]], Condition]:
    return lambda values: Condition(Q((f"{column}__in", _given(values))))


def _callers(column: str) -> Callable[[list[str]], Condition]:
    """A caller's own name is taken as it is written, with any comma or percent sign."""

    def read(values: list[str]) -> Condition:
        (name,) = _given([quote(each) for each in values])
        if holds_mask(name):
            named = Run.objects.filter(**{f"{column}__isnull": False}).values_list("id", column)
            return Condition(Q(pk__in=LongList(id for id, shown in named if shown == name)))
        return Condition(Q((f"{column}__in", [name] if masking.shown(name) == name else [])))

    return read


def _trace(values: list[str]) -> Condition:
    """The desk's own traces are stored nowhere, but their ids lead back to their runs."""
    traces = [each.lower().zfill(32) for each in _given(values)]
    own = list(filter(None, map(trace_ids.run_of, traces)))
    return Condition(Q(trace__in=traces) | Q(id__in=own))


def _verdict(values: list[str]) -> Condition:
    chosen = _chosen(values, [*Verdict, "none"])
    return Condition(Q(verdict__in=["" if each == "none" else each for each in chosen]))


def _people(values: list[str]) -> Condition:
    return Condition(people=tuple(_given(values)))


def _moment(values: list[str]) -> datetime:
    (value,) = values
    if ago := _AGO.fullmatch(value):
        return timezone.now() - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
    read = datetime.fromisoformat(value)
    if not 1900 < read.year < 9000:
        raise ValueError
    return read if read.tzinfo else timezone.make_aware(read)


def _reward(values: list[str]) -> Condition:
    if not (found := _COMPARISON.fullmatch(",".join(values))):
        raise ValueError
    return Condition(Q(**{f"reward__{_LOOKUPS[found[1]]}": float(found[2])}))


_ERRORS = list(dict.fromkeys([*FailureClass, *ErrorType, *StopReason]))
_WHEN = "a date such as 2026-03-01, a time such as 2026-03-01T14:00, or an age such as 12h or 7d"

# Each filter has words for what it takes, and a reader. A comma between values means "or".
FILTERS: dict[str, tuple[str, Callable[[list[str]], Condition]]] = {
    "status": (", ".join(RunStatus), lambda v: Condition(Q(status__in=_chosen(v, RunStatus)))),
    "agent": ("an agent's name", _agent),
    "tool": ("a tool's name, or its start and *", _tool),
    "risk": (", ".join(Risk), lambda v: Condition(call=Q(risk__in=_chosen(v, Risk)))),
    "call": (", ".join(CallStatus), _call),
    "error": (", ".join(_ERRORS), _error),
    "failure": ("the id of a group of failures", _failure),
    "outcome": ("good, or bad: failed, given a low reward, or marked bad", _outcome),
    "class": ("a class that a reviewer chose", _named("verdict_class")),
    "model": ("a model's name", _named("model")),
    "uses": ("a tool's name, whatever other filters say of calls", _tool),
    "by": ("an account that started, wrote to, decided in or reviewed the run", _people),
    "verdict": ("good, bad, none", _verdict),
    "after": (_WHEN, lambda v: Condition(Q(created_at__gte=_moment(v)))),
    "before": (_WHEN, lambda v: Condition(Q(created_at__lt=_moment(v)))),
    "mode": (", ".join(Mode), lambda v: Condition(Q(mode__in=_chosen(v, Mode)))),
    "trace": ("a trace's id, in hex", _trace),
    "session": ("the caller's name for a conversation", _callers("session")),
    "user": ("the caller's name for an end user", _callers("user")),
    "reward": ("a number, or a comparison such as <1", _reward),
}
