"""Template filters, which turn a value into words or HTML."""

from datetime import datetime
from html import escape

from django.utils import timezone
from django.utils.safestring import SafeString, mark_safe

from agentdesk.web.display import markup
from traces import masking, payloads
from traces.models import Run
from traces.payloads import Json
from traces.text import clip
from traces.vocabulary import HELP_TOOL, FailureClass, StopReason


def visible(text: object, limit: int | None = None) -> SafeString:
    """Escape untrusted text, and spell out its invisible characters."""
    return markup.plain(clip(str(text), limit) if limit else str(text))


def masked(value: Json) -> Json:
    """Stored content is masked as it loads. This is for content that was never stored."""
    return masking.shown(value)


def code(text: object) -> SafeString:
    return SafeString(f"<code>{visible(text)}</code>")


def words(name: str) -> str:
    return name.replace("_", " ")


def tool_label(name: str) -> str:
    """A request for help is stored as a call, under a name that no tool has."""
    return "help request" if name == HELP_TOOL else name


def grouped(number: int) -> str:
    return f"{number:,}"


def money(amount: float) -> str:
    """Prices name no currency. A small amount keeps two significant digits."""
    if amount >= 0.1:
        return f"{amount:,.2f}"
    return f"{float(f'{amount:.2g}'):.8f}".rstrip("0").rstrip(".")


def tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else "…" + text[-limit:]


def first_line(text: str) -> str:
    return text.partition("\n")[0]


def when(moment: datetime | str, style: str = "full") -> SafeString:
    """desk.js rewrites this time in the reader's zone. The styles are full, clock and relative."""
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    shown = timezone.localtime(moment).strftime("%Y-%m-%d %H:%M:%S %Z")
    attributes = f'datetime="{moment.isoformat()}" data-style="{escape(style)}"'
    return SafeString(f"<time {attributes}>{shown}</time>")


def relative(moment: datetime) -> SafeString:
    return when(moment, "relative")


def stamp(moment: datetime | str) -> SafeString:
    """Show a time in the zone of the page's filters. desk.js rewrites no time that has a title."""
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    local = timezone.localtime(moment).isoformat(" ", "seconds")
    shown, offset, exact = local[:19], local[19:].removesuffix("+00:00"), moment.isoformat()
    return SafeString(f'<time datetime="{exact}" title="{exact}">{shown} UTC{offset}</time>')


def signature(arguments: Json, limit: int = 160) -> SafeString:
    """Put arguments on one line, for lists. Long values are cut, so never decide by this."""
    if not isinstance(arguments, dict):
        return markup.plain(clip(payloads.as_text(arguments), limit))
    pairs = []
    for key, value in arguments.items():
        if limit <= 0:
            pairs.append('<span class="muted">…</span>')
            break
        name, text = clip(key, 40), clip(payloads.dumps(value), max(limit // 2, 24))
        pairs.append(f'<span class="muted">{markup.plain(name)}=</span>{markup.plain(text)}')
        limit -= len(name) + len(text)
    return mark_safe(" ".join(pairs))


def json_type(content: Json) -> str:
    names = {str: "text", bool: "yes or no", int: "number", float: "number", list: "list"}
    return "object" if isinstance(content, dict) else names.get(type(content), "null")


def mode_label(run: Run) -> str:
    return f"{run.mode} replay" if run.origin_id else run.mode


def standing(run: Run) -> str:
    """The run's status as pages give it. A dry replay that took another path has not failed."""
    return StopReason.DIVERGED.value if run.stop_reason == StopReason.DIVERGED else run.status


def class_label(name: str | None) -> str:
    return FailureClass(name).label if name in list(FailureClass) else words(name or "")
