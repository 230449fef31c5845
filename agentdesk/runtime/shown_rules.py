"""The rules as one reader is shown them. The gate always judges by the whole ones."""

import re
from collections.abc import Collection, Iterator

from agentdesk.config import Config
from agentdesk.runtime import in_force
from approvals.conditions import evaluation
from approvals.policy import Rule
from traces.actors import Actor
from traces.models.team import hidden_from

_NAME = re.compile(r"""["']([^"']*)["']""")
_TEST_OF_AGENT = re.compile(
    rf"(?<![\w.])agent\s*([!=]=\s*{_NAME.pattern}|in\s*\[[^]]*])|{_NAME.pattern}\s*[!=]=\s*agent\b"
)


def settings_for(reader: Actor) -> Config:
    """Its rules judge every run that the reader can see just as those in force do."""
    config, hidden = in_force.seen_by(reader), hidden_from(reader) - {reader.agent}
    return config.model_copy(update={"rules": list(_without(hidden, config))})


def _without(hidden: Collection[str], config: Config) -> Iterator[Rule]:
    """A rule for those agents alone is left out, and any other loses their names."""

    def unnamed(test: re.Match[str]) -> str:
        return _NAME.sub(lambda name: "'…'" if name[1] in hidden else name[0], test[0])

    for rule in config.rules:
        if not rule.when or (when := _TEST_OF_AGENT.sub(unnamed, rule.when)) == rule.when:
            yield rule
            continue
        # An imported run may be of any agent, whether the condition names it or not.
        others = {"", *config.agents, *_NAME.findall(when)} - {"…"}
        if any(evaluation.holds(when, evaluation.Facts({"agent": a})) is not False for a in others):
            yield rule.model_copy(update={"when": when})
