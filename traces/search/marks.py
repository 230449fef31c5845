"""A set of ids as a row of 0s and 1s, since a common word is in tens of thousands of passages.

Making, sending and reading such a row takes a fraction of the time that a list of the ids does.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from django.db import connection
from django.db.models import BinaryField, F, IntegerField, Q, Value
from django.db.models.functions import Cast, Substr
from django.db.models.lookups import Exact

_GROUP = 60  # ids that the database packs into one integer, which has 63 bits besides its sign


@dataclass(frozen=True)
class Marks:
    start: int  # the id at which the row begins, so that long-erased ids cost nothing
    row: str

    @classmethod
    def select(cls, column: str, from_where: str, values: Sequence[str]) -> Self:
        """No id may be repeated in the column, since a sum stands in for a bitwise "or"."""
        bit = f"CAST(1 AS bigint) << CAST({_GROUP - 1} - {column} %% {_GROUP} AS integer)"
        sql = f"SELECT {column} / {_GROUP}, CAST(sum({bit}) AS bigint) {from_where} GROUP BY 1"
        with connection.cursor() as cursor:
            cursor.execute(sql, values)
            packed = dict(cursor.fetchall())
        first, last = min(packed, default=0), max(packed, default=0)
        groups = ["0" * _GROUP] * (last - first + 1)
        for number, bits in packed.items():
            groups[number - first] = f"{bits:b}".zfill(_GROUP)
        return cls(first * _GROUP, "".join(groups))

    def __len__(self) -> int:
        return self.row.count("1")

    def __iter__(self) -> Iterator[int]:
        return (self.start + found.start() for found in re.finditer("1", self.row))

    def __contains__(self, number: int) -> bool:
        return number >= self.start and self.row.startswith("1", number - self.start)

    def include(self, column: str) -> Q:
        """`in`, as a filter."""
        row = Cast(Value(self.row), BinaryField())  # `substr` jumps in bytes, but scans in text
        place = Cast(F(column) - self.start + 1, IntegerField())  # SQL counts from 1
        marked = Exact(Substr(row, place, 1, output_field=BinaryField()), Value(b"1"))
        return Q(marked, **{f"{column}__gte": self.start})
