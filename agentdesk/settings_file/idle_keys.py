"""Keys that would do nothing where they are written, which are reported as mistakes."""

from collections.abc import Iterator, Sequence

from agentdesk.addresses import is_url
from agentdesk.config import DESK_KEYS, Config, Tool
from traces.payloads import JsonObject

_OF_A_LOOP = (
    *("max_steps", "max_tokens", "max_cost", "max_cost_per_day"),
    *("tool_choice", "answer_schema", "escalate_after", "ask_people"),
)


def mistakes(config: Config, written: JsonObject) -> Iterator[str]:
    """`written` is the file itself, which tells a key that was given from a default."""
    for place, keys, why in _idle(config):
        table = written
        for part in place:
            table = inner if isinstance(inner := table.get(part), dict) else {}
        for key in (key for key in keys if key in table):
            yield f"{'.'.join((*place, key))}: does nothing here, as {why}. Leave it out."


def _idle(config: Config) -> Iterator[tuple[Sequence[str], Sequence[str], str]]:
    """Yield a table's place in the file, keys that would do nothing there, and the reason."""
    yield (), DESK_KEYS, "the desk sets it"
    for name, agent in config.agents.items():
        if agent.model is None:
            why = "the agent has no model, so the desk does not run its loop"
            yield ("agents", name), _OF_A_LOOP, why
    for name, tool in config.tools.items():
        yield from ((("tools", name), keys, why) for keys, why in _of_tool(tool))
    for name, model in config.models.items():
        if model.provider == "scripted":
            why = "a scripted model sends no requests"
            yield ("models", name), ["base_url", "api_key_env", "options"], why
    for name, server in config.mcp.items():
        key, partner = ("env", "command") if server.url else ("headers_env", "url")
        yield ("mcp", name), [key], f"it goes with {partner}"
    for name, channel in config.notify.items():
        if channel.webhook:
            yield ("notify", name), ["per_minute"], "it is for mail and chat"
    if not config.audit.checkpoint_to:
        yield ("audit",), ["checkpoint_every_s"], "it goes with checkpoint_to"


def _of_tool(tool: Tool) -> Iterator[tuple[Sequence[str], str]]:
    yield DESK_KEYS, "the desk sets it"
    if not tool.target:
        yield ["retries", "idempotent"], "the desk never repeats what its caller runs"
    if not tool.url:
        yield ["method"], "it goes with url"
    if not any(is_url(target or "") for target in (tool.endpoint, tool.check, tool.preview)):
        yield ["headers_env"], "the tool, its check and its preview have no address"
    for role, target in (("check", tool.check), ("preview", tool.preview)):
        if not is_url(target or ""):
            yield [f"{role}_method"], f"it goes with a {role} that is an address"
