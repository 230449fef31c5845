"""The smallest pieces of HTML. They are functions, since a long page has hundreds of them."""

from functools import cache
from html import escape

from django.templatetags.static import static
from django.utils.html import format_html
from django.utils.safestring import SafeString

from agentdesk.web.display import markup
from traces.payloads import Json
from traces.text import count
from traces.vocabulary import Risk


def attrs(**given: object) -> SafeString:
    """`a_b=1, c=True` gives ` a-b="1" c`. An attribute that is None or False is left out."""
    return SafeString(
        "".join(
            f" {name.replace('_', '-')}" + ("" if value is True else f'="{escape(str(value))}"')
            for name, value in given.items()
            if value is not None and value is not False
        )
    )


def poll(address: str, every: str) -> SafeString:
    """These attributes make an element replace itself with whatever the address answers."""
    return attrs(hx_get=address, hx_trigger=f"every {every}", hx_swap="outerHTML")


class _Value(SafeString):
    is_cut: bool


def value(content: Json, limit: int | None = None) -> _Value:
    """Show a string as text, and anything else as coloured JSON, up to `limit` characters."""
    is_text = isinstance(content, str)
    text = content if is_text else markup.json_value(content)
    shown = text[:limit] if limit else text
    html = markup.plain(shown) if is_text else markup.json_text(shown)
    left = len(text) - len(shown)
    note = f"… {count(left, 'more character')}" if left else "" if text else "(empty)"
    aside = f'<span class="muted">{note}</span>' if note else ""
    result = _Value(f'<div class="value">{html}{aside}</div>')
    result.is_cut = left > 0
    return result


@cache
def icon(name: str) -> SafeString:
    sprite = static("agentdesk/icons.svg")
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name
    )


@cache
def badge(status: str) -> SafeString:
    return format_html('<span class="badge is-{}">{}</span>', status, status)


@cache
def risk(level: str | None) -> str:
    if not level:
        return ""
    return format_html('<span class="risk is-{0}">{0} {1}</span>', level, Risk(level).label)
