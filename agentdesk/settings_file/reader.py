"""The reader of the settings file, and of the prompts, schemas and functions that it names."""

import copy
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from agentdesk import environment
from agentdesk.addresses import is_url
from agentdesk.config import Adviser, Agent, Config, Tool
from agentdesk.executors.code import Code
from agentdesk.executors.descriptions import Description, describe
from agentdesk.served import Served
from agentdesk.settings_file import inheritance, lint, rule_lint
from agentdesk.settings_file.mistakes import BadSettings, explain, not_toml
from agentdesk.settings_file.upstream import Upstream
from approvals.arguments import schemas
from traces import payloads
from traces.payloads import Json, JsonObject
from traces.refusals import NotFound

FILE_NAME = "agentdesk.toml"
Prompted = TypeVar("Prompted", Agent, Adviser)


@dataclass(frozen=True)
class Loaded:
    config: Config
    code: Code
    files: tuple[Path, ...]  # The settings were read from these files.
    warnings: tuple[str, ...] = ()
    changed: Mapping[str, Served] = field(default_factory=dict)  # Admins have not accepted these.
    silent: tuple[str, ...] = ()  # These servers and documents could not be read.


def home_file() -> Path:
    return environment.home() / FILE_NAME


def load(path: Path, in_force: Config | None = None) -> Loaded:
    """Raises `BadSettings` with every mistake that can be found.

    Served tools keep the definitions `in_force`, which also stand in for a server that fails.
    """
    if not path.exists():
        raise NotFound(f"There is no {path}. Write a starter one with: agentdesk init")
    try:
        document = _parse(_text(path), path.name)
    except ValueError as error:
        raise BadSettings(path.name, [str(error)]) from None

    config, mistakes = _sound_part(document)
    functions = describe(
        target
        for tool in config.tools.values()
        for target in (tool.python, tool.check, tool.preview, tool.sandbox)
        if target and not is_url(target)
    )
    upstream = Upstream.read(config, in_force, path.parent)
    mistakes += upstream.mistakes
    resolver = _Resolver(config, path.parent, functions, mistakes)
    config = config.model_copy(
        update={
            "agents": resolver.prompts("agents", config.agents, "system"),
            "advisers": resolver.prompts("advisers", config.advisers, "instructions"),
            "tools": {n: resolver.tool(f"tools.{n}", t) for n, t in upstream.tools.items()},
            "withdrawn": upstream.withdrawn,
            "left_out": upstream.left_out,
        }
    )
    mistakes += lint.mistakes(config, document, functions, upstream.silent)
    if mistakes:
        raise BadSettings(path.name, mistakes)
    described = {name: each for name, each in functions.items() if isinstance(each, Description)}
    code = Code.of(environment.home(), described)
    named = [agent.system_file for agent in config.agents.values()]
    named += [adviser.instructions_file for adviser in config.advisers.values()]
    named += [tool.parameters_file for tool in config.tools.values()]
    named += [each.document for each in config.openapi.values() if not is_url(each.document)]
    files = [path, *(path.parent / name for name in named if name)]
    files += [environment.home() / name for name in code.paths]
    warnings = (*upstream.warnings, *lint.warnings(config))
    return Loaded(config, code, tuple(files), warnings, upstream.changed, tuple(upstream.silent))


def draft(text: str, in_force: Config) -> Config:
    """Read pasted settings, without opening a file or starting a function or a server.

    Schemas that would need that come from `in_force`, as do tools and agents if the text has none.
    """
    document = _parse(text.removeprefix("\ufeff"), "The draft")
    config, mistakes = _sound_part(document)
    whole = {"agents", "tools"} <= set(document)
    services = in_force.model_copy(update={"openapi": in_force.openapi | config.openapi})
    tools = {n: Tool() if whole else t for n, t in in_force.tools.items() if t.served or not whole}
    for name, tool in (tools := tools | config.tools).items():
        old = in_force.tools.get(name, tool)
        if old.served and not (tool.python or tool.url):
            tools[name] = inheritance.completed(
                services, tool.model_copy(update={"served": old.served})
            )
        known = tool if tool.parameters else old
        taken = {"parameters": known.parameters, "inferred": known.inferred}
        tools[name] = tools[name].model_copy(update=taken)
    for name, tool in config.tools.items():
        for flaw in schemas.flaws(tool.arguments_schema):
            mistakes.append(f"tools.{name}.parameters: {flaw}")
    config = config.model_copy(update={"tools": tools, "agents": config.agents or in_force.agents})
    if mistakes := mistakes or list(rule_lint.mistakes(config, tools)):
        raise BadSettings("The draft", mistakes)
    return config


def _parse(text: str, name: str) -> JsonObject:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadSettings(name, [not_toml(error, text)]) from None


def _sound_part(document: JsonObject) -> tuple[Config, list[str]]:
    """Leave out what is wrong until the rest validates, so that one mistake hides no other."""
    mistakes, remaining, first = list(_unstorable(document)), copy.deepcopy(document), True
    while True:
        try:
            return Config.model_validate(remaining), mistakes
        except ValidationError as failure:
            if first:
                mistakes += map(explain, failure.errors())
            first = False
            _drop(remaining, [part for part in failure.errors()[0]["loc"] if part != "[key]"])


def _drop(table: Json, path: list[str | int]) -> None:
    """Remove the deepest entry on the path that exists."""
    key, *rest = path
    inner = table[key]
    if rest and (isinstance(inner, list) or (isinstance(inner, dict) and rest[0] in inner)):
        _drop(inner, rest)
    else:
        del table[key]


def _unstorable(value: Json, key: str = "") -> Iterator[str]:
    """Report TOML's dates, times, inf and nan, which JSON cannot store."""
    if isinstance(value, dict | list):
        for name, item in payloads.members(value):
            yield from _unstorable(item, f"{key}.{name}".removeprefix("."))
    elif not isinstance(value, str | int | float) or payloads.finite(value) != value:
        yield f"{key}: must be text, a number, a list or a table"


@dataclass
class _Resolver:
    config: Config
    folder: Path
    functions: dict[str, Description | str]
    mistakes: list[str]

    def prompts(self, kind: str, tables: dict[str, Prompted], key: str) -> dict[str, Prompted]:
        """Fill in each table's `key` from the file that it names instead."""
        filled = dict(tables)
        for name, table in tables.items():
            if (file := getattr(table, f"{key}_file")) is None:
                continue
            if getattr(table, key):
                self.mistakes.append(f"{kind}.{name}: give {key} or {key}_file, not both")
            try:
                filled[name] = table.model_copy(update={key: _text(self.folder / file)})
            except ValueError as error:
                self.mistakes.append(f"{kind}.{name}.{key}_file: {error}")
        return filled

    def tool(self, key: str, tool: Tool) -> Tool:
        parameters: Json = tool.parameters
        if tool.parameters_file is not None:
            if parameters is not None:
                self.mistakes.append(f"{key}: give parameters or parameters_file, not both")
            try:
                parameters = payloads.loads_strictly(_text(self.folder / tool.parameters_file))
                if not isinstance(parameters, dict):
                    raise ValueError("it must hold one JSON Schema object")
            except ValueError as error:
                self.mistakes.append(f"{key}.parameters_file: {tool.parameters_file}: {error}")
                parameters = None

        if tool.served:
            return inheritance.completed(
                self.config, tool.model_copy(update={"parameters": parameters})
            )
        description, is_declared = tool.description, parameters is not None
        if isinstance(function := self.functions.get(tool.python or ""), Description):
            description = description or function.description
            parameters = function.parameters if parameters is None else parameters
        if isinstance(parameters, str):
            self.mistakes.append(f"{key}.parameters: is needed here. {parameters}.")
            parameters = {"type": "object"}
        found = {"description": description, "parameters": parameters}
        return tool.model_copy(update=found | {"inferred": bool(parameters) and not is_declared})


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read {path.name} ({error.strerror})") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} must be saved as UTF-8") from None
