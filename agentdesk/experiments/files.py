"""A suite as a JSON file, which holds all that a desk without its runs needs to try it."""

from collections import Counter
from typing import IO, Literal

from django.db import transaction
from pydantic import ValidationError

from agentdesk.experiments import suites
from agentdesk.experiments.cases import Spec, Value
from agentdesk.experiments.models import Suite
from approvals.arguments.schemas import place
from traces import payloads
from traces.actors import Actor
from traces.audit import log
from traces.audit.events import Event
from traces.refusals import Invalid
from traces.text import one_line

MAX_BYTES = 64 * 1024 * 1024


class SuiteFile(Value):
    agentdesk_suite: Literal[1]
    name: str
    cases: list[Spec]


def export(suite: Suite, *, actor: Actor) -> str:
    """The cases are in the order of their ids, so that two exports differ only where they do."""
    rows = suites.cases_of(suite, actor).order_by("key")
    cases = [row.brief | {"scene": row.scene} for row in rows]
    with transaction.atomic():
        log.append(Event.SUITE_EXPORTED, actor=actor, suite=suite.name, cases=len(cases))
    document = {"agentdesk_suite": 1, "name": suite.name, "cases": cases}
    return payloads.dumps(payloads.finite(document), indent=2) + "\n"


def read(file: IO[bytes], name: str) -> SuiteFile:
    name, data = one_line(name), file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise Invalid(f"{name} is larger than {MAX_BYTES >> 20} MB.")
    try:
        document = payloads.loads_strictly(data)
    except ValueError as error:
        raise Invalid(f"{name} is not valid JSON: {one_line(str(error))}") from None
    if not isinstance(document, dict) or "agentdesk_suite" not in document:
        raise Invalid(f"{name} is not a suite's file, since it lacks the key agentdesk_suite.")
    if isinstance(cases := document.get("cases"), list) and len(cases) > suites.MAX_CASES:
        raise Invalid(f"{name} has more than {suites.MAX_CASES:,} cases.")
    try:
        found = SuiteFile.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        where, what = place(fault["loc"], "the file"), fault["msg"].removeprefix("Value error, ")
        raise Invalid(f"{name}: {one_line(where)}: {one_line(what)}") from None
    for key, times in Counter(case.id for case in found.cases).most_common(1):
        if times > 1:
            raise Invalid(f"{name} has {times} cases with the id {key}.")
    return found
