"""Settings that would ask people about runs which they cannot see, or tell them of those."""

from collections.abc import Iterator
from itertools import product

from agentdesk.config import Agent, Config
from approvals.conditions import agent_names, evaluation
from approvals.policy import Rule
from traces import desk_tools


def mistakes(config: Config) -> Iterator[str]:
    """Membership changes without the file, so only a group that both name is sure to see a run."""
    teams = {name: agent for name, agent in config.agents.items() if agent.groups}
    for rule, (name, agent) in product(config.rules, teams.items()):
        for key, groups in (("groups", rule.groups), ("escalate_to", rule.escalate_to)):
            if groups and set(groups).isdisjoint(agent.groups) and _reaches(rule, name, config):
                yield (
                    f"rules.{rule.name}.{key}: {' and '.join(groups)} cannot see the runs of the "
                    f"agent {name}, which is only for {' and '.join(agent.groups)}. Name one of "
                    f"the agent's groups here, add one of these to agents.{name}.groups, or leave "
                    f"the agent out by putting agent != '{name}' in the rule's condition."
                )


def warnings(config: Config) -> Iterator[str]:
    for (key, channel), (name, agent) in product(config.notify.items(), config.agents.items()):
        is_meant = channel.agents and channel.covers(name)
        if is_meant and agent.groups and not channel.names(name, agent.groups):
            yield (
                f"notify.{key}.agents: a pattern matches {name}, but a team's events go only to a "
                "channel that names its agent in full, or one of its groups."
            )
    teams = [name for name, agent in config.agents.items() if agent.groups]
    for rule, name in product(config.rules, teams):
        when = (shown := rule.without([name], config.agents.keys() - {name})) and shown.when
        if when and evaluation.reads(when, "agent") and agent_names.is_named(name, when):
            yield (
                f"rules.{rule.name}.when: people outside the team can read the name {name} here. "
                f"The desk hides it only in a plain test, such as agent != '{name}'."
            )


def _reaches(rule: Rule, name: str, config: Config) -> bool:
    """A condition leaves the agent out if it is false whatever else is true of a call."""
    if rule.when and agent_names.holds_for(name, rule.when) is False:
        return False
    agent = config.agents[name]
    return any(map(rule.covers, config.tools_of(name))) or _reaches_further(rule, agent, config)


def _reaches_further(rule: Rule, agent: Agent, config: Config) -> bool:
    """Whether the rule may cover a call of the agent's to a tool that the settings lack."""
    if agent.ask_people and desk_tools.ASK.name in rule.tools:
        return True
    unknown = [pattern for pattern in rule.tools if pattern not in config.tools]
    return agent.undeclared_tools and any(
        agent.allows(pattern) or any(map(rule.covers, agent.tools)) for pattern in unknown
    )
