"""The checklist on the sample desk's first page. An item is ticked only once it has been done.

Only the `demo` command installs this middleware. The sample desk has one visitor, so the middleware
notes in memory which pages have been shown, and which item the visitor is following.
"""

from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import ClassVar
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from agentdesk.accounts.models import Passkey
from agentdesk.experiments import results
from agentdesk.experiments.models import Experiment, Status, Suite
from approvals.models import Request
from traces.actors import SHELL
from traces.audit.events import Event
from traces.models import AuditRecord, Call

_SUITE = "deletions"
_FOLDER = "/checklist/"
_REVEALS = (Event.CALL_REVEALED.value, Event.RUN_REVEALED.value)


@dataclass(frozen=True)
class Sights:
    """These parts of the sample's history are what the checklist leads to."""

    advised: Request
    edited: Call
    traced: Call
    denied: Call
    limited: Request
    signed: Request


@dataclass(frozen=True)
class Item:
    title: str
    text: str
    url: str
    check: Callable[[], bool]  # Pages call this only for the items that they show.

    @property
    def is_done(self) -> bool:
        return self.check()


class Tour:
    sights: ClassVar[Sights]

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response
        self._shown: set[tuple[str, str]] = set()  # Each is a page's path and its search.
        self._missed: set[str] = set()  # These paths have answered 404.
        self.following = 0  # Every page repeats the item with this number, unless it is 0.

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.path.startswith(_FOLDER):
            return self._follow(request.path)
        if request.path == reverse("overview"):
            self.following = 0
        request.tour = self  # type: ignore[attr-defined]
        response = self._get_response(request)
        if request.method == "GET" and response.status_code == HTTPStatus.OK:
            self._shown.add((request.path, request.GET.get("q", "")))
        elif response.status_code == HTTPStatus.NOT_FOUND:
            self._missed.add(request.path)
        return response

    def link(self, number: int) -> str:
        return f"{_FOLDER}{number}/"

    def items(self) -> list[Item]:
        sights = self.sights
        receipt = reverse("receipt", args=[sights.edited.run_id, sights.edited.id])
        traced = reverse("run", args=[sights.traced.run_id])
        limited = reverse("request", args=[sights.limited.id])
        reveals = AuditRecord.objects.filter(action__in=_REVEALS, run=sights.limited.call.run_id)
        return [
            Item(
                "Decide a call with advice on its card",
                "An adviser has a concern about a deletion. Reject it, or edit it to 90 days.",
                reverse("request", args=[sights.advised.id]),
                Request.objects.filter(pk=sights.advised.id).decided().exists,
            ),
            Item(
                "Read an auditor's receipt",
                "It shows who asked for an earlier deletion, how it was edited, and what ran.",
                receipt,
                lambda: self._was_shown(receipt),
            ),
            Item(
                "Read a traced run with a gated call",
                "An agent that runs elsewhere sent its trace. Its rollback waited for an approval.",
                traced,
                lambda: self._was_shown(traced),
            ),
            Item(
                "Open a failure group",
                "The agent keeps trying to delete orders. Open the largest group to see its runs.",
                reverse("failures"),
                lambda: self._was_shown(reverse("runs"), f"failure:{sights.denied.failure}"),
            ),
            _experiment(),
            Item(
                "See a limit across runs",
                "Refunds past 500 on one order need an approver. Another run has refunded 400.",
                limited,
                lambda: self._was_shown(limited),
            ),
            Item(
                "Reveal a masked value",
                "That refund names a card number. Press Reveal, which goes on the audit log.",
                limited,
                reveals.exists,
            ),
            _passkey(sights.signed),
            Item(
                "Find a team's agent hidden from others",
                "That refund is the billing team's. Sign in as sample-approver, and choose this. "
                "The desk then answers as if the refund did not exist.",
                limited,
                lambda: limited in self._missed,
            ),
        ]

    def _follow(self, path: str) -> HttpResponse:
        for number, item in enumerate(self.items(), 1):
            if path == self.link(number):
                self.following = number
                return redirect(item.url)
        return redirect("overview")

    def _was_shown(self, path: str, search: str = "") -> bool:
        return any(path == shown and search in q for shown, q in self._shown.copy())


def _experiment() -> Item:
    url = reverse("make_suite") + "?" + urlencode({"name": _SUITE, "q": "tool:delete_rows"})
    if Suite.objects.filter(pk=_SUITE).exists():
        url = reverse("suite", args=[_SUITE])
    return Item(
        "Fix it with an experiment",
        "Make a suite of all deletions, choose Try a change, and try the model scripted-careful.",
        url,
        _has_fixed_a_deletion,
    )


def _has_fixed_a_deletion() -> bool:
    """Any experiment counts, because the visitor may have made a suite of their own."""
    ended = Experiment.objects.filter(status=Status.COMPLETED)
    fixed = (each.case.gist for one in ended for each in results.report(one, SHELL).where("fixed"))
    return any((case.expect.tool, case.basis) == ("delete_rows", "failed") for case in fixed)


def _passkey(request: Request) -> Item:
    """Nobody can sign before they have a passkey, so the item first leads to where one is added."""
    text = "Add a passkey, which takes the demo's password. Then choose this item again."
    url = reverse("passkeys")
    if Passkey.objects.exists():
        text = "Choose this item, and approve the call that it opens. Your device signs that."
        url = reverse("request", args=[request.id])
    approvals = AuditRecord.objects.filter(action=Event.CALL_APPROVED.value, call=request.call_id)
    return Item("Sign an approval with a passkey", text, url, approvals.exists)
