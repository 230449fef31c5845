"""Statements that are put together once. Django takes ten times as long to do that as to run one.

It is for what is done at every step of a run, and for the busiest pages. All else uses querysets.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache, cached_property
from inspect import signature
from itertools import filterfalse
from operator import itemgetter
from typing import Any, Generic, Self, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models import Func, Value, query

Item = TypeVar("Item")


class Prepared(Generic[Item]):
    """Wraps a function that makes a queryset of its arguments, without looking at them."""

    def __init__(self, build: Callable[..., "models.QuerySet[Any, Item]"]) -> None:
        self._build = build

    def __call__(self, *values: object) -> list[Item]:
        sql, parameters, converters, make = self._compiled
        database = connections[DEFAULT_DB_ALIAS]
        given = [values[p.index] if isinstance(p, _Slot) else p for p in parameters]
        rows = [list(row) for row in fetch(sql, given)]
        for row in rows:
            for place, (functions, column) in converters.items():
                for convert in functions:
                    row[place] = convert(row[place], column, database)
        return [make(row) for row in rows]

    def first(self, *values: object) -> Item | None:
        return next(iter(self(*values)), None)

    @cached_property
    def _compiled(self) -> tuple[str, Any, Any, Callable[[list[Any]], Any]]:
        rows: Any = self._build(*map(_Slot, range(len(signature(self._build).parameters))))
        compiler = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = _with_names_written_in(*compiler.as_sql())
        columns = [column for column, *_ in compiler.select]
        make: Callable[[list[Any]], Any] = tuple
        if rows._iterable_class is query.FlatValuesListIterable:
            make = itemgetter(0)
        elif rows._iterable_class is query.ModelIterable:
            names = [
                columns[place].target.attname for place in compiler.klass_info["select_fields"]
            ]
            populators: Any = query.get_related_populators  # its stubs are for a later Django
            related = populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)

            def make(row: list[Any]) -> Any:
                instance = rows.model.from_db(DEFAULT_DB_ALIAS, names, row[: len(names)])
                for each in related:
                    each.populate(row, instance)
                return instance

        return sql, parameters, compiler.get_converters(columns), make


class Ids(Func):
    """For `__in`: a list of ids, sent as one value, so that any length makes the same statement."""

    template = "(SELECT value FROM json_each(%(expressions)s))"

    def __init__(self, ids: object, sql_type: str = "text") -> None:
        given = Value(json.dumps(ids)) if isinstance(ids, list) else ids
        super().__init__(given, sql_type=sql_type)

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        template = "(SELECT json_array_elements_text(%(expressions)s::json)::%(sql_type)s)"
        return self.as_sql(compiler, connection, template=template)


def fetch(sql: str, values: Sequence[object]) -> list[Any]:
    """The rows of a statement whose text never changes. A list is sent as JSON."""
    database = connections[DEFAULT_DB_ALIAS]

    def adapt(value: object) -> object:
        if isinstance(value, datetime):
            return database.ops.adapt_datetimefield_value(value)
        return json.dumps(value) if isinstance(value, list) else value

    with _cursor(database) as cursor:
        cursor.execute(sql, list(map(adapt, values)))
        return list(cursor.fetchall())


class Row(models.Model):
    """A model whose `save` is prepared too. It sends no signals."""

    class Meta:
        abstract = True

    @classmethod
    def create(cls, **fields: Any) -> Self:
        (row := cls(**fields)).save()
        return row

    def save(self, *, update_fields: Iterable[str] | None = None, **_: Any) -> None:
        database, is_new = connections[DEFAULT_DB_ALIAS], self._state.adding
        sql, fields = _statement(type(self), is_new, tuple(update_fields or ()))
        values = [
            field.get_db_prep_save(getattr(self, field.attname), database) for field in fields
        ]
        with _cursor(database) as cursor:
            cursor.execute(sql, values)
            if is_new:
                (self.pk,) = cursor.fetchone()
        self._state.adding, self._state.db = False, DEFAULT_DB_ALIAS


def _with_names_written_in(sql: str, parameters: Sequence[object]) -> tuple[str, list[object]]:
    """Such as statuses. Given a list of them as values, PostgreSQL builds it anew for each row."""

    def is_name(value: object) -> bool:
        return isinstance(value, str) and value.isidentifier()

    marks = tuple(f"'{each}'" if is_name(each) else "%s" for each in parameters)
    return sql.replace("%%", "%%%%") % marks, list(filterfalse(is_name, parameters))


def _cursor(database: Any) -> Any:
    """Django's own sends the values inside the text, which PostgreSQL must plan anew each time."""
    if database.vendor != "postgresql":
        return database.cursor()
    database.ensure_connection()
    with database.wrap_database_errors:
        cursor = database.Database.Cursor(database.connection)
        # In binary, times are read by psycopg's compiled code, and not by Django's Python.
        cursor.format = database.Database.pq.Format.BINARY
        return database._prepare_cursor(cursor)


@cache
def _statement(model: type[Row], is_new: bool, only: tuple[str, ...]) -> tuple[str, list[Any]]:
    meta: Any = model._meta
    chosen = map(meta.get_field, only) if only else meta.concrete_fields
    fields = [f for f in chosen if f is not (meta.auto_field if is_new else meta.pk)]
    columns, key = [f'"{field.column}"' for field in fields], f'"{meta.pk.column}"'
    if is_new:
        marks = ", ".join(["%s"] * len(fields))
        return (
            f"INSERT INTO {meta.db_table} ({', '.join(columns)}) VALUES ({marks}) RETURNING {key}",
            fields,
        )
    return f"UPDATE {meta.db_table} SET {' = %s, '.join(columns)} = %s WHERE {key} = %s", [
        *fields,
        meta.pk,
    ]


class _Slot(models.Expression):
    """Stands for an argument until the statement is run."""

    def __init__(self, index: int) -> None:
        super().__init__(models.Field())
        self.index = index

    def as_sql(self, *_: object) -> Any:
        return "%s", [self]
