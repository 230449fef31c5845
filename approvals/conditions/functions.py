"""What the desk adds to CEL. A function that raises gives CEL an error."""

import math
import secrets
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Context, Decimal
from functools import partial, reduce
from itertools import product
from zoneinfo import ZoneInfo

from cel_expr_python import cel

from traces.payloads import Json

Number = int | float

TIME_PARTS = (
    *("getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"),
    *("getHours", "getMinutes", "getSeconds", "getMilliseconds"),
)
TYPES = ("int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type")
NAMES = (
    *("sum", "min", "max", "size", "contains", "startsWith", "endsWith", "matches", "lowerAscii"),
    *("int", "uint", "double", "bool", "string", "bytes", "type", "dyn", "timestamp", "duration"),
    *TIME_PARTS,
)
# This stands in for a value that the library would cut short or refuse.
UNREADABLE = f"unreadable-{secrets.token_hex(16)}"

# With this many digits, any two doubles add up exactly. Infinity and NaN arise as in CEL.
_EXACT = Context(prec=700, traps=[])
OPERATORS: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "+": _EXACT.add,
    "-": _EXACT.subtract,
    "*": _EXACT.multiply,
    "/": _EXACT.divide,
    "%": _EXACT.remainder,
}
_INTEGERS = range(-(2**63), 2**63)


def calculate(operator: str, operands: Sequence[Json]) -> Number:
    """Work on numbers as they are written in decimal, so that 0.1 + 0.2 is 0.3."""
    if not all(type(each) in (int, float) for each in operands):
        raise TypeError(f"{operator} takes numbers")
    if operator in "/%" and operands[1] == 0 and type(operands[1]) is int:
        raise ZeroDivisionError
    exact = reduce(OPERATORS[operator], (Decimal(repr(each)) for each in operands))
    if any(type(each) is float for each in operands) or exact != int(exact):
        return float(exact)
    if int(exact) not in _INTEGERS:
        raise OverflowError
    return int(exact)


def offset(moment: datetime, zone: str) -> str:
    """Turn a named zone into an offset, since the library knows only the machine's zones."""
    if not zone[:1].isalpha():
        return zone
    written = moment.astimezone(ZoneInfo(zone)).strftime("%z")
    return f"{written[:3]}:{written[3:5]}"


def require_readable(function: str, operand: Sequence[Json]) -> bool:
    """Raise if the function would look at an unreadable value. `operand` is a list of one."""
    (value,) = operand
    compares = function in ("_==_", "_!=_", "min", "max")
    looks_inside = compares or (function == "@in" and isinstance(value, list))
    if _holds_unreadable(value) if looks_inside else value == UNREADABLE:
        raise ValueError("This value cannot be read.")
    return True


def _holds_unreadable(value: Json) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return any(map(_holds_unreadable, value)) if isinstance(value, list) else value == UNREADABLE


def _sum(numbers: Sequence[Json], start: Number = 0) -> Number:
    """True counts as 1, so that a list of tests can be counted."""
    return calculate("+", [start, *(int(n) if isinstance(n, bool) else n for n in numbers)])


def _place_of(choose: Callable[[Sequence[Json]], Json], values: Sequence[Json]) -> int:
    """Return the chosen value's index, since not every value can be handed back to the library."""
    if any(isinstance(each, float) and math.isnan(each) for each in values):
        raise ValueError("NaN has no place in an order.")
    return values.index(choose(values))


def _declare(
    name: str, body: Callable[..., Json], *signatures: Sequence[cel.Type]
) -> cel.FunctionDecl:
    """The function may be called as `name(a, b)` and as `a.name(b)`."""
    forms = enumerate(product(signatures, (False, True)))
    overloads = [
        cel.Overload(f"{name}_{number}", cel.Type.DYN, parameters, is_member, body)
        for number, (parameters, is_member) in forms
    ]
    return cel.FunctionDecl(name, overloads)


def declarations() -> list[cel.FunctionDecl]:
    """Names that begin with an underscore are for `rewrites` alone."""
    kinds = cel.Type
    starts = [(kinds.LIST, kind) for kind in (kinds.INT, kinds.DOUBLE)]
    return [
        _declare("sum", _sum, [kinds.LIST], *starts),
        _declare("_min", partial(_place_of, min), [kinds.LIST]),
        _declare("_max", partial(_place_of, max), [kinds.LIST]),
        _declare("lowerAscii", lambda text: text.encode().lower().decode(), [kinds.STRING]),
        _declare("_calculate", calculate, [kinds.STRING, kinds.LIST]),
        _declare("_offset", offset, [kinds.TIMESTAMP, kinds.STRING]),
        _declare("_readable", require_readable, [kinds.STRING, kinds.LIST]),
    ]
