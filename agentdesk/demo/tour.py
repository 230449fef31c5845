"""The checklist on the sample desk's first page. An item is ticked only once it has been done.

Only the `demo` command installs this middleware. It notes in memory which pages have been shown.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import ClassVar
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from agentdesk.experiments import results
from agentdesk.experiments.models import Experiment, Status, Suite
from approvals.models import Request
from traces.actors import Actor
from traces.audit.events import Event
from traces.models import AuditRecord

SUITE = "kept-orders"
_REVEALS = (Event.CALL_REVEALED.value, Event.RUN_REVEALED.value)


@dataclass(frozen=True)
class Sights:
    """These parts of the sample's history are what the checklist leads to."""

    advised: str  # This is a request's id, as is `limited`.
    traced: str  # This is a run's id.
    failure: str  # This is the key of a failure group.
    limited: str


@dataclass(frozen=True)
class Item:
    title: str
    text: str
    url: str
    is_done: bool


class Tour:
    sights: ClassVar[Sights]

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response
        self._shown: set[tuple[str, str]] = set()  # Each is a page's path and its search.
        self._missed: set[str] = set()  # These paths have answered 404.

    def __call__(self, request: HttpRequest) -> HttpResponse:
        request.checklist = partial(self._items, self.sights)  # type: ignore[attr-defined]
        response = self._get_response(request)
        if request.method == "GET" and response.status_code == HTTPStatus.OK:
            self._shown.add((request.path, request.GET.get("q", "")))
        elif response.status_code == HTTPStatus.NOT_FOUND:
            self._missed.add(request.path)
        return response

    def _items(self, sights: Sights, actor: Actor) -> list[Item]:
        advised = Request.objects.filter(pk=sights.advised)
        traced = reverse("run", args=[sights.traced])
        limited = reverse("request", args=[sights.limited])
        group = f"failure:{sights.failure}"
        return [
            Item(
                "Decide a call with advice on its card",
                "An adviser has a concern about a deletion. Reject it, or edit it to 90 days.",
                reverse("request", args=[sights.advised]),
                advised.decided().exists(),
            ),
            Item(
                "Read a traced run with a gated call",
                "An agent elsewhere sent its spans, and waited here before it rolled back.",
                traced,
                self._was_shown(traced),
            ),
            Item(
                "Open a failure group",
                "The agent keeps trying to delete orders. Open the largest group to see its runs.",
                reverse("failures"),
                self._was_shown(reverse("runs"), group),
            ),
            _experiment(group, actor),
            Item(
                "See a limit across runs",
                "One refund of 400 went through. Another run's, on the same order, has to wait.",
                limited,
                self._was_shown(limited),
            ),
            Item(
                "Reveal a masked value",
                "That refund names a card number. Revealing it goes on the audit log.",
                limited,
                AuditRecord.objects.filter(action__in=_REVEALS).exists(),
            ),
            Item(
                "Find a team's agent hidden from others",
                "That refund is the billing team's. Sign in as sample-approver, and try this link.",
                limited,
                limited in self._missed and Request.objects.filter(pk=sights.limited).exists(),
            ),
        ]

    def _was_shown(self, path: str, search: str = "") -> bool:
        return any(path == shown and search in q for shown, q in self._shown.copy())


def _experiment(group: str, actor: Actor) -> Item:
    """The visitor may have made the suite under a name of their own."""
    ended = Experiment.objects.filter(status=Status.COMPLETED)
    fixed = (each.case.gist for one in ended for each in results.report(one, actor).where("fixed"))
    url = reverse("make_suite") + "?" + urlencode({"name": SUITE, "q": group})
    if Suite.objects.filter(pk=SUITE).exists():
        url = reverse("suite", args=[SUITE])
    return Item(
        "Fix it with an experiment",
        "Make a suite of that group, choose Try a change, and try the model scripted-careful.",
        url,
        any((case.expect.tool, case.basis) == ("delete_rows", "failed") for case in fixed),
    )
