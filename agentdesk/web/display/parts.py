"""Small pieces of a page that look the same everywhere."""

from functools import cache

from django.template.loader import render_to_string
from django.templatetags.static import static
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from agentdesk.web.display import markup
from traces.payloads import Json
from traces.replay import diff
from traces.text import count
from traces.vocabulary import Risk


def component(name: str, **context: object) -> SafeString:
    return mark_safe(render_to_string(f"components/{name}.html", context))


class _Value(SafeString):
    is_cut: bool


def value(content: Json, limit: int | None = None) -> _Value:
    """A string as text, and anything else as coloured JSON; at most `limit` characters of it."""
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


def fields(content: Json) -> SafeString:
    """An object as a table of names and values, with nothing left out."""
    return component("fields", content=content)


def changes(before: Json, after: Json) -> SafeString:
    return component("changes", changes=diff.changes(before, after))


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
def risk(level: str) -> str:
    if not level:
        return ""
    return format_html('<span class="risk is-{0}">{0} {1}</span>', level, Risk(level).label)
