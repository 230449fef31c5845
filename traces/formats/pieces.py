"""Putting a streamed reply together. Servers differ widely in how they cut one up."""

from dataclasses import dataclass, field
from itertools import product

from traces import payloads
from traces.formats.fields import others, word
from traces.payloads import Json, JsonObject


class Text(list[str]):
    """A text that is still arriving. Joining it piece by piece would take quadratic time."""


def extend(whole: JsonObject, piece: JsonObject, growing: tuple[str, ...]) -> None:
    """Lay a piece over the whole. The fields in `growing` are added to, and not replaced."""
    for key, value in piece.items():
        if isinstance(value, dict) and isinstance(whole.setdefault(key, {}), dict):
            extend(whole[key], value, growing)
        elif key in growing and isinstance(value, str | list):
            more = Text([value]) if isinstance(value, str) else value
            if type(whole.get(key)) is type(more):
                whole[key] += more
            elif value or key not in whole:
                whole[key] = more
        elif value or (value is not None and key not in whole):
            whole[key] = value


def joined(whole: JsonObject) -> JsonObject:
    inner = {key: joined(part) for key, part in whole.items() if isinstance(part, dict)}
    texts = {key: "".join(part) for key, part in whole.items() if isinstance(part, Text)}
    return whole | inner | texts


@dataclass
class _Call:
    index: Json
    name: str = ""
    fields: JsonObject = field(default_factory=dict)
    fragments: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        return word(self.fields, "id")

    @property
    def arguments(self) -> str:
        """A fragment usually adds to those before it, but some servers repeat all so far."""
        text = "".join(self.fragments)
        if len(self.fragments) < 2 or _is_object(text):
            return text
        *earlier, last = self.fragments
        repeats = last.startswith("".join(earlier)) or all(map(last.startswith, earlier))
        after_stand_in = text.removeprefix("{}")
        return last if repeats else after_stand_in if _is_object(after_stand_in) else text

    def takes(self, name: str, call_id: str, fragment: str) -> bool:
        """Whether a piece at this call's index is part of it. Some servers give all one index."""
        is_same_id = call_id in ("", self.id) or not self.id
        if name and self.name and name != self.name:  # Even a name may come in pieces.
            return is_same_id and bool(self.id) and not self.fragments
        if not self.fragments:
            return is_same_id or not (name and self.name)
        may_begin_another = (name and self.name) or not is_same_id
        return not (may_begin_another and fragment.lstrip()[:1] in "{" and self._is_whole)

    @property
    def _is_whole(self) -> bool:
        return self.fragments[-1].rstrip().endswith("}") and _is_object(self.arguments)


class Calls:
    """The tool calls of a Chat Completions stream. A call that is sent twice must run once."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._latest: dict[Json, _Call] = {}

    def add(self, piece: JsonObject) -> None:
        index, call_id = piece.get("index"), word(piece, "id")
        name, fragment = (word(piece.get("function"), key) for key in ("name", "arguments"))
        call = self._latest.get(index)
        if call is None and self._calls and (index is None or not (name or call_id)):
            call = self._calls[-1]
        is_same = call and call_id and (call_id, name) == (call.id, call.name)
        if call and is_same and fragment and call.fragments == ["{}"]:
            call.fragments = []  # The braces only stood in for the arguments that now come.
        if call is None or not call.takes(name, call_id, fragment):
            self._calls.append(call := _Call(index))
        self._latest[index] = call
        call.name = name if name.startswith(call.name) else call.name + name
        call.fragments += [fragment] if fragment else []
        extend(call.fields, others(piece, {"function"}), ())

    def whole(self) -> list[JsonObject]:
        """Leave out whatever only repeats an earlier call, or names it again, in its place."""
        kept, seen = [], set[tuple[Json, ...]]()
        for call in self._calls:
            place, arguments = (call.index, call.name), payloads.structured(call.arguments)
            echo = (*place, call.id, payloads.canonical(arguments)) if call.fragments else place
            if echo not in seen:
                kept.append(call)
            if call.fragments:
                seen.add(place)
                given = (payloads.canonical(arguments), "{}")
                seen.update((*place, *each) for each in product((call.id, ""), given))
        return [
            call.fields | {"function": {"name": call.name or None, "arguments": call.arguments}}
            for call in kept
        ]


def _is_object(text: str) -> bool:
    return isinstance(payloads.structured(text), dict)
