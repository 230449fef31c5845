"""A run's trace as a tree with a waterfall. Only the spans that are in view are unpacked."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.http import HttpResponse
from django.shortcuts import render

from agentdesk.web.forms import Form, Number, Text
from agentdesk.web.masks import revealable
from agentdesk.web.pages import PageRequest, page, saved_as
from traces import payloads
from traces.importing.readers import operations
from traces.messages import Entry, Turn
from traces.models import Call, Run, span
from traces.refusals import NotFound
from traces.spans import Span
from traces.text import one_line

_LEAD_IN = 10


class TreeForm(Form):
    span = Text()
    under = Text()  # Only this span and those inside it are drawn.
    row = Number()  # The drawing begins after this many rows.


class _Line(NamedTuple):
    id: str
    depth: int
    failed: bool


@dataclass(frozen=True)
class Node:
    span: Span
    depth: int = 0
    gated: Call | None = None  # The span is this call, of which the gate has its own record.

    @cached_property
    def kind(self) -> str:
        return operations.kind_of(self.span)

    @property
    def error(self) -> str:
        return operations.error_of(self.span)

    @property
    def pause(self) -> str:
        return operations.pause_of(self.span)

    @property
    def losses(self) -> list[str]:
        return operations.losses_of(self.span)

    @property
    def duration_ms(self) -> float:
        return 1000 * (self.span.end - self.span.start)

    @property
    def usage(self) -> payloads.JsonObject:
        return operations.about_turn(self.span)

    @property
    def conversation(self) -> list[Entry]:
        if self.kind != "model":
            return []
        reply = operations.reply_of(self.span)
        return [*operations.inputs_of(self.span), *[reply] * (reply != Turn())]

    @property
    def given_and_gave(self) -> tuple[payloads.Json, payloads.Json]:
        if self.kind == "tool":
            return operations.call_of(self.span).arguments, operations.answer_of(self.span).value
        return operations.input_of(self.span), operations.output_of(self.span)

    @property
    def documents(self) -> list[payloads.JsonObject]:
        return operations.documents_of(self.span)


class Tree:
    ROWS = 100

    def __init__(self, run: Run, span: str = "", under: str = "", row: int | None = None) -> None:
        self.run, self.under = run, under
        found = run.spans.filter(is_event=False).order_by("started_at", "number")
        self.lines = _depth_first(list(found.values_list("span_id", "parent", "failed")), under)
        places = {line.id: place for place, line in enumerate(self.lines)}
        self.at = places.get(span, row or 0)
        usual = 0 if self.at < self.ROWS else self.at - _LEAD_IN
        self.first = max(0, min(usual if row is None else row, len(self.lines) - 1))
        self.at = min(max(self.at, self.first), self.first + self.ROWS - 1, len(self.lines) - 1)
        if self.lines and not (span or under or row):  # A model's span says more than the root.
            self.at = next((n for n, node in enumerate(self.nodes) if node.kind == "model"), 0)

    @cached_property
    def nodes(self) -> list[Node]:
        lines = self.lines[self.first : self.first + self.ROWS]
        spans = {each.id: each for each in span.whole(self.run, (line.id for line in lines))}
        twins = {line.id: self.run.twins[line.id] for line in lines if line.id in self.run.twins}
        calls = self.run.calls.in_bulk(twins.values())
        return [Node(spans[id], depth, calls.get(twins.get(id))) for id, depth, _ in lines]

    @property
    def chosen(self) -> Node:
        return self.nodes[self.at - self.first]

    @property
    def has_inner(self) -> bool:
        return any(line.depth > self.chosen.depth for line in self.lines[self.at + 1 : self.at + 2])

    @cached_property
    def failures(self) -> list[str]:
        """The spans that failed, beginning after the chosen one and going round."""
        in_turn = self.lines[self.at + 1 :] + self.lines[: self.at + 1]
        return [line.id for line in in_turn if line.failed]

    @cached_property
    def extent(self) -> tuple[float, float]:
        start = min(node.span.start for node in self.nodes)
        return start, max(node.span.end for node in self.nodes) - start

    def bar(self, node: Node) -> tuple[float, float]:
        """Where its bar begins and how wide it is, in percent of the time that is in view."""
        start, length = self.extent
        scale = 99 / (length or 1)
        own = node.span.end - node.span.start
        return round((node.span.start - start) * scale, 2), round(max(1, own * scale), 2)


def _depth_first(rows: list[tuple[str, str, bool]], under: str) -> list[_Line]:
    """A span whose parent has not arrived is a root. So is one of any that form a cycle."""
    failed, children = {id: has_failed for id, _, has_failed in rows}, defaultdict(list)
    for id, parent, _ in rows:
        children[parent if parent in failed else None].append(id)
    lines = []
    for root in [under] if under in failed else [*children[None], *failed]:
        stack = [(root, 0)]
        while stack:
            id, depth = stack.pop()
            if id in failed:
                lines.append(_Line(id, depth, failed.pop(id)))
                stack += [(child, depth + 1) for child in reversed(children.get(id, ()))]
    return lines


def of(request: PageRequest, run: Run) -> Tree | None:
    tree = Tree(run, **TreeForm(request.GET).cleaned()) if run.span_count else None
    return tree if tree and tree.lines else None


@page("GET")
@revealable
def fragment(request: PageRequest, run_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    return render(request, "runs/tree.html", {"run": run, "tree": of(request, run)})


@page("GET")
@revealable
def download(request: PageRequest, run_id: str, span_id: str) -> HttpResponse:
    run = Run.objects.find(run_id, request.actor)
    for found in span.whole(run, [one_line(span_id)]):
        text = payloads.dumps(payloads.finite(vars(found)), indent=2)
        return HttpResponse(text, "application/json", headers=saved_as(f"{found.id}.json"))
    raise NotFound("This run has no such span.")
