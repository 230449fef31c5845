"""The CEL project's conformance cases, put through the desk's own way of evaluating a condition.

They come from npm's @bufbuild/cel-spec. `make test` installs it where there is npm.
"""

import base64
import json
import math
import re
from collections import Counter

import pytest
from cel_expr_python import cel

from approvals.conditions import evaluation
from tests.harness.basics import node_script

EXPORT = """
import { tests } from "@bufbuild/cel-spec/testdata/conformance.js";
console.log(JSON.stringify(tests));
"""
MESSAGES = "it needs protocol buffer messages or enums, and a call's data is JSON"
EXTENSION = "it tests an extension that conditions do not offer"
CHECKER = "it tests the type checker, and conditions are dynamically typed"
NAMESPACES = "it needs namespaces or dotted variables, and the desk's variables are plain names"
NOT_JSON = "it gives a variable a value that JSON lacks"
# By the start of a case's name.
LEFT_OUT = {
    MESSAGES: ["dynamic/", "enums/", "proto2/", "proto2_ext/", "proto3/", "wrappers/"],
    EXTENSION: ["block_ext", "encoders_ext", "macros2", "math_ext", "optionals", "string_ext"],
    CHECKER: ["type_deductions/"],
    NAMESPACES: ["namespace/", "fields/qualified_identifier_resolution/"],
}
KEPT = ("string_ext/ascii_casing/lowerascii",)
# These apply, and the desk answers otherwise.
DIFFERENT = {"fp_math/fp_math/mod_not_support": "% takes decimals here, and CEL refuses them"}


@pytest.fixture(scope="module")
def cases():
    files = json.loads(node_script(EXPORT, needs="@bufbuild/cel-spec"))["suites"]
    return [
        (f"{file['name']}/{section['name']}/{case['original']['name']}", case["original"])
        for file in files
        for section in file.get("suites", [])
        for case in section.get("tests", [])
    ]


def why_left_out(name, case):
    for reason, starts in LEFT_OUT.items():
        if name.startswith(tuple(starts)) and not name.startswith(KEPT):
            return reason
    if re.search(r"TestAllTypes|google\.protobuf\.", case["expr"]):
        return MESSAGES
    if re.search("objectValue|bytesValue", json.dumps(case.get("bindings"))):
        return NOT_JSON
    return None


def plain(value):
    """A value as the cases spell it, with the name of its type."""
    ((kind, held),) = value.items()
    match kind:
        case "listValue":
            return [plain(each) for each in held.get("values", [])]
        case "mapValue":
            return {plain(e["key"]): plain(e["value"]) for e in held.get("entries", [])}
        case "int64Value" | "uint64Value":
            return int(held)
        case "doubleValue":
            return float(held)
        case "bytesValue":
            return base64.b64decode(held)
        case "nullValue":
            return None
    return held


def literal(value):
    """An expected value as CEL, so that it is compared where no NUL or unsigned type is lost."""
    ((kind, held),) = value.items()
    match kind:
        case "listValue":
            return f"[{', '.join(map(literal, held.get('values', [])))}]"
        case "mapValue":
            pairs = (f"{literal(e['key'])}: {literal(e['value'])}" for e in held.get("entries", []))
            return f"{{{', '.join(pairs)}}}"
        case "uint64Value":
            return f"{held}u"
        case "doubleValue":
            return f"double('{float(held)}')"
        case "bytesValue":
            return "b'" + "".join(f"\\x{byte:02x}" for byte in plain(value)) + "'"
        case "stringValue":
            return "'" + "".join(f"\\U{ord(letter):08x}" for letter in held) + "'"
        case "typeValue":
            return held
    return json.dumps(plain(value))


def passes(case):
    bindings = {name: plain(given["value"]) for name, given in case.get("bindings", {}).items()}
    facts = evaluation.Facts(bindings)
    if "evalError" in case:
        return evaluation.holds(f"size([{case['expr']}\n]) == 1", facts) is None
    try:
        answer = evaluation.evaluate(case["expr"], facts)
    except (ValueError, RuntimeError):
        return False
    expected = case.get("value", {"boolValue": True})
    wanted = evaluation.evaluate(literal(expected), facts)
    assert wanted.type() != cel.Type.ERROR
    if "doubleValue" in expected and math.isnan(plain(expected)):
        return answer.type() == cel.Type.DOUBLE and math.isnan(answer.value())
    if {"stringValue", "bytesValue"} & set(expected):
        return evaluation.holds(f"({case['expr']}\n) == {literal(expected)}", facts) is True
    return (answer.type().name()[:3], answer.plain_value()) == (
        wanted.type().name()[:3],
        wanted.plain_value(),
    )


def test_every_case_that_applies_passes_but_for_the_listed_differences(cases):
    reasons = Counter(why_left_out(*each) for each in cases)
    counts = {None: 1072, MESSAGES: 648, EXTENSION: 562, CHECKER: 47, NAMESPACES: 13, NOT_JSON: 2}
    assert reasons == counts
    failing = {name for name, case in cases if not why_left_out(name, case) and not passes(case)}
    assert failing == set(DIFFERENT)
