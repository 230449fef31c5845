"""A conversation in terms that belong to no provider."""

from dataclasses import asdict, dataclass, field
from typing import Self, TypeAlias

from traces.payloads import JsonObject
from traces.text import clip
from traces.vocabulary import ErrorType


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
    arguments: str  # as the model wrote them, which may not be JSON at all
    id: str = ""  # the provider's, which may be empty or repeated
    opaque: JsonObject = field(default_factory=dict)


@dataclass(frozen=True)
class Turn:
    """One reply of the model. `opaque` holds the provider's own fields, to go back unchanged."""

    text: str = ""
    calls: tuple[ProposedCall, ...] = ()
    opaque: JsonObject = field(default_factory=dict)

    def to_json(self) -> JsonObject:
        return asdict(self, dict_factory=lambda items: {k: v for k, v in items if v != {}})

    @classmethod
    def from_json(cls, body: JsonObject) -> Self:
        calls = tuple(ProposedCall(**call) for call in body["calls"])
        return cls(body["text"], calls, body.get("opaque", {}))


@dataclass(frozen=True)
class ToolResult:
    """What the model hears about the call at index `slot` of the turn before."""

    slot: int
    text: str
    is_error: bool = False


Message: TypeAlias = UserMessage | Turn | ToolResult


@dataclass(frozen=True)
class Conversation:
    system: str
    tools: tuple[Declaration, ...]
    messages: tuple[Message, ...]


@dataclass(frozen=True)
class Reply:
    turn: Turn
    model: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    flaw: str = ""  # why nothing in this reply may be acted on


@dataclass(frozen=True)
class Failure:
    """Why a call gave no result, in words meant for both the model and people."""

    type: ErrorType
    message: str

    def to_json(self) -> JsonObject:
        return {"type": self.type.value, "message": clip(self.message, 4_000)}
