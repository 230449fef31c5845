"""Every kind of audit record, and the sentence that it reads as."""

import re
from collections import defaultdict
from enum import StrEnum
from typing import Self

from traces import payloads
from traces.payloads import Json, JsonObject
from traces.text import count
from traces.vocabulary import HELP_TOOL


class Event(StrEnum):
    template: str

    def __new__(cls, action: str, template: str = "") -> Self:
        event = str.__new__(cls, action)
        event._value_ = action
        event.template = template
        return event

    RUN_STARTED = "run.started", "started a run of {agent}"
    RUN_CONTINUED = "run.continued", "sent a message to a run of {agent}"
    RUN_MESSAGE_QUEUED = "run.message_queued", "queued a message for the next turn of {agent}"
    RUN_HISTORY_GIVEN = "run.history_given", "gave a run of {agent} its earlier messages: {steps}"
    RUN_RETRIED = "run.retried", "will ask the model of {agent} again"
    RUN_PAUSED = "run.paused", "put off the next turn of {agent}: {cause}"
    RUN_RESUMED = "run.resumed", "retried a failed run of {agent}"
    RUN_COMPLETED = "run.completed", "recorded the answer of {agent}"
    RUN_IDLED = "run.idled", "closed a run of {agent}, which was idle or whose trace had ended"
    RUN_FAILED = "run.failed", "stopped a run of {agent}: {stop_reason}"
    RUN_CANCELLED = "run.cancelled", "cancelled a run of {agent}"
    RUN_REPLAYED = "run.replayed", "replayed the run {origin}"
    RUN_IMPORTED = "run.imported", "imported a run from {format}"
    RUN_JOINED = "run.joined", "made a gated call in the trace of a run, which became external"
    SPANS_RECEIVED = "spans.received", "sent spans and events of a trace: {spans}"
    RUN_REVIEWED = "run.reviewed", "marked a run of {agent} as {verdict}"
    RUN_ERASED = "run.erased", "erased the content of a run, {cause}"
    RUN_REVEALED = "run.revealed", "revealed the masked values of a run of {agent}"
    RUNS_EXPORTED = "runs.exported", "exported runs as {format}"

    CALL_PROPOSED = "call.proposed", "recorded a proposal by {agent} to call {tool}"
    CALL_REFUSED = "call.refused", "refused {tool}: {error}"
    CALL_HELD = "call.held", "held {tool} for a decision"
    CALL_ADVISED = "call.advised", "recorded the advice of {adviser} on {tool}: {verdict}"
    CALL_REVEALED = "call.revealed", "revealed the masked values of the request for {tool}"
    CALL_APPROVED = "call.approved", "approved {tool}"
    CALL_EDITED = "call.edited", "edited the arguments of {tool}"
    CALL_REJECTED = "call.rejected", "rejected {tool}"
    CALL_ESCALATED = "call.escalated", "escalated the request for {tool} to {to}"
    CALL_EXPIRED = "call.expired", "let the request for {tool} expire"
    CALL_CANCELLED = "call.cancelled", "cancelled {tool}"
    CALL_STARTED = "call.started", "started {tool}"
    CALL_RESTARTED = "call.restarted", "started attempt {attempt} of {tool}"
    CALL_RETRIED = "call.retried", "will try {tool} again: {error}"
    CALL_RECOVERING = "call.recovering", "went on to {rung} after {tool} failed"
    CALL_HELPED = "call.helped", "answered a run's request for help: {help}"
    CALL_UNKNOWN = "call.unknown", "got no answer from {tool}, whose outcome is unknown"
    CALL_SETTLED = "call.settled", "settled the unknown outcome of {tool}: {outcome}"
    CALL_ENDED = "call.ended", "closed {tool} as {status}"
    CALL_ANSWERED_LATE = "call.answered_late", "got a late answer from {tool}: {status}"

    SUITE_CREATED = "suite.created", "made the suite {suite}"
    CASES_ADDED = "suite.cases_added", "added cases to the suite {suite}: {cases}"
    CASE_EDITED = "suite.case_edited", "edited the case {case} in the suite {suite}"
    CASE_REMOVED = "suite.case_removed", "removed the case {case} from the suite {suite}"
    SUITE_EXPORTED = "suite.exported", "exported the suite {suite}"
    SUITE_REMOVED = "suite.removed", "removed the suite {suite}, with its experiments"
    EXPERIMENT_STARTED = "experiment.started", "started {experiment} on the suite {suite}"
    EXPERIMENT_CANCELLED = "experiment.cancelled", "cancelled {experiment} on the suite {suite}"
    EXPERIMENT_ENDED = "experiment.ended", "closed {experiment} on the suite {suite} as {status}"

    ADVISER_TRIED = "adviser.tried", "had the model {model} read {requests} past requests: {trial}"
    SEARCH_SAVED = "search.saved", "saved the search {search}"
    SEARCH_REMOVED = "search.removed", "removed the search {search}"
    ACCESS_READ = "access.read", "read {what}"
    ACCESS_LISTED = "access.listed", "listed or searched {what}"
    ACCESS_READ_MORE = "access.read_more", "made {number} further reads of teams' runs"
    ACCESS_REFUSED = "access.refused", "was refused {what}"
    ACCESS_REFUSED_MORE = "access.refused_more", "was refused {number} further things"
    GRANT_CREATED = "grant.created", "granted {uses} uses of {tool} within {minutes} min: {grant}"
    GRANT_REVOKED = "grant.revoked", "revoked the grant {grant} for {tool}"
    USER_ADDED = "user.added", "added the account {user} as {role}"
    USER_CHANGED = "user.changed", "changed the account {user}: {changes}"
    USER_INVITED = "user.invited", "made a one-time link that sets the password of {user}"
    USER_RESET = "user.reset", "reset {user}, which ended its sessions, tokens and open approvals"
    USER_CONFIRMED = "user.confirmed", "confirmed that the account {user} is in its owner's hands"
    USER_SIGNED_IN = "user.signed_in", "signed in"
    USER_SIGN_IN_FAILED = "user.sign_in_failed", "failed to sign in as {user}"
    USER_SIGNED_OUT = "user.signed_out", "signed out"
    SESSIONS_ENDED = "user.sessions_ended", "ended sessions of {user}: {sessions}"
    PASSKEY_ADDED = "passkey.added", "added the passkey {passkeys} to the account {user}"
    PASSKEY_REMOVED = "passkey.removed", "removed the passkey {passkeys} from the account {user}"
    PASSKEY_RESET = "passkey.reset", "removed all passkeys of the account {user}"
    TOKEN_CREATED = "token.created", "created the token {token} for {user}"
    TOKEN_REVOKED = "token.revoked", "revoked the token {token} of {user}"
    SETTINGS_APPLIED = "settings.applied", "put settings {settings:.12} in force: {changes}"
    TOOL_CHANGED = "tool.changed", "held {scope}, which its server now describes otherwise"
    HALT_PULLED = "halt.pulled", "halted {scope}"
    HALT_LIFTED = "halt.lifted", "lifted the halt on {scope}"
    DESK_BACKED_UP = "desk.backed_up", "took a backup"
    DESK_RESTORED = "desk.restored", "found the desk restored from a backup"
    AUDIT_EXPORTED = "audit.exported", "exported the audit's {what}"


ENDINGS = (Event.CALL_ENDED, Event.CALL_REFUSED, Event.CALL_EXPIRED, Event.CALL_CANCELLED)
# A sentence gains each of these clauses if its record has a value in that field.
_CLAUSES = {
    "tied_to": ", tied to {tied_to}",
    "read_only": ", for reading only",
    "days": ", to last {days}",
    "shared": ", and shared it",
    "reported_by_caller": ", as its caller reports",
    "sandbox": ", as its sandbox answered",
}
# These fields hold a word of the desk's vocabulary, never a name that someone chose.
_CODED = ("error", "stop_reason", "cause", "rung")
# Any other such word reads well enough with spaces for its underscores.
_PHRASES = {
    "unknown_tool": "the agent has no such tool",
    "bad_json": "its arguments were not a JSON object",
    "schema_violation": "its arguments did not fit the schema",
    "business_rule": "the tool's check refused its arguments",
    "desk_mark": "it would have written one of the desk's marks",
    "max_steps": "the limit on steps was reached",
    "max_calls": "the limit on calls was reached",
    "max_tokens": "the limit on tokens was reached",
    "max_cost": "the limit on cost was reached",
    "max_active_time": "the limit on active time was reached",
    "max_recoveries": "the limit on recoveries was reached",
    "daily_cost": "the limit on a day's cost was reached",
    "escalate": "a request for help",
    "fallback": "a fallback",
    "switch": "the other tools",
}


def is_for_end_user(fields: JsonObject) -> bool:
    return bool(_actor(fields).get("for_end_user"))


def sentence(fields: JsonObject, end_user: str = "") -> str:
    """What the record's actor did. No record holds the name of an `end_user` whom it spoke for."""
    try:
        template = Event(fields["action"]).template
    except (KeyError, ValueError):
        return "left a record that cannot be read"
    words = {"tool": "an unknown tool", "agent": "an outside agent"}
    words |= {key: str(value) for key, value in fields.items()}
    for key in words.keys() & _CODED:
        words[key] = _PHRASES.get(words[key], words[key].replace("_", " "))
    if isinstance(changes := fields.get("changes"), dict):
        words["changes"] = _describe(changes)
    if fields["action"] == Event.ACCESS_REFUSED:  # A route has placeholders such as <slug:run_id>.
        words["what"] = re.sub(r"<[\w:]+>", "…", words.get("what", "?"))
    if words["tool"] == HELP_TOOL:
        words["tool"] = "a request for help"
    elif fields["action"] == Event.CALL_HELPED and "tool" in fields:
        template = "answered a question of {agent}"
    if fields["action"] == Event.ACCESS_REFUSED_MORE and _actor(fields).get("kind") == "anonymous":
        template = "made further sign-ins that failed: {number}"
    if "queued" in fields:
        template = "passed the message of step {queued} on to {agent}"
    if is_for_end_user(fields):
        template += ", on the word of its end user" + " {end_user}" * bool(end_user)
        words["end_user"] = end_user
    if fields["action"] == Event.USER_ADDED and isinstance(groups := fields.get("groups"), list):
        template += ", in {groups}" * bool(groups)
        words["groups"] = " and ".join(map(str, groups))
    if isinstance(days := fields.get("days"), int):
        words["days"] = count(days, "day")
    template += "".join(clause for key, clause in _CLAUSES.items() if fields.get(key))
    if fields.get("address"):
        template += " from {address}"
    if isinstance(passkeys := fields.get("passkeys"), list):
        words["passkeys"] = ", ".join(map(str, passkeys))
    if "passkey" in fields:
        template += ", signed with a passkey"
    if fields.get("approvers"):
        template += ", on the word of {approvers}"
        words["approvers"] = " and ".join(fields["approvers"])
    if fields["action"] == Event.CALL_STARTED and "grant" in fields:
        template += ", under the grant {grant}"
    elif fields["action"] == Event.CALL_STARTED and "rule" in fields:
        template += ", under the rule {rule}"
    if fields.get("mode") in ("dry", "recorded") and "erased" not in template:
        template += " (a {mode} replay, in which no tool runs)"
    return template.format_map(defaultdict(lambda: "?", words))


def _actor(fields: JsonObject) -> JsonObject:
    return actor if isinstance(actor := fields.get("actor"), dict) else {}


def _describe(changes: JsonObject) -> str:
    """Each change is a pair of the value before and the value after."""
    said = [_change(key, before, after) for key, (before, after) in changes.items()]
    more = f" and {len(said) - 4} more" if len(said) > 4 else ""
    return ", ".join(said[:4]) + more or "no change"


def _change(key: str, before: Json, after: Json) -> str:
    if key == "password":  # The record has two placeholders, which would read as the passwords.
        return "a new password"
    if isinstance(before, dict) or isinstance(after, dict):
        return f"{key} {'added' if before is None else 'removed'}"
    old, new = (payloads.as_text("unset" if each is None else each) for each in (before, after))
    return f"{key} {old} → {new}"
