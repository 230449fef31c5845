"""A set of passages as a row of 0s and 1s, since a common word is in tens of thousands of them.

Making, sending and reading such a row takes a fraction of the time that a list of the ids does.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from django.db import connection
from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL

_GROUP = 60  # The database packs this many ids into one integer, which has 63 bits and a sign.
# The row is sent as bytes, since `substr` jumps in those but scans in text. SQL counts from 1.
_ANY_BETWEEN = {
    "sqlite": "{last} >= {start} AND instr("
    "substr(CAST(%s AS blob), max({first} - {start}, 0) + 1, {last} - {first} + 1), x'31') > 0",
    "postgresql": "position('1' IN "
    "substr(%s::bytea, ({first} - {start})::integer + 1, ({last} - {first})::integer + 1)) > 0",
}


@dataclass(frozen=True)
class Bitmap:
    start: int = 0  # The row begins at this id, so that long-erased ids cost nothing.
    row: str = ""

    @classmethod
    def select(cls, from_where: str, values: Sequence[str]) -> list[Self]:
        """Select the `rowid`s for each value. None may repeat, since a sum stands in for "or"."""
        if not values:
            return []
        bit = f"CAST(1 AS bigint) << CAST({_GROUP - 1} - rowid %% {_GROUP} AS integer)"
        groups = f"rowid / {_GROUP}, CAST(sum({bit}) AS bigint) {from_where} GROUP BY 2"
        sql = " UNION ALL ".join(f"SELECT {place}, {groups}" for place in range(len(values)))
        packed: list[dict[int, int]] = [{} for _ in values]
        with connection.cursor() as cursor:
            cursor.execute(sql, values)
            for place, number, bits in cursor.fetchall():
                packed[place][number] = bits
        return list(map(cls._unpacked, packed))

    @classmethod
    def _unpacked(cls, packed: dict[int, int]) -> Self:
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

    def runs(self) -> Q:
        """Match the runs with one of these passages, mostly by the ids that the runs keep."""
        first, penultimate, last = (
            f"traces_run.{which}_passage" for which in ("first", "penultimate", "last")
        )
        earlier = f"{penultimate} > 0 AND {self._any_between(first, penultimate)}"
        near = f"{self._any_between(last, last)} OR {earlier}"
        own = "SELECT 1 FROM traces_passage AS own WHERE own.run_id = traces_run.id"
        # With EXISTS, PostgreSQL may go through all passages first.
        asked = f"({own} AND {self._any_between('own.id', 'own.id')} LIMIT 1) IS NOT NULL"
        # With up to two passages, no other run's lie in the range.
        sure = f"{penultimate} IN (0, {first}) OR {asked}"
        # The conditions are kept apart, so that the cheap one can be tested before any filters.
        return Q(
            RawSQL(near, [self.row] * 2, BooleanField()), RawSQL(sure, [self.row], BooleanField())
        )

    def _any_between(self, first: str, last: str) -> str:
        return _ANY_BETWEEN[connection.vendor].format(first=first, last=last, start=self.start)
