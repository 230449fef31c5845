"""Filters and tags that every template has."""

from datetime import datetime
from functools import cache, lru_cache
from urllib.parse import quote_plus

from django import template
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from traces import diff, markup, payloads
from traces.models import Run
from traces.payloads import Json, JsonObject
from traces.text import clip, count, duration
from traces.vocabulary import FailureClass, Risk

register = template.Library()
register.filter("markdown", markup.markdown)
register.filter("count", count)
register.filter("clip", clip)
register.filter("duration", duration)
register.filter("encodable", payloads.encodable)
register.filter("structured", payloads.structured)


@register.filter
def visible(text: object) -> SafeString:
    return markup.plain(str(text))


@register.filter
def words(name: str) -> str:
    """`schema_violation` as `schema violation`."""
    return name.replace("_", " ")


@register.filter
def grouped(number: int) -> str:
    return f"{number:,}"


@register.filter
def money(amount: float) -> str:
    """In whatever currency the prices are, and to two digits that are not zero."""
    return (
        f"{amount:,.2f}"
        if amount >= 0.1
        else f"{float(f'{amount:.2g}'):.8f}".rstrip("0").rstrip(".")
    )


@register.filter
def pairs(content: JsonObject) -> list[tuple[str, Json]]:
    """In a template, `.items` would find an argument of that name first."""
    return list(content.items())


@register.filter
def tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else "…" + text[-limit:]


@register.filter
def first_line(text: str) -> str:
    return text.partition("\n")[0]


@register.filter
def when(moment: datetime | str, style: str = "full") -> SafeString:
    """The script rewrites this in the reader's zone. Styles: full, clock, relative."""
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    shown = timezone.localtime(moment).strftime("%Y-%m-%d %H:%M:%S %Z")
    return format_html(
        '<time datetime="{}" data-style="{}">{}</time>', moment.isoformat(), style, shown
    )


@register.filter
def signature(arguments: Json, limit: int = 160) -> SafeString:
    """Arguments on one line, for lists. Never for deciding: long values are cut."""
    if not isinstance(arguments, dict):
        return markup.plain(clip(payloads.as_text(arguments), limit))
    pairs = []
    for key, value in arguments.items():
        if limit <= 0:
            pairs.append(("…", ""))
            break
        name, text = clip(key, 40), clip(payloads.dumps(value), max(limit // 2, 24))
        pairs.append((markup.plain(f"{name}="), markup.plain(text)))
        limit -= len(name) + len(text)
    return format_html_join(" ", '<span class="muted">{}</span>{}', pairs)


@register.inclusion_tag("components/value.html")
def value(content: Json, limit: int | None = None) -> dict[str, object]:
    """A string as text, and anything else as coloured JSON; at most `limit` characters of it."""
    is_text = isinstance(content, str)
    text = content if is_text else markup.json_value(content)
    shown = text[:limit] if limit else text
    html = markup.plain(shown) if is_text else markup.json_text(shown)
    return {"html": html, "empty": not text, "cut": len(text) - len(shown)}


@register.inclusion_tag("components/fields.html")
def fields(content: Json) -> dict[str, object]:
    """An object as a table of names and values, with nothing left out."""
    return {
        "content": content,
        "pairs": list(content.items()) if isinstance(content, dict) else None,
    }


@register.inclusion_tag("components/changes.html")
def changes(before: Json, after: Json) -> dict[str, object]:
    return {"changes": diff.changes(before, after)}


@register.filter
def as_json(content: Json) -> SafeString:
    return markup.plain(payloads.dumps(content, indent=2))


@register.filter
def json_type(content: Json) -> str:
    names = {str: "text", bool: "yes or no", int: "number", float: "number", list: "list"}
    return "object" if isinstance(content, dict) else names.get(type(content), "null")


@register.filter
def longer_than(content: Json, limit: int) -> bool:
    return len(content if isinstance(content, str) else markup.json_value(content)) > limit


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    sprite = static("agentdesk/icons.svg")
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name
    )


@register.simple_tag
@cache
def badge(status: str) -> SafeString:
    return format_html('<span class="badge is-{}">{}</span>', status, status)


@register.simple_tag
@cache
def risk(level: str) -> str:
    if not level:
        return ""
    return format_html('<span class="risk is-{0}">{0} {1}</span>', level, Risk(level).label)


@register.simple_tag
def step_url(run_id: str, position: int, words: str = "") -> str:
    search = f"&q={quote_plus(words)}" if words else ""
    return f"{run_url(run_id)}?at={position}{search}#step-{position}"


@register.simple_tag
@lru_cache(maxsize=64)
def run_url(run_id: str) -> str:
    """A page may link to one run hundreds of times, and reversing is slow."""
    return reverse("run", args=[run_id])


@register.filter
def marked(parts: list[tuple[str, bool]]) -> SafeString:
    shown = ((markup.plain(text), matched) for text, matched in parts)
    return mark_safe(
        "".join(f"<mark>{html}</mark>" if matched else html for html, matched in shown)
    )


@register.simple_tag
def search_url(query: str) -> str:
    return reverse("runs", query={"q": query} if query else None)


@register.filter
def mode_label(run: Run) -> str:
    return f"{run.mode} replay" if run.origin_id else run.mode


@register.filter
def class_of(error: str) -> str:
    return FailureClass.of(error) or ""


@register.filter
def class_label(name: str | None) -> str:
    return FailureClass(name).label if name else ""
