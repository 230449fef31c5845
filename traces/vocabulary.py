"""The closed sets of words that rows, pages and the API share. Their values are public."""

from enum import StrEnum


class Risk(StrEnum):
    """Levels sort as their names do, so `max` gives the highest."""

    L1 = "L1"
    L2 = "L2"
    L3 = "L3"

    @property
    def label(self) -> str:
        return {Risk.L1: "read", Risk.L2: "write", Risk.L3: "high risk"}[self]


class Mode(StrEnum):
    LIVE = "live"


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
    MAX_STEPS = "max_steps"
    MODEL_ERROR = "model_error"
    BAD_REPLY = "bad_reply"
    REJECTION_LOOP = "rejection_loop"
    WORKER_LOST = "worker_lost"
    INTERNAL_ERROR = "internal_error"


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
    NOTICE = "notice"


class ErrorType(StrEnum):
    """Why a call gave no result."""

    UNKNOWN_TOOL = "unknown_tool"
    BAD_JSON = "bad_json"
    SCHEMA_VIOLATION = "schema_violation"
    BUSINESS_RULE = "business_rule"
    GATE_ERROR = "gate_error"
    DENIED = "denied"
    ALREADY_REJECTED = "already_rejected"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    TOOL_ERROR = "tool_error"
    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    NO_ANSWER = "no_answer"
    WORKER_LOST = "worker_lost"
    REPORTED_FAILED = "reported_failed"
