"""Checking, from the records alone, that every L3 execution had its approvals.

A call of any risk is an exception too if a passkey's signature of it is missing or false.
This shares no code with the gate on purpose: it is the check on the gate.
"""

import statistics
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from itertools import combinations

from traces.audit.events import ENDINGS, Event, is_for_end_user
from traces.audit.filters import Filters
from traces.audit.signers import Forged, Signers
from traces.payloads import JsonObject
from traces.text import count

_DECIDING_ROLES = ("approver", "admin")
_MAX_LISTED = 1_000


@dataclass(frozen=True)
class Finding:
    record: JsonObject
    why: str = ""


@dataclass
class Reviewer:
    approved: int = 0
    rejected: int = 0
    edited: int = 0
    seconds: "array[float]" = field(default_factory=lambda: array("f"))

    @property
    def decisions(self) -> int:
        return self.approved + self.rejected

    @property
    def approval_rate(self) -> str:
        return f"{self.approved / self.decisions:.0%}" if self.decisions else "—"

    @property
    def median_ms(self) -> float:
        return 1000 * statistics.median(self.seconds or [0])


@dataclass
class _OpenCall:
    held: JsonObject | None = None
    approvals: dict[int, JsonObject] = field(default_factory=dict)  # The keys are users' ids.
    # This is who edited it last, and when they were first asked.
    editor: tuple[str, str] = ("", "")
    rejected: bool = False
    forgery: str = ""  # This says why a passkey's signature of the call does not hold.
    has_started: bool = False
    running: JsonObject | None = None
    unknown: JsonObject | None = None


class Reconciliation:
    """Takes records in order. It counts only those in the period, but needs the earlier ones."""

    def __init__(self, period: Filters) -> None:
        self.period = period
        self.executions = 0
        self.exception_count = 0
        self.exceptions: list[Finding] = []
        self.reviewers: dict[str, Reviewer] = defaultdict(Reviewer)
        self._open: dict[str, _OpenCall] = defaultdict(_OpenCall)
        self._signers = Signers()

    @property
    def unsettled(self) -> list[Finding]:
        return [
            Finding(record, "Its outcome is unknown." if call.unknown else "It has not ended.")
            for call in self._open.values()
            if (record := call.unknown or call.running) and self.period.in_period(record["at"])
        ]

    def add(self, record: JsonObject) -> None:
        forgery = self._forgery(record)
        if "call" not in record or record.get("mode") not in (None, "external"):
            return
        action = record["action"]
        if forgery and not self._open[record["call"]].forgery:
            self._open[record["call"]].forgery = forgery
        if action == Event.CALL_SETTLED and not self._open[record["call"]].has_started:
            self._settle_unstarted(record)
        if action in (*ENDINGS, Event.CALL_SETTLED):
            self._open.pop(record["call"], None)
        elif action == Event.CALL_HELD:
            call = self._open[record["call"]]
            call.held, call.approvals = record, {}
        elif action == Event.CALL_ESCALATED and (call := self._open[record["call"]]).held:
            call.held = (call.held or {}) | {"quorums": record["quorums"]}
        elif action in (Event.CALL_APPROVED, Event.CALL_REJECTED, Event.CALL_EDITED):
            self._decide(self._open[record["call"]], record)
        elif action in (Event.CALL_STARTED, Event.CALL_RESTARTED):
            self._start(self._open[record["call"]], record)
        elif action == Event.CALL_RETRIED:
            self._open[record["call"]].running = None
        elif action == Event.CALL_UNKNOWN:
            self._open[record["call"]].unknown = record

    def _forgery(self, record: JsonObject) -> str:
        try:
            self._signers.add(record)
        except Forged as forged:
            return str(forged)
        return ""

    def _decide(self, call: _OpenCall, record: JsonObject) -> None:
        action, actor = record["action"], record["actor"]
        asked = call.held["at"] if call.held else record["at"]
        is_repeat = action == Event.CALL_APPROVED and actor.get("id") in call.approvals
        if action == Event.CALL_EDITED:
            call.editor = (actor["name"], asked)
        elif action == Event.CALL_REJECTED:
            call.rejected = True
        elif call.held and record.get("digest") == call.held["digest"] and "id" in actor:
            call.approvals[actor["id"]] = actor
        if is_repeat or is_for_end_user(record) or not self.period.in_period(record["at"]):
            return
        reviewer = self.reviewers[actor["name"]]
        reviewer.approved += action == Event.CALL_APPROVED
        reviewer.rejected += action == Event.CALL_REJECTED
        reviewer.edited += action == Event.CALL_EDITED
        if action != Event.CALL_EDITED:
            since = call.editor[1] if call.editor[0] == actor["name"] else asked
            waited = datetime.fromisoformat(record["at"]) - datetime.fromisoformat(since)
            reviewer.seconds.append(waited.total_seconds())

    def _start(self, call: _OpenCall, record: JsonObject) -> None:
        is_l3 = "L3" in (record.get("risk"), (call.held or {}).get("risk"))
        if self.period.in_period(record["at"]):
            self.executions += is_l3 and record["action"] == Event.CALL_STARTED
            if why := (_fault(call, record) if is_l3 else "") or call.forgery:
                self._report(record, why)
        call.running, call.has_started = record, True

    def _settle_unstarted(self, record: JsonObject) -> None:
        took_effect = (record.get("risk"), record["outcome"]) == ("L3", "succeeded")
        if took_effect and self.period.in_period(record["at"]):
            self.executions += 1
            self._report(record, "It took effect, but its records were lost to a restored backup.")

    def _report(self, record: JsonObject, why: str) -> None:
        self.exception_count += 1
        if len(self.exceptions) < _MAX_LISTED:
            self.exceptions.append(Finding(record, why))


def _fault(call: _OpenCall, started: JsonObject) -> str:
    held = call.held
    if held is None:
        return "It ran without an open request."
    if call.rejected:
        return "It ran after it was rejected."
    if call.running or call.unknown:
        return "It was started again while an earlier attempt was unaccounted for."
    if started.get("digest", held["digest"]) != held["digest"]:
        return "The digest that ran is not the one that was last put to people."
    if started.get("arguments") != held.get("arguments"):
        return "The arguments that ran are not those that were approved."
    requesters = [*held["requesters"], *started.get("requesters", ())]
    at_least: JsonObject = {"approvals": 1, "groups": [], "self_approval": True}
    sponsors, barred = started.get("sponsors", {}), set(started.get("barred", ()))
    for quorum in [at_least, *held["quorums"], *started.get("quorums", [])]:
        counting = [
            hands
            for actor in call.approvals.values()
            for hands in [{actor["name"], *sponsors.get(actor["name"], ())}]
            if actor.get("role") in _DECIDING_ROLES
            and (not quorum["groups"] or set(quorum["groups"]) & set(actor.get("groups", ())))
            and (quorum["self_approval"] or not (actor["id"] in requesters or hands & barred))
        ]
        if (people := _people(counting, quorum["approvals"])) < quorum["approvals"]:
            rule = f" by the rule {quorum['rule']}" if quorum.get("rule") else ""
            return (
                f"It had {people} of the {count(quorum['approvals'], 'approval')} demanded{rule}."
            )
    return ""


def _people(accounts: list[set[str]], wanted: int) -> int:
    """Each account comes with all who could be behind it. Those that share someone count once."""
    for size in range(min(wanted, len(accounts)), 0, -1):
        for chosen in combinations(accounts, size):
            if all(first.isdisjoint(second) for first, second in combinations(chosen, 2)):
                return size
    return 0
