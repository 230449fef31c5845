"""The addresses that pages link to."""

from functools import cache, lru_cache
from urllib.parse import quote, quote_plus, urlencode

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from agentdesk.runtime import privacy
from traces.masks import holds_mask

_ANY_PART = "1234567890"  # Every path converter accepts digits.


@lru_cache(maxsize=256)
def url(name: str, *parts: str | int) -> str:
    """Reversing is slow and a page has hundreds of links, so each route is reversed once."""
    return _route(name, len(parts)).format(*(quote(str(part), safe="") for part in parts))


@cache
def _route(name: str, parts: int) -> str:
    return reverse(name, args=[_ANY_PART] * parts).replace(_ANY_PART, "{}")


def desk_url(request: HttpRequest) -> str:
    """The desk's public address, or else the one at which this request reached it."""
    return settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")


def next_url(wanted: str, otherwise: str) -> str:
    """Anyone can write a link's `next`, so only a path on this desk is taken from it."""
    is_own_page = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    return wanted if is_own_page else url(otherwise)


def step_url(run_id: str, place: int | str, words: str = "") -> str:
    search = f"&q={quote_plus(words)}" if words else ""
    return f"{url('run', run_id)}?at={place}{search}#step-{place}"


def span_url(run_id: str, span: str, words: str = "") -> str:
    search = f"&q={quote_plus(words)}" if words else ""
    return f"{url('run', run_id)}?span={span}{search}#trace"


def search_url(query: str) -> str:
    return url("runs") + (f"?q={quote_plus(query, errors='replace')}" if query else "")


def end_user_url(name: str) -> str | None:
    """A name gets no link if a search could not find just that user's runs.

    A search cannot spell a quotation mark. A private name finds nobody, and its mask finds others.
    """
    is_private = (mask := privacy.mask_in_force()) and holds_mask(mask.text(name))
    return None if is_private or set(name) & set('"“”„') else search_url(f'user:"{name}"')


def failures_url(query: str) -> str:
    return f"{url('failures')}?q={quote_plus(query)}"


def querystring(request: HttpRequest, **changes: str | None) -> str:
    """Return the request's query with these changes. None takes a parameter out."""
    given = request.GET.dict() | changes
    kept = {name: value for name, value in given.items() if value is not None}
    return f"?{urlencode(kept)}" if kept else ""
