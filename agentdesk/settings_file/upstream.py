"""The tools of MCP servers, merged with those that the file declares."""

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
    withdrawn: dict[str, Served] = field(default_factory=dict)  # These are no longer offered.
    silent: list[str] = field(default_factory=list)  # These servers could not be asked.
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
                if name in known:  # Even reordering a schema would void open approvals.
                    kept |= known[name].definition
                    if not served.means_the_same_as(known[name]):
                        found.changed[name], served = served, known[name]
                found.add(name, served.model_copy(update=kept))
        present = {name for name, tool in found.tools.items() if tool.served}
        found.withdrawn = {name: served for name, served in known.items() if name not in present}
        found.tools = {
            name: tool
            for name, tool in found.tools.items()
            if tool.target or name.partition("__")[0] not in found.silent
        }
        return found

    def add(self, name: str, served: Served) -> None:
        written, key = self.tools.get(name, Tool()), f"tools.{name}"
        if written.python or written.url:
            table = f"[mcp.{served.server}]"
            self.mistakes.append(f"{key}: is a tool of {table}, so drop its python or url")
        elif flaws := schemas.flaws(written.parameters or served.parameters):
            self.warnings.append(f"{key}: is left out, as its schema is not valid: {flaws[0]}")
        elif written.served and written.served.name != served.name:
            self.warnings.append(f"{key}: a second tool of this name is left out")
        else:
            self.tools[name] = written.model_copy(update={"served": served})
