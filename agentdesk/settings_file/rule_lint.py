"""Mistakes in `[[rules]]`: what they name but the settings lack, and what they cannot do."""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from difflib import get_close_matches

from agentdesk.config import Config, Tool
from agentdesk.settings_file.mistakes import choices, unmatched
from approvals.arguments import schemas, undeclared
from approvals.conditions import evaluation, functions, outline
from approvals.conditions.lookbacks import FUNCTION, OWN_TOOL
from approvals.conditions.outline import EACH, Outline
from approvals.conditions.syntax import Unparsable
from approvals.policy import CALL_FIELDS, VARIABLES, Rule
from traces.formats import portable
from traces.payloads import JsonObject
from traces.vocabulary import Risk

_UNDECLARED = Tool()  # This stands for any tool that `undeclared_tools` lets in.


def warnings(config: Config) -> Iterator[str]:
    """The settings must have no mistakes."""
    for rule in config.rules:
        if not rule.when:
            continue
        read = outline.of(rule.when)
        yield from _erased_early(rule, read, config)
        is_guarded = re.search(r"has\(| in args|\btool\b", rule.when)
        for name in [] if is_guarded else _own_arguments(read):
            lacking = [n for n, t in config.tools.items() if rule.covers(n) and _lacks(t, name)]
            if lacking:
                yield f"rules.{rule.name}: cannot be evaluated for {lacking[0]}: no {name}."
        for whose, name, tools in _arguments_read(read, rule, config):
            declared = _declared(tools)  # An open schema lets in a misspelt name too.
            if name not in declared and get_close_matches(name, declared):
                guess = choices(name, declared, "arguments")
                yield f"rules.{rule.name}.when: {whose} declare no {name}. {guess}"


def mistakes(config: Config, tools: JsonObject) -> Iterator[str]:
    names = [rule.name for rule in config.rules]
    for number, rule in enumerate(config.rules):
        yield from _effects(f"rules.{rule.name}", rule, config, tools)
        if rule.when is None:
            continue
        try:
            evaluation.require_valid(rule.when)
        except Unparsable as error:
            yield f"rules[{number}].when: the condition of {rule.name} is not valid CEL: {error}"
        else:
            read = outline.of(rule.when)
            faults = [*_names(read), *_literals(read), *_arguments(read, rule, config)]
            faults += _lookbacks(read, config, tools)
            yield from (f"rules.{rule.name}.when: {fault}" for fault in dict.fromkeys(faults))
    for name in {name for name in names if names.count(name) > 1}:
        yield f"rules.{name}: two rules have this name"


def _erased_early(rule: Rule, read: Outline, config: Config) -> Iterator[str]:
    for lookback in read.lookbacks:
        tools = set(lookback.tools) - {OWN_TOOL}
        if OWN_TOOL in lookback.tools:
            tools |= set(filter(rule.covers, config.tools))
        callers = (agent for agent in config.agents.values() if any(map(agent.allows, tools)))
        kept = (agent.erase_after_days or config.audit.erase_after_days for agent in callers)
        days = min(filter(None, kept), default=None)
        if days and timedelta(days=days) < lookback.length:
            yield (
                f"rules.{rule.name}.when: recent() looks back {lookback.period}, but some runs are "
                f"erased after {days:g} days, and their calls then no longer count."
            )


def _effects(key: str, rule: Rule, config: Config, tools: JsonObject) -> Iterator[str]:
    yield from unmatched(f"{key}.tools", rule.tools, tools)
    if not (rule.deny or rule.risk or rule.auto_confirm or rule.quorum or rule.expires_s):
        yield (
            f"{key}: does nothing. Give it deny, risk, auto_confirm, approvals, groups, "
            "self_approval, passkey or expires_s."
        )
    covered = _covered(rule, config)
    if rule.auto_confirm and covered and all(tool.risk == Risk.L3 for tool in covered):
        yield f"{key}.auto_confirm: its tools are L3, and no rule can confirm an L3 call"


def _names(read: Outline) -> Iterator[str]:
    for name in sorted(read.variables.difference(VARIABLES)):
        yield f"there is no {name}. {choices(name, VARIABLES, 'variables')}"
    for name in sorted(read.functions.difference(functions.NAMES)):
        yield f"there is no {name}(). {choices(name, (FUNCTION, *functions.NAMES), 'functions')}"
    if read.compares_list:
        yield "a list of calls cannot be compared with a number. Add .size() or .sum() to it."
    for path in sorted(read.paths, key=lambda path: path.steps):
        match path.steps:
            case ("calls", name) if path.tools:
                yield f"recent() gives a list, so it has no {name}. Add .map(c, c.{name})."
            case ("calls", name):
                yield f"calls is a list, so it has no {name}. Write calls.map(c, c.{name})."
            case ("calls", each, name) if each == EACH and name not in CALL_FIELDS:
                yield f"a call has no {name}. {choices(name, CALL_FIELDS, 'fields')}"
            case ("tool" | "agent" | "user" | "cwd" as variable, name):
                yield f"{variable} is a string, so it has no {name}."


def _lookbacks(read: Outline, config: Config, tools: JsonObject) -> Iterator[str]:
    for lookback in read.lookbacks:
        for name in lookback.tools:
            is_pattern = not set(name).isdisjoint("*?[")
            if name != OWN_TOOL and name not in tools and (is_pattern or not _any_other(config)):
                yield f"recent() names no tool: {name}. {choices(name, tools, 'tools')}"


def _literals(read: Outline) -> Iterator[str]:
    def fails(trial: str, text: str) -> bool:
        return evaluation.holds(trial, evaluation.Facts({"text": text})) is None

    for pattern in sorted(read.patterns):
        if "\0" not in pattern and fails("''.matches(text)", pattern):
            yield f"the pattern {pattern} is not valid in RE2, the syntax that matches() takes."
    for zone in sorted(read.zones):
        if fails("timestamp(0).getHours(text) >= 0", zone):
            yield f"there is no time zone {zone}. Write one as Europe/Paris, UTC or +05:30."


def _arguments(read: Outline, rule: Rule, config: Config) -> Iterator[str]:
    for whose, name, tools in _arguments_read(read, rule, config):
        if tools and all(_lacks(tool, name) for tool in tools):
            yield f"{whose} have no {name}. {choices(name, _declared(tools), 'arguments')}"


def _own_arguments(read: Outline) -> list[str]:
    steps = (path.steps for path in read.paths)
    return sorted(each[1] for each in steps if len(each) == 2 and each[0] == "args")


def _arguments_read(
    read: Outline, rule: Rule, config: Config
) -> Iterator[tuple[str, str, list[Tool]]]:
    """Yield each argument that a condition reads: its owner in words, its name, and its tools."""
    for name in _own_arguments(read):
        yield "its tools", name, _covered(rule, config)
    for path in sorted(read.paths, key=lambda path: path.steps):
        if path.steps[:-1] != ("calls", EACH, "args"):
            continue
        if path.tools is None:
            tools = [*config.tools.values(), *_any_other(config)]
        else:
            tools = [config.tools.get(name, _UNDECLARED) for name in path.tools - {OWN_TOOL}]
            tools += _covered(rule, config) if OWN_TOOL in path.tools else []
        yield "the calls that it reads", path.steps[-1], tools


def _covered(rule: Rule, config: Config) -> list[Tool]:
    declared = [tool for name, tool in config.tools.items() if rule.covers(name)]
    reaches_further = any(pattern not in config.tools for pattern in rule.tools)
    return declared + (_any_other(config) if reaches_further else [])


def _any_other(config: Config) -> list[Tool]:
    return [_UNDECLARED] if any(agent.undeclared_tools for agent in config.agents.values()) else []


def _declared(tools: Iterable[Tool]) -> list[str]:
    plain = (portable.parameters(tool.arguments_schema) for tool in tools)
    return sorted({name for schema in plain for name in schema["properties"]})


def _lacks(tool: Tool, argument: str) -> bool:
    """The gate refuses an argument that a tool lacks. A tool without a schema lacks none."""
    schema = tool.parameters or {}
    if argument in _declared([tool]) or (not tool.is_as_served and schemas.flaws(schema)):
        return False
    if any(schemas.matches(each, argument) for each in schema.get("patternProperties", ())):
        return False
    if any(schema.get(key) is False for key in ("additionalProperties", "unevaluatedProperties")):
        return True
    return bool(undeclared.violations({argument: None}, schemas.compiled(schema)))
