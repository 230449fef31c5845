"""Reading a run's server-sent events."""

import json
from typing import NamedTuple


class Event(NamedTuple):
    id: str
    name: str
    data: dict


def parsed(lines):
    fields = {}
    for line in lines:
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line:
            if "event" in fields:
                yield Event(fields["id"], fields["event"], json.loads(fields["data"]))
            fields = {}


def follow(run, after="", by="operator"):
    """The events as they come. An in-process desk gives them only once the stream has ended."""
    headers = {"Authorization": f"Bearer {run.desk.tokens.get(by, by)}", "Last-Event-ID": after}
    with run.desk.http.stream("GET", f"/api/v1{run.path}/events", headers=headers) as response:
        assert response.status_code in (200, 204), response.read()
        yield from parsed(response.iter_lines())


def texts(events):
    """What a reader that heeds `reset` has of each turn when its step comes, and of the next."""
    said = [""]
    for _, name, data in events:
        if name == "text":
            said[-1] = "" if data.get("reset") else said[-1] + data["text"]
        elif name == "step" and data["kind"] == "turn":
            said.append("")
    return said
