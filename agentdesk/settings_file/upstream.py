"""The tools of MCP servers and OpenAPI documents, merged with those that the file declares.

A tool keeps the definition that the desk knows until an admin accepts another.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from agentdesk.addresses import is_url, origin
from agentdesk.config import Config, Service, Tool
from agentdesk.executors import descriptions
from agentdesk.served import Served, plain_name
from agentdesk.settings_file.mistakes import choices
from agentdesk.settings_file.openapi import operations
from approvals.arguments import schemas
from traces.text import one_line


@dataclass
class Upstream:
    config: Config
    in_force: Config | None
    tools: dict[str, Tool]
    known: dict[str, Served]
    changed: dict[str, Served] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    silent: list[str] = field(default_factory=list)  # These servers could not be asked.
    mistakes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, config: Config, in_force: Config | None, folder: Path) -> Self:
        before = in_force or Config()
        found = cls(config, in_force, dict(config.tools), before.withdrawn | _served(before.tools))
        found._read_servers()
        for name, service in config.openapi.items():
            found._read_service(name, service, folder)
        found.tools = {
            name: tool
            for name, tool in found.tools.items()
            if tool.target
            or not (name in found.left_out or name.partition("__")[0] in found.silent)
        }
        return found

    @property
    def withdrawn(self) -> dict[str, Served]:
        present = _served(self.tools)
        return {name: served for name, served in self.known.items() if name not in present}

    def _read_servers(self) -> None:
        usable = {n: s for n, s in self.config.mcp.items() if bool(s.command) != bool(s.url)}
        for name in self.config.mcp.keys() - usable.keys():
            self.silent.append(name)
            self.mistakes.append(f"mcp.{name}: give either command or url")
        for name, offered in descriptions.offered(usable).items():
            if isinstance(offered, str):
                problem = f"mcp.{name}: cannot list its tools: {one_line(offered, 300)}"
                offered = [each for each in self._stand_ins(name, problem) if not each.route]
            for served in offered:
                self._add(served, usable[name].address)

    def _read_service(self, name: str, service: Service, folder: Path) -> None:
        if name in self.config.mcp:
            self.mistakes.append(f"openapi.{name}: [mcp.{name}] has this name too")
            return
        try:
            found = operations.read(name, service, folder)
        except ValueError as error:
            problem = f"openapi.{name}.document: cannot be used: {one_line(str(error), 400)}"
            if not is_url(service.document):
                self.silent.append(name)
                self.mistakes.append(problem)
                return
            for served in self._stand_ins(name, problem):
                if served.route and operations.is_included(served.name, service.include):
                    self._add(served, service.base_url)
            return
        self.mistakes += _unmatched(f"openapi.{name}", service, found)
        homes = {origin(s.address) for s in self.known.values() if s.server == name and s.route}
        homes = homes or {origin(found.address)}
        for served in found.offered:
            if self._strays(served, service, homes):
                why = f"its server is {served.address}, which only base_url can make the desk trust"
                self._leave_out(name, served.name, f"{served.label}: {why}")
            else:
                self._add(served, service.base_url)
        for id, reason in found.refused:
            self._leave_out(name, id, reason)

    def _stand_ins(self, server: str, problem: str) -> list[Served]:
        """While a server cannot be asked, its tools stay as they are in force."""
        (self.warnings if self.in_force else self.mistakes).append(problem)
        self.silent.append(server)
        before, prefix = self.in_force or Config(), f"{server}__"
        self.left_out |= {n: why for n, why in before.left_out.items() if n.startswith(prefix)}
        return [served for served in _served(before.tools).values() if served.server == server]

    def _strays(self, served: Served, service: Service, homes: Collection[object]) -> bool:
        """A known operation that moves is held, so a new one must not get there unseen instead."""
        name = _tool_name(served.server, served.name)
        own = self.tools.get(name, Tool()).headers_env
        matters = service.headers_env or own or is_url(service.document)
        is_new = self._known_as(name, served) is None
        return bool(matters and is_new and not service.base_url) and (
            origin(served.address) not in homes
        )

    def _known_as(self, name: str, served: Served) -> Served | None:
        known = self.known.get(name)
        same = known and (known.server, not known.route) == (served.server, not served.route)
        return known if same else None

    def _add(self, served: Served, address: str | None) -> None:
        """An `address` is the file's own choice, so another one is no change to be accepted."""
        name = _tool_name(served.server, served.name)
        written, known = self.tools.get(name, Tool()), self._known_as(name, served)
        if address:
            served = served.model_copy(update={"address": address})
            known = known and known.model_copy(update={"address": address})
        if written.python or written.url:
            table = f"[{'openapi' if served.route else 'mcp'}.{served.server}]"
            self.mistakes.append(f"tools.{name}: is a tool of {table}, so drop its python or url")
        elif written.served:
            why = f"{served.label}: {written.served.label} has the same name"
            self._leave_out(served.server, served.name, why)
        elif not served.route and (flaws := schemas.flaws(written.parameters or served.parameters)):
            why = f"{served.label}: its schema is not valid: {flaws[0]}"
            self._leave_out(served.server, served.name, why)
        else:
            if known and served.means_the_same_as(known):
                # Even reordering a schema or a route would void open approvals.
                served = known.model_copy(update={"name": served.name, "hints": served.hints})
            elif known:
                self.changed[name], served = served, known
            self.tools[name] = written.model_copy(update={"served": served})

    def _leave_out(self, server: str, id: str, reason: str) -> None:
        name = key = _tool_name(server, id)
        number = 1
        while key in self.left_out or (key in self.tools and self.tools[key].served):
            key = f"{name} ({(number := number + 1)})"
        self.left_out[key] = one_line(reason, 500)


def _unmatched(key: str, service: Service, found: operations.Operations) -> Iterator[str]:
    if not found.ids:
        yield f"{key}.document: has no operations"
        return
    for pattern in service.include:
        if not any(operations.is_included(id, [pattern]) for id in found.ids):
            yield f"{key}.include: {pattern} matches nothing. {choices(pattern, found.ids, 'ids')}"


def _served(tools: dict[str, Tool]) -> dict[str, Served]:
    return {name: tool.served for name, tool in tools.items() if tool.served}


def _tool_name(server: str, id: str) -> str:
    return f"{server}__{plain_name(id)}"[:200]
