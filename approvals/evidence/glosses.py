"""Amounts and dates in words. A gloss stands beside the exact value, and never in its place."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from approvals.arguments.kinds import ISO_DATE, Kind
from traces.payloads import Json

# These currencies do not have two decimal places (ISO 4217).
_WHOLE = "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF"
_THOUSANDTHS = "BHD IQD JOD KWD LYD OMR TND"
_PLACES = dict.fromkeys(_WHOLE.split(), 0) | dict.fromkeys(_THOUSANDTHS.split(), 3)
_NUMBER = re.compile(r"-?[0-9]{1,24}(\.[0-9]{1,24})?")


def of(value: Json, kind: Kind) -> str:
    """Returns "" for a value that is not what its kind says."""
    if kind.name == "money" and _NUMBER.fullmatch(str(value)):
        amount, currency = in_currency(value, kind), _currency(kind)
        places = max(_PLACES.get(currency, 2), -int(amount.as_tuple().exponent))
        return f"{amount:,.{places}f} {currency}".strip()
    try:
        return _moment(value, kind.detail) if kind.name == "date" else ""
    except (ValueError, OverflowError, TypeError):
        return ""


def in_currency(money: Json, kind: Kind) -> Decimal:
    """An amount as people write it, so that 1999 cents are 19.99."""
    is_in_cents = kind.detail.upper().endswith("CENTS")
    return Decimal(f"{money}e-{_PLACES.get(_currency(kind), 2) if is_in_cents else 0}")


def _currency(kind: Kind) -> str:
    return kind.detail.upper().removesuffix("CENTS").removesuffix("-")


def _moment(value: Json, unit: str) -> str:
    if isinstance(value, bool) or (isinstance(value, str) and not ISO_DATE.fullmatch(value)):
        return ""
    if isinstance(value, str) and len(value) == len("2024-05-20"):
        return _day(date.fromisoformat(value))
    if isinstance(value, str):
        moment = datetime.fromisoformat(value)
    else:
        since = timedelta(milliseconds=value) if unit == "ms" else timedelta(seconds=value)
        moment = datetime(1970, 1, 1, tzinfo=UTC) + since
    clock = moment.time().isoformat("seconds" if moment.second else "minutes")
    return f"{_day(moment)}, {clock} {moment.tzname() or '(no time zone given)'}"


def _day(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B} {day.year}"
