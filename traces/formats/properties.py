"""Other names for a tool's properties, where a provider refuses their own, such as `$top`."""

import re
from collections.abc import Iterator, Mapping

from traces import payloads
from traces.formats.subschemas import BRANCHES, mapped, referenced
from traces.payloads import Json, JsonObject


class Aliases:
    def __init__(self, schema: JsonObject, accepted: re.Pattern[str]) -> None:
        self._root, self._theirs = schema, dict[str, str]()
        names = dict.fromkeys(_declared(schema))
        for name in (name for name in names if not accepted.fullmatch(name)):
            alias = re.sub("^(?=[0-9])|[^A-Za-z0-9_]+", "_", name.strip("$@[]"))[:55]
            if alias in (*names, *self._theirs.values()) or not alias.strip("_"):
                alias = f"{alias}_{payloads.sha256(name)[:8]}"
            self._theirs[name] = alias

    def schema(self, part: Json) -> Json:
        if not self._theirs or not isinstance(part, dict):
            return part
        part = mapped(part, self.schema)
        if isinstance(required := part.get("required"), list):
            part["required"] = [self._theirs.get(name, name) for name in required]
        if isinstance(properties := part.get("properties"), dict):
            part["properties"] = dict(map(self._property, properties, properties.values()))
        return part

    def sent(self, arguments: str) -> str:
        return self._translated(arguments, self._theirs)

    def received(self, arguments: str) -> str:
        return self._translated(arguments, {alias: own for own, alias in self._theirs.items()})

    def _property(self, name: str, part: Json) -> tuple[str, Json]:
        """Errors name a property by its own name, so the model is told that name too."""
        if name in self._theirs and isinstance(part, dict):
            told = f"{part.get('description', '')} Stands for {payloads.dumps(name)}."
            part = part | {"description": told.strip()}
        return self._theirs.get(name, name), part

    def _translated(self, text: str, names: Mapping[str, str]) -> str:
        """Whatever cannot be translated stays as it was written, for the gate to refuse."""
        try:
            value = payloads.loads_strictly(text) if names else None
            renamed = self._renamed(value, [self._root], names)
        except ValueError:
            return text
        return text if renamed == value else payloads.dumps(renamed)

    def _renamed(self, value: Json, schemas: list[Json], names: Mapping[str, str]) -> Json:
        """Only declared properties are renamed, never the keys of a free-form object."""
        parts = self._with_branches(schemas)
        if isinstance(value, list):
            inner = [each for p in parts for each in (p.get("items"), *p.get("prefixItems", ()))]
            return [self._renamed(item, inner, names) for item in value]
        if not isinstance(value, dict):
            return value
        pairs = []
        for key, item in value.items():
            own = key if key in self._theirs else names.get(key, key)
            inner = [p["properties"][own] for p in parts if own in p.get("properties", ())]
            free = [part.get("additionalProperties") for part in parts]
            name = names.get(key, key) if inner else key
            pairs.append((name, self._renamed(item, inner or free, names)))
        return payloads.unique(pairs)

    def _with_branches(self, schemas: list[Json]) -> list[JsonObject]:
        found: list[JsonObject] = []
        waiting = list(schemas)
        while waiting:
            if isinstance(part := waiting.pop(), dict) and part not in found:
                found.append(part)
                waiting += [each for key in BRANCHES for each in part.get(key, ())]
                waiting += [referenced(part, self._root), part.get("then"), part.get("else")]
        return found


def _declared(part: Json) -> Iterator[str]:
    if isinstance(part, dict):
        yield from part["properties"] if isinstance(part.get("properties"), dict) else ()
        part = list(part.values())
    for each in part if isinstance(part, list) else ():
        yield from _declared(each)
