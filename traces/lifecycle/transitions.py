"""Which verb may take a call or a run from which status to which. `docs/design.md` draws it."""

from typing import NamedTuple

from traces.models import Call, Run
from traces.vocabulary import CallStatus, RunStatus

# An unknown call that has been proposed afresh. It has ended, but its status stays `unknown`.
SUPERSEDED = "superseded"


class Transition(NamedTuple):
    sources: list[str]
    targets: list[str]


def _table(**verbs: str) -> dict[str, Transition]:
    return {verb: Transition(*map(str.split, way.split("->"))) for verb, way in verbs.items()}


# A call begins as pending. A tool's answer may still come when its worker has been given up for
# lost, so an attempt can also end from `unknown`, or from `approved` while a retry is due.
CALL = _table(
    hold="pending approved -> pending",
    clear="pending approved -> approved",
    start="approved -> running",
    retry="running approved unknown -> approved",
    finish="running approved unknown -> succeeded failed",
    doubt="pending approved running unknown -> unknown",
    call_off="pending approved -> invalid denied rejected expired cancelled",
    supersede="unknown -> superseded",
    answer_late="superseded -> succeeded failed",
    # A person or the desk answers one of the desk's own tools, or a dry replay's recording does.
    stand_in="pending -> succeeded failed superseded invalid denied rejected expired cancelled",
)
# A run begins as queued.
RUN = _table(
    add_message="queued running waiting completed failed cancelled -> queued",
    retry="failed -> queued",
    begin_turn="queued running -> running",
    follow_calls="queued running waiting -> running waiting",
    complete="running -> completed",
    fail="queued running -> failed",
    cancel="queued running waiting -> cancelled",
    reopen="completed -> running",
    join="completed failed -> running",
)


class Illegal(Exception):
    """This is a bug in the desk: callers check what users ask for before they use a verb."""


def move_call(call: Call, verb: str, to: str) -> None:
    _check(CALL, verb, SUPERSEDED if call.is_superseded else call.status, to)
    call.status = CallStatus.UNKNOWN if to == SUPERSEDED else to


def move_run(run: Run, verb: str, to: RunStatus) -> None:
    _check(RUN, verb, run.status, to)
    run.status = to


def _check(table: dict[str, Transition], verb: str, source: str, target: str) -> None:
    if source not in table[verb].sources or target not in table[verb].targets:
        raise Illegal(f"{verb} does not lead from {source} to {target}")
