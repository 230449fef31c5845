"""When content is masked: as it is read from the database for a reader.

The columns that hold content mask it as they load, so whatever is then clipped, compared, searched
or exported never had the true value. Actions run `unmasked`, and no such column can be written
while a mask applies. Workers read true values, unless they apply a mask themselves.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import ParamSpec, TypeVar, cast

from django.db import models

from traces.masks import Mask, masks_in
from traces.payloads import Json
from traces.refusals import Invalid, NotFound, Refusal

Given = ParamSpec("Given")
Value = TypeVar("Value")
Source = Callable[[], Mask | None]  # It is asked only once content is read, since that is a query.


def _no_mask() -> None:
    return None


_source: ContextVar[Source] = ContextVar("mask", default=_no_mask)


def current() -> Mask | None:
    return _source.get()()


@contextmanager
def applied(source: Source) -> Iterator[None]:
    token = _source.set(cache(source))
    try:
        yield
    finally:
        _source.reset(token)


@contextmanager
def lifted() -> Iterator[None]:
    """Read true values. A refusal that quotes one is masked on its way out."""
    token = _source.set(_no_mask)
    try:
        try:
            yield
        finally:
            _source.reset(token)
    except Refusal as refusal:
        refusal.args = (shown(str(refusal)),)
        raise


def each(
    chunks: Iterable[Value], how: Callable[[], AbstractContextManager[None]]
) -> Iterator[Value]:
    """Make each chunk of a stream under `how`, since each may be made on another thread."""
    remaining = iter(chunks)
    while True:
        with how():
            chunk = next(remaining, None)
        if chunk is None:
            return
        yield chunk


def shown(value: Json, how: Callable[[Mask, Json], Json] = Mask.value) -> Json:
    return how(mask, value) if (mask := current()) else value


def true(row: Value) -> Value:
    """The row as it is stored. Call this where a mask applies, and use the row under `lifted`."""
    if not current():
        return row
    with lifted():
        return _afresh(row)


def unmasked(action: Callable[Given, Value]) -> Callable[Given, Value]:
    """The action gets its rows with their true values, and a row that it returns is masked."""

    @wraps(action)
    def acting(*given: Given.args, **named: Given.kwargs) -> Value:
        if not current():
            return action(*given, **named)
        call: Callable[..., Value] = action
        with lifted():
            made = call(*map(_afresh, given), **{k: _afresh(v) for k, v in named.items()})
        return _afresh(made)

    return acting


def require_no_mask(value: Json, what: str) -> None:
    for mask in masks_in(value)[:1]:
        raise Invalid(
            f"{what}: {mask} is a mask, and cannot be sent as a value. "
            "Leave the masked text exactly as it was, or write the value out."
        )


def _afresh(row: Value) -> Value:
    if not isinstance(row, models.Model):
        return row
    if found := models.QuerySet(type(row)).filter(pk=row.pk).first():
        return cast(Value, found)
    raise NotFound(f"There is no such {type(row).__name__.lower()}.")
