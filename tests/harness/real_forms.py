"""A page's form as a browser would send it, hidden fields and all."""

from dataclasses import dataclass, field
from html.parser import HTMLParser


@dataclass
class Form:
    visitor: object
    action: str
    fields: dict = field(default_factory=dict)  # as they would be sent untouched
    offered: dict = field(default_factory=dict)  # each box's and button's first value

    def send(self, files=None, **typed):
        """None leaves a field out, as for a box that was unticked."""
        fields = {name: value for name, value in (self.fields | typed).items() if value is not None}
        return self.visitor.post(self.action, data=fields, files=files)


def open_form(visitor, path, action=None):
    """The form on the page at `path` that posts to `action`, by default the page itself."""
    return form_in(visitor, visitor.get(path, follow_redirects=True), action)


def form_in(visitor, response, action=None):
    here = response.url.raw_path.decode()
    reader = _Reader(visitor, here)
    reader.feed(response.text)
    return next(form for form in reader.forms if form.action == (action or here))


class _Reader(HTMLParser):
    def __init__(self, visitor, here):
        super().__init__()
        self.visitor, self.here, self.forms = visitor, here, []
        self._form = self._select = self._takes_text = None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name, value = given.get("name"), given.get("value") or ""
        if tag == "form" and given.get("method") == "post":
            self._form = Form(self.visitor, given.get("action", self.here))
            self.forms.append(self._form)
        elif not self._form:
            return
        elif tag == "select":
            self._select = name
        elif tag == "option" and ("selected" in given or self._select not in self._form.fields):
            self._form.fields[self._select] = None if "disabled" in given else value
            self._takes_text = None if {"value", "disabled"} & set(given) else self._select
        elif tag == "textarea":
            self._form.fields[name], self._takes_text = "", name
        elif name and (tag == "button" or given.get("type") in ("checkbox", "radio")):
            self._form.offered.setdefault(name, value)
            if "checked" in given:
                self._form.fields[name] = value or "on"
        elif name and tag == "input" and given.get("type") != "file":
            self._form.fields[name] = value

    def handle_data(self, data):
        if self._takes_text:
            self._form.fields[self._takes_text] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        self._takes_text = None
        if tag == "form":
            self._form = None
