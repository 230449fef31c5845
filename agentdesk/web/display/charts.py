"""The geometry of the charts that `macros/charts.html` draws."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from traces.analysis.statistics import Amount, Column


class _Stacked(NamedTuple):
    marks: list[tuple[datetime, Amount, dict[str, str]]]  # The dict is a rectangle's attributes.
    tallest: int
    ticks: list[datetime]
    legend: list[tuple[str, int]]


def stacked(data: list[Column]) -> _Stacked:
    tallest = max(sum(amount.value for amount in column.amounts) for column in data)
    slot, marks, totals = 100 / len(data), [], Counter[str]()
    for index, column in enumerate(data):
        top = 100.0
        for amount in filter(lambda amount: amount.value, column.amounts):
            height = 100 * amount.value / tallest
            top -= height
            box = {"x": slot * (index + 0.1), "y": top, "width": slot * 0.8, "height": height}
            marks.append((column.start, amount, {k: f"{v:.2f}%" for k, v in box.items()}))
            totals[amount.name] += int(amount.value)
    ticks = [data[index].start for index in (0, len(data) // 2, -1)]
    legend = [(each.name, totals[each.name]) for each in data[0].amounts if totals[each.name]]
    return _Stacked(marks, int(tallest), ticks, legend)
