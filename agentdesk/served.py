"""Tools that the settings file does not define: those of MCP servers and of OpenAPI documents.

These are stored with the settings, and old ones must still load, so never remove a field.
"""

import re
from typing import Literal

from pydantic import BaseModel, ConfigDict

from approvals.arguments import schemas
from traces import payloads
from traces.payloads import JsonObject

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BODY = "body"  # This argument holds a body whose fields cannot stand beside the parameters.


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Spelling(_Stored):
    """How a value is written: in one of OpenAPI's styles, and perhaps as JSON text first."""

    style: str = "form"
    explode: bool = False
    as_json: bool = False
    allow_reserved: bool = False


class Route(_Stored):
    """How an operation's arguments become a request. Each parameter is listed by its name."""

    method: str
    path: str
    in_path: dict[str, Spelling] = {}
    in_query: dict[str, Spelling] = {}
    in_header: dict[str, Spelling] = {}
    body: Literal["fields", "whole"] | None = None
    body_required: bool = False
    media_type: str = ""
    in_form: dict[str, Spelling] = {}  # The document gives these fields of a form a style.

    @property
    def parameter_names(self) -> set[str]:
        return {*self.in_path, *self.in_query, *self.in_header}


class Served(_Stored):
    """A tool as its MCP server or its OpenAPI document described it."""

    server: str
    address: str
    name: str
    description: str
    parameters: JsonObject
    hints: JsonObject = {}
    route: Route | None = None  # Only an operation has one.

    @property
    def definition(self) -> JsonObject:
        route = {"route": self.route.model_dump(exclude_defaults=True)} if self.route else {}
        return {"description": self.description, "parameters": self.parameters} | route

    @property
    def label(self) -> str:
        return f"{self.route.method} {self.route.path}" if self.route else self.name

    @property
    def url(self) -> str:
        """An operation's address, with its placeholders. An MCP tool has none."""
        return self.address.rstrip("/") + self.route.path if self.route else ""

    @property
    def target(self) -> str:
        """An approval covers this text, so its mark stands for the whole definition."""
        mark = payloads.sha256(self.definition)
        if self.route:
            return f"{self.route.method} {self.url} #{mark[:12]}"
        return f"{self.name}#{mark[:8]} on {self.address}"

    def means_the_same_as(self, other: "Served") -> bool:
        ours, theirs = ((each.address, each.description, each.route) for each in (self, other))
        return ours == theirs and schemas.equivalent(self.parameters, other.parameters)


def plain_name(name: str) -> str:
    """Turn what a server calls a tool into letters that the desk's names of tools may have."""
    return re.sub("[^A-Za-z0-9_.-]", "_", name)


def header_key(name: str) -> str:
    """Many servers read `X_Key` and `x-key` as the same header."""
    return name.lower().replace("_", "-")


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def essence(media_type: str) -> str:
    """The type without its parameters: `Text/Plain; charset=utf-8` gives `text/plain`."""
    return media_type.partition(";")[0].strip().lower()
