"""Mistakes that span keys: names that point nowhere, and settings that cannot work together."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import filter as matching
from itertools import product
from urllib.parse import parse_qsl, unquote, urlsplit

from agentdesk.addresses import PLACEHOLDER, is_url, origin
from agentdesk.config import Agent, Channel, Config, Model, Tool
from agentdesk.executors.descriptions import Description
from agentdesk.executors.functions import GIVEN
from agentdesk.providers import prices
from agentdesk.settings_file import idle_keys, rule_lint, team_lint
from agentdesk.settings_file.mistakes import choices, unmatched
from approvals.arguments import kinds, schemas
from traces import desk_tools
from traces.messages import TOOL_CHOICES
from traces.payloads import JsonObject
from traces.vocabulary import Risk

Functions = Mapping[str, Description | str]
_MANY_TOOLS = 128


def mistakes(
    config: Config, written: JsonObject, functions: Functions, silent: Sequence[str]
) -> Iterator[str]:
    """Names are looked up in `written`, the file itself, so that a faulty table is not "missing".

    Likewise, any tool of a `silent` server is taken to exist, as is one that was left out.
    """
    tables = {kind: table for kind, table in written.items() if isinstance(table, dict)}
    tools = dict.fromkeys([*config.tools, *config.left_out], ()) | tables.get("tools", {})
    patterns = [pattern for rule in config.rules for pattern in rule.tools]
    patterns += [pattern for adviser in config.advisers.values() for pattern in adviser.tools]
    for agent in config.agents.values():
        patterns += agent.tools + agent.exclude_tools
    tools |= {p: () for p in patterns if silent and p.partition("__")[0] in (*silent, "*")}
    if any(agent.undeclared_tools for agent in config.agents.values()):
        tools = dict.fromkeys(patterns, ()) | tools
    # Rules and channels may name the desk's own tool for questions.
    asks = any(agent.ask_people for agent in config.agents.values())
    watched = tools | {desk_tools.ASK.name: ()} if asks else tools
    for name, model in config.models.items():
        yield from _model(f"models.{name}", model)
    for name, agent in config.agents.items():
        yield from _agent(f"agents.{name}", agent, tables.get("models", {}), tools)
        own = config.models.get(agent.model or "")
        for key in ("max_cost", "max_cost_per_day"):
            if getattr(agent, key) and own and not prices.are_known(own):
                yield f"agents.{name}.{key}: needs the prices of [models.{agent.model}]"
        if agent.ask_people and desk_tools.ASK.name in config.tools_of(name):
            yield f"agents.{name}.ask_people: the agent has a tool of its own named ask_person"
    for name, tool in config.tools.items():
        yield from _lack_of_executor(name, config, tools)
        for other in (other for other in tool.fallback if other not in tools or other == name):
            valid = choices(other, tools, "tools")
            yield f"tools.{name}.fallback: {other} is no other tool. {valid}"
        yield from _tool(f"tools.{name}", tool, functions)
    for name, adviser in config.advisers.items():
        yield from _named_model(f"advisers.{name}", adviser.model, tables.get("models", {}))
        named = [pattern for pattern in adviser.tools if pattern != "*"]
        yield from unmatched(f"advisers.{name}.tools", named, tools)
    yield from idle_keys.mistakes(config, written)
    yield from _requests_that_write(config)
    yield from _sandboxes_that_are_real(config)
    yield from rule_lint.mistakes(config, watched)
    yield from team_lint.mistakes(config)
    for name, channel in config.notify.items():
        yield from _channel(f"notify.{name}", channel, watched)
        for pattern in (p for p in channel.agents if not matching(tables.get("agents", {}), p)):
            valid = choices(pattern, config.agents, "agents")
            yield f"notify.{name}.agents: {pattern} matches no agent. {valid}"


def warnings(config: Config) -> Iterator[str]:
    """Warn of what is allowed, but will probably not do what was meant."""
    for variable in sorted(config.secret_variables):
        if not os.environ.get(variable):
            yield f"The environment variable {variable} is not set here."
    for name, agent in config.agents.items():
        if agent.system_file and not agent.system.strip():
            yield f"agents.{name}.system_file: {agent.system_file} is empty."
    for name, adviser in config.advisers.items():
        if adviser.instructions_file and not adviser.instructions.strip():
            yield f"advisers.{name}.instructions_file: {adviser.instructions_file} is empty."
    for name, reason in config.left_out.items():
        yield f"{name} is left out. {reason}"
    for name, agent in config.agents.items():
        if agent.model and (number := len(config.tools_of(name))) > _MANY_TOOLS:
            yield (
                f"agents.{name}.tools: has {number:,} tools, and some providers refuse more than "
                f"{_MANY_TOOLS}. List those that it needs."
            )
    yield from rule_lint.warnings(config)
    yield from team_lint.warnings(config)
    for name, tool in config.tools.items():
        agents = {key: agent for key, agent in config.agents.items() if agent.allows(name)}
        if not agents and not tool.served:
            yield f"tools.{name}: no agent lists it."
        for (key, agent), other in product(agents.items(), tool.fallback):
            if not agent.allows(other):
                yield f"tools.{name}.fallback: agents.{key} lacks {other}, so it will be refused."
        if tool.risk == Risk.L1 and tool.served and _says_it_writes(tool.served.hints):
            yield f"tools.{name}: is L1, but its server says that it writes."
        if tool.retries and tool.risk != Risk.L1 and not tool.idempotent:
            yield f"tools.{name}.retries: applies only to L1 calls and idempotent tools."


def _says_it_writes(hints: JsonObject) -> bool:
    return hints.get("readOnlyHint") is False or hints.get("destructiveHint") is True


def _model(key: str, model: Model) -> Iterator[str]:
    if model.provider == "scripted":
        for index, scene in enumerate(model.scenes):
            try:
                re.compile(scene.when)
            except re.error as error:
                yield f"{key}.scenes[{index}].when: is not a regular expression: {error}"
    else:
        if not model.model:
            yield f"{key}.model: is required; give the provider's name for the model"
        if model.scenes:
            yield f'{key}.scenes: only provider = "scripted" has scenes'
    if (model.input_price is None) != (model.output_price is None):
        yield f"{key}: give both input_price and output_price, or neither"
    elif model.cached_input_price is not None and model.input_price is None:
        yield f"{key}.cached_input_price: goes with input_price and output_price"
    ours = {"messages", "input", "contents", "model", "stream", "tools", "tool_choice"}
    for option in ours & set(model.options):
        yield f"{key}.options.{option}: is set by the desk, so leave it out"


def _named_model(key: str, name: str | None, models: JsonObject) -> Iterator[str]:
    if name is not None and name not in models:
        yield f"{key}.model: there is no [models.{name}]. {choices(name, models, 'models')}"


def _agent(key: str, agent: Agent, models: JsonObject, tools: JsonObject) -> Iterator[str]:
    yield from _named_model(key, agent.model, models)
    if agent.tool_choice not in (valid := [*TOOL_CHOICES, *filter(agent.allows, tools)]):
        yield f"{key}.tool_choice: {choices(agent.tool_choice, valid, 'choices')}"
    yield from (f"{key}.answer_schema: {flaw}" for flaw in schemas.flaws(agent.answer_schema or {}))
    yield from unmatched(f"{key}.tools", agent.tools, tools)
    yield from unmatched(f"{key}.exclude_tools", agent.exclude_tools, tools)


def _lack_of_executor(name: str, config: Config, tools: JsonObject) -> Iterator[str]:
    tool, server = config.tools[name], name.partition("__")[0]
    in_loops = [key for key, agent in config.agents.items() if agent.model and agent.allows(name)]
    if server in (*config.mcp, *config.openapi) and not tool.target:
        offered = [each for each, other in config.tools.items() if other.served]
        yield f"tools.{name}: {server} has no such tool. {choices(name, offered, 'tools')}"
    elif in_loops and not tool.served and not {"python", "url"} & set(tools[name]):
        yield (
            f'tools.{name}: needs python = "module:function" or url = "http://…", because the '
            f"agent {in_loops[0]} has a model and may call it. If only its callers run it, add "
            "it to that agent's exclude_tools."
        )


def _tool(key: str, tool: Tool, functions: Functions) -> Iterator[str]:
    if tool.python and tool.url:
        yield f"{key}: give python or url, not both"
    if not tool.is_as_served and (flaws := schemas.flaws(tool.arguments_schema)):
        yield from (f"{key}.parameters: {flaw}" for flaw in flaws)
        return
    offered = list(tool.arguments_schema.get("properties", {}))
    required = tool.arguments_schema.get("required", [])
    if declared := kinds.declared_names(tool.arguments_schema):
        for name in (name for name in kinds.named_in(tool.show) if name not in declared):
            yield f"{key}.show: the tool has no {name}. {choices(name, declared, 'parameters')}"
    for role in ("url", "check", "preview", "sandbox"):
        for name in PLACEHOLDER.findall(getattr(tool, role) or ""):
            if name not in required:
                valid = choices(name, required, "placeholders")
                yield f"{key}.{role}: {{{name}}} is no required parameter. {valid}"
    for role in ("python", "check", "preview", "sandbox"):
        target = getattr(tool, role)
        function = functions.get(target)
        if isinstance(function, str):
            yield f"{key}.{role}: cannot load {target}. {function}"
        elif function:
            for name in (name for name in function.needs if name not in offered):
                valid = choices(name, offered, "parameters")
                yield f"{key}.{role}: {target} needs {name}, which the tool lacks. {valid}"
            for name in offered:
                if name in GIVEN and name in function.names:
                    yield f"{key}.{role}: the desk fills in {name}, so rename the parameter"
                elif role == "python" and name not in function.names and not function.takes_any:
                    yield f"{key}.parameters: {target} takes no {name}"


def _requests_that_write(config: Config) -> Iterator[str]:
    """A check or a preview is sent with the tool's credentials before anyone has approved."""
    guarded = {n: t for n, t in config.tools.items() if t.endpoint and t.risk != Risk.L1}
    for name, tool in config.tools.items():
        for role in ("check", "preview"):
            if not is_url(address := getattr(tool, role) or ""):
                continue
            sent = _request(tool.method_of(role), address)
            for other, executor in ({name: tool} | guarded).items():
                if executor.endpoint and sent == _request(executor.method, executor.endpoint):
                    yield (
                        f"tools.{name}.{role}: would send the same request as {other} itself, "
                        f"before anyone has approved. Give it its own address, or {role}_method."
                    )


def _sandboxes_that_are_real(config: Config) -> Iterator[str]:
    """Whatever answers in dry replays must be nothing that a live run calls."""

    def place(method: str, target: str) -> object:
        return _request(method, target) if is_url(target) else target

    real: dict[object, str] = {}
    for name, tool in config.tools.items():
        real[place(tool.method, tool.python or tool.endpoint)] = f"the tool {name}"
        for role in ("check", "preview"):
            real[place(tool.method_of(role), getattr(tool, role) or "")] = f"the {role} of {name}"
    for name, tool in config.tools.items():
        if tool.sandbox and (same := real.get(place(tool.method, tool.sandbox))):
            yield (
                f"tools.{name}.sandbox: is the same as {same}, which a dry replay must never run. "
                "Give it a function or an address of its own."
            )


def _request(method: str, address: str) -> tuple[object, ...]:
    """Normalise a request, so that all its spellings compare equal."""
    parts = urlsplit(PLACEHOLDER.sub("*", address))
    path = posixpath.normpath(f"/{unquote(parts.path).strip('/')}")
    # An argument that no placeholder takes is sent all the same.
    query = sorted(pair for pair in parse_qsl(parts.query, True) if pair[1] != "*")
    return method, *origin(address)[1:], path, *query


def _channel(key: str, channel: Channel, tools: JsonObject) -> Iterator[str]:
    if bool(channel.url_env) == bool(channel.webhook):
        yield f"{key}: give either url_env, for mail and chat, or webhook"
    if bool(channel.webhook) != bool(channel.secret_env):
        yield f"{key}: webhook and secret_env go together"
    of_runs = [topic for topic in channel.events if topic.startswith("run.")]
    if of_runs and (channel.risks or channel.tools or channel.groups):
        yield f"{key}.events: {of_runs[0]} has no risk, tool or group, so it would never be sent"
    yield from unmatched(f"{key}.tools", channel.tools, tools)
