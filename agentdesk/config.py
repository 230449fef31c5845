"""The shape of `agentdesk.toml`.

Each applied `Config` is stored, and old ones must still load, so never remove or tighten a field.
"""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from agentdesk.addresses import PLACEHOLDER, base_address, checked_url
from agentdesk.served import Served
from approvals.arguments import kinds
from approvals.policy import Rule
from traces import desk_tools, payloads
from traces.formats.fields import first, tokens
from traces.masks import Mask
from traces.messages import Declaration
from traces.patterns import validated
from traces.payloads import Json, JsonObject
from traces.vocabulary import HELP_TOOL, FailureClass, Risk, Topic

_USUAL_KEYS = {
    "openai-chat": "OPENAI_API_KEY",
    "openai-responses": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
}
ANTHROPIC_MAX_TOKENS = 16_000  # Anthropic demands a limit on each reply.
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_SLOW_TOKENS_PER_S = 35  # Anthropic's SDK reckons with this speed.


def is_tool_name(text: str) -> bool:
    return bool(re.fullmatch("[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}", text)) and text != HELP_TOOL


def _tool_name(text: str) -> str:
    if not is_tool_name(text):
        raise ValueError("a tool's name takes up to 200 letters, digits, _ - and .")
    return text


def _function(text: str) -> str:
    module, _, name = text.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise ValueError('must name a function as "module:function", such as "tools:lookup"')
    return text


def _name(text: str) -> str:
    if not re.fullmatch("[A-Za-z0-9_-]{1,64}", text):
        raise ValueError("a name takes up to 64 letters, digits, _ and -")
    return text


def _variable(text: str) -> str:
    if not (text.isascii() and text.isidentifier()):
        raise ValueError("must be the name of an environment variable, not the secret itself")
    return text


Url = Annotated[str, AfterValidator(checked_url)]
PathOrUrl = Annotated[str, AfterValidator(lambda t: checked_url(t) if "://" in t else t)]
Function = Annotated[str, AfterValidator(_function)]
Target = Annotated[str, AfterValidator(lambda t: checked_url(t) if "//" in t else _function(t))]
Name = Annotated[str, Field(min_length=1), AfterValidator(_name)]
ToolName = Annotated[str, AfterValidator(_tool_name)]
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
Variable = Annotated[str, AfterValidator(_variable)]


# The desk fills in these keys, so the file may not have them.
DESK_KEYS = ("served", "inferred", "withdrawn", "left_out")


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Server(Table):
    lease_s: float = Field(default=30, ge=1, le=3600)
    idle_s: float = Field(default=600, ge=1, le=30 * 24 * 3600)
    hold_s: float = Field(default=45, gt=0, le=55)
    requests_per_s: int = Field(default=500, ge=1)
    max_pending: int = Field(default=1000, ge=1)
    require_passkeys: bool = False


class Audit(Table):
    checkpoint_to: PathOrUrl = ""
    checkpoint_every_s: float = Field(default=3600, ge=1)
    erase_after_days: float | None = Field(default=None, gt=0, le=36_500)


class Privacy(Table):
    mask: list[Literal["card", "us-ssn", "iban", "email"]] = []
    patterns: dict[Name, Annotated[str, AfterValidator(validated)]] = {}
    fields: list[Annotated[str, Field(pattern=r"^[^\[\]\"\\\x00-\x1f]{1,64}$")]] = []

    @property
    def projection(self) -> Mask | None:
        is_wanted = self.mask or self.patterns or self.fields
        return Mask(self.mask, self.patterns, self.fields) if is_wanted else None


class Review(Table):
    classes: list[Name] = []

    @property
    def all_classes(self) -> list[str]:
        return list(dict.fromkeys([*FailureClass, *self.classes]))


class ScriptedCall(Table):
    tool: str
    arguments: Json = {}  # A string is sent as it is, so a script can send malformed JSON.


class ScriptedTurn(Table):
    say: str = ""
    calls: list[ScriptedCall] = []
    on_error: str | None = None
    fault: Literal["cut_off", "model_error"] | None = None


class Scene(Table):
    when: str = ""
    example: str = ""
    turns: list[ScriptedTurn] = Field(min_length=1)


class Model(Table):
    provider: Literal["openai-chat", "openai-responses", "anthropic", "gemini", "scripted"]
    model: str = ""
    base_url: Url | None = None
    api_key_env: Variable | None = None
    timeout_s: float | None = Field(default=None, gt=0, le=3600)
    retries: int | None = Field(default=None, ge=0, le=10)
    give_up_after_s: float = Field(default=3600, gt=0, le=7 * 24 * 3600)
    context_tokens: int | None = Field(default=None, ge=256)
    stream: bool = False
    options: JsonObject = {}
    input_price: float | None = Field(default=None, ge=0)
    cached_input_price: float | None = Field(default=None, ge=0)
    output_price: float | None = Field(default=None, ge=0)
    scenes: list[Scene] = []

    @property
    def key_variable(self) -> str | None:
        """A provider's usual key is assumed for its own address, and never sent to another."""
        return self.api_key_env or (None if self.base_url else _USUAL_KEYS.get(self.provider))

    @property
    def reply_tokens(self) -> int | None:
        """The limit on the tokens of one reply, from the options or else the desk's default."""
        nested = first(self.options, "generationConfig")
        limit = tokens(first(self.options, *_REPLY_LIMITS) or first(nested, "maxOutputTokens"))
        return limit or (ANTHROPIC_MAX_TOKENS if self.provider == "anthropic" else None)

    @property
    def request_tokens(self) -> int:
        """What the window holds beside room for the reply, or 0 if its size is not known."""
        size = self.context_tokens or 0
        return size - min(self.reply_tokens or size // 8, size // 2)

    @property
    def patience_s(self) -> float:
        """By default this is the SDKs' ten minutes, or the time that the longest reply takes."""
        return self.timeout_s or max(600, 60 + (self.reply_tokens or 0) // _SLOW_TOKENS_PER_S)


class Agent(Table):
    model: str | None = None
    description: str = ""
    system: str = ""
    system_file: str | None = None
    tools: list[str] = []
    exclude_tools: list[str] = []
    max_steps: int = Field(default=20, ge=1, le=100_000)
    undeclared_tools: bool = False
    tool_choice: str = "auto"
    answer_schema: JsonObject | None = None
    max_calls: int | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)
    max_cost: float | None = Field(default=None, gt=0)
    max_cost_per_day: float | None = Field(default=None, gt=0)
    max_active_s: float | None = Field(default=None, gt=0)
    max_recoveries: int = Field(default=20, ge=1)
    escalate_after: int = Field(default=3, ge=0)
    ask_people: bool = False
    user_confirms: bool = False
    groups: list[Annotated[str, Field(min_length=1)]] = []
    erase_after_days: float | None = Field(default=None, gt=0, le=36_500)

    def allows(self, tool: str) -> bool:
        return _matches(tool, self.tools) and not _matches(tool, self.exclude_tools)


class McpServer(Table):
    command: list[str] = []
    url: Url | None = None
    env: list[Variable] = []
    headers_env: dict[Name, Variable] = {}
    timeout_s: float = Field(default=30, gt=0, le=3600)
    shared: bool = False

    @property
    def address(self) -> str:
        return self.url or shlex.join(self.command)


class Service(Table):
    """A REST service, whose tools are the operations of its OpenAPI document."""

    document: PathOrUrl
    base_url: Annotated[str, AfterValidator(base_address)] | None = None
    headers_env: dict[Name, Variable] = {}
    include: list[str] = Field(default=["*"], min_length=1)
    reads: Risk | None = Field(default=None, strict=False)


class Tool(Table):
    description: str = ""
    risk: Risk | None = Field(default=None, strict=False)
    python: Function | None = None
    url: Url | None = None
    method: Method = "POST"
    served: Served | None = None
    headers_env: dict[Name, Variable] = {}
    check: Target | None = None
    check_method: Method | None = None
    preview: Target | None = None
    preview_method: Method | None = None
    sandbox: Target | None = None
    review_note: str = ""
    show: dict[str, Annotated[str, AfterValidator(kinds.checked)]] = {}
    parameters: JsonObject | None = None
    parameters_file: str | None = None
    inferred: bool = False  # True if type hints or the server gave the parameters.
    timeout_s: float = Field(default=30, gt=0, le=24 * 3600)
    idempotent: bool = False
    retries: int = Field(default=0, ge=0, le=10)
    fallback: list[str] = []
    examples: list[JsonObject] = []

    @property
    def target(self) -> str:
        """Describe the executor, or return "" if the tool's caller runs it."""
        if self.served:
            return self.served.target
        return self.python or f"{self.method} {self.url or ''}".removeprefix("POST ")

    @property
    def endpoint(self) -> str:
        """The address of an HTTP tool or of an operation. Other tools have none."""
        return self.served.url if self.served else self.url or ""

    @property
    def is_as_served(self) -> bool:
        """Whether the tool keeps its server's schema, which was checked when it was listed."""
        return self.served is not None and self.inferred

    def method_of(self, role: Literal["check", "preview"]) -> Method:
        """An address with placeholders names a record, which a POST might change, so use GET."""
        named = self.check_method if role == "check" else self.preview_method
        return named or ("GET" if PLACEHOLDER.search(getattr(self, role) or "") else "POST")

    @property
    def sends_defaults(self) -> bool:
        """An inferred tool applies its own defaults, and in a PATCH a default would be a change."""
        return not self.inferred and self.method != "PATCH"

    def assumes(self, arguments: JsonObject) -> JsonObject:
        """Return the tool's defaults for the arguments that are left out."""
        known = {} if self.method == "PATCH" else self.arguments_schema.get("properties", {})
        return {
            name: part["default"]
            for name, part in known.items()
            if name not in arguments and isinstance(part, dict) and "default" in part
        }

    def declaration(self, name: str) -> Declaration:
        examples = "".join(f"\n\nExample: {payloads.dumps(each)}" for each in self.examples)
        return Declaration(name, (self.description + examples).strip(), self.arguments_schema)

    @property
    def arguments_schema(self) -> JsonObject:
        return self.parameters or {"type": "object", "properties": {}}


class Adviser(Table):
    model: str
    tools: list[str] = Field(default=["*"], min_length=1)
    instructions: str = ""
    instructions_file: str | None = None

    def covers(self, tool: str) -> bool:
        return _matches(tool, self.tools)


class Channel(Table):
    """A destination for notifications. Every filter that it gives must match."""

    url_env: Variable | None = None
    webhook: Url | None = None
    secret_env: Variable | None = None
    events: list[Annotated[Topic, Field(strict=False)]] = []
    risks: list[Annotated[Risk, Field(strict=False)]] = []
    tools: list[str] = []
    agents: list[str] = []
    groups: list[str] = []
    per_minute: int = Field(default=5, ge=1)

    def wants(self, topic: Topic, agent: str, tool: str, risk: str, groups: Sequence[str]) -> bool:
        is_for_programs = topic.startswith("run.") or topic == Topic.CALL_DECIDED
        return bool(
            (topic in self.events if self.events else self.webhook or not is_for_programs)
            and self.covers(agent)
            and (not self.tools or _matches(tool, self.tools))
            and (not self.risks or risk in self.risks)
            and (not self.groups or set(groups) & set(self.groups))
        )

    def covers(self, agent: str) -> bool:
        return not self.agents or _matches(agent, self.agents)

    def names(self, agent: str, groups: Sequence[str]) -> bool:
        """Whether the channel names the agent or one of its groups, as a team's events require.

        A pattern is not enough, since it may be older than the team.
        """
        return agent in self.agents or not set(groups).isdisjoint(self.groups)


class SingleSignOn(Table):
    issuer: Url
    client_id: str
    client_secret_env: Variable | None = None
    scope: str = "openid profile email"
    groups_claim: str = "groups"
    suspend_tokens_after_days: float = Field(default=30, gt=0, le=3650)
    roles: dict[Literal["admin", "approver", "operator", "auditor", "viewer"], list[str]]


class Config(Table):
    server: Server = Server()
    audit: Audit = Audit()
    review: Review = Review()
    privacy: Privacy = Privacy()
    models: dict[Name, Model] = {}
    agents: dict[Name, Agent] = {}
    mcp: dict[Name, McpServer] = {}
    openapi: dict[Name, Service] = {}
    tools: dict[ToolName, Tool] = {}
    withdrawn: dict[ToolName, Served] = {}  # Their servers or documents no longer offer these.
    left_out: dict[str, str] = {}  # These cannot be offered, each for the reason given.
    rules: list[Rule] = []
    advisers: dict[Name, Adviser] = {}
    notify: dict[Name, Channel] = {}
    sso: SingleSignOn | None = None

    def agent(self, name: str) -> Agent:
        """An agent that the settings lack has no tools, and the default limits."""
        return self.agents.get(name) or Agent()

    def tools_of(self, agent: str) -> dict[str, Tool]:
        allowed = self.agent(agent)
        return {name: tool for name, tool in self.tools.items() if allowed.allows(name)}

    def declarations(self, agent: str) -> list[Declaration]:
        own = [tool.declaration(name) for name, tool in self.tools_of(agent).items()]
        return [*own, desk_tools.ASK] if self.agent(agent).ask_people else own

    @property
    def secret_variables(self) -> set[str]:
        names = [model.key_variable for model in self.models.values()]
        names.append(self.sso.client_secret_env if self.sso else None)
        for tool in self.tools.values():
            names += tool.headers_env.values()
        for service in self.openapi.values():
            names += service.headers_env.values()
        for server in self.mcp.values():
            names += [*server.headers_env.values(), *server.env]
        for channel in self.notify.values():
            names += [channel.url_env, channel.secret_env]
        return set(filter(None, names))


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
