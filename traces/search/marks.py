"""A set of ids as a row of 0s and 1s, since a common word is in tens of thousands of passages.

Making, sending and reading such a row takes a fraction of the time that a list of the ids does.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from django.db import connection
from django.db.models import BinaryField, F, IntegerField, Value
from django.db.models.functions import Cast, Substr
from django.db.models.lookups import Exact

_GROUP = 60  # ids that the database packs into one integer


@dataclass(frozen=True)
class Marks:
    row: str  # the character at an id is "1" if it is in the set

    @classmethod
    def select(cls, column: str, from_where: str, values: Sequence[str]) -> Self:
        """Of a column in which no id is repeated."""
        bit = f"CAST(1 AS bigint) << CAST({_GROUP - 1} - {column} %% {_GROUP} AS integer)"
        sql = f"SELECT {column} / {_GROUP}, CAST(sum({bit}) AS bigint) {from_where} GROUP BY 1"
        with connection.cursor() as cursor:
            cursor.execute(sql, values)
            packed = dict(cursor.fetchall())
        groups = ["0" * _GROUP] * (max(packed, default=-1) + 1)
        for number, bits in packed.items():
            groups[number] = f"{bits:b}".zfill(_GROUP)
        return cls("".join(groups))

    def __len__(self) -> int:
        return self.row.count("1")

    def __iter__(self) -> Iterator[int]:
        return (found.start() for found in re.finditer("1", self.row))

    def __contains__(self, number: int) -> bool:
        return self.row[number : number + 1] == "1"

    def has_id(self) -> Exact:
        """`in`, as a filter."""
        row = Cast(Value(self.row), BinaryField())  # in which a place is found without counting
        place = Cast(F("id") + 1, IntegerField())
        return Exact(Substr(row, place, 1, output_field=BinaryField()), Value(b"1"))
