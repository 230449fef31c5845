"""Advice on what a tool's description fails to tell a model, judged by its words alone."""

import re
from dataclasses import dataclass

from agentdesk.config import Tool
from approvals.arguments import schemas

_SENTENCE = r"(\S+\s+){3}\S|[^\0-\x7f]{6}"
_LIMITS = r"only|not |never|cannot|at most|up to|must|unless|limit|instead|except"
_RETURNS = r"return|gives|lists?\b|responds|outputs?\b|yields"
_EFFECTS = (
    r"side.effect|read.only|changes? nothing|irreversibl|undo|for good|permanent|"
    r"\b(creat|delet|remov|writ|overwrit|send|mov|chang|updat|modif|add|open|charg|cancel)(e|es|s)?\b"
)
_FAILURES = r"fail|error|rais|refus|reject|invalid|not found|does not exist"


@dataclass(frozen=True)
class Point:
    topic: str
    advice: str  # The advice is empty if the description covers the topic.


def review(tool: Tool) -> list[Point]:
    def unless(words: str, advice: str) -> str:
        return "" if re.search(words, tool.description, re.IGNORECASE) else advice

    properties = tool.arguments_schema.get("properties", {})
    bare = [name for name, part in properties.items() if not _is_described(part)]
    example = " ".join(broken_examples(tool)) if _examples(tool) else "Give one under examples."
    return [
        Point("purpose", unless(_SENTENCE, "Say in a sentence what it is for.")),
        Point("limits", unless(_LIMITS, "Say what it cannot do, or when not to use it.")),
        Point("parameters", f"Describe {', '.join(bare)}." if bare else ""),
        Point("result", unless(_RETURNS, "Say what it returns.")),
        Point("side effects", unless(_EFFECTS, "Say what it changes, or that it changes nothing.")),
        Point("failures", unless(_FAILURES, "Say how it can fail.")),
        Point("example", example if properties else ""),
    ]


def broken_examples(tool: Tool) -> list[str]:
    schema = schemas.compiled(tool.arguments_schema)
    return [
        f"Example {number} does not validate: {violations[0]}"
        for number, example in enumerate(_examples(tool), 1)
        if (violations := schema.violations(example))
    ]


def _examples(tool: Tool) -> list[object]:
    return [*tool.examples, *tool.arguments_schema.get("examples", [])]


def _is_described(part: object) -> bool:
    return isinstance(part, dict) and bool(part.get("description") or part.get("$ref"))
