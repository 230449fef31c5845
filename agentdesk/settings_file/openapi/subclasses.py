"""Inheritance: a schema with a `discriminator` stands for every schema that extends it."""

from collections import defaultdict

from agentdesk.settings_file.openapi.document import Document
from agentdesk.settings_file.openapi.schemas import COMPONENTS, Schemas, listed, properties_of
from traces.payloads import Json, JsonObject

_FAMILY = ".or-a-subclass"  # This ends the reference to a parent with its subclasses' fields.


class WithSubclasses(Schemas):
    """Wherever a parent is used, the fields of its subclasses may be given too."""

    def __init__(self, document: Document, plain: Schemas) -> None:
        super().__init__(document)
        self._plain = plain
        self._children: dict[str, list[str]] = defaultdict(list)  # All these are references.
        self._inheriting: set[int] = set()  # These `$ref`s, by identity, mean the parent alone.
        self._families: dict[str, JsonObject] = {}
        components = _object(_object(document.root.get("components")).get("schemas"))
        for name, schema in components.items():
            for branch in listed(_object(schema).get("allOf")):
                if isinstance(parent := _object(branch).get("$ref"), str):
                    self._children[parent].append(COMPONENTS + name)
                    self._inheriting.add(id(branch))

    def _in_effect(self, part: JsonObject) -> JsonObject:
        meant, parent = super()._in_effect(part), str(part.get("$ref"))
        if parent not in self._children or id(part) in self._inheriting:
            return meant
        if (family := parent + _FAMILY) not in self._families:
            if not (added := self._added_to(parent)):
                return meant
            alone = {"$ref": parent}
            self._inheriting.add(id(alone))
            self._families[family] = {"allOf": [alone, {"properties": added}]}
        return meant | {"$ref": family}

    def _target(self, reference: Json) -> Json:
        return self._families.get(str(reference)) or super()._target(reference)

    def _added_to(self, parent: str) -> JsonObject:
        written = _object(self._document.target(parent))
        discriminator = _object(written.get("discriminator"))
        if "propertyName" not in discriminator or {"oneOf", "anyOf"} & set(written):
            return {}
        mapping = _object(discriminator.get("mapping"))
        values = {str(target).removeprefix(COMPONENTS): value for value, target in mapping.items()}
        inherited = self._fields(parent)
        owners: dict[str, dict[str, Json]] = defaultdict(dict)
        for child in self._descendants(parent):
            name = child.removeprefix(COMPONENTS)
            for field, schema in self._fields(child).items():
                if field not in inherited:
                    owners[field][values.get(name, name)] = schema
        return {name: _either(discriminator["propertyName"], each) for name, each in owners.items()}

    def _descendants(self, parent: str) -> list[str]:
        found = [parent]
        for each in found:  # It grows.
            found += [child for child in self._children.get(each, ()) if child not in found]
        return found[1:]

    def _fields(self, reference: str) -> JsonObject:
        schema = self._document.target(reference)
        hidden, parts = self._plain.read_only(schema), self._plain.parts(schema)
        return {k: v for part in parts for k, v in properties_of(part).items() if k not in hidden}


def _either(discriminator: str, by_value: dict[str, Json]) -> JsonObject:
    """Describe a field, given its schema under each value of the discriminator that has it."""
    first, *others = by_value.values()
    is_alike = all(each == first for each in others)
    schema = _object(first) if is_alike else {"anyOf": list(by_value.values())}
    told = f"Only if {discriminator} is {' or '.join(by_value)}. {schema.get('description') or ''}"
    return schema | {"description": told.strip()}


def _object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}
