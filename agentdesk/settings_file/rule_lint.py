"""Mistakes in `[[rules]]`: what they name but the settings lack, and what they cannot do."""

import re
from collections.abc import Iterator

from agentdesk.config import Config, Tool
from agentdesk.settings_file.mistakes import choices, unmatched
from approvals.policy import FUNCTIONS, VARIABLES, Rule
from traces.formats import portable
from traces.payloads import JsonObject
from traces.vocabulary import Risk


def warnings(config: Config) -> Iterator[str]:
    for rule in config.rules:
        for argument in sorted(rule.arguments_read):
            lacking = [n for n, t in config.tools.items() if rule.covers(n) and _lacks(t, argument)]
            if lacking and not re.search(r"has\(| in args|\btool\b", rule.when or ""):
                yield f"rules.{rule.name}: cannot be evaluated for {lacking[0]}: no {argument}."


def mistakes(config: Config, tools: JsonObject) -> Iterator[str]:
    names = [rule.name for rule in config.rules]
    for rule in config.rules:
        yield from _rule(f"rules.{rule.name}", rule, config, tools)
    for name in {name for name in names if names.count(name) > 1}:
        yield f"rules.{name}: two rules have this name"


def _rule(key: str, rule: Rule, config: Config, tools: JsonObject) -> Iterator[str]:
    yield from unmatched(f"{key}.tools", rule.tools, tools)
    if not (rule.deny or rule.risk or rule.auto_confirm or rule.quorum or rule.expires_s):
        yield (
            f"{key}: does nothing. Give it deny, risk, auto_confirm, approvals, groups, "
            "self_approval or expires_s."
        )
    covered = [tool for name, tool in config.tools.items() if rule.covers(name)]
    if rule.auto_confirm and covered and all(tool.risk == Risk.L3 for tool in covered):
        yield f"{key}.auto_confirm: its tools are L3, and no rule can confirm an L3 call"
    for name in sorted(rule.unknown_names):
        yield f"{key}.when: there is no {name}. {choices(name, VARIABLES, 'variables')}"
    for name in sorted(rule.unknown_functions):
        yield f"{key}.when: there is no {name}(). {choices(name, FUNCTIONS, 'functions')}"
    known = dict.fromkeys(
        n for tool in covered for n in tool.arguments_schema.get("properties", ())
    )
    for name in sorted(rule.arguments_read):
        if covered and all(_lacks(tool, name) for tool in covered):
            yield f"{key}.when: its tools have no {name}. {choices(name, known, 'arguments')}"


def _lacks(tool: Tool, argument: str) -> bool:
    """A tool that declares no parameters may be given any."""
    declared = portable.parameters(tool.parameters or {})["properties"]
    closed = declared or (tool.parameters or {}).get("additionalProperties") is False
    return bool(closed) and argument not in declared
