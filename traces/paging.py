"""Keyset paging: a page costs the same however deep it lies, and new rows never shift it."""

import base64
import json
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Generic, TypeVar

from django.core.exceptions import ValidationError
from django.db import DataError
from django.db.models import Model, Q, QuerySet

from traces import sightings
from traces.refusals import Refusal
from traces.sightings import Look
from traces.text import one_line

# A made-up cursor may fail as it is decoded, as it becomes SQL, or only in the database.
_BAD_VALUES = (TypeError, ValueError, ValidationError, RecursionError, OverflowError, DataError)
Row = TypeVar("Row", bound=Model)
Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next: str | None


def page_of(rows: QuerySet[Row], order: list[str], cursor: str | None, limit: int) -> Page[Row]:
    """`order` names one unique column, or a column and its tie-breaker, in one direction."""
    refused = _BAD_VALUES if cursor else DataError
    try:
        following = rows.filter(_after(cursor, order)) if cursor else rows
        items = list(following.order_by(*order)[: limit + 1])
    except refused:
        raise Refusal("The cursor is not one that this list gave out.") from None
    sightings.note(Look.LISTED, rows.model, (row.pk for row in items[:limit]))
    if len(items) <= limit:
        return Page(items, None)
    return Page(items[:limit], cursor_after(items[limit - 1], order))


def cursor_after(row: Model, order: list[str]) -> str:
    values = [str(getattr(row, column.lstrip("-"))) for column in order]
    return base64.urlsafe_b64encode(json.dumps(values).encode()).decode()


def _after(cursor: str, order: list[str]) -> Q:
    past = "lt" if order[0].startswith("-") else "gt"
    values = [one_line(str(each)) for each in json.loads(base64.urlsafe_b64decode(cursor))]
    bounds = [(f"{c.lstrip('-')}__{past}", v) for c, v in zip(order, values, strict=True)]
    return reduce(or_, map(Q, bounds)) & Q((f"{bounds[0][0]}e", values[0]))
