"""What an argument is, beyond its JSON type: SQL, a command, money, a date, or a changed text.

A tool's `show` says so outright. Otherwise only its schema and names do, and a unit that they do
not state is never guessed.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from traces.payloads import Json, JsonObject

_SHOW = re.compile(
    r"sql|shell|patch|date|plain|diff:.+|money:([a-zA-Z]{3}(-cents)?|cents)"
    r"|mail:(to|cc|bcc|from|subject|body)"
)
_MEDIA = {
    "sql": "sql",
    "x-sql": "sql",
    "x-sh": "shell",
    "x-shellscript": "shell",
    "x-diff": "patch",
}
_STATEMENT = re.compile(
    r"\s*(select\b.{1,4000}?\bfrom|insert\s+into|update\s+\S+\s+set|delete\s+from|with\s+\w+\s+as"
    r"|(create|alter|drop|truncate)\s+(unique\s+)?(table|index|view|database|schema))\b",
    re.I | re.S,
)
_CURRENCIES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|MXN|KRW|NZD|SGD|HKD"
CURRENCY_FIELDS = ("currency", "currency_code")  # These give the amounts beside them their unit.
_MINOR = re.compile(r"\b(cents|pence|minor units?|smallest (currency )?unit)\b", re.I)
_MAJOR = re.compile(r"\b(dollars|euros|pounds|major units?|not (in )?(cents|pence))\b", re.I)
_AMOUNTS = {"amount", "price", "total", "cost", "fee", "balance", "refund", "payment"}
_NOT_MONEY = {"id", "number", "count", "items", "quantity", "days", "weight"}
_NOT_MONEY |= {"percent", "percentage", "pct", "rate", "ratio", "bps"}
_UNIX_TIME = re.compile(
    r"\b(unix|epoch)[ -](time|timestamp|epoch|(milli)?seconds|millis|ms)\b"
    r"|\bsince (the )?(unix )?epoch\b",
    re.I,
)
# Python also reads "2024-05-20-0012" as a time, though it is far more likely an invoice number.
ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}.*)?")
_BEFORE = {"new": "old", "after": "before", "replace": "search", "replacement": "original"}
_MAIL = {
    "from": ("from", "sender"),
    "to": ("to", "recipient", "recipients", "to_email", "to_address", "to_recipients", "email"),
    "cc": ("cc", "cc_recipients"),
    "bcc": ("bcc", "bcc_recipients"),
    "subject": ("subject",),
    "body": ("body", "text", "content", "message", "html", "html_body", "text_body"),
}
MAIL_PARTS = tuple(_MAIL)  # A card shows them in this order.


@dataclass(frozen=True)
class Kind:
    name: str = ""  # This is what comes before the colon in `show`, or "" for nothing special.
    detail: str = ""


def checked(shown: str) -> str:
    """Validate one value of a tool's `show`."""
    if not _SHOW.fullmatch(shown):
        raise ValueError(
            "must be sql, shell, patch, date, plain, money:usd, money:usd-cents, money:cents, "
            "diff:OTHER, or mail: with one of from, to, cc, bcc, subject and body"
        )
    return shown


def named_in(show: Mapping[str, str]) -> list[str]:
    """All the arguments that a tool's `show` speaks of."""
    return [*show, *(each[5:] for each in show.values() if each.startswith("diff:"))]


def declared_names(schema: Json) -> set[str]:
    """The names of all properties in the schema, at any depth."""
    if isinstance(schema, list):
        return {name for part in schema for name in declared_names(part)}
    if not isinstance(schema, dict):
        return set()
    own = schema.get("properties")
    return {*(own if isinstance(own, dict) else ()), *declared_names(list(schema.values()))}


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", name)]


def of_fields(
    fields: JsonObject, schemas: Mapping[str, JsonObject], show: Mapping[str, str]
) -> dict[str, Kind]:
    """Give each field its kind. `schemas` has each field's own part of the tool's schema."""
    found = {name: _infer(name, fields, schemas[name]) for name in fields} | dict(_mail(fields))
    return found | {name: Kind(*show[name].split(":", 1)) for name in fields if name in show}


def _infer(name: str, fields: JsonObject, schema: JsonObject) -> Kind:
    value, words = fields[name], words_of(name)
    said = " ".join(str(schema.get(key, "")) for key in ("description", "format"))
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return Kind()
    if isinstance(value, str):
        if ISO_DATE.fullmatch(value) and "after" in words:  # With `before`, it bounds a period.
            return Kind("date")
        if "cursor" not in words_of(said) and (before := _predecessor(words, fields)):
            return Kind("diff", before)
        if language := _language(words, value, said, str(schema.get("contentMediaType", ""))):
            return Kind(language)
        if ISO_DATE.fullmatch(value):
            return Kind("date")
    elif _UNIX_TIME.search(said):
        return Kind("date", "ms" if re.search(r"millis|\bms\b", said, re.I) else "")
    return Kind("money", unit) if (unit := _unit(words, said, fields, schema)) else Kind()


def _predecessor(words: list[str], fields: JsonObject) -> str:
    """Find `old_string` for `new_string`, or `oldText` for `newText`."""
    wanted = [_BEFORE.get(word, word) for word in words]
    texts = (name for name, value in fields.items() if isinstance(value, str))
    return next((name for name in texts if words_of(name) == wanted != words), "")


def _language(words: list[str], value: str, said: str, media_type: str) -> str:
    if language := _MEDIA.get(media_type.rpartition("/")[2]):
        return language
    is_query = bool({"query", "statement", "script"} & set(words))
    if "sql" in words or (is_query and ("SQL" in said or _STATEMENT.match(value))):
        return "sql"
    if {"patch", "diff"} & set(words) and re.search("^[-+]", value, re.M):
        return "patch"
    is_script = {"script", "code"} & set(words) and re.search(r"\b(shell|bash)\b", said, re.I)
    return "shell" if is_script or words[-1:] in (["command"], ["cmd"], ["shell"], ["bash"]) else ""


def _unit(words: list[str], said: str, fields: JsonObject, schema: JsonObject) -> str:
    """Return an amount's unit, such as "USD" or "USD-cents", or "" unless that is certain.

    A whole number beside a `currency` argument may be in cents or not, so it gets no unit.
    """
    named = [word.upper() for word in words if re.fullmatch(_CURRENCIES, word.upper())]
    is_amount = bool(_AMOUNTS & set(words)) and not _NOT_MONEY & set(words)
    if not (is_amount or "cents" in words or (named and named[-1].lower() == words[-1])):
        return ""
    stated = {*re.findall(rf"\b(?:{_CURRENCIES})\b", said)}
    given = str(next((fields[name] for name in CURRENCY_FIELDS if name in fields), ""))
    beside = given if is_amount and not named and re.fullmatch("[A-Za-z]{3}", given) else ""
    currency = beside or next(iter(named), "") or (stated.pop() if len(stated) == 1 else "")
    minor = _MINOR.search(f"{said} {' '.join(words)}")
    if not minor:
        return "" if beside and schema.get("type") != "number" else currency
    if "cents" not in words and _MAJOR.search(said):
        return ""  # "In dollars, not cents" and "in cents, not dollars" have the same words.
    if currency:
        return f"{currency}-cents"
    return "cents" if minor[0].lower() in ("cents", "pence") else ""


def _mail(fields: JsonObject) -> Iterator[tuple[str, Kind]]:
    roles = {
        name: role
        for name in fields
        for role, names in _MAIL.items()
        if "_".join(words_of(name)) in names
    }
    if {"to", "subject", "body"} <= set(roles.values()):
        yield from ((name, Kind("mail", role)) for name, role in roles.items())
