"""The operations of a document as tools, and the reason for each that cannot be one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import quote, unquote, urljoin

from openapi_pydantic import Operation, Server

from agentdesk.addresses import PLACEHOLDER, base_address, is_url, origin
from agentdesk.config import Service
from agentdesk.executors import descriptions
from agentdesk.served import Served, header_key, plain_name
from agentdesk.settings_file.openapi.arguments import Arguments
from agentdesk.settings_file.openapi.document import Document, Unusable, read_as
from agentdesk.settings_file.openapi.schemas import Schemas
from agentdesk.settings_file.openapi.subclasses import WithSubclasses
from traces import payloads
from traces.payloads import Json, JsonObject
from traces.text import clip

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_MAX_DESCRIPTION = 10_000
_MAX_DEPTH = payloads.MAX_DEPTH - 8  # A schema is stored and sent inside other JSON.
_OUTSIDE_PLACEHOLDERS = re.compile(r"({[^{}]*})|[^{]+|{")
_PATH_SAFE = "/?%:@!$&'()*+,;="


@dataclass
class Operations:
    offered: list[Served] = field(default_factory=list)
    refused: list[tuple[str, str]] = field(default_factory=list)  # Each is an id and a reason.
    ids: list[str] = field(default_factory=list)  # These are all of them, included or not.
    address: str = ""  # This is `base_url`, or else the document's first server.


def read(name: str, service: Service, folder: Path) -> Operations:
    """Raises ValueError if the document as a whole cannot be used."""
    if is_url(service.document):
        is_its_own = service.base_url and origin(service.base_url) == origin(service.document)
        credentials = service.headers_env if is_its_own else {}
        document = Document(descriptions.fetched(service.document, credentials))
    else:
        document = Document.of_file(folder / service.document)
    plain = Schemas(document)
    return _Reader(name, service, document, plain, WithSubclasses(document, plain)).operations()


def is_included(id: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(each, pattern) for each in (id, plain_name(id)) for pattern in patterns)


@dataclass
class _Reader:
    name: str
    service: Service
    document: Document
    plain: Schemas
    with_subclasses: WithSubclasses

    def operations(self) -> Operations:
        found = Operations(address=self._address(self.document.root))
        for method, path, item in self._listed(found):
            found.ids.append(id := _id_of(method, path, item[method]))
            if not is_included(id, self.service.include):
                continue
            try:
                found.offered.append(self._offered(id, method, path, item))
            except (ValueError, RecursionError) as error:
                why = "it is nested too deeply" if isinstance(error, RecursionError) else error
                found.refused.append((id, f"{method.upper()} {path}: {why}"))
        return found

    def _listed(self, found: Operations) -> Iterator[tuple[str, str, JsonObject]]:
        paths = self.document.resolved(self.document.root.get("paths") or {}, "paths")
        for path in (path for path in paths if not path.startswith("x-")):
            try:
                item = self.document.resolved(paths[path] or {}, "it")
            except Unusable as error:  # Its operations are not known, so the path is named.
                found.ids.append(id := _id_of("", path, None))
                found.refused.append((id, f"{path}: {error}"))
            else:
                yield from ((method, path, item) for method in item if method in _METHODS)

    def _offered(self, id: str, method: str, path: str, item: JsonObject) -> Served:
        """Subclasses that are too many or are flawed cost only their own fields."""
        try:
            return self._served(id, method, path, item, self.with_subclasses)
        except (ValueError, RecursionError):
            return self._served(id, method, path, item, self.plain)

    def _served(
        self, id: str, method: str, written_path: str, item: JsonObject, schemas: Schemas
    ) -> Served:
        if method == "trace":
            raise Unusable("TRACE would echo the credentials")
        raw, path = self.document.resolved(item[method], "it"), _path(written_path)
        operation = read_as(Operation, raw, "it", "summary", "description", "deprecated")
        has_cookie = "cookie" in map(header_key, self.service.headers_env)
        arguments = Arguments(self.document, schemas, has_cookie)
        listed = [part.get("parameters") or [] for part in (item, raw)]
        if not all(isinstance(each, list) for each in listed):
            raise Unusable("its parameters are not a list")
        arguments.add_parameters(path, [*listed[0], *listed[1]])
        arguments.add_body(raw.get("requestBody") or {})
        told = ["Deprecated." * operation.deprecated, operation.summary, operation.description]
        description = "\n\n".join(dict.fromkeys(each.strip() for each in told if each)).strip()
        return Served(
            server=self.name,
            address=self._address(raw, item, self.document.root),
            name=id,
            description=clip(description or f"{method.upper()} {path}", _MAX_DESCRIPTION),
            parameters=payloads.shallow(arguments.schema(), _MAX_DEPTH),
            route=arguments.route(method.upper(), path),
        )

    def _address(self, *holders: JsonObject) -> str:
        """Without `base_url`, this is the first server of the first of `holders` that has one."""
        if self.service.base_url:
            return self.service.base_url
        servers = next((each["servers"] for each in holders if each.get("servers")), [{"url": "/"}])
        if not isinstance(servers, list) or not isinstance(servers[0], dict):
            raise Unusable("its servers are not a list of objects, so give base_url")
        # In YAML, a port is often written as a number.
        written = payloads.map_leaves(payloads.shallow(servers[0]), payloads.as_text)
        server = read_as(Server, written, "its server", "url", "variables")
        defaults = {name: each.default for name, each in (server.variables or {}).items()}
        url = PLACEHOLDER.sub(lambda found: defaults.get(found[1], found[0]), server.url)
        try:
            fetched_from = self.service.document if is_url(self.service.document) else ""
            return base_address(urljoin(fetched_from, url))
        except ValueError:
            fault = "it names no server" if url == "/" else f"its server is {clip(url, 120)}"
            raise Unusable(f"{fault}, so give the service's whole address as base_url") from None


def _id_of(method: str, path: str, operation: Json) -> str:
    """An operation without a usable id is named by its method and path, as in `get_orders_id`."""
    id = str(operation.get("operationId") or "") if isinstance(operation, dict) else ""
    if re.search("[A-Za-z0-9]", id):
        return payloads.encodable(id)
    return "_".join(re.findall("[A-Za-z0-9]+", f"{method} {path}"))


def _path(written: str) -> str:
    """A path is appended to the address, and must stay below it. A fragment is never sent."""
    path = written.partition("#")[0]
    bare = unquote(PLACEHOLDER.sub("x", path))
    if not re.match("/(?!/)", path) or re.search(r"/\.\.?([/;?]|$)|[\\\0-\x1f\x7f]", bare):
        raise Unusable("its path does not stay below the service's address")
    return _OUTSIDE_PLACEHOLDERS.sub(lambda found: found[1] or quote(found[0], _PATH_SAFE), path)
