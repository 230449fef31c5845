"""Where a call stands, in a sentence that says what is so now and promises nothing."""

from approvals import quorum
from approvals.evidence.card import Card
from approvals.models import RequestStatus
from traces.actors import SYSTEM
from traces.steps import Decision
from traces.vocabulary import CallStatus, ErrorType

_SETTLED = {
    "succeeded": "settled that {} took effect.",
    "failed": "settled that {} did not take effect.",
    "retry": "asked for {} to be proposed afresh.",
}
_WAITS = {
    "halt": "It is halted, and will not start until the halt is lifted.",
    "write": "It waits for an earlier write of its turn.",
    "caller": "It waits for its caller to come for it.",
    "retry": "It waits to be tried again.",
    "worker": "It is cleared to run.",
}
_STATUSES: dict[str, str] = {
    CallStatus.RUNNING: "It is running.",
    CallStatus.SUCCEEDED: "It ran, and succeeded.",
    CallStatus.FAILED: "It was tried, and failed.",
    CallStatus.UNKNOWN: "It may have run, and its outcome is unknown.",
    CallStatus.DENIED: "It was then refused at the last check.",
    CallStatus.EXPIRED: "It then expired.",
    CallStatus.CANCELLED: "It was then cancelled.",
}


def sentence(card: Card) -> str:
    call, request = card.call, card.request
    last = card.decisions[-1].holding(Decision) if card.decisions else None
    if last and last.decision in _SETTLED:
        return f"{_who(card, last.by)} {_SETTLED[last.decision].format(call.tool)}"
    if request is None:
        return _STATUSES.get(call.status, "")
    if card.pending:
        return _waiting(card, last)
    closer, what = _who(card, request.closer), "the request" if call.is_the_desks else call.tool
    if request.status == RequestStatus.EXPIRED:
        return "This request expired before it was decided."
    if request.status == RequestStatus.CANCELLED:
        if call.status == CallStatus.UNKNOWN and not call.attempts:
            return "This request was open in a backup that was restored."
        by_hand = call.error_type == ErrorType.CANCELLED and request.closed_by != SYSTEM.name
        return f"{closer} cancelled {what}." if by_hand else "This request was withdrawn."
    if call.is_the_desks:
        verb = "answered" if request.status == RequestStatus.APPROVED else "declined"
        return f"{closer} {verb} the {'question' if call.is_question else 'request for help'}."
    if request.status == RequestStatus.REJECTED:
        return f"{closer} rejected {what}." + ("" if call.attempts else " It did not run.")
    edited = "" if call.before_edits is None else ", as edited"
    then = _WAITS.get(card.waits_for) or _STATUSES[call.status]
    return f"{_approvers(card) or closer} approved {what}{edited}. {then}"


def _waiting(card: Card, last: Decision | None) -> str:
    tool = card.call.tool
    if card.request and card.approvers:
        edited = "" if card.call.before_edits is None else ", as edited"
        said = f"{_approvers(card)} approved {tool}{edited}. It has {card.tally}, and still waits."
        return " ".join([said, *quorum.doubts(card.request, card.approvers, card.reader)])
    if last and last.decision == "edit":
        return f"{_who(card, last.by)} edited {tool}. It now waits for approval."
    return f"{tool} waits for a decision."


def _approvers(card: Card) -> str:
    """Name those who approved, with the reader first."""
    labels = (each.label for each in card.approvers)
    names = sorted(labels, key=lambda name: name != card.reader.name)
    return " and ".join(_who(card, name) for name in names)


def _who(card: Card, name: str) -> str:
    return "You" if name == card.reader.name else name
