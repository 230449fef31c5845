"""Conversions between a program's own values and the JSON that the desk takes."""

import copy
import inspect
import json
import typing
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from agentdesk.client import results

_OWN = ("self", "cls")
_ROLES = {"user": "user", "human": "user", "assistant": "assistant", "ai": "assistant"}


class Invocation:
    def __init__(
        self,
        function: Callable[..., Any],
        args: Any,
        kwargs: Any,
        skip: Collection[str],
        *,
        whole: bool = True,
    ) -> None:
        """A call that is resumed is not `whole`: the desk has all but its skipped arguments."""
        self._function, self._signature = function, inspect.signature(function)
        bound = (self._signature.bind if whole else self._signature.bind_partial)(*args, **kwargs)
        passed = set(bound.arguments)
        bound.apply_defaults()
        kinds = {parameter.kind: name for name, parameter in self._signature.parameters.items()}
        self._rest = kinds.get(inspect.Parameter.VAR_KEYWORD, "")
        given = {**bound.arguments.pop(self._rest, {}), **bound.arguments}
        self._unseen = {name: given.pop(name) for name in {*_OWN, *skip} & set(given)}
        hidden = {*_OWN, *skip} & set(self._signature.parameters) - {self._rest}
        if missing := hidden - set(self._unseen):
            raise TypeError(f"The desk does not keep {', '.join(sorted(missing))}. Give it again.")
        given = {
            name: list(value) if isinstance(value, Iterator) else value
            for name, value in given.items()
            if value is not None or name in passed or name not in self._signature.parameters
        }
        self.arguments = to_jsonable_python(given)
        self.defaults = set(given) & set(self._signature.parameters) - passed
        self._given = copy.deepcopy(given)  # The caller could change a value while people decide.

    def run(self, approved: dict[str, Any]) -> Any:
        """An unedited value is passed as it was given. An edited one is built by its type hint."""
        values = {name: self._value(name, value) for name, value in approved.items()} | self._unseen
        named = {
            name: values.pop(name)
            for name in self._signature.parameters
            if name in values and name != self._rest
        }
        if values and not self._rest:
            raise TypeError(f"{self._function.__name__} takes no {', '.join(values)}")
        bound = self._signature.bind_partial()
        bound.arguments.update(named | ({self._rest: values} if self._rest else {}))
        bound.apply_defaults()
        return self._function(*bound.args, **bound.kwargs)

    def _value(self, name: str, value: Any) -> Any:
        if name in self._given and json.dumps(value) == json.dumps(self.arguments[name]):
            return self._given[name]
        parameters = self._signature.parameters
        if (parameter := parameters.get(name) or parameters.get(self._rest)) is None:
            return value
        build = _adapter(self._function, parameter).validate_python
        is_many = parameter.kind == parameter.VAR_POSITIONAL
        edited = [build(each) for each in value] if is_many else build(value)
        _keep_unset(edited, self._given.get(name))
        return edited


def schema_of(function: Callable[..., Any], skip: Collection[str]) -> dict[str, Any]:
    """The JSON Schema of the arguments that are sent. An unusable hint allows any value."""
    shown = [
        parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in (*_OWN, *skip)
    ]
    named = [each for each in shown if each.kind != each.VAR_KEYWORD]
    parts, shared = TypeAdapter.json_schemas(
        [(each.name, "validation", _adapter(function, each, annotated=True)) for each in named]
    )
    properties = {name: part for (name, _), part in parts.items()}
    required = []
    for each in named:
        if each.kind == each.VAR_POSITIONAL:
            properties[each.name] = {"type": "array", "items": properties[each.name]}
        elif each.default is each.empty:
            required.append(each.name)
    schema = {"type": "object", "properties": properties, "required": required}
    return schema | {"additionalProperties": len(named) < len(shown)} | shared


def docstring_of(function: Callable[..., Any]) -> str | None:
    return inspect.getdoc(_whole(function))


def _whole(function: Callable[..., Any]) -> Callable[..., Any]:
    return function.func if isinstance(function, partial) else function


def _adapter(
    function: Callable[..., Any], parameter: inspect.Parameter, *, annotated: bool = False
) -> TypeAdapter[Any]:
    """Each hint is read alone, since another may name what only a type checker imports."""
    alone = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    names = getattr(inspect.unwrap(_whole(function)), "__globals__", {})
    try:
        adapter = TypeAdapter[Any](typing.get_type_hints(alone, names, None, annotated)["hint"])
        if annotated:
            adapter.json_schema()
    except Exception:  # A hint is any expression, so reading it can raise anything.
        return TypeAdapter(Any)
    return adapter


def _keep_unset(edited: Any, original: Any) -> None:
    """Reviewers see all of a model's fields, but one that they left alone must stay unset."""
    if isinstance(edited, list | tuple) and isinstance(original, list | tuple):
        for pair in zip(edited, original, strict=False):
            _keep_unset(*pair)
    elif isinstance(edited, BaseModel) and type(edited) is type(original):
        for name in type(edited).model_fields:
            now, before = getattr(edited, name), getattr(original, name)
            _keep_unset(now, before)
            if name not in original.model_fields_set and now == before:
                edited.model_fields_set.discard(name)


def reportable(result: Any) -> Any:
    """Copy the result as standard JSON, which has no NaN."""
    return json.loads(results.as_json(result, consume=False), parse_constant=str)


def spoken(messages: Iterable[Any]) -> list[dict[str, str]]:
    """Extract what the user and the model last said from any framework's messages."""
    found = []
    for message in reportable(list(messages)[-200:]):
        if not isinstance(message, dict):
            continue
        role = _ROLES.get(str(message.get("role") or message.get("type")))
        content = message.get("content")
        parts = content if isinstance(content, list) else [{"text": content}]
        texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
        if role and (text := "\n".join(each for each in texts if isinstance(each, str))):
            found.append({"role": role, "content": text[:10_000]})
    return found[-40:]
