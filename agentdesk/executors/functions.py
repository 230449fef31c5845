"""The calling convention of Python tools, checks and previews. Used only in a child process.

A function gets its arguments as it would under Pydantic's `validate_call`.
"""

import asyncio
import inspect
import typing
from collections.abc import AsyncIterable, Callable, Iterator
from functools import cache, partial
from typing import IO, Any

import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

# Parameters with these names are filled in by the desk, and hidden from the model.
GIVEN = ("context", "idempotency_key")
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)

Function = Callable[..., Any]
_validators: dict[int, tuple[Function, Function]] = {}
_new_event_loop = cache(asyncio.new_event_loop)


class Unfit(Exception):
    """The function's own annotations refuse the arguments, so it was not called."""


def validate(function: Function, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the values that the function would get, its own defaults included."""
    try:
        return dict(_validator(function)(**arguments))
    except pydantic.ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}"
            for fault in error.errors()[:10]
        ]
        raise Unfit("; ".join(faults)) from None


def wanted_by(function: Function, arguments: dict[str, Any]) -> dict[str, Any]:
    """A check or a preview names only the arguments that it needs, perhaps by an alias."""
    signature = inspect.signature(function)
    if _takes_any(signature):
        return arguments
    hints = _hints(function)
    notes = [each.default for each in signature.parameters.values()]
    notes += [note for hint in hints.values() for note in getattr(hint, "__metadata__", ())]
    aliases = [note.validation_alias for note in notes if isinstance(note, FieldInfo)]
    return {k: v for k, v in arguments.items() if k in signature.parameters or k in aliases}


def call(function: Function, arguments: dict[str, Any], given: dict[str, Any]) -> Any:
    named = _named(inspect.signature(function))
    # A function under `validate_call` must not have its validators applied twice.
    validates = any(hasattr(layer, "raw_function") for layer in _layers(function))
    values = arguments if validates else validate(function, arguments)
    result = function(**values | {name: given[name] for name in GIVEN if name in named})
    if inspect.isawaitable(result) or isinstance(result, AsyncIterable):
        result = _event_loop().run_until_complete(_finished(result))
    return result


def idle_until_readable(orders: IO[bytes]) -> bool:
    """Run the tasks that tools left behind now, instead of in the middle of a later call."""
    loop = _event_loop()
    loop.add_reader(orders, loop.stop)
    loop.run_forever()
    return loop.remove_reader(orders)


def describe(function: Function) -> dict[str, Any]:
    import docstring_parser  # Only `apply` needs this slow import.

    signature = inspect.signature(function)
    named = _named(signature)
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    told = [(doc.description or "").strip()]
    told += [f"Returns: {doc.returns.description}"] if doc.returns else []
    told += [f"Fails: {each.description}" for each in doc.raises]
    schema = _schema(function, {p.arg_name: p.description for p in doc.params})
    needs = [name for name, p in named.items() if p.default is p.empty and name not in GIVEN]
    # The schema is preferred to the signature, as it has aliases and required Fields.
    known = schema if isinstance(schema, dict) else {"properties": {}, "required": needs}
    return {
        "description": "\n\n".join(told),
        "parameters": schema,
        "names": [*named, *known["properties"]],
        "needs": known.get("required", []),
        "takes_any": _takes_any(signature),
    }


async def _finished(result: Any) -> Any:
    result = await result if inspect.isawaitable(result) else result
    return [item async for item in result] if isinstance(result, AsyncIterable) else result


def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop serves every call, since an async client is tied to the first loop it meets."""
    if _new_event_loop().is_closed():
        _new_event_loop.cache_clear()
    asyncio.set_event_loop(loop := _new_event_loop())
    return loop


def _schema(function: Function, descriptions: dict[str, str | None]) -> dict[str, Any] | str:
    """A string says why the type hints give no JSON Schema."""

    class Untitled(GenerateJsonSchema):
        def field_title_should_be_set(self, schema: object) -> bool:
            return False

    try:
        adapter = pydantic.TypeAdapter[Any](typing.cast(Any, _stand_in(function)))
        schema = adapter.json_schema(schema_generator=Untitled)
    except pydantic.PydanticUserError as error:
        return error.message.split(". ")[0]
    for name, inner in schema["properties"].items():
        if descriptions.get(name):
            inner.setdefault("description", descriptions[name])
    return schema


def _validator(function: Function) -> Function:
    """The cache goes by identity, since a callable object need not be hashable."""
    if id(function) not in _validators:
        lenient = pydantic.validate_call(config={"arbitrary_types_allowed": True})
        _validators[id(function)] = (function, lenient(_stand_in(function)))
    return _validators[id(function)][1]


def _stand_in(function: Function) -> Function:
    """Make a function that returns its arguments, and takes those that the model may give."""

    def stand_in(**values: Any) -> dict[str, Any]:
        return values

    signature, hints = inspect.signature(function), _hints(function)
    offered = [
        parameter.replace(
            kind=max(parameter.kind, parameter.KEYWORD_ONLY), annotation=hints.get(name, Any)
        )
        for name, parameter in signature.parameters.items()
        if name not in GIVEN and parameter.kind in (*_BY_NAME, parameter.VAR_KEYWORD)
    ]
    stand_in.__signature__ = inspect.Signature(offered)  # type: ignore[attr-defined]
    stand_in.__annotations__ = {parameter.name: parameter.annotation for parameter in offered}
    return stand_in


def _named(signature: inspect.Signature) -> dict[str, inspect.Parameter]:
    return {name: p for name, p in signature.parameters.items() if p.kind in _BY_NAME}


def _takes_any(signature: inspect.Signature) -> bool:
    return any(p.kind == p.VAR_KEYWORD for p in signature.parameters.values())


def _hints(function: Function) -> dict[str, Any]:
    *_, innermost = _layers(function)
    return typing.get_type_hints(innermost, include_extras=True)


def _layers(function: Function) -> Iterator[Function]:
    """Yield the function and whatever it calls as a partial, a wrapper or a callable object."""
    yield function
    if isinstance(function, partial):
        yield from _layers(function.func)
    elif hasattr(function, "__wrapped__"):
        yield from _layers(function.__wrapped__)
    elif not (inspect.isroutine(function) or inspect.isclass(function)):
        yield from _layers(type(function).__call__)
