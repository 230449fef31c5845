"""Every route reads masked content, whether it thinks of that or not, but for a revealed run's."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import wraps

from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.utils import timezone

from agentdesk.api.authentication import CONFIG, config_for
from agentdesk.runtime import privacy
from agentdesk.web.pages import PageRequest, View
from traces import masking
from traces.actors import Ability
from traces.models import Run

REVEALED_FOR = timedelta(minutes=10)
_REVEALED = "revealed"  # In a session, this key maps the ids of runs to the ends of their reveals.


class Masks:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        request.META.pop(CONFIG, None)  # After a long poll's wait, the settings may have changed.
        with masking.applied(lambda: config_for(request).privacy.projection):
            response = self._get_response(request)
        if isinstance(response, StreamingHttpResponse):
            response.streaming_content = masking.each(iter(response), privacy.masked)
        return response


def set_revealed(request: PageRequest, run: Run, lasting: timedelta) -> None:
    now = timezone.now()
    ends = request.session.get(_REVEALED, {}) | {run.id: (now + lasting).timestamp()}
    request.session[_REVEALED] = {id: end for id, end in ends.items() if end > now.timestamp()}


def revealed_until(request: PageRequest, run_id: str) -> datetime | None:
    end = datetime.fromtimestamp(request.session.get(_REVEALED, {}).get(run_id, 0), UTC)
    return end if end > timezone.now() and request.actor.can(Ability.MANAGE) else None


def revealable(view: View) -> View:
    """While its run is revealed, nothing is masked for the view, so it must show no other run."""

    @wraps(view)
    def showing(request: PageRequest, run_id: str, **parts: str) -> HttpResponseBase:
        kept = Run.objects.filter(erased_at=None)  # The page of an erased run lists its replays.
        if not (revealed_until(request, run_id) and kept.filter(pk=run_id).exists()):
            return view(request, run_id=run_id, **parts)
        with masking.lifted():
            return view(request, run_id=run_id, **parts)

    return showing
