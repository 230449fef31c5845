"""What a served tool takes from its server or its document, where its own table is silent."""

from typing import get_args

from agentdesk.addresses import is_url, origin
from agentdesk.config import Config, Method, Tool
from agentdesk.served import Served, header_key
from traces.payloads import JsonObject


def completed(config: Config, tool: Tool) -> Tool:
    """Fill in what a served tool's own table leaves out."""
    if not tool.served:
        return tool
    fields = _inherited(config, tool)
    found = {
        key: value for key, value in fields.items() if key == "method" or not getattr(tool, key)
    }
    found["inferred"] = tool.parameters is None and bool(fields["parameters"])
    asked = {origin(each) for each in (tool.check, tool.preview) if each and is_url(each)}
    if tool.served.route and (home := config.openapi[tool.served.server]).base_url:
        # A check or a preview gets the service's credentials only at the service's own host.
        is_at_home = asked == {origin(home.base_url)}
        found["headers_env"] = (home.headers_env if is_at_home else {}) | tool.headers_env
    return tool.model_copy(update=found)


def accepting(config: Config, tool: Tool, now: Served) -> Tool:
    """Give the tool a new definition. What its table does not override follows that."""
    if now.route and (base_url := config.openapi[now.server].base_url):
        now = now.model_copy(update={"address": base_url})
    changed = tool.model_copy(update={"served": now})
    old, new = _inherited(config, tool), _inherited(config, changed)
    return changed.model_copy(update={k: v for k, v in new.items() if getattr(tool, k) == old[k]})


def _inherited(config: Config, tool: Tool) -> JsonObject:
    """The fields that a served tool has wherever its own table does not give them."""
    served = tool.served
    assert served
    fields: JsonObject = {"description": served.description, "parameters": served.parameters}
    if not served.route:
        return fields
    service, method = config.openapi[served.server], served.route.method
    given = set(map(header_key, service.headers_env | tool.headers_env))
    filled = {name for name in served.route.in_header if header_key(name) in given}
    return fields | {
        "parameters": _without(served.parameters, filled),
        "risk": service.reads if method == "GET" else None,
        "method": method if method in get_args(Method) else "GET",
    }


def _without(schema: JsonObject, names: set[str]) -> JsonObject:
    if not names:
        return schema
    properties = {name: part for name, part in schema["properties"].items() if name not in names}
    required = [name for name in schema.get("required", ()) if name not in names]
    return schema | {"properties": properties, "required": required}
