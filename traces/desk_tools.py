"""The tools that the desk itself answers. Their calls have no risk level, and execute nothing."""

from traces.messages import Declaration
from traces.vocabulary import HELP_TOOL

USUAL_PART, LONGEST_PART = 4_000, 30_000  # These are characters of a result that is read again.

ASK = Declaration(
    "ask_person",
    "Ask a person a question, and wait for their answer. Use it when you lack a fact or a choice "
    "that only a person can give. An answer approves no other call.",
    {
        "type": "object",
        "properties": {
            "question": {"type": "string", "pattern": r"\S", "maxLength": 4000},
            "choices": {
                "type": "array",
                "description": "Answers to offer, if there are only a few.",
                "items": {"type": "string", "minLength": 1, "maxLength": 300},
                "maxItems": 20,
            },
        },
        "required": ["question"],
    },
)
READ = Declaration(
    "agentdesk_read_result",
    "Read a part of an earlier result that was truncated or left out. No tool is run again.",
    {
        "type": "object",
        "properties": {
            "result": {"type": "integer", "minimum": 1, "description": "The result's number."},
            "start": {"type": "integer", "minimum": 0, "description": "Characters to skip."},
            "length": {"type": "integer", "minimum": 1, "maximum": LONGEST_PART},
            "find": {"type": "string", "description": "Go to where this text is."},
        },
        "required": ["result"],
    },
)
NAMES = (HELP_TOOL, ASK.name, READ.name)


def is_one(tool: str, risk: str) -> bool:
    """A team's own tool may have one of these names, but its calls have a risk level."""
    return tool in NAMES and not risk
