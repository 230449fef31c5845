"""What a ruling means for a call. The live gate, edits, replays and back-tests all ask here."""

from enum import Enum, auto

from approvals.policy import Ruling
from traces.messages import Failure
from traces.vocabulary import ErrorType


class Fate(Enum):
    CLEARED = auto()  # The call needs nobody.
    GRANTED = auto()  # A standing grant stands in for a person's confirmation.
    HELD = auto()  # The call waits for people.


def fate_of(
    ruling: Ruling,
    *,
    was_rejected: bool = False,
    has_grant: bool = False,
    full_inbox: int | None = None,
) -> Fate | Failure:
    """A `Failure` means that the call is denied, and says why.

    `full_inbox` is the number of calls that the requester has waiting, if it may have no more.
    """
    if ruling.denial:
        return Failure(ErrorType.DENIED, f"A rule forbids this call: {ruling.denial}")
    if not ruling.quorums:
        return Fate.CLEARED
    if was_rejected:
        message = "A person already rejected this same call. Do not repeat it; ask the user."
        return Failure(ErrorType.ALREADY_REJECTED, message)
    if has_grant and ruling.takes_a_grant:
        return Fate.GRANTED
    if full_inbox is not None:
        message = f"This account has {full_inbox:,} calls waiting already."
        return Failure(ErrorType.INBOX_FULL, message)
    return Fate.HELD
