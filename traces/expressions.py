"""Parts of queries that Django does not have."""

import json
from collections.abc import Iterable
from typing import Any

from django.db.models import Func, TextField, Value
from django.db.models.functions import Cast


def stored_text(column: str) -> Cast:
    """A payload's column as the JSON text that is stored, neither parsed nor masked."""
    return Cast(column, TextField())


def unindexed(column: str) -> Cast:
    """The column, in a form that keeps SQLite from choosing its index over a better one."""
    return stored_text(column)


class LongList(Func):
    """The right side of an `__in` lookup, sent as one JSON value.

    A plain list takes a parameter for each item, and SQLite limits how many a query may have.
    """

    template = "(SELECT value FROM json_each(%(expressions)s))"

    def __init__(self, items: Iterable[str] | Iterable[int], sql_type: str = "text") -> None:
        super().__init__(Value(json.dumps(list(items))), sql_type=sql_type)

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        template = "(SELECT json_array_elements_text(%(expressions)s::json)::%(sql_type)s)"
        return self.as_sql(compiler, connection, template=template)
