"""The calling convention of Python tools, checks and previews. Used only in a child process.

Heavy imports wait until they are needed, because a child starts while a call waits for it.
"""

import importlib
import inspect
import json
import sys
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Parameters with these names are filled in by the desk, and hidden from the model.
GIVEN = ("context", "idempotency_key")
_JSON_TYPES = {str, int, float, bool, list, dict, type(None), Any, typing.Union, types.UnionType}

Function = Callable[..., Any]


def load(target: str) -> Function:
    module, _, name = target.partition(":")
    function: Function = getattr(importlib.import_module(module), name)
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    return function


def call(function: Function, arguments: dict[str, Any], given: dict[str, Any]) -> Any:
    """Checks and previews name only the arguments they need; `given` says if this is one."""
    signature = inspect.signature(function)
    named = _named(signature)
    if not given["idempotency_key"] and not _takes_any(signature):
        arguments = {name: value for name, value in arguments.items() if name in named}
    hints = _hints(function)
    values = {name: _convert(value, hints.get(name, Any)) for name, value in arguments.items()}
    result = function(**values | {name: given[name] for name in GIVEN if name in named})
    if inspect.iscoroutine(result):
        import asyncio

        return asyncio.run(result)
    return list(result) if inspect.isgenerator(result) else result


def encode(answer: dict[str, Any]) -> str:
    """The tool has already run, so a result that is not JSON is described rather than refused."""
    try:
        return json.dumps(answer, default=_jsonable)
    except (TypeError, ValueError, RecursionError):
        return json.dumps({"result": repr(answer["result"])})


def describe(function: Function) -> dict[str, Any]:
    import docstring_parser

    signature = inspect.signature(function)
    named = _named(signature)
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    told = [(doc.description or "").strip()]
    told += [f"Returns: {doc.returns.description}"] if doc.returns else []
    told += [f"Fails: {each.description}" for each in doc.raises]
    return {
        "description": "\n\n".join(told),
        "parameters": _schema(function, {p.arg_name: p.description for p in doc.params}),
        "names": list(named),
        "needs": [n for n, p in named.items() if p.default is p.empty and n not in GIVEN],
        "takes_any": _takes_any(signature),
        "sources": _own_sources(),
    }


def _schema(function: Function, descriptions: dict[str, str | None]) -> dict[str, Any] | str:
    """The JSON Schema that the type hints stand for, or the reason that there is none."""
    import pydantic
    from pydantic.json_schema import GenerateJsonSchema

    class Untitled(GenerateJsonSchema):
        def field_title_should_be_set(self, schema: object) -> bool:
            return False

    def stand_in() -> None:
        """Has the function's signature, less what the desk fills in."""

    signature = inspect.signature(function)
    offered = {name: p for name, p in _named(signature).items() if name not in GIVEN}
    stand_in.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in offered.values()]
    )
    stand_in.__annotations__ = {n: h for n, h in _hints(function).items() if n in offered}
    try:
        adapter = pydantic.TypeAdapter[Any](typing.cast(Any, stand_in))
        schema = adapter.json_schema(schema_generator=Untitled)
    except pydantic.PydanticUserError as error:
        return error.message.split(". ")[0]
    for name, inner in schema["properties"].items():
        if descriptions.get(name):
            inner.setdefault("description", descriptions[name])
    return schema | {"additionalProperties": _takes_any(signature)}


def _own_sources() -> list[str]:
    """The modules loaded from the desk's home, as opposed to installed ones."""
    home = Path(sys.path[0])
    return [
        file
        for name, module in list(sys.modules.items())
        if (file := getattr(module, "__file__", None))
        and file.startswith(str(home / name.partition(".")[0]))
    ]


def _named(signature: inspect.Signature) -> dict[str, inspect.Parameter]:
    kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return {name: p for name, p in signature.parameters.items() if p.kind in kinds}


def _takes_any(signature: inspect.Signature) -> bool:
    return any(p.kind == p.VAR_KEYWORD for p in signature.parameters.values())


def _hints(function: Function) -> dict[str, Any]:
    return (
        typing.get_type_hints(function, include_extras=True) if inspect.isroutine(function) else {}
    )


def _convert(value: Any, hint: Any) -> Any:
    """Build the enum, date or model that a hint asks for. Plain JSON passes untouched."""
    if value is None or _is_plain(hint):
        return value
    import pydantic

    return pydantic.TypeAdapter(hint).validate_python(value)


def _is_plain(hint: Any) -> bool:
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return _is_plain(inner[0])
    return origin is typing.Literal or (
        (origin or hint) in _JSON_TYPES and all(map(_is_plain, inner))
    )


def _jsonable(value: object) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=str, bytes_mode="base64")
