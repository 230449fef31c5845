"""Addresses."""

from functools import lru_cache
from urllib.parse import quote_plus, urlencode

from django.urls import reverse
from jinja2 import pass_context
from jinja2.runtime import Context


@lru_cache(maxsize=256)
def url(name: str, *parts: str | int) -> str:
    """A page may link to one place hundreds of times, and reversing is slow."""
    return reverse(name, args=parts)


def step_url(run_id: str, position: int, words: str = "") -> str:
    search = f"&q={quote_plus(words)}" if words else ""
    return f"{url('run', run_id)}?at={position}{search}#step-{position}"


def search_url(query: str) -> str:
    return url("runs") + (f"?q={quote_plus(query)}" if query else "")


@pass_context
def querystring(context: Context, **changes: str | None) -> str:
    """This page's query, changed. None takes a parameter out."""
    given = context["request"].GET.dict() | changes
    kept = {name: value for name, value in given.items() if value is not None}
    return f"?{urlencode(kept)}" if kept else ""
