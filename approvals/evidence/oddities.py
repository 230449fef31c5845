"""What stands out about a call beside the tool's other calls. No model is involved."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from statistics import median_low
from typing import NamedTuple

from django.db.models.functions import Substr

from approvals.arguments.kinds import CURRENCY_FIELDS, words_of
from approvals.arguments.schemas import place
from approvals.evidence import glosses
from approvals.evidence.layout import Field, key_of
from traces import masking, payloads
from traces.actors import Actor
from traces.expressions import stored_text
from traces.masks import Mask, holds_mask
from traces.models import Call
from traces.models.call import WRITES
from traces.payloads import Json, Path, leaves
from traces.text import count
from traces.vocabulary import OPEN, REAL_MODES, CallStatus

LATEST = 1_000  # A call is compared with this many of the tool's others.
_LONGEST = 20_000  # Of each one's arguments, this many characters are read.
_MAX_VALUES = 30_000
_ENOUGH = 5  # With fewer past amounts than this, none counts as usual.
_TIMES_ABOVE, _TIMES_BELOW = 3, 10  # An amount stands out this far beyond the usual range.
_MAX_LISTED = 10
_RECIPIENTS = {"to", "cc", "bcc", "recipient", "recipients", "payee", "beneficiary", "iban"}
_RECIPIENTS |= {"email", "emails", "phone", "channel", "wallet"}
_PARTS_OF_AN_ADDRESS = {"id", "ids", "address", "addresses", "number", "name", "account", "list"}
_PARTS_OF_AN_ADDRESS |= {"user", "username"}
_SENDERS = {"from", "sender", "reply", "source"}
_NO_AMOUNTS = {"id", "ids", "number", "zip", "code", "phone", "timestamp", "at", "account", "port"}
_ADDRESS = re.compile(r"[^@\s]+@[^@\s:/]+\.[^\W\d_]{2,}|[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}|acct_\w+")
_DECIMAL = re.compile(r"-?[0-9]{1,15}\.[0-9]{1,6}")
_AS_A_TWIN = (*OPEN, CallStatus.SUCCEEDED, CallStatus.REJECTED)


@dataclass(frozen=True)
class Oddity:
    name: str  # This is the argument that stands out.
    value: Json
    why: str
    usual: tuple[float, ...] = ()  # Its second sentence quotes these values of other calls.


class Other(NamedTuple):
    id: str
    run: str
    status: str
    arguments: Json


@dataclass(frozen=True)
class Comparison:
    oddities: list[Oddity]
    twins: list[Other]  # These calls of other runs have the very same arguments.


def compare(call: Call, money: Mapping[Path, Field], reader: Actor) -> Comparison:
    """True values are compared, since a new recipient has the same mask as a known one.

    `money` has the call's amounts as the reader sees them, so that a flag uses the card's units.
    """
    found = _compare(call, money, reader)
    if not (mask := masking.current()):
        return found
    twins = [each._replace(arguments=mask.value(each.arguments)) for each in found.twins]
    return Comparison([_masked(each, mask) for each in found.oddities], twins)


def _masked(oddity: Oddity, mask: Mask) -> Oddity:
    """The usual range is made of other calls' values, which a reveal of this one does not show."""
    is_private = holds_mask([replace(mask, spared=()).at(oddity.name, n) for n in oddity.usual])
    why = f"{oddity.why.partition('. ')[0]}." if is_private else oddity.why
    return Oddity(mask.text(oddity.name), mask.at(oddity.name, oddity.value), why)


@masking.unmasked
def _compare(call: Call, money: Mapping[Path, Field], reader: Actor) -> Comparison:
    own = payloads.dumps(call.arguments)
    calls = Call.objects.visible_to(reader).filter(WRITES, tool=call.tool, run__mode__in=REAL_MODES)
    written = Substr(stored_text("arguments"), 1, max(_LONGEST, len(own)))
    latest = calls.exclude(pk=call.pk).order_by("-created_at")[:LATEST]
    rows = latest.values_list("id", "run", "status", written)
    others = [Other(id, run, status, payloads.loads_or_text(raw)) for id, run, status, raw in rows]
    readable = [each for each in others if isinstance(each.arguments, dict)]
    succeeded = [each.arguments for each in readable if each.status == CallStatus.SUCCEEDED]
    past = list(_within_reach(succeeded))
    twins = [
        each
        for each in readable
        if each.run != call.run_id
        and each.status in _AS_A_TWIN
        and each.arguments == call.arguments
    ]
    is_all = len(readable) == len(others) < LATEST and len(past) == len(succeeded)
    found = chain(_uneven(call.arguments), _oddities(call.arguments, money, past, is_all))
    return Comparison(list(islice(found, _MAX_LISTED)), twins)


def _within_reach(past: Sequence[Json]) -> Iterator[Json]:
    """Of calls with hundreds of values each, only the latest are read, to keep cards quick."""
    room = _MAX_VALUES
    for arguments in past:
        if room <= 0:
            return
        room -= sum(1 for _ in leaves(arguments))
        yield arguments


def _uneven(arguments: Json) -> Iterator[Oddity]:
    """Lists such as `ids` and `new_ids` usually pair off, item by item."""
    lists = {name: value for name, value in arguments.items() if isinstance(value, list)}
    for name, old in lists.items():
        new = lists.get(other := f"new_{name.removeprefix('old_')}", old)
        if len(new) != len(old):
            yield Oddity(other, new, f"has {count(len(new), 'item')}, and {name} has {len(old):,}.")


def _oddities(
    arguments: Json, money: Mapping[Path, Field], past: Sequence[Json], is_all: bool
) -> Iterator[Oddity]:
    amounts, recipients = defaultdict(list), set[str]()
    for path, value in (leaf for each in past for leaf in leaves(each)):
        if (amount := _amount(path, value)) is not None:
            amounts[_column(path)].append(amount)
        recipients.update(map(str.lower, _recipients(path, value)))
    for seen in amounts.values():
        seen.sort()
    lately = "" if is_all else " lately"
    among = f"the {count(len(past), 'call')} of this tool that succeeded{lately}"
    for path, value in leaves(arguments):
        amount, seen = _amount(path, value), amounts[_column(path)]
        if amount is not None and len(seen) >= _ENOUGH and (side := _side(amount, seen)):
            usual = (min(seen), max(seen), median_low(seen))
            field = money.get(path) if _share_a_currency(arguments, past) else None
            written = ((field and glosses.of(n, field.kind)) or f"{n:,}" for n in usual)
            was = "from {} to {}, with a median of {}".format(*written)
            why = f"is far {side} the usual. In {among}, it was {was}."
            yield Oddity(place(path), field.gloss if field else value, why, usual)
        for each in _recipients(path, value):
            if past and each.lower() not in recipients:
                yield Oddity(place(path), each, f"is a new recipient. It is in none of {among}.")


def _share_a_currency(arguments: Json, past: Sequence[Json]) -> bool:
    """Other calls' amounts may be put in this call's unit only if none names another currency."""

    def named(each: Json) -> set[str]:
        return {str(v).upper() for path, v in leaves(each) if key_of(path) in CURRENCY_FIELDS}

    own = named(arguments)
    return len(own) <= 1 and all(named(each) == own for each in past)


def _column(path: Path) -> Path:
    """Drop the indexes, so that all the items of a list are compared with one another."""
    return tuple(key for key in path if isinstance(key, str))


def _amount(path: Path, value: Json) -> float | None:
    words = words_of(key_of(path))
    if isinstance(value, str) and _DECIMAL.fullmatch(value):
        value = float(value)
    is_amount = type(value) in (int, float) and not _NO_AMOUNTS & set(words[-1:])
    return value if is_amount else None


def _side(amount: float, seen: Sequence[float]) -> str:
    """Return "above" or "below" if the amount is far outside `seen`, which is in rising order."""
    least, most = seen[0], seen[-1]
    if most > 0 and amount > _TIMES_ABOVE * most:
        return "above"
    return "below" if amount < 0 <= least or 0 <= amount * _TIMES_BELOW < least else ""


def _recipients(path: Path, value: Json) -> list[str]:
    """The recipients that the value names, if any. One text may hold several."""
    words, text = words_of(key_of(path)), str(value)
    if type(value) not in (str, int) or not 0 < len(text) <= 2_000 or _SENDERS & set(words):
        return []
    # A `channel_id` names a recipient, but an `email_subject` or a `to_currency` does not.
    naming = [word for word in words if word not in _PARTS_OF_AN_ADDRESS]
    is_named = _RECIPIENTS & set(naming[-1:]) or words[:2] == ["destination", "account"]
    if not (is_named or _ADDRESS.fullmatch(text)) or re.match(r"\d{4}-\d\d-\d\d", text):
        return []
    return re.findall(r"[^@\s<,;]+@[^@\s>,;]+", text) or [text]
