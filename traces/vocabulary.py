"""The closed sets of words that rows, pages and the API share. Their values are public."""

from enum import StrEnum

# The tool of a call that asks people for help with a failed one. Nothing ever executes it.
HELP_TOOL = "agentdesk.escalation"


class Risk(StrEnum):
    """Levels sort as their names do, so `max` gives the highest."""

    L1 = "L1"
    L2 = "L2"
    L3 = "L3"

    @property
    def label(self) -> str:
        return {Risk.L1: "read", Risk.L2: "write", Risk.L3: "high risk"}[self]


WRITE_LEVELS = (Risk.L2, Risk.L3)


class Mode(StrEnum):
    LIVE = "live"
    EXTERNAL = "external"
    RECORDED = "recorded"
    DRY = "dry"
    IMPORTED = "imported"


REAL_MODES = (Mode.LIVE, Mode.EXTERNAL)  # Only in these modes can a call take effect.
LOOP_MODES = (Mode.LIVE, Mode.DRY)  # In these modes the desk itself asks the model.


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class StopReason(StrEnum):
    ANSWERED = "answered"
    CANCELLED = "cancelled"
    IDLE = "idle"
    MAX_STEPS = "max_steps"
    MAX_CALLS = "max_calls"
    MAX_TOKENS = "max_tokens"
    MAX_COST = "max_cost"
    MAX_ACTIVE_TIME = "max_active_time"
    MAX_RECOVERIES = "max_recoveries"
    FAILURE_LOOP = "failure_loop"
    BAD_ANSWER = "bad_answer"
    MODEL_ERROR = "model_error"
    BAD_REPLY = "bad_reply"
    REJECTION_LOOP = "rejection_loop"
    WORKER_LOST = "worker_lost"
    INTERNAL_ERROR = "internal_error"
    DIVERGED = "diverged"
    END_OF_RECORDING = "end_of_recording"
    REPORTED_FAILED = "reported_failed"


# A run that stopped for one of these reasons can be retried from where it stopped.
AT_THE_MODEL = (StopReason.MODEL_ERROR, StopReason.BAD_REPLY, StopReason.BAD_ANSWER)


class Pause(StrEnum):
    """Why a run's next turn is due only later."""

    RETRY = "retry"  # Its own last request met an outage.
    OUTAGE = "outage"  # All runs of its model are backing off.
    DAILY_COST = "daily_cost"


class CallStatus(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"
    INVALID = "invalid"
    DENIED = "denied"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


UNCLAIMED = (CallStatus.PENDING, CallStatus.APPROVED)
OPEN = (*UNCLAIMED, CallStatus.RUNNING, CallStatus.UNKNOWN)
NEVER_RAN = (
    CallStatus.INVALID,
    CallStatus.DENIED,
    CallStatus.REJECTED,
    CallStatus.EXPIRED,
    CallStatus.CANCELLED,
)


class StepKind(StrEnum):
    MESSAGE = "message"
    TURN = "turn"
    REQUEST = "request"
    DECISION = "decision"
    RESULT = "result"
    ERROR = "error"
    RECOVERY = "recovery"
    NOTICE = "notice"
    REVIEW = "review"
    ADVICE = "advice"


class ErrorType(StrEnum):
    """Why a call gave no result."""

    UNKNOWN_TOOL = "unknown_tool"
    BAD_JSON = "bad_json"
    SCHEMA_VIOLATION = "schema_violation"
    BUSINESS_RULE = "business_rule"
    DESK_MARK = "desk_mark"
    GATE_ERROR = "gate_error"
    DENIED = "denied"
    INBOX_FULL = "inbox_full"
    MAX_CALLS = "max_calls"
    MAX_ACTIVE_TIME = "max_active_time"
    ALREADY_REJECTED = "already_rejected"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    STATE_RESET = "state_reset"
    TOOL_ERROR = "tool_error"
    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    NO_ANSWER = "no_answer"
    WORKER_LOST = "worker_lost"
    REPORTED_FAILED = "reported_failed"
    NO_RECORDING = "no_recording"


class Topic(StrEnum):
    """What people and backends can be told of."""

    REQUEST_WAITING = "request.waiting"
    REQUEST_ESCALATED = "request.escalated"
    CALL_DECIDED = "call.decided"
    CALL_UNKNOWN = "call.unknown"
    RUN_WAITING = "run.waiting"
    RUN_ENDED = "run.ended"
    SEARCH_NEW_GROUP = "search.new_group"
    SEARCH_OVER_LIMIT = "search.over_limit"
    PASSKEY_ADDED = "passkey.added"
    PASSKEY_REMOVED = "passkey.removed"
    PASSKEY_RESET = "passkey.reset"


class Verdict(StrEnum):
    GOOD = "good"
    BAD = "bad"


class AdviceVerdict(StrEnum):
    CONCERN = "concern"
    CLEAR = "clear"
    UNSURE = "unsure"
    FAILED = "failed"  # The desk says this of an adviser that gave no usable answer.


class FailureClass(StrEnum):
    """Where a run went wrong. Only a reviewer can tell that a result was misread."""

    PLANNING = "planning"
    ARGUMENTS = "arguments"
    EXECUTION = "execution"
    MISREAD = "misread"

    @property
    def label(self) -> str:
        return "misread the result" if self == FailureClass.MISREAD else self.value

    @property
    def errors(self) -> list[str]:
        """The error types and stop reasons in this class. A rejection by a person has no class."""
        return _ERRORS_BY_CLASS.get(self, "").split()

    @classmethod
    def of(cls, error: str) -> "FailureClass | None":
        return next((each for each in cls if error in each.errors), None)


_ERRORS_BY_CLASS = {
    FailureClass.PLANNING: "unknown_tool denied already_rejected max_steps rejection_loop "
    "failure_loop max_calls max_tokens max_cost max_active_time",
    FailureClass.ARGUMENTS: "bad_json schema_violation business_rule desk_mark",
    FailureClass.EXECUTION: "tool_error unreachable timeout no_answer worker_lost reported_failed "
    "gate_error state_reset model_error bad_reply bad_answer max_recoveries internal_error",
}
