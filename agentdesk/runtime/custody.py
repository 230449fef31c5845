"""Keeping what the settings say of each agent's runs where queries can read it, and for good."""

from agentdesk.config import Config
from traces.models.team import Custody, Teams
from traces.refusals import Conflict


def require_none_opens(before: Config, config: Config) -> None:
    """A new agent that takes a removed one's name takes its runs too, perhaps unawares."""
    for name, groups in Teams.now().groups.items():
        is_back = name in config.agents and name not in before.agents
        if is_back and "groups" not in config.agents[name].model_fields_set:
            raise Conflict(
                f"agents.{name}: an agent of this name was removed, and its runs are still kept "
                f"for {' and '.join(groups)}. Give it groups, or write groups = [] to open those "
                "runs to everyone."
            )


def record(config: Config) -> None:
    """The rows of agents that have left the settings stay as they are."""
    Custody.objects.filter(agent__in=config.agents).delete()
    Custody.objects.bulk_create(
        Custody(name, agent.groups, agent.erase_after_days)
        for name, agent in config.agents.items()
        if agent.groups or agent.erase_after_days
    )
