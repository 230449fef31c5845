"""A call's arguments, parsed from the model's text, repaired, and validated against the tool."""

from dataclasses import dataclass

from approvals.arguments import schemas, undeclared
from approvals.arguments.repair import Repairs, repair
from traces import payloads
from traces.messages import Failure
from traces.payloads import Json, JsonObject
from traces.vocabulary import ErrorType

MAX_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Arguments:
    value: Json  # After a failure, this holds as much as could be read.
    repairs: tuple[str, ...] = ()
    failure: Failure | None = None


def read(text: str, parameters: JsonObject, repairs: Repairs = Repairs.WITH_DEFAULTS) -> Arguments:
    if len(text) > MAX_CHARACTERS:
        return _unreadable(text, f"are longer than {MAX_CHARACTERS:,} characters")
    try:
        value = payloads.loads_strictly(text) if text.strip() else None
        if isinstance(value, str) and value.lstrip().startswith("{"):  # The JSON was encoded twice.
            value = payloads.loads_strictly(value)
    except ValueError as error:
        return _unreadable(text, f"are not valid JSON: {error}")
    if not isinstance(value, dict | None):
        return _unreadable(text, "must be a JSON object")

    schema = schemas.compiled(parameters)
    repaired = repair(value or {}, schema, repairs)
    violations = schema.violations(repaired.value) or undeclared.violations(repaired.value, schema)
    if violations:
        failure = Failure(ErrorType.SCHEMA_VIOLATION, "; ".join(violations))
        return Arguments(value or {}, failure=failure)
    return Arguments(repaired.value, repaired.notes)


def _unreadable(text: str, why: str) -> Arguments:
    return Arguments(text, failure=Failure(ErrorType.BAD_JSON, f"The arguments {why}."))
