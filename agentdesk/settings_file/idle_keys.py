"""Keys that would do nothing where they are written, which are reported as mistakes."""

from collections.abc import Iterator

from agentdesk.config import DESK_KEYS, Config, Tool, is_url
from traces.payloads import JsonObject

_OF_A_LOOP = ("max_steps", "max_tokens", "max_cost", "tool_choice", "answer_schema")
_Idle = Iterator[tuple[str, str]]  # Each key comes with the reason that it does nothing.


def mistakes(config: Config, written: JsonObject) -> Iterator[str]:
    """`written` is the file itself, which tells a key that was given from a default."""
    for path, idle in _tables(config):
        table = written
        for part in path:
            table = inner if isinstance(inner := table.get(part), dict) else {}
        for key, why in idle:
            if key in table:
                yield f"{'.'.join((*path, key))}: does nothing here, as {why}. Leave it out."


def _tables(config: Config) -> Iterator[tuple[tuple[str, ...], _Idle]]:
    yield (), _all("the desk sets it", *DESK_KEYS)
    for name, agent in config.agents.items():
        if agent.model is None:
            why = "the agent has no model, so the desk does not run its loop"
            yield ("agents", name), _all(why, *_OF_A_LOOP, "escalate_after")
    for name, tool in config.tools.items():
        yield ("tools", name), _of_tool(tool)
    for name, model in config.models.items():
        if model.provider == "scripted":
            why = "a scripted model sends no requests"
            yield ("models", name), _all(why, "base_url", "api_key_env", "options")
    for name, server in config.mcp.items():
        key, partner = ("env", "command") if server.url else ("headers_env", "url")
        yield ("mcp", name), _all(f"it goes with {partner}", key)
    for name, channel in config.notify.items():
        if channel.webhook:
            yield ("notify", name), _all("it is for mail and chat", "per_minute")
    if not config.audit.checkpoint_to:
        yield ("audit",), _all("it goes with checkpoint_to", "checkpoint_every_s")


def _of_tool(tool: Tool) -> _Idle:
    yield from _all("the desk sets it", *DESK_KEYS)
    if not tool.target:
        yield from _all("the desk never repeats what its caller runs", "retries", "idempotent")
    if not tool.url:
        yield "method", "it goes with url"
    if not any(is_url(target or "") for target in (tool.url, tool.check, tool.preview)):
        yield "headers_env", "the tool, its check and its preview have no address"
    for role, target in (("check", tool.check), ("preview", tool.preview)):
        if not is_url(target or ""):
            yield f"{role}_method", f"it goes with a {role} that is an address"


def _all(why: str, *keys: str) -> _Idle:
    return ((key, why) for key in keys)
