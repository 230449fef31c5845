"""What each kind of step holds.

A step is stored as JSON text, which the audit chain seals, so that text is never written again.
These classes are how code reads it, and how a new step is put together.
"""

import re
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import ClassVar, Self, TypeVar

from traces import payloads
from traces.actors import speaker
from traces.messages import Failure, ProposedCall, Sent, Turn, Wire
from traces.payloads import Json, JsonObject
from traces.vocabulary import StepKind

MAX_INLINE_RESULT = 40_000  # Of a result with more characters, the model gets an excerpt.
GAP_ENDS = "characters left out …]"  # The note in the middle of an excerpt ends with this.
_SAYS_ERROR = re.compile(
    r"\s*(\w*(error|exception) ?:|error [45]\d\d:|traceback \(most"
    r"|error (executing|calling) tool |an error occurred while running the tool)",
    re.IGNORECASE,
)
_SAYS_NO_ERROR = re.compile(r"\s*(error ?: *)?(none|null|false|no error|0)\.?\s*", re.IGNORECASE)
Shape = TypeVar("Shape", bound="Content")


@dataclass(frozen=True)
class Fault:
    """An error as it is recorded. An imported run may have types that the desk does not know."""

    type: str
    message: str

    @classmethod
    def of(cls, failure: Failure) -> Self:
        return cls(**failure.to_json())


@dataclass(frozen=True, kw_only=True)
class Content:
    """Every field has a default, since a recording from elsewhere may lack any of them."""

    kind: ClassVar[StepKind]
    # The fields that are stored even where they have their default.
    always: ClassVar[tuple[str, ...]] = ()

    # The person who caused the step, if one did.
    by: str = ""
    role: str = ""
    channel: str | None = None

    def to_json(self) -> JsonObject:
        blank, own = type(self)(), [each.name for each in fields(self)]
        own = own[3:] + own[:3]  # The stored text has `by`, `role` and `channel` last.
        kept = (n for n in own if self._is_stored(n) or getattr(self, n) != getattr(blank, n))
        return {name: _plain(getattr(self, name)) for name in kept}

    def _is_stored(self, name: str) -> bool:
        """Whether the field is stored even where it has its default."""
        return name in self.always


@dataclass(frozen=True, kw_only=True)
class Message(Content):
    """What the user wrote."""

    kind, always = StepKind.MESSAGE, ("text",)
    text: str = ""
    context: JsonObject | None = None  # Only the message that started a run has its context.
    given: bool = False  # It came with the history that the run began with.


@dataclass(frozen=True, kw_only=True)
class Metered(Content):
    """What a reply used and cost. The cached and reasoning tokens are parts of the first two."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None


@dataclass(frozen=True, kw_only=True)
class ModelTurn(Metered):
    kind, always = StepKind.TURN, ("text", "calls")
    text: str = ""
    calls: tuple[ProposedCall, ...] = ()
    opaque: JsonObject = field(default_factory=dict)
    reasoning: str = ""
    sent: Sent = field(default_factory=Sent)
    wire: Wire | None = None  # Only a turn that a desk's own loop took can have this.
    agent: str = ""  # A trace says which of its agents took the turn.
    given: bool = False  # It came with the history that the run began with, from no model here.
    model: str | None = None  # This is None where nothing says which model answered.

    @property
    def turn(self) -> Turn:
        return Turn(self.text, self.calls, self.opaque, self.reasoning, self.sent)

    def _is_stored(self, name: str) -> bool:
        is_count = name in ("input_tokens", "output_tokens")
        return name in self.always or (is_count and self.model is not None)


@dataclass(frozen=True, kw_only=True)
class Asking(Content):
    """A call as it was put before people."""

    kind = StepKind.REQUEST
    always = ("arguments", "target", "preview", "review_note", "risk", "again")
    request: str = ""
    revision: int = 0
    digest: str = ""
    arguments: JsonObject = field(default_factory=dict)
    target: str = ""
    preview: Json = None
    review_note: str = ""
    settings: str = ""
    cwd: str = ""
    defaults: JsonObject = field(default_factory=dict)
    described: JsonObject = field(default_factory=dict)  # The first asking has its caller's words.
    risk: str = ""
    why: list[str] = field(default_factory=list)
    again: str = ""  # This says why it is asked again, or holds a warning at its first asking.
    user_may_confirm: bool = False  # A front end may pass on its end user's yes or no.


@dataclass(frozen=True, kw_only=True)
class Decision(Content):
    """A person's answer: approve, reject or edit; guidance or result; or how a call was settled."""

    kind = StepKind.DECISION
    decision: str = ""
    before: JsonObject | None = None  # An edit has the arguments before it and after it.
    arguments: JsonObject | None = None
    reason: str | None = None  # Help for a run has none.
    digest: str = ""
    end_user: str = ""  # The account in `by` only passed on what it says this person said.

    @property
    def who(self) -> str:
        return speaker(self.by, self.end_user)


@dataclass(frozen=True, kw_only=True)
class Outcome(Content):
    """The fields of the three kinds that can say how an attempt ended. Those have a `status`."""

    status: str = ""
    error: Fault | None = None
    result: Json = None
    excerpt: str | None = None  # It stands in for a long result, which is kept as an attachment.
    characters: int | None = None
    sha256: str = ""
    edited_arguments: JsonObject | None = None
    reported_by_caller: bool = False
    sandbox: bool = False  # The tool's sandbox gave this in a dry replay, and the tool did not run.
    recovery: list[str] = field(default_factory=list)  # The model gets these notes with it.
    verbatim: bool = False  # The recording says that the model heard the error in these words.

    @classmethod
    def of(cls, status: str, value: Failure | Json, **more: Json) -> Self:
        told = {"error": Fault.of(value)} if isinstance(value, Failure) else result_fields(value)
        return cls(status=status, **told | more)

    @property
    def is_cut(self) -> bool:
        return self.excerpt is not None

    @property
    def shown(self) -> Json:
        """The result, or the excerpt of a long one."""
        return self.result if self.excerpt is None else self.excerpt

    @property
    def complaint(self) -> str:
        """The error, or a result that plainly is one, such as "Error: no such order"."""
        if self.error:
            return self.error.message
        match payloads.structured(self.shown):
            case str(text) if _SAYS_ERROR.match(text):
                said = text.strip()
            case {"error": True} as whole:  # Its other fields say what went wrong.
                said = payloads.as_text(whole.get("message") or whole)
            case {"error": error} if error and not isinstance(error, float):  # That is a measure.
                said = payloads.as_text(error)
            case _:
                said = ""
        return "" if _SAYS_NO_ERROR.fullmatch(said) else said

    def _is_stored(self, name: str) -> bool:
        return name == "result" and bool(self.status) and not (self.error or self.is_cut)


@dataclass(frozen=True, kw_only=True)
class Result(Outcome):
    """A call's one result."""

    kind = StepKind.RESULT


@dataclass(frozen=True, kw_only=True)
class Error(Outcome, Metered):
    """A fault that is retried, an unknown outcome, or the run's own failure."""

    kind = StepKind.ERROR
    retry_in_s: float | None = None
    received: str | None = None  # This is the reply that could not be used.
    tell: str = ""  # The model is told this before it is asked again.


@dataclass(frozen=True, kw_only=True)
class Notice(Outcome):
    """A remark, such as that the run was cancelled; or an answer that came too late."""

    kind = StepKind.NOTICE
    text: str = ""
    context: JsonObject | None = None  # An external run's first step has its context.
    queued: bool = False  # The text is a user's message, which waits for the next turn.


@dataclass(frozen=True, kw_only=True)
class Recovery(Content):
    """What the desk tried next after a call failed. `rung` names that step of the ladder."""

    kind = StepKind.RECOVERY
    rung: str = ""
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Review(Content):
    kind, always = StepKind.REVIEW, ("failure_class", "note")
    verdict: str = ""
    failure_class: str | None = None
    note: str = ""


@dataclass(frozen=True)
class Concern:
    text: str
    step: int | None = None  # This is the position of a step that the adviser was shown.


@dataclass(frozen=True, kw_only=True)
class Advice(Metered):
    """A second model's opinion of one revision of a request. It decides nothing."""

    kind, always = StepKind.ADVICE, ("summary", "concerns")
    adviser: str = ""
    model: str = ""
    revision: int = 0
    verdict: str = ""
    summary: str = ""  # If the verdict is `failed`, this is the desk's account of why.
    concerns: tuple[Concern, ...] = ()
    unread: int = 0  # This many steps were left out or cut short, to fit the adviser's window.


_KINDS = (Message, ModelTurn, Asking, Decision, Result, Error, Notice, Recovery, Review, Advice)
_BY_KIND = {each.kind.value: (each, {f.name for f in fields(each)}) for each in _KINDS}


def read(kind: str, body: JsonObject) -> Content:
    """Keys that the kind does not have are left out. They stay in the stored text."""
    shape, names = _BY_KIND[kind]
    known = {name: value for name, value in body.items() if name in names}
    if "error" in known:
        known["error"] = Fault(known["error"]["type"], known["error"]["message"])
    if "calls" in known:
        known["calls"] = tuple(ProposedCall(**call) for call in known["calls"])
    if "concerns" in known:
        known["concerns"] = tuple(Concern(**each) for each in known["concerns"])
    if "sent" in known:
        known["sent"] = Sent(**{k: v for k, v in known["sent"].items() if k in vars(Sent())})
    if "wire" in known:
        known["wire"] = Wire(**{k: v for k, v in known["wire"].items() if k in vars(Wire())})
    return shape(**known)


def result_fields(result: Json) -> JsonObject:
    """What a step holds of a result."""
    text = payloads.as_text(result)
    if len(text) <= MAX_INLINE_RESULT:
        return {"result": result}
    excerpt = excerpt_of(text, MAX_INLINE_RESULT // 2, MAX_INLINE_RESULT // 8, len(text))
    return {"excerpt": excerpt, "characters": len(text), "sha256": payloads.sha256(result)}


def excerpt_of(text: str, head: int, tail: int, whole: int) -> str:
    """`text` may itself be an excerpt of a result that is `whole` characters long."""
    gap = f"\n[… truncated: {whole - head - tail:,} of {whole:,} {GAP_ENDS}\n"
    return text[:head] + gap + text[len(text) - tail :]


def duration_ms(since: datetime | None, at: datetime | None) -> int | None:
    """How long a step's work or wait took, if both ends are known. Clocks may go backwards."""
    return max(0, round((at - since).total_seconds() * 1000)) if since and at else None


def _plain(value: object) -> Json:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Sent | Wire):
        blank = vars(type(value)())
        return {name: item for name, item in vars(value).items() if item != blank[name]}
    if isinstance(value, Fault | ProposedCall | Concern):
        return {name: item for name, item in vars(value).items() if item != {}}
    return value


class Holder:
    """Whatever has a step's `kind` and `body`: a row, or a step of a recording."""

    kind: Json
    body: Json

    @property
    def content(self) -> Content:
        return read(self.kind, self.body)

    @property
    def ending(self) -> Outcome:
        """What the step says of how an attempt ended, which is nothing for most kinds."""
        return content if isinstance(content := self.content, Outcome) else Outcome()

    def holding(self, shape: type[Shape]) -> Shape:
        """Its content, where the caller knows which kind it is."""
        content = self.content
        assert isinstance(content, shape), f"a {self.kind} step is no {shape.__name__}"
        return content
