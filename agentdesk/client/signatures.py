"""Between a function's arguments and the JSON that people approve."""

import copy
import inspect
import json
import typing
from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python


class Invocation:
    def __init__(
        self, function: Callable[..., Any], args: Any, kwargs: Any, skip: Collection[str]
    ) -> None:
        self._function, self._signature = function, inspect.signature(function)
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        kinds = {parameter.kind: name for name, parameter in self._signature.parameters.items()}
        self._rest = kinds.get(inspect.Parameter.VAR_KEYWORD, "")
        given = {**bound.arguments.pop(self._rest, {}), **bound.arguments}
        self._unseen = {name: given.pop(name) for name in {"self", "cls", *skip} & set(given)}
        self.arguments = to_jsonable_python(given)
        self._given = copy.deepcopy(given)  # or its owner could change it while people decide

    def run(self, approved: dict[str, Any]) -> Any:
        """A value that nobody changed keeps its own type. A changed one is built by its hint."""
        values = {name: self._value(name, value) for name, value in approved.items()} | self._unseen
        named = {
            name: values.pop(name)
            for name in self._signature.parameters
            if name in values and name != self._rest
        }
        if values and not self._rest:
            raise TypeError(f"{self._function.__name__} takes no {', '.join(values)}")
        bound = inspect.BoundArguments(
            self._signature, OrderedDict(named | ({self._rest: values} if self._rest else {}))
        )
        bound.apply_defaults()
        return self._function(*bound.args, **bound.kwargs)

    def _value(self, name: str, value: Any) -> Any:
        if name in self._given and json.dumps(value) == json.dumps(self.arguments[name]):
            return self._given[name]
        parameter = self._signature.parameters.get(name)
        if parameter is None or parameter.kind == parameter.VAR_POSITIONAL:
            return value
        return TypeAdapter(typing.get_type_hints(self._function).get(name, Any)).validate_python(
            value
        )


def reportable(result: Any) -> Any:
    """The function has run, so a result that is not JSON is described rather than refused."""
    try:
        plain = to_jsonable_python(
            result, fallback=repr, inf_nan_mode="strings", bytes_mode="base64"
        )
        return json.loads(json.dumps(plain), parse_constant=str)
    except (ValueError, RecursionError):
        return repr(result)
