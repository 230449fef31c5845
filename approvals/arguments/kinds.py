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
_MINOR = re.compile(r"\b(cents|pence|minor units?|smallest (currency )?unit)\b", re.I)
_AMOUNTS = {"amount", "price", "total", "cost", "fee", "balance", "refund", "payment"}
_BEFORE = {"new": "old", "after": "before", "replace": "search", "replacement": "original"}
_MAIL = {
    "from": ("from", "sender"),
    "to": ("to", "recipient", "recipients", "to_email", "to_address", "to_recipients", "email"),
    "cc": ("cc", "cc_recipients"),
    "bcc": ("bcc", "bcc_recipients"),
    "subject": ("subject",),
    "body": ("body", "text", "content", "message", "html", "html_body", "text_body"),
}


@dataclass(frozen=True)
class Kind:
    name: str = ""  # This is what comes before the colon in `show`, or "" for nothing special.
    detail: str = ""


def checked(shown: str) -> str:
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
    """`schemas` has each field's own part of the tool's schema."""
    found = {name: _infer(name, fields, schemas[name]) for name in fields} | dict(_mail(fields))
    return found | {name: Kind(*show[name].split(":", 1)) for name in fields if name in show}


def _infer(name: str, fields: JsonObject, schema: JsonObject) -> Kind:
    value, words = fields[name], words_of(name)
    said = " ".join(str(schema.get(key, "")) for key in ("description", "format"))
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return Kind()
    if isinstance(value, str):
        if before := _predecessor(words, fields):
            return Kind("diff", before)
        if language := _language(words, value, said, str(schema.get("contentMediaType", ""))):
            return Kind(language)
        if re.match(r"\d{4}-\d\d-\d\d", value):
            return Kind("date")
    elif re.search(r"\b(unix|epoch)\b", said, re.I):
        return Kind("date", "ms" if re.search(r"millisec|\bms\b", said, re.I) else "")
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
    """A whole number beside a currency may be in cents or not, so it is left as it is."""
    is_amount, said = bool(_AMOUNTS & set(words)), f"{said} {' '.join(words).upper()}"
    stated = {*re.findall(rf"\b(?:{_CURRENCIES})\b", said)}
    given = str(fields.get("currency", fields.get("currency_code", "")))
    currency = given if is_amount and re.fullmatch("[A-Za-z]{3}", given) else ""
    if not (is_amount or "cents" in words or words[-1:] == [*map(str.lower, stated)]):
        return ""
    currency = currency or (stated.pop() if len(stated) == 1 else "")
    if _MINOR.search(said):
        return f"{currency}-cents".removeprefix("-")
    return "" if currency == given and schema.get("type") != "number" else currency


def _mail(fields: JsonObject) -> Iterator[tuple[str, Kind]]:
    roles = {
        name: role
        for name in fields
        for role, names in _MAIL.items()
        if "_".join(words_of(name)) in names
    }
    if {"to", "subject", "body"} <= set(roles.values()):
        yield from ((name, Kind("mail", role)) for name, role in roles.items())
