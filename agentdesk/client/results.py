"""A tool's result as JSON, whole. The tool has run by now, so no value is refused."""

import dataclasses
import hashlib
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from email.message import Message
from enum import Enum
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

_TEXT_TYPE = re.compile(r"^text/|[/+.-](json|xml|yaml|toml|ndjson|jsonl|javascript|urlencoded)$")
_BINARY_TYPE = re.compile(r"^(image|audio|video|font)/|/pdf$")
_SIGNATURES = {
    b"%PDF-": "application/pdf",
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"PK\x03\x04": "application/zip",
    b"\x1f\x8b": "application/gzip",
}
_SHOWN_IN_HEX = 32  # This many bytes are enough for an id or a hash.
_ADDRESS = re.compile(" at 0x[0-9a-f]+")
_MISSING = ("NAType", "NaTType")  # These are pandas' missing values.


def as_json(result: object, *, consume: bool) -> str:
    """Iterators and files are read only with `consume`, since reading uses them up.

    An iterator may do the tool's work as it is read, so its exceptions are passed on.
    """
    reader = _Reader(consume)
    try:
        return json.dumps(reader.plain(result))
    except Exception as error:
        if reader.raised:
            raise reader.raised from reader.raised.__cause__
        return json.dumps(_described(result, error))


def of_bytes(data: bytes, media_type: str = "", charset: str | None = None) -> str:
    """Decode text. Binary data is only named, since a model cannot read it."""
    known = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), "")
    text = data.decode(charset or "utf-8", "replace").removeprefix("\ufeff")
    signs = [_BINARY_TYPE.search(media_type), "\ufffd" in text, "\0" in text]
    # A text media type excuses one sign of binary data, such as a letter in another encoding.
    if known or sum(map(bool, signs)) > bool(_TEXT_TYPE.search(media_type)):
        return named(data, known or media_type)
    return text


def named(data: bytes, media_type: str) -> str:
    size = f"{media_type or 'binary data'}, {len(data):,} bytes"
    if not media_type and len(data) <= _SHOWN_IN_HEX:
        return f"[{size}: {data.hex()}]"
    return f"[{size}, SHA-256 {hashlib.sha256(data).hexdigest()}: not kept]"


@dataclasses.dataclass
class _Reader:
    """Values are recognised by their attributes, so that their libraries need not be imported."""

    consume: bool
    raised: Exception | None = None  # An iterator of the tool's raised this.
    _around: list[int] = dataclasses.field(default_factory=list)  # The ids reveal cycles.

    def plain(self, value: Any) -> Any:
        if value is None or type(value) in (str, int, float, bool):
            return value
        if id(value) in self._around:
            return f"[the enclosing {type(value).__name__}]"
        self._around.append(id(value))
        try:
            return self._converted(value)
        finally:
            self._around.pop()

    def _converted(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return self.plain(value.value)
        if isinstance(value, str | int | float):
            return value
        if type(value).__name__ in _MISSING:
            return None
        if isinstance(value, bytes | bytearray | memoryview):
            return of_bytes(bytes(value))
        if isinstance(value, BaseModel):
            return to_jsonable_python(value, fallback=self.plain, bytes_mode="base64")
        if isinstance(value, Iterator):
            return self._rest_of(value)
        if (simpler := _simpler(value)) is not value:
            return self.plain(simpler)
        if isinstance(value, dict):
            return _record(map(self._key, value), map(self.plain, value.values()))
        if isinstance(value, list):
            return [self.plain(item) for item in value]
        return to_jsonable_python(value, fallback=self._unknown)

    def _rest_of(self, source: Iterator[Any]) -> Any:
        if not self.consume:
            return f"[{type(source).__name__}, which was left for its caller to read]"
        try:
            rest = source.read() if isinstance(source, io.IOBase) else list(source)
        except Exception as error:
            self.raised = error
            raise
        return self.plain(rest)

    def _key(self, key: object) -> str:
        plain = self.plain(key)
        return plain if isinstance(plain, str) else json.dumps(plain)

    def _unknown(self, value: Any) -> Any:
        if isinstance(value, Iterable) and (self.consume or isinstance(value, Sized)):
            return self._rest_of(iter(value)) if self.consume else self.plain(list(value))
        if not _ADDRESS.search(text := str(value)):
            return text
        fields = {name: getattr(value, name) for name in _field_names(value)}
        return self.plain(fields) if fields else f"[{type(value).__name__}]"


def _simpler(value: Any) -> Any:
    """Turn a table, array, row or record into lists and dicts, and leave other values alone."""
    if type(value) in (dict, list) or isinstance(value, type):
        return value
    if hasattr(value, "reset_index") and hasattr(value, "to_dict"):
        numbered = value.index.name is None and list(value.index) == list(range(len(value)))
        if not hasattr(value, "columns"):
            return list(value) if numbered else value.to_dict()
        table = value if numbered else value.reset_index(allow_duplicates=True)
        return [_record(table.columns, row) for row in table.itertuples(index=False, name=None)]
    if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m"):  # These are NumPy's times.
        return value.astype(str)
    # These methods belong to Polars, Arrow, NumPy and named tuples.
    for method in ("to_dicts", "to_pylist", "tolist", "_asdict"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, ElementTree.Element):
        return ElementTree.tostring(value, encoding="unicode")
    if isinstance(value, Message):
        return str(value)
    if type(value).__name__.endswith(("Row", "Record")) and hasattr(value, "keys"):
        return _record(value.keys(), value.values() if hasattr(value, "values") else value)
    return list(value) if isinstance(value, list | tuple | set | frozenset) else value


def _record(names: Iterable[Any], values: Iterable[Any]) -> dict[Any, Any]:
    """A join can give two columns one name, so the second is numbered instead of lost."""
    record: dict[Any, Any] = {}
    for number, (name, value) in enumerate(zip(names, values, strict=True), 1):
        record[f"{name} ({number})" if name in record else name] = value
    return record


def _field_names(value: object) -> list[str]:
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    return [name for name in names if not name.startswith("_") and hasattr(value, name)]


def _described(result: object, error: Exception) -> str:
    """Describe a result that is nested too deeply, or whose own code fails as it is read."""
    try:
        shown = _ADDRESS.sub("", repr(result))
    except Exception:
        shown = type(result).__name__
    return f"[The tool answered, but its result is not JSON ({type(error).__name__}): {shown}]"
