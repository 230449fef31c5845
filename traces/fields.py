"""Column types and ids shared by every app."""

import base64
import json
import re
import secrets
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from django.db import models

from traces import masking, payloads
from traces.masks import Mask
from traces.payloads import Json

if TYPE_CHECKING:
    _Field = models.Field[Json, Json]
    _CharField = models.CharField[Json, Json]
else:
    _Field, _CharField = models.Field, models.CharField


class PayloadField(_Field):
    """Any JSON value, kept as text: `jsonb` would drop key order and refuse NUL."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Json) -> str | None:
        return None if value is None and self.null else payloads.dumps(value)

    def from_db_value(self, value: str | None, *_: Any) -> Json:
        return None if value is None else json.loads(value)


class _Masked(_Field):
    """A column of content, which is masked as it loads wherever a mask applies."""

    stored_as: str  # Migrations know only this field, since masks change nothing that is stored.

    def __init__(self, how: Callable[[Mask, Json], Json] = Mask.value, **options: Any) -> None:
        super().__init__(**options)
        self._how = how

    def get_db_converters(self, connection: Any) -> list[Any]:
        return [*super().get_db_converters(connection), self._shown]

    def get_db_prep_save(self, value: Json, connection: Any) -> Any:
        if value and masking.current():
            raise RuntimeError(f"{self} was to be written under a mask. Make the action unmasked.")
        return super().get_db_prep_save(value, connection)

    def deconstruct(self) -> Any:
        name, _, positional, named = super().deconstruct()
        return name, self.stored_as, positional, named

    def _shown(self, value: Json, *_: Any) -> Json:
        return masking.shown(value, self._how) if value else value


class ContentField(_Masked, PayloadField):
    stored_as = "traces.fields.PayloadField"


class LabelField(_Masked, _CharField):
    stored_as = "django.db.models.CharField"


def choices(values: Iterable[str]) -> list[tuple[str, str]]:
    return [(str(value), str(value)) for value in values]


def one_of(column: str, values: Iterable[str], name: str) -> models.CheckConstraint:
    """The database's own guard on a column with `choices`, which Django checks only in forms."""
    allowed = models.Q(**{f"{column}__in": [str(value) for value in values]})
    return models.CheckConstraint(condition=allowed, name=name)


def new_id(prefix: str) -> str:
    return id_from(prefix, secrets.token_bytes(10))


def id_from(prefix: str, ten_bytes: bytes) -> str:
    return f"{prefix}_{base64.b32encode(ten_bytes).decode().lower()}"


def is_id(prefix: str, text: str) -> bool:
    """Whether the text has the form of an id that `new_id` makes."""
    return bool(re.fullmatch(f"{prefix}_[a-z2-7]{{16}}", text))


def new_salt() -> str:
    return secrets.token_hex(32)
