"""A condition as a tree that can be read and changed.

The library gives its tree only as the bytes of CEL's `ParsedExpr` message, and ships no Python
class for that. The fields that the desk needs are declared here, with the numbers that they have
in `cel/expr/syntax.proto`. Protobuf carries all others along untouched.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

Node: TypeAlias = Any  # A node is an `Expr` message, whose class is made at run time.

# The library does not promise to be thread-safe, so only one thread uses it at a time.
library_lock = threading.RLock()

_MESSAGES = {
    "ParsedExpr": {2: "Expr expr"},
    "Expr": {
        2: "int64 id",
        3: "Constant constant",
        4: "Ident ident",
        5: "Select select",
        6: "Call call",
        7: "List list",
        8: "Map map",
        9: "Loop loop",
    },
    "Constant": {3: "int64 int", 4: "uint64 uint", 6: "string text"},
    "Ident": {1: "string name"},
    "Select": {1: "Expr operand", 2: "string field", 3: "bool test_only"},
    "Call": {1: "Expr target", 2: "string function", 3: "repeated Expr args"},
    "List": {1: "repeated Expr elements"},
    "Map": {2: "repeated Entry entries"},
    "Entry": {3: "Expr key", 4: "Expr value"},
    "Loop": {
        1: "string item",
        2: "Expr items",
        3: "string accumulator",
        4: "Expr start",
        5: "Expr condition",
        6: "Expr step",
        7: "Expr result",
    },
}
_TYPE_URL = "type.googleapis.com/cel.expr.ParsedExpr"


class Unparsable(ValueError):
    """The text is not a CEL expression."""


@contextmanager
def _within_depth() -> Iterator[None]:
    """Protobuf refuses to read or copy a tree past a hundred levels."""
    try:
        yield
    except DecodeError:
        raise Unparsable("it is nested too deeply") from None


@_within_depth()
def parse(source: str) -> Node:
    try:
        with library_lock:
            serialized = _parser().compile(source, disable_check=True).serialize()
            return _parsed_expr().FromString(any_pb2.Any.FromString(serialized).value).expr
    except RuntimeError as error:
        raise Unparsable(fault(error)) from None


@_within_depth()
def serialize(root: Node) -> bytes:
    """Write the tree for the library. Nodes are numbered afresh, as each needs its own id."""
    for number, node in enumerate(walk(root), 1):
        node.id = number
    value = _parsed_expr()(expr=root).SerializeToString()
    return any_pb2.Any(type_url=_TYPE_URL, value=value).SerializeToString()


def children(node: Node) -> Iterator[Node]:
    for field, value in node.ListFields():
        if field.message_type:
            for part in value if field.is_repeated else [value]:
                yield from [part] if field.message_type.name == "Expr" else children(part)


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def operands(node: Node) -> list[Node]:
    """A call's receiver, if it has one, counts as its first operand."""
    return [node.call.target] * node.call.HasField("target") + list(node.call.args)


def text_of(node: Node) -> str | None:
    """Return the value of a string literal, and None for any other node."""
    return str(node.constant.text) if node.constant.HasField("text") else None


@_within_depth()
def substitute(node: Node, template: str, **parts: Node) -> None:
    """Replace the node with the CEL in `template`, whose names stand for the given parts."""
    tree = parse(template)
    for place in [each for each in walk(tree) if each.ident.name in parts]:
        place.CopyFrom(parts[place.ident.name])
    node.CopyFrom(tree)


def fault(error: RuntimeError) -> str:
    """Word the library's first complaint without its status codes."""
    first = re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", str(error).splitlines()[0])
    found = re.search(r"<input>:(\d+):(\d+): (?:Syntax error: )?(.*)", first)
    return f"{found[3]} (line {found[1]}, column {found[2]})" if found else first


@cache
def _parser() -> cel.Env:
    return cel.NewEnv(extensions=[ext_bindings.ExtBindings()])


@cache
def _parsed_expr() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="syntax.proto")
    kinds = descriptor_pb2.FieldDescriptorProto
    for message, fields in _MESSAGES.items():
        declared = file.message_type.add(name=message)
        for number, declaration in fields.items():
            *repeated, kind, name = declaration.split()
            label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
            field = declared.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                field.type_name = kind
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("ParsedExpr"))
