"""Tools as every provider accepts them. The gate still validates against what was declared."""

import re
from collections.abc import Sequence
from dataclasses import replace

from traces import payloads
from traces.formats.properties import Aliases
from traces.formats.subschemas import BRANCHES, mapped, referenced
from traces.messages import Conversation, Declaration, ProposedCall, Turn
from traces.payloads import Json, JsonObject

_ACCEPTED = re.compile("[A-Za-z_][A-Za-z0-9_-]{0,63}")
_NOT_AT_THE_TOP = (*BRANCHES, "$ref", "not", "enum", "const", "if", "then", "else")
# Of the providers that are not listed, none refuses a property's name.
_PROPERTIES = {
    "anthropic": re.compile("[A-Za-z0-9_.-]{1,64}"),
    "gemini": re.compile("[A-Za-z_][A-Za-z0-9_]{0,63}"),
}


class Names:
    """Translates between the tools' own names and the names that the model knows them by."""

    def __init__(self, tools: Sequence[Declaration], provider: str) -> None:
        names, accepted = [tool.name for tool in tools], _PROPERTIES.get(provider)
        self._aliases = {
            t.name: Aliases(_modern(t.parameters), accepted) for t in tools if accepted
        }
        self._ours = {name: name for name in names if _ACCEPTED.fullmatch(name)}
        for name in (name for name in names if name not in self._ours):
            plain = _plain(name)
            fits = len(name) < 64 and plain not in self._ours
            self._ours[plain if fits else f"{plain[:55]}_{payloads.sha256(name)[:8]}"] = name
        self._theirs = {ours: theirs for theirs, ours in self._ours.items()}

    def theirs(self, name: str) -> str:
        return self._theirs.get(name) or _plain(name)

    def sent(self, conversation: Conversation) -> Conversation:
        def renamed(turn: Turn) -> Turn:
            return replace(turn, calls=tuple(map(self._call_sent, turn.calls)))

        schema = conversation.answer_schema
        return replace(
            conversation,
            tools=tuple(map(self.declaration, conversation.tools)),
            messages=tuple(renamed(m) if isinstance(m, Turn) else m for m in conversation.messages),
            tool_choice=self.theirs(conversation.tool_choice),
            answer_schema=schema and _modern(schema),
        )

    def received(self, turn: Turn) -> Turn:
        return replace(turn, calls=tuple(map(self._call_received, turn.calls)))

    def declaration(self, tool: Declaration) -> Declaration:
        schema = _modern(tool.parameters)
        if aliases := self._aliases.get(tool.name):
            schema = aliases.schema(schema)
        return Declaration(self.theirs(tool.name), tool.description, parameters(schema))

    def _call_sent(self, call: ProposedCall) -> ProposedCall:
        aliases = self._aliases.get(call.name)
        arguments = aliases.sent(call.arguments) if aliases else call.arguments
        return replace(call, name=self.theirs(call.name), arguments=arguments)

    def _call_received(self, call: ProposedCall) -> ProposedCall:
        aliases = self._aliases.get(name := self._ours.get(call.name, call.name))
        arguments = aliases.received(call.arguments) if aliases else call.arguments
        return replace(call, name=name, arguments=arguments)


def parameters(schema: JsonObject) -> JsonObject:
    """Make the schema a plain object at its top. What is taken out is told in its description."""
    schema = dict(_modern(schema))
    removed = {key: schema.pop(key) for key in _NOT_AT_THE_TOP if key in schema}
    branches = [removed, *(each for key in BRANCHES for each in removed.get(key, ()))]
    properties: JsonObject = {}
    for branch in (each for each in branches if isinstance(each, dict)):
        properties |= referenced(branch, schema).get("properties", {})
        properties |= branch.get("properties", {})
    if removed:
        told = f"The arguments must also fit: {payloads.dumps(removed)}"
        schema["description"] = f"{schema.get('description', '')} {told}".strip()
    return {**schema, "type": "object", "properties": properties | schema.get("properties", {})}


def _modern(part: Json) -> Json:
    """Rewrite a schema in draft 2020-12, with the `items` that OpenAI demands of every array."""
    if not isinstance(part, dict):
        return part
    part = {key: value for key, value in part.items() if key not in ("$schema", "$comment")}
    if isinstance(part.get("items"), list):
        part |= {"prefixItems": part["items"], "items": part.pop("additionalItems", {})}
    for bound in ("Minimum", "Maximum"):
        if isinstance(part.get(f"exclusive{bound}"), bool) and part.pop(f"exclusive{bound}"):
            part[f"exclusive{bound}"] = part.pop(bound.lower(), 0)
    if "array" in str(part.get("type")):
        part.setdefault("items", {})
    return mapped(part, _modern)


def _plain(name: str) -> str:
    return re.sub("^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name)[:64]
