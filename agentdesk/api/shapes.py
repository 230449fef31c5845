"""The bodies that the API takes and gives, and how rows become them."""

from datetime import UTC, datetime
from typing import Any, Generic, Literal, Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, model_validator

from agentdesk.advisers.models import Consultation
from agentdesk.runtime.decisions import Resolution
from approvals import models as approvals
from traces import models as traces
from traces import payloads, spans, steps
from traces.audit import log
from traces.formats.fields import text_of
from traces.replay.comparison import Row
from traces.search.finder import Hit
from traces.search.snippets import Snippet
from traces.vocabulary import Verdict

Item = TypeVar("Item")


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Named(Body):
    session: str | None = Field(None, description="Your own name for the conversation.")
    user: str | None = Field(None, description="Its end user, who is never the rules' `user`.")


class Earlier(BaseModel):
    """A message of the history that a run begins with."""

    role: Literal["user", "assistant"]
    content: str | list[dict[str, Any]] | None = Field(description="Text, or parts with a text.")
    tool_calls: Any = Field(None, description="Refused: only the desk's own calls are on record.")

    @model_validator(mode="after")
    def _is_only_text(self) -> Self:
        parts = self.content if isinstance(self.content, list) else []
        if self.tool_calls or not all(isinstance(part.get("text"), str) for part in parts):
            raise ValueError("a given history holds only text, and no tool calls or media")
        return self

    @property
    def said(self) -> steps.Message | steps.ModelTurn:
        shape = steps.Message if self.role == "user" else steps.ModelTurn
        return shape(text=text_of(self.content))


class NewRun(Named):
    agent: str
    input: str
    messages: list[Earlier] | None = Field(None, max_length=1000, description="The history so far.")
    context: dict[str, Any] | None = Field(None, description="Fixed for the run; not the model's.")


class NewMessage(Body):
    input: str
    interrupt: bool = Field(False, description="Drop the turn in flight and the unclaimed calls.")


class NewRetries(Body):
    q: str = Field(description="A search. Of its runs, those that failed at the model are retried.")


class Retried(BaseModel):
    runs: int
    not_allowed: int = Field(description="Runs that you may not write to.")
    has_more: bool = Field(description="One request retries up to 1,000; send it again for more.")


class NewReplay(Body):
    mode: Literal["recorded", "dry", "live"]
    from_step: str | None = Field(None, description="A step's id. Its turn is the first played.")
    agent: str | None = Field(None, description="Not live: apply this agent's settings.")
    model: str | None = Field(None, description="Dry only: a name from the settings' models.")
    system: str | None = Field(None, description="Dry only: another system prompt.")
    input: str | None = Field(None, description="Dry only: in place of the last user message.")


class NewReview(Body):
    verdict: Verdict
    failure_class: str | None = None
    note: str = ""


class NewDecision(Body):
    decision: Literal["approve", "reject"]
    digest: str = Field(description="The request's digest, as you read it.")
    reason: str | None = None
    arguments: dict[str, Any] | None = Field(None, description="Approve these arguments instead.")


class Said(BaseModel):
    role: str = Field(description="Only what `user` and `assistant` said is kept.")
    content: Any = None


class NewHelp(Body):
    guidance: str | None = Field(None, description="What the model should do instead.")
    result: Any = Field(None, description="Or else: the tool's result, or a question's answer.")


class NewResolution(Body):
    outcome: Resolution
    reason: str


class Paging(BaseModel):
    limit: int = Field(50, ge=1, le=200)
    cursor: str | None = None


class AuditFilters(BaseModel):
    run: str = ""
    actor: str = ""
    action: str = ""
    tool: str = ""
    risk: str = ""
    agent: str = ""
    since: str = Field("", description="A date or a time; in UTC unless it says otherwise.")
    until: str = Field("", description="A date, which is included, or a time, which is not.")


class Waiting(BaseModel):
    wait: float = Field(0, ge=0, allow_inf_nan=False, description="Seconds to wait, up to 60.")
    status: str | None = Field(None, description="Wait while it has this status (or its present).")


class Listing(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None


class Error(BaseModel):
    type: str
    message: str


class Problem(BaseModel):
    error: Error


class Record(BaseModel):
    @classmethod
    def from_row(cls, row: object, /, **given: Any) -> Self:
        """Take each field that is not given from the row, without validating any payload."""
        for name, field in cls.model_fields.items():
            if name not in given:
                value = getattr(row, name)  # Where a column is blank, the API says null.
                given[name] = value or None if field.annotation == str | None else value
        return cast(Self, cls.model_construct(**given))


class Run(Record):
    id: str
    agent: str
    mode: str
    context: Any
    status: str
    stop_reason: str | None
    answer: str | None
    started_by: str | None
    created_at: datetime
    ended_at: datetime | None
    input_tokens: int
    output_tokens: int
    cost: float | None = Field(description="Null unless the cost of every reply is known.")
    paused_for: str | None = Field(description="Why its next turn is put off, if it is.")
    resumes_at: datetime | None
    erased_at: datetime | None
    origin: str | None = Field(description="The run that this one replays.")
    verdict: str | None
    reward: float | None
    trace: str | None
    session: str | None
    user: str | None

    @classmethod
    def of(cls, run: traces.Run, **more: Any) -> Self:
        answer = run.answer.holding(steps.ModelTurn).text if run.answer else None
        starter = run.started_by.username if run.started_by else None
        return cls.from_row(run, origin=run.origin_id, answer=answer, started_by=starter, **more)


class Match(BaseModel):
    step: str | None = Field(description="Null for a match outside the run's steps.")
    span: str | None
    text: str

    @classmethod
    def of(cls, run: traces.Run, snippet: Snippet) -> "Match":
        step = f"{run.id}-{snippet.place}" if snippet.place else None
        return cls.model_construct(step=step, span=snippet.span or None, text=snippet.text)


class FoundRun(Run):
    matches: list[Match]

    @classmethod
    def found(cls, hit: Hit) -> Self:
        return cls.of(hit.run, matches=[Match.of(hit.run, each) for each in hit.snippets])


class Span(Record):
    id: str
    parent: str | None
    name: str
    started_at: datetime
    ended_at: datetime
    attributes: dict[str, Any]
    error: str | None
    events: list[dict[str, Any]]
    resource: dict[str, Any]

    @classmethod
    def of(cls, span: spans.Span) -> Self:
        start, end = (datetime.fromtimestamp(at, UTC) for at in (span.start, span.end))
        return cls.from_row(span, started_at=start, ended_at=end)


class Share(Record):
    key: str
    runs: int
    calls: int = Field(description="A tool's or a failure's own calls; otherwise all in the runs.")
    q: str = Field(description="The search that finds these runs.")


class Breakdown(Record):
    total: int = Field(description="The runs that match, in a group or not.")
    exact: bool = Field(description="If false, only the latest runs were counted.")
    items: list[Share]


class Difference(BaseModel):
    before: str | None
    after: str | None
    wording_only: bool

    @classmethod
    def of(cls, row: Row) -> Self:
        before, after = row.summaries
        return cls(before=before, after=after, wording_only=not row.differs_in_deed)


class Step(Record):
    """Each kind adds fields of its own."""

    model_config = ConfigDict(extra="allow")

    id: str
    kind: str
    at: datetime
    duration_ms: int | None
    call: str | None
    tool: str | None
    span: str | None = Field(description="The span that it was read from, if it was.")

    @classmethod
    def of(cls, step: traces.Step) -> Self:
        tool = step.call.tool if step.call else None
        shape = cls.from_row(step, id=step.public_id, call=step.call_id, tool=tool)
        stored = {key: value for key, value in step.body.items() if key not in cls.model_fields}
        return shape.model_copy(update=stored)


class Call(Record):
    id: str
    run: str
    tool: str
    arguments: Any
    risk: str | None
    status: str
    result: Any
    error: Error | None
    inferred_failure: bool = Field(description="It succeeded, but its result reads as an error.")
    repairs: list[str]
    proposed_arguments: Any = Field(description="The arguments before any reviewer's edit.")
    note: str | None = Field(description="After a person's edit, what the model must be told.")
    cwd: str | None
    needs: str | None = Field(description="Whom the policy asked, or in a replay would ask.")
    attempts: int
    by_caller: bool = Field(description="The tool has no executor, so its submitter runs it.")
    reported_by_caller: bool
    sandbox: bool = Field(description="The tool's sandbox answered it, in a dry replay.")
    follows: str | None = Field(description="The call whose place this one takes.")

    @classmethod
    def of(cls, call: traces.Call) -> Self:
        result = call.outcome.whole_result if call.outcome else None
        links = {"run": call.run_id, "follows": call.follows_id}
        sandbox = bool(call.outcome and call.outcome.ending.sandbox)
        return cls.from_row(call, result=result, note=_edit_note(call), sandbox=sandbox, **links)


def _edit_note(call: traces.Call) -> str | None:
    if (edited := call.edited_arguments) is None:
        return None
    return (
        "A person edited the arguments of this call while reviewing it. "
        f"These took the place of the ones that you gave: {payloads.dumps(edited)}"
    )


class Advice(Record):
    adviser: str
    verdict: str = Field(description="One of concern, clear, unsure and failed.")
    summary: str = Field(description="A model's words, which are no decision.")


class Approval(Record):
    id: str
    kind: str = Field(description="One of call, help and question.")
    run: str
    call: str
    tool: str
    arguments: Any
    cwd: str | None = Field(description="The folder in which its caller will run it.")
    preview: Any
    risk: str | None = Field(description="Null in a request for help, and in a question.")
    digest: str
    status: str
    why: list[str]
    created_at: datetime
    expires_at: datetime
    advice: list[Advice] = Field(description="What advisers have said of its present revision.")

    @classmethod
    def of(cls, request: approvals.Request, consultations: list[Consultation]) -> Self:
        call, asked = request.call, request.asked.holding(steps.Asking)
        shown = {"arguments": asked.arguments, "preview": asked.preview, "why": asked.why}
        shown |= {"risk": asked.risk or None, "cwd": call.cwd or None}
        shown["advice"] = [Advice.from_row(each.advice) for each in consultations if each.advice]
        return cls.from_row(request, run=call.run_id, call=call.id, tool=call.tool, **shown)


class AuditRecord(Record):
    seq: int
    at: datetime
    actor: str
    action: str
    run: str | None
    call: str | None
    tool: str | None
    hash: str
    summary: str
    record: Any = Field(description="Every field of the hashed line.")

    @classmethod
    def of(cls, record: traces.AuditRecord) -> Self:
        fields = record.fields
        links = {key: fields.get(key) for key in ("run", "call", "tool")}
        summary = f"{record.actor} {log.in_words(fields)}"
        return cls.from_row(record, summary=summary, record=fields, **links)
