"""A call's card as a browser without JavaScript has it: it reads the form, and posts all of it."""

import html
import re
from html.parser import HTMLParser


class OpenCard(HTMLParser):
    """`values` holds what the card's form would post, and `faults` what is said at its inputs."""

    def __init__(self, visitor, response):
        super().__init__()
        self.visitor, self.status, self.html = visitor, response.status_code, response.text
        self.path, self.action, self.values, self.faults = response.url.path, None, {}, {}
        self._in_form, self._input, self._fault = False, None, None
        self._reading_text = False
        self.feed(self.html)

    @classmethod
    def at(cls, visitor, path):
        return cls(visitor, visitor.get(path, follow_redirects=True))

    @property
    def text(self):
        spaced = re.sub("</(p|div|dt|h2)>", " ", self.html)
        return " ".join(html.unescape(re.sub("<[^>]*>", "", spaced)).split())

    def input_of(self, argument):
        label = rf"<label><span><code>{re.escape(argument)}</code>.*?name=\"(arg-\d+)\""
        return re.search(label, self.html, re.DOTALL)[1]

    def typed(self, argument):
        return self.values[self.input_of(argument)]

    def fault_at(self, argument):
        return self.faults.get(self.input_of(argument), "")

    def type(self, **arguments):
        return self.set(**{self.input_of(name): text for name, text in arguments.items()})

    def set(self, **inputs):
        self.values |= inputs
        return self

    def post(self, path, **more):
        posted = {
            name: value.replace("\n", "\r\n") if isinstance(value, str) else value
            for name, value in (self.values | more).items()
        }
        return self.visitor.post(path, data=posted, follow_redirects=True)

    def press(self, **button):
        """Returns the page that comes of it."""
        ((name, value),) = button.items()
        assert re.search(rf'<button[^>]* name="{name}"(?: value="{value}"|(?! value))', self.html)
        return OpenCard(self.visitor, self.post(self.action, **button))

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form" and re.search("/(decide|help|settle)/", given.get("action", "")):
            self._in_form, self.action = True, given["action"]
        if not self._in_form:
            return
        if given.get("class") == "fault":
            self._fault = given["id"].removesuffix("-fault")
        elif tag in ("textarea", "select"):
            self._input = given["name"]
            self._reading_text = tag == "textarea"
        elif tag == "option" and ("selected" in given or self._input not in self.values):
            self.values[self._input] = given["value"]
        elif tag == "input" and given.get("type") != "checkbox":
            self.values[given["name"]] = given["value"]
        elif tag == "input" and "checked" in given:
            self.values.setdefault(given["name"], []).append(given.get("value", "on"))

    def handle_data(self, data):
        if self._fault and data.strip():
            self.faults[self._fault] = self.faults.get(self._fault, "") + data
        elif self._input and self._reading_text:
            self.values[self._input] = self.values.get(self._input, "") + data

    def handle_endtag(self, tag):
        if tag == "textarea" and self._input:
            self.values[self._input] = self.values.get(self._input, "").removeprefix("\n")
        if tag in ("textarea", "select"):
            self._input = None
        elif tag == "p":
            self._fault = None
        elif tag == "form":
            self._in_form = False


def open_card(desk, run, by="approver"):
    return OpenCard.at(desk.session(by), f"/approvals/{run.pending()[0]['id']}/")
