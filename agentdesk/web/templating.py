"""The pages' templates are Jinja, which renders a long page sooner than Django's own."""

from collections import Counter
from collections.abc import MutableMapping
from inspect import getmembers, getmodule
from types import ModuleType
from typing import Any

import jinja2
from django.core.exceptions import ObjectDoesNotExist
from django.template.defaultfilters import capfirst, floatformat
from django.templatetags.static import static

from agentdesk.web import once
from agentdesk.web.display import charts, filters, links, markup, parts
from traces import payloads, text

_BORROWED_FILTERS = (
    *(capfirst, floatformat, markup.markdown, markup.marked),
    *(payloads.encodable, payloads.structured, text.clip, text.count, text.duration),
)


class Environment(jinja2.Environment):
    def __init__(self, **options: Any) -> None:
        options["undefined"] = jinja2.ChainableUndefined
        super().__init__(**options, keep_trailing_newline=True)
        self.filters |= _functions_of(filters) | {f.__name__: f for f in _BORROWED_FILTERS}
        self.globals = _functions_of(charts, links, parts) | {"static": static, "once": once.field}

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Jinja's own is a ChainMap, which is slow to go through, as every include does."""
        return {**self.globals, **(d or {})}

    def getattr(self, obj: Any, attribute: str) -> Any:
        """In a dict, `a.b` is only ever a key. What is missing reads as "", as in Django."""
        if isinstance(obj, dict):  # a Counter has a value for every key
            return obj[attribute] if attribute in obj or isinstance(obj, Counter) else ""
        try:
            return getattr(obj, attribute)
        except ObjectDoesNotExist:
            return ""
        except AttributeError:
            if hasattr(type(obj), attribute):  # a property has failed, which is no absence
                raise
            return ""


def _functions_of(*modules: ModuleType) -> dict[str, Any]:
    return {
        name: member
        for module in modules
        for name, member in getmembers(module, callable)
        if getmodule(member) is module and not name.startswith("_")
    }
