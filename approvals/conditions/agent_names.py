"""Taking agents' names out of a condition's text, for readers who must not learn them."""

import re
from collections.abc import Collection

from approvals.conditions import evaluation

_UNNAMED = "…"
_QUOTED = r"""(?:'[^']*'|"[^"]*")"""
_TEST_OF_AGENT = re.compile(
    rf"(?<![\w.])agent\s*(?:[!=]=\s*{_QUOTED}|in\s*\[[^]]*]|\.\s*\w+\(\s*r?{_QUOTED}\s*\))"
    rf"|{_QUOTED}\s*[!=]=\s*agent\b"
)
_WORD = re.compile(r"[\w-]+")


def are_tested(text: str) -> bool:
    return bool(_TEST_OF_AGENT.search(text))


def is_named(agent: str, text: str) -> bool:
    return agent in _WORD.findall(text)


def without(hidden: Collection[str], text: str, known: Collection[str]) -> str:
    """Blank the hidden names wherever the text tests `agent`.

    A test stays whole if it would then say otherwise of an agent that the reader knows, as
    `agent.startsWith('pay')` would of `payments`.
    """

    def blank(literal: re.Match[str]) -> str:
        return _WORD.sub(lambda word: _UNNAMED if word[0] in hidden else word[0], literal[0])

    def unnamed(test: re.Match[str]) -> str:
        old, new = test[0], re.sub(_QUOTED, blank, test[0])
        is_alike = old == new or all(holds_for(a, old) == holds_for(a, new) for a in known)
        return new if is_alike else old

    return _TEST_OF_AGENT.sub(unnamed, text)


def holds_for(agent: str, condition: str) -> bool | None:
    """Return None if that depends on more than the agent's name."""
    return evaluation.holds(condition, evaluation.Facts({"agent": agent}))


def may_hold(condition: str, known: Collection[str]) -> bool:
    """Whether it may hold for a known agent, or for an imported run, whose agent can be any."""
    quoted = (literal[1:-1] for literal in re.findall(_QUOTED, condition))
    agents = {"", *known, *quoted} - {_UNNAMED}
    return any(holds_for(agent, condition) is not False for agent in agents)
