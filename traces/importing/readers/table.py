"""The readers of tools' own logs and exports. A new format is one module, and a row here."""

from collections.abc import Callable
from dataclasses import dataclass

from traces.importing.readers import (
    claude_code,
    codex,
    conversations,
    inspect_logs,
    langfuse,
    langsmith,
)
from traces.importing.readers.found import Found
from traces.payloads import Json, JsonObject


@dataclass(frozen=True)
class Reader:
    title: str
    knows: Callable[[JsonObject], bool]
    runs_in: Callable[[list[JsonObject]], list[Found]]
    # A run is spread over many records. `runs_in` gets them together, with whatever lies between
    # them, and counts what it does not read.
    gathers: bool = False


READERS = (
    Reader("Claude Code sessions", claude_code.knows, claude_code.runs_in, gathers=True),
    Reader("Codex rollouts", codex.knows, codex.runs_in, gathers=True),
    Reader("Inspect logs", inspect_logs.knows, inspect_logs.runs_in),
    Reader("Langfuse exports", langfuse.knows_whole, langfuse.runs_in),
    Reader("Langfuse exports", langfuse.knows_part, langfuse.runs_in, gathers=True),
    Reader("LangSmith runs", langsmith.knows, langsmith.runs_in, gathers=True),
)
KNOWN_FORMATS = (
    "OpenAI, Anthropic and Gemini messages",
    *(dialect.title for dialect in conversations.DIALECTS),
    *dict.fromkeys(reader.title for reader in READERS),
    *("ATIF trajectories", "OpenTelemetry spans", "AgentDesk exports"),
)


def reader_of(record: Json) -> Reader | None:
    if not isinstance(record, dict):
        return None
    return next((reader for reader in READERS if reader.knows(record)), None)
