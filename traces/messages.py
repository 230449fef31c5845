"""A conversation in terms that belong to no provider."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from traces.payloads import Json, JsonObject
from traces.text import clip
from traces.vocabulary import CallStatus, ErrorType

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
    by_the_desk: bool = False  # The desk's corrections and notes are sent in the user's role.


@dataclass(frozen=True)
class ProposedCall:
    name: str
    arguments: str  # They are as the model wrote them, which may not be JSON at all.
    id: str = ""  # The provider's id may be empty or repeated.
    opaque: JsonObject = field(default_factory=dict)


@dataclass(frozen=True)
class Sent:
    """How the request for a turn differed from the plain history. `traces.window` applies it.

    It counts turns and results from the start of the run, so it still holds in a fork.
    """

    folded: int = 0  # This many of the first turns were replaced by a note.
    excerpted: int = 0  # This many of the first results were cut to short excerpts.
    cut: int = 0  # Later results up to this one were cut to `cut_to` characters.
    cut_to: int = 0
    reader: bool = False  # The tool that reads a result again was offered.
    instruction: str = ""  # This was added to the system prompt.
    without_tools: bool = False
    signed_from: int = 0  # This many of the first turns were signed for another beginning.
    tool_choice: str = "auto"
    answer_schema: JsonObject | None = None


@dataclass(frozen=True)
class Wire:
    """What a turn's request had besides the history, and a hash of its whole body.

    The body itself is not stored, since each would repeat all the messages before it. It can be
    written again from this and the steps, and the hash shows whether it came out the same.
    """

    provider: str = ""
    model: str = ""
    options: JsonObject = field(default_factory=dict)
    stream: bool = False
    sha256: str = ""  # A scripted model is sent no request, so it has none.


@dataclass(frozen=True)
class Turn:
    """One reply of the model. `opaque` holds the provider's own fields, to go back unchanged.

    The fields of Chat Completions are at its top. Each other format has a key of its own.
    """

    text: str = ""
    calls: tuple[ProposedCall, ...] = ()
    opaque: JsonObject = field(default_factory=dict)
    reasoning: str = ""  # This copy is for people. Reasoning only goes back inside `opaque`.
    sent: Sent = Sent()

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.calls or self.opaque)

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
    position: int = 0  # This is the place of its step in the run.
    characters: int = 0  # If the text is only an excerpt, the whole result is this long.
    recap: str = ""  # This line says what was done, once the turn itself is no longer sent.
    must_recap: bool = False  # The model must never forget a write, or a person's answer.
    wrote: bool = False  # The call was a write, and it ran.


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
    unrun: CallStatus | None = None  # The call was rejected or cancelled, and never ran.


@dataclass(frozen=True)
class Aside:
    """Something in a recording that was not said to or by the agent."""

    text: str


@dataclass(frozen=True)
class Omission:
    """Something in a recording that its reader passes over."""

    what: str  # This is a singular noun, such as "image part".


Message: TypeAlias = UserMessage | Turn | ToolResult
Entry: TypeAlias = Instruction | UserMessage | Turn | Answer | Aside | Omission


@dataclass(frozen=True)
class Conversation:
    system: str
    tools: tuple[Declaration, ...]
    messages: tuple[Message, ...]
    tool_choice: str = "auto"  # This is one of TOOL_CHOICES, or the name of the tool to call.
    answer_schema: JsonObject | None = None  # The provider is to enforce this.


@dataclass(frozen=True)
class Usage:
    """Tokens in and out, or None where the provider did not say. The rest are parts of those."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(frozen=True)
class Flaw:
    """Why nothing in a reply may be acted on. With a `correction`, the model is asked again."""

    message: str
    correction: str = ""
    is_overflow: bool = False  # The model is asked again with less of the history.


@dataclass(frozen=True)
class Reply:
    turn: Turn
    model: str = ""
    usage: Usage = Usage()
    flaw: Flaw | None = None
    paused: bool = False  # The model is not done, and wants to be asked again.
    wire: Wire | None = None


@dataclass(frozen=True)
class Failure:
    """Why a call gave no result, in words meant for both the model and people."""

    type: ErrorType
    message: str

    def to_json(self) -> JsonObject:
        return {"type": self.type.value, "message": clip(self.message, 4_000)}
