"""What the records say of each executed call: who asked, on whose word it ran, and how it ended.

The list, its downloads, receipts and the offline verifier all read it here, so they cannot differ.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from traces.audit.events import ENDINGS, Event
from traces.payloads import Json, JsonObject
from traces.vocabulary import HELP_TOOL, CallStatus

BEGINNINGS = (Event.RUN_STARTED, Event.RUN_REPLAYED)
ASKINGS = (*BEGINNINGS, Event.RUN_CONTINUED, Event.RUN_MESSAGE_QUEUED)
DECISIONS = (Event.CALL_APPROVED, Event.CALL_EDITED, Event.CALL_SETTLED)
STARTS = (Event.CALL_STARTED, Event.CALL_RESTARTED)
OUTCOMES = (*ENDINGS, Event.CALL_UNKNOWN, Event.CALL_ANSWERED_LATE)
_TRY_AGAIN = "retry"


@dataclass(kw_only=True)
class Execution:
    """A row of the list. Its fields are the columns of the downloads, so new ones go last.

    `arguments`, `cwd` and `settled_reason` are content, which is filled in by whoever has it.
    """

    seq: int
    at: str
    run: str
    call: str
    agent: str
    tool: str
    risk: str
    arguments: Json = None
    erased: bool = False
    altered: bool = False  # Some stored content is not what was sealed, and is withheld.
    started_by: str = ""
    approved_by: list[str] = field(default_factory=list)
    outcome: str = CallStatus.RUNNING.value
    run_by_caller: bool = False  # Then an outcome that nobody settled is the caller's word.
    requesters: list[str] = field(default_factory=list)
    granted_by: str = ""
    settled_as: str = ""
    settled_by: str = ""
    settled_at: str = ""
    settled_reason: str = ""
    answered_late: str = ""  # This is the status of an answer that came too late.
    start_lost: bool = False  # It was open in a restored backup, and may have run afterwards.
    cwd: str = ""

    @property
    def settlement(self) -> str:
        """What its settler did, in words that follow their name."""
        if self.settled_as == _TRY_AGAIN:
            return "asked for another attempt"
        return f"settled it as {self.settled_as}"


@dataclass
class Entry:
    """An execution, with the numbers of the records that it rests on."""

    execution: Execution
    askings: dict[str, int]  # Each requester has the first record of their asking.
    deciders: set[str]
    background: list[int]  # These records show who asked, how the run began, and the grant.
    last_start: int = 0
    settlement: int = 0

    def involves(self, person: str) -> bool:
        return person in (*self.execution.requesters, *self.deciders, self.execution.granted_by)


class Ledger:
    """Takes records in order, and keeps an entry for each call whose first record is `wanted`."""

    def __init__(self, wanted: Callable[[JsonObject], bool] = lambda record: True) -> None:
        self.entries: dict[str, Entry] = {}
        self._wanted = wanted
        # These three are kept by run. The first two pair a person's name with a record's `seq`.
        self._askings: dict[str, dict[str, int]] = defaultdict(dict)
        self._beginnings: dict[str, tuple[str, int]] = defaultdict(lambda: ("", 0))
        self._origins: dict[str, str] = {}
        self._names: dict[int, str] = {}
        self._grants: dict[str, tuple[str, int]] = {}
        self._deciders: dict[str, set[str]] = defaultdict(set)
        self._begun: set[str] = set()  # These open calls have started, whatever the filters say.

    def add(self, record: JsonObject) -> None:
        action, actor = record["action"], record["actor"]
        # Only the records of imports and of replays that run no real tool name a mode.
        # Those runs execute nothing, so they have no place in the ledger.
        if "mode" in record:
            return
        if action in ASKINGS:
            self._add_asking(record)
        elif action == Event.GRANT_CREATED:
            self._grants[record["grant"]] = (actor["name"], record["seq"])
        elif action in (*DECISIONS, *STARTS, *OUTCOMES):
            self._add_to_call(record["call"], record)

    def _add_asking(self, record: JsonObject) -> None:
        run, actor = record["run"], record["actor"]
        if origin := record.get("origin"):  # A replay repeats what its origin's requesters wrote.
            self._origins[run], self._askings[run] = origin, dict(self._askings[origin])
        if record["action"] in BEGINNINGS:
            self._beginnings[run] = (actor["name"], record["seq"])
        elif "id" not in actor:  # The desk itself passes on queued messages, and an origin's.
            return
        self._askings[run].setdefault(actor["name"], record["seq"])
        if "id" in actor:
            self._names[actor["id"]] = actor["name"]

    def _add_to_call(self, call: str, record: JsonObject) -> None:
        action = record["action"]
        if action in DECISIONS:
            self._deciders[call].add(record["actor"]["name"])
        if action in (Event.CALL_STARTED, Event.CALL_UNKNOWN) and call not in self._begun:
            self._begun.add(call)
            if record.get("tool") != HELP_TOOL and self._wanted(record):
                self.entries[call] = self._open(record)
        if entry := self.entries.get(call):
            self._follow(entry, record)
        if action in (*ENDINGS, Event.CALL_SETTLED):
            self._deciders.pop(call, None)
            self._begun.discard(call)

    def _open(self, record: JsonObject) -> Entry:
        askings = self._requesters(record)
        execution = Execution(
            **{key: record.get(key, "") for key in ("seq", "at", "run", "call", "agent", "tool")},
            risk=record.get("risk", ""),
            started_by=self._beginnings[record["run"]][0],
            requesters=[*askings, *filter(None, [record.get("end_user_account")])],
            run_by_caller=record["actor"]["kind"] != "system",
            start_lost=record["action"] != Event.CALL_STARTED,
        )
        beginnings = [self._beginnings[run][1] for run in self._lineage(record["run"])]
        background = [*beginnings, *askings.values()]
        return Entry(execution, askings, self._deciders[record["call"]], background)

    def _requesters(self, started: JsonObject) -> dict[str, int]:
        """A start may also name someone who wrote to a replay's origin after the replay began."""
        found = dict(self._askings[started["run"]])
        named = {self._names.get(user) for user in started.get("requesters", ())}
        for run in self._lineage(started["run"]):
            for name in filter(named.__contains__, self._askings[run]):
                found.setdefault(name, self._askings[run][name])
        return found

    def _lineage(self, run: str) -> list[str]:
        found = [run]
        while (origin := self._origins.get(found[-1])) and origin not in found:
            found.append(origin)
        return found

    def _follow(self, entry: Entry, record: JsonObject) -> None:
        action, execution = record["action"], entry.execution
        if action in STARTS:
            entry.last_start = record["seq"]
            execution.approved_by = [*dict.fromkeys(execution.approved_by + authority(record))]
            if grant := self._grants.get(record.get("grant", "")):
                execution.granted_by = grant[0]
                entry.background.append(grant[1])
        elif action == Event.CALL_SETTLED:
            entry.settlement = record["seq"]
            execution.settled_as, execution.settled_at = record["outcome"], record["at"]
            execution.settled_by = record["actor"]["name"]
        elif action == Event.CALL_ANSWERED_LATE:
            execution.answered_late = record["status"]
            if execution.settled_as == _TRY_AGAIN:  # Nobody had claimed to know its outcome.
                execution.outcome = record["status"]
        elif action in OUTCOMES:
            execution.outcome = record["status"]


def authority(started: JsonObject) -> list[str]:
    """On whose word an attempt ran. An L1 call needs nobody's."""
    standing = [f"{kind} {started[kind]}" for kind in ("rule", "grant") if kind in started]
    return [*started.get("approvers", ()), *standing]
