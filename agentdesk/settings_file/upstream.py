"""Adding the MCP servers' tools to those that the file declares."""

import re
from dataclasses import dataclass, field
from typing import Self

from agentdesk.config import Config, Served, Tool
from agentdesk.executors import descriptions
from approvals.arguments import schemas
from traces.payloads import JsonObject
from traces.text import one_line


@dataclass
class Upstream:
    tools: dict[str, Tool]
    changed: dict[str, Served] = field(default_factory=dict)
    withdrawn: dict[str, Served] = field(default_factory=dict)  # once known, and not offered now
    silent: list[str] = field(default_factory=list)  # servers of whose tools nothing is known
    mistakes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, config: Config, in_force: Config | None) -> Self:
        found = cls(dict(config.tools))
        before = in_force or Config()
        current = {name: tool.served for name, tool in before.tools.items() if tool.served}
        known = before.withdrawn | current
        usable = {n: s for n, s in config.mcp.items() if bool(s.command) != bool(s.url)}
        for name in config.mcp.keys() - usable.keys():
            found.silent.append(name)
            found.mistakes.append(f"mcp.{name}: give either command or url")
        for server, offered in descriptions.offered(usable).items():
            if isinstance(offered, str):
                problem = f"mcp.{server}: cannot list its tools: {one_line(offered, 300)}"
                (found.warnings if in_force else found.mistakes).append(problem)
                found.silent.append(server)
                offered = [served for served in current.values() if served.server == server]
            for served in offered:
                name = f"{server}__{re.sub('[^A-Za-z0-9_.-]', '_', served.name)}"[:200]
                kept: JsonObject = {"address": usable[server].address}
                if name in known:  # Even a new order would change what approvals are bound to.
                    kept |= known[name].definition
                    if not served.means_the_same_as(known[name]):
                        found.changed[name], served = served, known[name]
                found._add(name, served.model_copy(update=kept))
        found.withdrawn = {
            name: served
            for name, served in known.items()
            if not found.tools.get(name, Tool()).served
        }
        found.tools = {
            name: tool
            for name, tool in found.tools.items()
            if tool.target or name.partition("__")[0] not in found.silent
        }
        return found

    def _add(self, name: str, served: Served) -> None:
        written = self.tools.get(name, Tool())
        if written.python or written.url:
            self.mistakes.append(
                f"tools.{name}: is a tool of [mcp.{served.server}], so drop its python or url"
            )
        elif flaws := schemas.flaws(written.parameters or served.parameters):
            self.warnings.append(
                f"tools.{name}: is left out, as its schema is not valid: {flaws[0]}"
            )
        elif written.served and written.served.name != served.name:
            self.warnings.append(f"tools.{name}: a second tool of this name is left out")
        else:
            self.tools[name] = written.model_copy(update={"served": served})
