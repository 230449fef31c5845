"""Column types and ids shared by every app."""

import base64
import json
import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from django.db import models
from django.db.models.functions import Cast

from traces import payloads
from traces.payloads import Json

if TYPE_CHECKING:
    _Field = models.Field[Json, Json]
else:
    _Field = models.Field


class PayloadField(_Field):
    """Any JSON value, kept as text: `jsonb` would drop key order and refuse NUL."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Json) -> str | None:
        return None if value is None and self.null else payloads.dumps(value)

    def from_db_value(self, value: str | None, *_: Any) -> Json:
        return None if value is None else json.loads(value)


def choices(values: Iterable[str]) -> list[tuple[str, str]]:
    return [(str(value), str(value)) for value in values]


def one_of(column: str, values: Iterable[str], name: str) -> models.CheckConstraint:
    """The database's own guard on a column with `choices`, which Django checks only in forms."""
    allowed = models.Q(**{f"{column}__in": [str(value) for value in values]})
    return models.CheckConstraint(condition=allowed, name=name)


def unindexed(column: str) -> Cast:
    """The column, in a form that keeps SQLite from choosing its index over a better one."""
    return Cast(column, models.TextField())


def new_id(prefix: str) -> str:
    return f"{prefix}_{base64.b32encode(secrets.token_bytes(10)).decode().lower()}"


def new_salt() -> str:
    return secrets.token_hex(32)
