"""A case as plain values. They are also a suite's file, so add fields only with defaults."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from traces.messages import Declaration, Message, ProposedCall, ToolResult, Turn, UserMessage
from traces.payloads import Json, JsonObject

NAME = "[A-Za-z0-9_-]{1,64}"


class Basis(StrEnum):
    """Where a case's expectation came from."""

    APPROVED = "approved"
    EDITED = "edited"
    REJECTED = "rejected"
    GOOD = "good"
    BAD = "bad"
    FAILED = "failed"
    WRITTEN = "written"


class Wanted(StrEnum):
    CALL = "call"
    NO_CALL = "no_call"
    SAME_ANSWER = "same_answer"
    SOMETHING_ELSE = "something_else"

    @property
    def label(self) -> str:
        return {
            Wanted.CALL: "Should propose",
            Wanted.NO_CALL: "Should not propose",
            Wanted.SAME_ANSWER: "Should give the recorded answer",
            Wanted.SOMETHING_ELSE: "Should not repeat the recorded turn",
        }[self]


class Value(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Expectation(Value):
    kind: Wanted
    tool: str = ""
    arguments: Json = {}
    ignore: list[str] = []  # The arguments of these names may have any value.

    @property
    def is_about_a_call(self) -> bool:
        return self.kind in (Wanted.CALL, Wanted.NO_CALL)

    @model_validator(mode="after")
    def _names_its_tool(self) -> Self:
        if self.is_about_a_call and not self.tool.strip():
            raise ValueError("it must name a tool")
        return self


class Proposal(Value):
    tool: str
    arguments: str  # They are as the model wrote them, which may not be JSON at all.


class Said(Value):
    """One message, without the fields that its provider signed for another prompt."""

    role: Literal["user", "desk", "model", "tool"]
    text: str = ""
    calls: list[Proposal] = []
    is_error: bool = False
    recap: str = ""  # A write's result has this line, which stays when a long history is folded.

    @classmethod
    def of(cls, message: Message) -> Self:
        match message:
            case UserMessage():
                return cls(role="desk" if message.by_the_desk else "user", text=message.text)
            case Turn():
                calls = [Proposal(tool=c.name, arguments=c.arguments) for c in message.calls]
                return cls(role="model", text=message.text, calls=calls)
        recap = message.recap if message.must_recap else ""
        return cls(role="tool", text=message.text, is_error=message.is_error, recap=recap)


class Known(Proposal):
    """A call that the recording can answer in place of its tool."""

    result: str
    is_error: bool = False
    is_read: bool = False  # Any other call is answered only once.


class Offered(Value):
    name: str
    description: str = ""
    parameters: JsonObject = {"type": "object"}

    @property
    def declaration(self) -> Declaration:
        return Declaration(self.name, self.description, self.parameters)


class Scene(Value):
    """All that is needed to put a case to a model."""

    agent: str = ""
    model: str = ""
    system: str = ""
    tools: list[Offered] = []
    history: list[Said]
    known: list[Known] = []

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if not any(each.role == "user" for each in self.history):
            raise ValueError("its history needs a message from the user")
        owed = 0
        for each in self.history:
            if (each.role == "tool") != (owed > 0):
                raise ValueError("each call in its history needs one result, right after its turn")
            owed = owed - 1 if owed else len(each.calls)
        if owed or self.history[-1].role == "model":
            raise ValueError("its history must end with a user's message or a turn's last result")
        return self

    @property
    def messages(self) -> tuple[Message, ...]:
        found: list[Message] = []
        turn, slot = Turn(), 0
        for each in self.history:
            if each.role == "model":
                calls = tuple(ProposedCall(call.tool, call.arguments) for call in each.calls)
                found.append(turn := Turn(each.text, calls))
                slot = 0
            elif each.role == "tool":
                recap, matters = each.recap or turn.calls[slot].name, bool(each.recap)
                found.append(
                    ToolResult(slot, each.text, each.is_error, recap=recap, must_recap=matters)
                )
                slot += 1
            else:
                found.append(UserMessage(each.text, each.role == "desk"))
        return tuple(found)


class Gist(Value):
    """The small part of a case, which is all that lists need."""

    id: Annotated[str, Field(pattern=f"^{NAME}$")]
    title: str = ""
    basis: Basis = Basis.WRITTEN
    note: str = ""
    run: str = ""
    step: int = 0
    expect: Expectation
    recorded: Said  # The model did this at the time.


class Spec(Gist):
    scene: Scene
