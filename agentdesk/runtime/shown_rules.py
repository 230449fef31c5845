"""The rules as one reader is shown them. The gate always judges by the whole ones."""

from agentdesk.config import Config
from agentdesk.runtime import in_force
from traces.actors import Actor
from traces.models.team import hidden_from


def settings_for(reader: Actor) -> Config:
    """Its rules judge every run that the reader can see just as those in force do."""
    config, hidden = in_force.seen_by(reader), hidden_from(reader) - {reader.agent}
    rules = (rule.without(hidden, config.agents) for rule in config.rules)
    return config.model_copy(update={"rules": list(filter(None, rules))})
