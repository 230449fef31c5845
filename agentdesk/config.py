"""The shape of `agentdesk.toml`.

`settings_file` fills in what the file only points to. The result is stored, and is all that
workers ever read, so fields may be added here but never removed or tightened.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from approvals.policy import Rule
from traces.messages import Declaration
from traces.payloads import Json, JsonObject
from traces.vocabulary import Risk


def is_url(target: str) -> bool:
    return target.startswith(("http://", "https://"))


def _url(text: str) -> str:
    parts = urlsplit(text)
    if not is_url(text) or not parts.hostname or parts.port == 0 or text.split() != [text]:
        raise ValueError("must be an address such as http://127.0.0.1:9000/path")
    if "@" in parts.netloc:
        raise ValueError("must not hold a password; name an environment variable for it instead")
    return text


def _function(text: str) -> str:
    module, _, name = text.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise ValueError('must name a function as "module:function", such as "tools:lookup"')
    return text


def _name(text: str) -> str:
    if not (len(text) <= 64 and text.isascii() and f"_{text}".replace("-", "_").isidentifier()):
        raise ValueError("a name takes up to 64 letters, digits, _ and -")
    return text


def _variable(text: str) -> str:
    if not (text.isascii() and text.isidentifier()):
        raise ValueError("must be the name of an environment variable, not the secret itself")
    return text


Url = Annotated[str, AfterValidator(_url)]
Function = Annotated[str, AfterValidator(_function)]
Target = Annotated[str, AfterValidator(lambda t: _url(t) if "//" in t else _function(t))]
Name = Annotated[str, Field(min_length=1), AfterValidator(_name)]
Variable = Annotated[str, AfterValidator(_variable)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Server(Table):
    lease_s: float = Field(default=30, ge=1, le=3600)


class Audit(Table):
    checkpoint_to: Annotated[str, AfterValidator(lambda t: _url(t) if "://" in t else t)] = ""
    checkpoint_every_s: float = Field(default=3600, ge=1)
    erase_after_days: float | None = Field(default=None, gt=0, le=36_500)


class ScriptedCall(Table):
    tool: str
    arguments: Json = {}  # a string is sent as it is, so a script can also be malformed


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
    provider: Literal["openai-chat", "scripted"]
    model: str = ""
    base_url: Url | None = None
    api_key_env: Variable | None = None
    timeout_s: float = Field(default=120, gt=0, le=3600)
    retries: int = Field(default=2, ge=0, le=10)
    options: JsonObject = {}
    scenes: list[Scene] = []

    @property
    def key_variable(self) -> str | None:
        """OpenAI's own key is assumed for OpenAI alone, and never sent to another address."""
        at_openai = self.provider == "openai-chat" and not self.base_url
        return self.api_key_env or ("OPENAI_API_KEY" if at_openai else None)


class Agent(Table):
    model: str | None = None
    description: str = ""
    system: str = ""
    system_file: str | None = None
    tools: list[str] = []
    exclude_tools: list[str] = []
    max_steps: int = Field(default=20, ge=1, le=100_000)

    def allows(self, tool: str) -> bool:
        return _matches(tool, self.tools) and not _matches(tool, self.exclude_tools)


class Tool(Table):
    description: str = ""
    risk: Risk | None = Field(default=None, strict=False)
    python: Function | None = None
    url: Url | None = None
    headers_env: dict[Name, Variable] = {}
    check: Target | None = None
    preview: Target | None = None
    review_note: str = ""
    parameters: JsonObject | None = None
    parameters_file: str | None = None
    timeout_s: float = Field(default=30, gt=0, le=24 * 3600)
    idempotent: bool = False
    retries: int = Field(default=0, ge=0, le=10)

    @property
    def target(self) -> str:
        return self.python or self.url or ""

    @property
    def arguments_schema(self) -> JsonObject:
        return self.parameters or {"type": "object", "properties": {}}


class Config(Table):
    server: Server = Server()
    audit: Audit = Audit()
    models: dict[Name, Model] = {}
    agents: dict[Name, Agent] = {}
    tools: dict[Name, Tool] = {}
    rules: list[Rule] = []

    def tools_of(self, agent: str) -> dict[str, Tool]:
        allowed = self.agents.get(agent, Agent())
        return {name: tool for name, tool in self.tools.items() if allowed.allows(name)}

    def declarations(self, agent: str) -> list[Declaration]:
        return [
            Declaration(name, tool.description, tool.arguments_schema)
            for name, tool in self.tools_of(agent).items()
        ]

    @property
    def secret_variables(self) -> set[str]:
        keys = {model.key_variable for model in self.models.values() if model.key_variable}
        return keys | {name for tool in self.tools.values() for name in tool.headers_env.values()}


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
