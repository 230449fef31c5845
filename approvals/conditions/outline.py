"""What a condition reads and calls, as far as its text shows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from approvals.conditions import lookbacks, syntax
from approvals.conditions.functions import TIME_PARTS, TYPES
from approvals.conditions.lookbacks import Lookback, tools_named
from approvals.conditions.syntax import Node

EACH = "*"  # In a path, this means any item of a list or map.
_CALL = ("calls", EACH)
_PASSES_ON = ("_+_", "dyn")
_ORDERS = ("_<_", "_<=_", "_>_", "_>=_")


@dataclass(frozen=True)
class Path:
    """Where a value comes from, such as ("calls", EACH, "args", "amount")."""

    steps: tuple[str, ...]
    tools: frozenset[str] | None = None  # A test has narrowed this item of `calls` to these tools.
    lists: int = 0  # The condition has put this many lists around the value.

    def into(self, step: str) -> "Path":
        if self.lists:
            return replace(self, lists=self.lists - 1)
        return replace(self, steps=(*self.steps, step))

    @property
    def is_list_of_calls(self) -> bool:
        """Whether the value is a list of calls, or a list of something that each of them has."""
        return self.steps[0] == "calls" and (len(self.steps) == 1 or self.lists > 0)


_Scope = Mapping[str, frozenset[Path]]


@lru_cache(maxsize=1024)
def of(source: str) -> "Outline":
    outline = Outline()
    outline.visit(syntax.parse(source), {})
    return outline


@dataclass
class Outline:
    variables: frozenset[str] = frozenset()
    functions: frozenset[str] = frozenset()
    paths: frozenset[Path] = frozenset()  # Each path ends in a field that the text names.
    patterns: frozenset[str] = frozenset()
    zones: frozenset[str] = frozenset()
    lookbacks: tuple[Lookback, ...] = ()
    compares_list: bool = False  # A list of calls stands beside < or >, which never has an answer.

    def visit(self, node: Node, scope: _Scope) -> frozenset[Path]:
        """Note what the node reads, and return where its value may come from."""
        if node.HasField("ident"):
            return self._name(node.ident.name, scope)
        if node.HasField("select"):
            return self._field(self.visit(node.select.operand, scope), node.select.field)
        if node.HasField("loop"):
            return self._loop(node.loop, scope)
        if node.HasField("call"):
            return self._call(node, scope)
        inside = [path for child in syntax.children(node) for path in self.visit(child, scope)]
        in_list = inside if node.HasField("list") else []
        return frozenset(replace(path, lists=path.lists + 1) for path in in_list)

    def _name(self, name: str, scope: _Scope) -> frozenset[Path]:
        if name in scope or name in TYPES:
            return scope.get(name, frozenset())
        self.variables |= {name}
        return frozenset([Path((name,))])

    def _field(self, owners: frozenset[Path], name: str) -> frozenset[Path]:
        paths = frozenset(owner.into(name) for owner in owners if not owner.lists)
        self.paths |= paths
        return paths

    def _loop(self, loop: Node, scope: _Scope) -> frozenset[Path]:
        items = frozenset(path.into(EACH) for path in self.visit(loop.items, scope))
        start = self.visit(loop.start, scope)
        inner = {**scope, loop.item: items, loop.accumulator: start}
        gathered = start | self.visit(loop.step, inner)
        return self.visit(loop.result, {**scope, loop.accumulator: gathered})

    def _call(self, node: Node, scope: _Scope) -> frozenset[Path]:
        function, operands = node.call.function, syntax.operands(node)
        if function == lookbacks.FUNCTION:
            return self._lookback(lookbacks.read(node), scope)
        if function.isidentifier():
            self.functions |= {function}
        if node.call.args and (text := syntax.text_of(operands[-1])):
            self.patterns |= {text} if function == "matches" else set()
            self.zones |= {text} if function in TIME_PARTS else set()
        if function == "_?_:_":
            test, yes, no = operands
            self.visit(test, scope)
            if_true = self.visit(yes, _narrowed(scope, test, outcome=True))
            return if_true | self.visit(no, _narrowed(scope, test, outcome=False))
        if function in ("_&&_", "_||_"):  # Each side matters only if the other does not decide.
            for side, other in (operands, reversed(operands)):
                self.visit(side, _narrowed(scope, other, outcome=function == "_&&_"))
            return frozenset()
        values = [self.visit(operand, scope) for operand in operands]
        if function in _ORDERS:
            self.compares_list |= any(path.is_list_of_calls for each in values for path in each)
        if function == "_[_]":
            key = syntax.text_of(operands[1])
            each = frozenset(path.into(EACH) for path in values[0])
            return each if key is None else self._field(values[0], key)
        return frozenset().union(*values) if function in _PASSES_ON else frozenset()

    def _lookback(self, lookback: Lookback, scope: _Scope) -> frozenset[Path]:
        """Its calls have the fields of those in `calls`, and each key is read on both sides."""
        for name in scope.keys() & {"tool", *(key[0] for key in lookback.keys)}:
            raise syntax.Unparsable(f"recent() reads the call's own {name}, so rename the loop's")
        tools = frozenset(lookback.tools)
        self.lookbacks += (lookback,)
        self.paths |= {Path(key[:2]) for key in lookback.keys}
        self.paths |= {Path((*_CALL, *k[:2]), tools) for k in lookback.keys if k[0] == "args"}
        return frozenset([Path(("calls",), tools)])


def _narrowed(scope: _Scope, test: Node, *, outcome: bool) -> _Scope:
    """Narrow the scope by the known outcome of a test such as `c.tool == 'refund'`."""
    function, operands = test.call.function, syntax.operands(test)
    if function == "!_":
        return _narrowed(scope, operands[0], outcome=not outcome)
    if function == ("_&&_" if outcome else "_||_"):
        for operand in operands:
            scope = _narrowed(scope, operand, outcome=outcome)
    elif function in (("_==_", "@in") if outcome else ("_!=_",)):
        for subject, other in (operands, reversed(operands)):
            name, tools = subject.select.operand.ident.name, tools_named(other)
            if subject.select.field == "tool" and name in scope and tools:
                paths = (replace(p, tools=tools) if p.steps == _CALL else p for p in scope[name])
                scope = {**scope, name: frozenset(paths)}
    return scope
