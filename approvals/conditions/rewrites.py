"""Changes to a condition's tree, where the library alone would give an answer that nobody meant.

The library's own operators cannot be replaced, so each place that uses one gets a choice between
it and the desk's function. `cel.bind` keeps an operand from being evaluated twice.
"""

from approvals.conditions import lookbacks, syntax
from approvals.conditions.functions import NAMES, OPERATORS, TIME_PARTS
from approvals.conditions.syntax import Node

_ARITHMETIC = {f"_{sign}_": sign for sign in OPERATORS}
_GIVES_INTEGER = ("int", "uint", "size", *TIME_PARTS)
_READS_OPERANDS = (*NAMES, "_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in", "_[_]", "_+_")


def rewrite(node: Node, *, guarded: bool) -> bool:
    """Change the tree in place, and return whether its value is sure to be an integer.

    With `guarded`, any operation that looks at an unreadable value becomes an error.
    """
    if node.call.function == lookbacks.FUNCTION:
        syntax.substitute(node, lookbacks.read(node).variable)
    whole = [rewrite(child, guarded=guarded) for child in syntax.children(node)]
    if not node.HasField("call"):
        return bool(node.constant.HasField("int") or node.constant.HasField("uint"))

    function, operands = node.call.function, syntax.operands(node)
    # `map` and `filter` join lists this way.
    if function == "_+_" and operands[1].HasField("list"):
        return False
    if guarded and function in _READS_OPERANDS:
        check = f"cel.bind(_it, value, _readable('{function}', [_it]) ? _it : null)"
        for operand in operands:
            syntax.substitute(operand, check, value=operand)

    if function in _ARITHMETIC and not all(whole):
        syntax.substitute(node, _arithmetic(function), left=operands[0], right=operands[1])
    elif function in TIME_PARTS and len(operands) == 2:
        local = f"cel.bind(_at, moment, _at.{function}(_offset(_at, zone)))"
        syntax.substitute(node, local, moment=operands[0], zone=operands[1])
    elif function in ("min", "max") and operands:
        named = {f"value{number}": each for number, each in enumerate(operands)}
        values = f"[{', '.join(named)}]" if len(operands) > 1 else "value0"
        syntax.substitute(node, f"cel.bind(_all, {values}, _all[_{function}(_all)])", **named)
    return function in _GIVES_INTEGER or (function in (*_ARITHMETIC, "-_") and all(whole))


def _arithmetic(function: str) -> str:
    """Write CEL that calculates in decimal if an operand is a double, and in every division.

    JSON has one kind of number, so a quotient must not depend on whether 7 was written 7.0.
    """
    sign = _ARITHMETIC[function]
    decimal = "true" if sign == "/" else "type(_a) == double || type(_b) == double"
    choice = f"{decimal} ? _calculate('{sign}', [_a, _b]) : _a {sign} _b"
    return f"cel.bind(_a, left, cel.bind(_b, right, {choice}))"
