"""A conversation in terms that belong to no provider."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from traces.payloads import Json, JsonObject
from traces.text import clip
from traces.vocabulary import ErrorType

TOOL_CHOICES = ("auto", "none", "required")


@dataclass(frozen=True)
class Declaration:
    """A tool as the model sees it."""

    name: str
    description: str
    parameters: JsonObject


@dataclass(frozen=True)
class UserMessage:
    text: str


@dataclass(frozen=True)
class ProposedCall:
    name: str
    arguments: str  # They are as the model wrote them, which may not be JSON at all.
    id: str = ""  # The provider's id may be empty or repeated.
    opaque: JsonObject = field(default_factory=dict)


@dataclass(frozen=True)
class Turn:
    """One reply of the model. `opaque` holds the provider's own fields, to go back unchanged.

    The fields of Chat Completions are at its top. Each other format has a key of its own.
    """

    text: str = ""
    calls: tuple[ProposedCall, ...] = ()
    opaque: JsonObject = field(default_factory=dict)
    reasoning: str = ""  # This copy is for people. Reasoning only goes back inside `opaque`.

    @classmethod
    def joined(cls, pieces: Sequence["Turn"]) -> Self:
        """One turn made of several pieces, without their opaque fields."""
        return cls(
            "\n\n".join(piece.text for piece in pieces if piece.text),
            tuple(call for piece in pieces for call in piece.calls),
            reasoning="\n\n".join(piece.reasoning for piece in pieces if piece.reasoning),
        )


@dataclass(frozen=True)
class ToolResult:
    """What the model hears about the call at index `slot` of the turn before."""

    slot: int
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Instruction:
    text: str


@dataclass(frozen=True)
class Answer:
    """A tool's result in someone else's recording, which may not name its call."""

    value: Json
    id: str = ""
    name: str = ""
    failed: bool = False


@dataclass(frozen=True)
class Aside:
    """Something in a recording that was not said to or by the agent."""

    text: str


Message: TypeAlias = UserMessage | Turn | ToolResult
Entry: TypeAlias = Instruction | UserMessage | Turn | Answer | Aside


@dataclass(frozen=True)
class Conversation:
    system: str
    tools: tuple[Declaration, ...]
    messages: tuple[Message, ...]
    tool_choice: str = "auto"  # This is one of TOOL_CHOICES, or the name of the tool to call.
    answer_schema: JsonObject | None = None


@dataclass(frozen=True)
class Reply:
    turn: Turn
    model: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    flaw: str = ""  # If set, this says why nothing in the reply may be acted on.
    paused: bool = False  # The model is not done, and wants to be asked again.


@dataclass(frozen=True)
class Failure:
    """Why a call gave no result, in words meant for both the model and people."""

    type: ErrorType
    message: str

    def to_json(self) -> JsonObject:
        return {"type": self.type.value, "message": clip(self.message, 4_000)}
