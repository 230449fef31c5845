"""The plain SQL by which a unit of work loads and writes its rows.

These few statements run at every step of every run, and a queryset takes several times as long to
build one as the database takes to run it. Everything else uses querysets.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, models

Row = TypeVar("Row", bound=models.Model)
_ROWS_AT_ONCE = 200  # This keeps a statement within every database's limit on values.


def select(model: type[Row], where: str, *values: object, lock: bool = False) -> list[Row]:
    """SQLite needs no lock on a row, since each of its write transactions has the whole file."""
    locking = " FOR NO KEY UPDATE" if lock and connection.features.has_select_for_update else ""
    query = f"SELECT * FROM {model._meta.db_table} WHERE {where}{locking}"
    return list(model._meta.default_manager.raw(query, values))  # type: ignore[union-attr]


def insert(rows: Sequence[models.Model]) -> None:
    """The rows are of one model. Those that the database numbers are given their ids."""
    meta = rows[0]._meta
    fields = [f for f in meta.concrete_fields if not (f.primary_key and rows[0].pk is None)]
    columns, marks = ", ".join(f'"{f.column}"' for f in fields), ", ".join(["%s"] * len(fields))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE]
        with connection.cursor() as cursor:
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
    with connection.cursor() as cursor:
        cursor.execute(
            f"UPDATE {meta.db_table} SET {settings} WHERE {meta.pk.column} = %s",
            [*_values(row, fields), row.pk],
        )


def _values(row: models.Model, fields: Iterable[Any]) -> list[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(getattr(row, field.attname), database) for field in fields]
