"""The Jinja environment. It is strict, so that a renamed field fails and never blanks a page."""

from inspect import getmembers, getmodule
from types import ModuleType
from typing import Any

import jinja2
from django.template.defaultfilters import capfirst, date, floatformat
from django.templatetags.static import static

from agentdesk.web import once
from agentdesk.web.display import charts, filters, links, markup, parts
from traces import masks, payloads, text
from traces.audit import log
from traces.replay import diff
from traces.vocabulary import FailureClass

_BORROWED_FILTERS = (
    *(capfirst, date, floatformat),
    *(markup.markdown, markup.marked, markup.highlighted),
    *(payloads.dumps, payloads.encodable, payloads.structured),
    *(text.clip, text.count, text.duration),
    *(log.in_words, masks.holds_mask),
)
# Each of these files in templates/macros/ can call those before it.
_MACROS = (
    "ui forms charts argument_ui advice_ui run_ui step_ui span_ui call_ui evidence edit_ui answers"
    " mask_ui"
)


def environment(**options: Any) -> jinja2.Environment:
    options["undefined"] = jinja2.StrictUndefined
    jinja = jinja2.Environment(**options)
    jinja.filters |= _functions_of(filters) | {f.__name__: f for f in _BORROWED_FILTERS}
    jinja.globals |= _functions_of(charts, links, parts) | {"FailureClass": FailureClass}
    jinja.globals |= {"static": static, "once": once.field, "differences": diff.changes}
    for name in _MACROS.split():
        jinja.globals[name] = jinja.get_template(f"macros/{name}.html").module
    return jinja


def _functions_of(*modules: ModuleType) -> dict[str, Any]:
    return {
        name: member
        for module in modules
        for name, member in getmembers(module, callable)
        if getmodule(member) is module and not name.startswith("_")
    }
