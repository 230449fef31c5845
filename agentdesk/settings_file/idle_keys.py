"""Keys that would do nothing where they are written. Their writer believes otherwise."""

from collections.abc import Iterator

from agentdesk.config import DESK_KEYS, Agent, Config, Tool, is_url
from traces.payloads import JsonObject

_OF_A_LOOP = ("max_steps", "max_tokens", "max_cost", "tool_choice", "answer_schema")
_Idle = Iterator[tuple[str, str]]  # a key, and why it does nothing


def mistakes(config: Config, written: JsonObject) -> Iterator[str]:
    """`written` is the file itself, which tells a key that was given from a default."""
    tables: list[tuple[tuple[str, ...], _Idle]] = [((), _of_the_desk())]
    for name, agent in config.agents.items():
        tables.append((("agents", name), _of_agent(agent)))
    for name, tool in config.tools.items():
        tables.append((("tools", name), _of_tool(tool)))
    for name, model in config.models.items():
        keys = ("base_url", "api_key_env", "options") if model.provider == "scripted" else ()
        tables.append((("models", name), _all(keys, "a scripted model sends no requests")))
    for name, server in config.mcp.items():
        key, partner = ("env", "command") if server.url else ("headers_env", "url")
        tables.append((("mcp", name), _all((key,), f"it goes with {partner}")))
    for name in (name for name, channel in config.notify.items() if channel.webhook):
        tables.append((("notify", name), _all(("per_minute",), "it is for mail and chat")))
    if not config.audit.checkpoint_to:
        tables.append((("audit",), _all(("checkpoint_every_s",), "it goes with checkpoint_to")))

    for path, idle in tables:
        table = written
        for part in path:
            table = inner if isinstance(inner := table.get(part), dict) else {}
        for key, why in idle:
            if key in table:
                yield f"{'.'.join((*path, key))}: does nothing here, as {why}. Leave it out."


def _of_agent(agent: Agent) -> _Idle:
    if agent.model is None:
        why = "the agent has no model, so the desk does not run its loop"
        yield from _all((*_OF_A_LOOP, "escalate_after"), why)


def _of_tool(tool: Tool) -> _Idle:
    yield from _of_the_desk()
    if not tool.target:
        yield from _all(("retries", "idempotent"), "the desk never repeats what its caller runs")
    if not tool.url:
        yield "method", "it goes with url"
    if not any(is_url(target or "") for target in (tool.url, tool.check, tool.preview)):
        yield "headers_env", "the tool, its check and its preview have no address"
    for role, target in (("check", tool.check), ("preview", tool.preview)):
        if not is_url(target or ""):
            yield f"{role}_method", f"it goes with a {role} that is an address"


def _of_the_desk() -> _Idle:
    return _all(DESK_KEYS, "the desk sets it")


def _all(keys: tuple[str, ...], why: str) -> _Idle:
    return ((key, why) for key in keys)
