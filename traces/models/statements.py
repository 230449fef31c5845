"""The plain SQL by which a unit of work loads and writes its rows.

These few statements run at every step of every run, and a queryset takes several times as long to
build one as the database takes to run it. Everything else uses querysets.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, models

from traces import masking
from traces.masks import Mask

Row = TypeVar("Row", bound=models.Model)
_ROWS_AT_ONCE = 200  # This keeps a statement within every database's limit on values.


def select(model: type[Row], *, along: str = "", lock: bool = False, **columns: Any) -> list[Row]:
    """Load the rows whose columns have these values. SQLite's transactions need no row lock.

    Each row comes with the one that its foreign key `along` points at, as by `select_related`.
    """
    database, table = connections[DEFAULT_DB_ALIAS], model._meta.db_table
    wanted, source = _columns(model), table
    if along:
        key: Any = model._meta.get_field(along)
        other = key.related_model._meta
        wanted += f", {_columns(other.model)}"
        source += f" JOIN {other.db_table} ON {other.db_table}.id = {table}.{key.column}"
    tests = [f"{table}.{k} {'IS NULL' if v is None else '= %s'}" for k, v in columns.items()]
    locking = " FOR NO KEY UPDATE" if lock and database.features.has_select_for_update else ""
    with _cursor() as cursor:
        cursor.execute(
            f"SELECT {wanted} FROM {source} WHERE {' AND '.join(tests) or 'TRUE'}{locking}",
            [value for value in columns.values() if value is not None],
        )
        found = cursor.fetchall()
    width, rows = len(model._meta.concrete_fields), []
    for values in found:
        rows.append(row := _loaded(model, values[:width], database))
        if along:
            setattr(row, along, _loaded(other.model, values[width:], database))
    return rows


def newest(model: type[models.Model], column: str) -> Any:
    """Return that column of the row that was added last, or None if there is no row."""
    with _cursor() as cursor:
        cursor.execute(f"SELECT {column} FROM {model._meta.db_table} ORDER BY id DESC LIMIT 1")
        return (cursor.fetchone() or [None])[0]


def steps_with_calls(run_id: str, after: int, before: int, kinds: Sequence[str]) -> list[Any]:
    """Each row has a step's position, kind and body, and its call's turn, slot, tool and risk."""
    with _cursor() as cursor:
        cursor.execute(
            "SELECT step.position, step.kind, step.body, turn.position, slot, tool, risk "
            "FROM traces_step AS step LEFT JOIN traces_call ON traces_call.id = step.call_id "
            "LEFT JOIN traces_step AS turn ON turn.id = turn_id "
            "WHERE step.run_id = %s AND step.position > %s AND step.position < %s "
            f"AND step.kind IN ({', '.join(['%s'] * len(kinds))}) ORDER BY step.position",
            [run_id, after, before, *map(str, kinds)],
        )
        rows = cursor.fetchall()
    return [(*row[:2], masking.shown(json.loads(row[2]), Mask.record), *row[3:]) for row in rows]


def insert(rows: Sequence[models.Model]) -> None:
    """The rows are of one model. Those that the database numbers are given their ids."""
    if not rows:
        return
    meta = rows[0]._meta
    fields = [f for f in meta.concrete_fields if not (f.primary_key and rows[0].pk is None)]
    columns, marks = ", ".join(f'"{f.column}"' for f in fields), ", ".join(["%s"] * len(fields))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE]
        with _cursor() as cursor:
            cursor.execute(
                f"INSERT INTO {meta.db_table} ({columns}) "
                f"VALUES {', '.join([f'({marks})'] * len(batch))} RETURNING {meta.pk.column}",
                [value for row in batch for value in _values(row, fields)],
            )
            for row, (key,) in zip(batch, cursor.fetchall(), strict=True):
                row.pk, row._state.adding, row._state.db = key, False, connection.alias


def update(row: models.Model, names: Iterable[str]) -> None:
    meta = row._meta
    fields: list[Any] = [meta.get_field(name) for name in names]
    settings = ", ".join(f'"{field.column}" = %s' for field in fields)
    with _cursor() as cursor:
        cursor.execute(
            f"UPDATE {meta.db_table} SET {settings} WHERE {meta.pk.column} = %s",
            [*_values(row, fields), row.pk],
        )


def _cursor() -> Any:
    """The desk's PostgreSQL backend has a cursor whose statements the server plans only once."""
    database = connections[DEFAULT_DB_ALIAS]
    return getattr(database, "preparing_cursor", database.cursor)()


@cache
def _columns(model: type[models.Model]) -> str:
    meta = model._meta
    return ", ".join(f'{meta.db_table}."{field.column}"' for field in meta.concrete_fields)


@cache
def _converters(model: type[models.Model]) -> list[tuple[int, Any, Any]]:
    """The functions by which Django turns columns into values, each with its column's place."""
    table, fields = model._meta.db_table, model._meta.concrete_fields
    return [
        (place, each, convert)
        for place, each in enumerate(field.get_col(table) for field in fields)
        for convert in connection.ops.get_db_converters(each) + each.get_db_converters(connection)
    ]


def _loaded(model: type[Row], stored: Sequence[Any], database: Any) -> Row:
    values = list(stored)
    for place, column, convert in _converters(model):
        values[place] = convert(values[place], column, database)
    return model.from_db(database.alias, (), values)


def _values(row: models.Model, fields: Iterable[Any]) -> list[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(getattr(row, field.attname), database) for field in fields]
