"""Keyset paging: a page costs the same however deep it lies, and new rows never shift it."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from django.core.exceptions import EmptyResultSet, ValidationError
from django.db import DataError
from django.db.models import Model, Q, QuerySet

from traces.refusals import Refusal
from traces.text import one_line

_NOT_OURS = "The cursor is not one that this list gave out."
Row = TypeVar("Row", bound=Model)
Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next: str | None


def page_of(rows: QuerySet[Row], order: list[str], cursor: str | None, limit: int) -> Page[Row]:
    """`order` names one unique column, or a column and its tie-breaker, in one direction."""
    columns = [column.lstrip("-") for column in order]
    rows = rows.order_by(*order)
    if cursor:
        past = "lt" if order[0].startswith("-") else "gt"
        try:
            values = [one_line(str(v)) for v in json.loads(base64.urlsafe_b64decode(cursor))]
            after = Q()
            for column, value in zip(columns, values, strict=True):
                after |= Q(**{f"{column}__{past}": value})
            rows = rows.filter(after, **{f"{columns[0]}__{past}e": values[0]})
            with suppress(EmptyResultSet):
                rows.query.sql_with_params()  # some values are only refused as they become SQL
        except (TypeError, ValueError, ValidationError, RecursionError, OverflowError):
            raise Refusal(_NOT_OURS) from None
    try:
        items = list(rows[: limit + 1])
    except DataError:  # and others only by the database
        raise Refusal(_NOT_OURS) from None
    if len(items) <= limit:
        return Page(items, None)
    return Page(items[:limit], cursor_after(items[limit - 1], order))


def cursor_after(row: Model, order: list[str]) -> str:
    values = [str(getattr(row, column.lstrip("-"))) for column in order]
    return base64.urlsafe_b64encode(json.dumps(values).encode()).decode()
