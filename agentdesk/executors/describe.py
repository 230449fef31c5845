"""Reading Python functions' signatures and docstrings, without importing them into the desk."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from agentdesk.executors import children
from traces.payloads import JsonObject


@dataclass(frozen=True)
class Description:
    description: str
    parameters: JsonObject | str  # a string says why the type hints give no schema
    names: list[str]
    needs: list[str]  # the parameters that have no default
    takes_any: bool
    sources: list[str]


def describe(targets: Iterable[str]) -> dict[str, Description | str]:
    """Each function's description, or the reason that it cannot be loaded."""
    found: dict[str, Description | str] = {}
    waiting = list(dict.fromkeys(targets))
    while waiting:
        with closing(children.Child()) as child:
            while waiting:
                target = waiting.pop(0)
                answer = child.ask({"do": "describe", "target": target}, children.LOAD_TIMEOUT_S)
                found[target] = (
                    answer.failure.message if answer.failure else Description(**answer.result)
                )
                if not child.alive:
                    break
    return found
