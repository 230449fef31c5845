"""Charts as inline SVG, in which every mark is a link to the runs behind it."""

from collections import Counter

from django.utils.safestring import SafeString

from agentdesk.web.display.parts import component
from traces.analysis.statistics import Amount, Column


def columns(data: list[Column], unit: str) -> SafeString:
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
    style = {"minute": "H:i", "hour": "H:i", "day": "M j", "month": "M Y"}[unit]
    ticks = [data[index].start for index in (0, len(data) // 2, -1)]
    legend = [(each.name, totals[each.name]) for each in data[0].amounts if totals[each.name]]
    return component(
        "columns", marks=marks, tallest=int(tallest), ticks=ticks, style=style, legend=legend
    )


def bars(amounts: list[Amount], tone: str, timed: bool = False) -> SafeString:
    longest = max((max(each.value, each.second) for each in amounts), default=0) or 1
    rows = [
        (a, f"{100 * a.value / longest:.1f}%", f"{100 * a.second / longest:.1f}%") for a in amounts
    ]
    return component("bars", rows=rows, tone=tone, timed=timed)
