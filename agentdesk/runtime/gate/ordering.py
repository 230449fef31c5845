"""Keeping a turn's writes in order where one of them is held.

A model that proposes "copy to the archive" and then "clear the folder" means that order. If the
copy waits for a person, the clearing must not overtake it just because nobody is asked about it.
"""

from itertools import dropwhile, groupby

from approvals import actions as approvals
from approvals import halts
from approvals.models import Request
from traces.lifecycle import calls
from traces.lifecycle.work import Work
from traces.messages import Failure
from traces.models import Call
from traces.vocabulary import CallStatus, ErrorType, Risk

# A place has the model's call in one slot of the turn, and then those that took over from it.
_Place = list[Call]


def holds_back(work: Work, call: Call) -> bool:
    """Returns True if this write, which nobody was asked about, now waits or has been cancelled."""
    earlier = _earlier_writes(work, call) if call.slot and not call.attempts else []
    if missed := next((place for place in earlier if _did_not_succeed(place)), None):
        message = (
            f"It did not run, because it waited for {missed[0].tool}, an earlier call of the same "
            "turn, which did not succeed. Propose it again if it is still right without that."
        )
        failure = Failure(ErrorType.CANCELLED, message)
        approvals.call_off(work, call, CallStatus.CANCELLED, failure)
        return True
    if waits := any(not place[-1].ended_at for place in earlier):
        # The slot is kept, because a halt that held that write leaves no trace once it is lifted.
        calls.clear_behind(call, earlier[0][0].slot)
    return waits


def _earlier_writes(work: Work, call: Call) -> list[_Place]:
    """The turn's earlier writes, starting with the first that was held.

    Those that the gate refused at once are left out, since nothing waited for them.
    """
    work.flush()
    before = Call.objects.filter(turn=call.turn_id, slot__lt=call.slot).order_by("slot", "number")
    asked = set(Request.objects.filter(call__in=before).values_list("call", flat=True))

    def was_held(place: _Place) -> bool:
        return any(
            each.id in asked
            or each.slot == call.waits_from
            or (each.status == CallStatus.APPROVED and halts.covering(work.run.agent, each.tool))
            or each.status == CallStatus.UNKNOWN
            or each.error_type == ErrorType.ALREADY_REJECTED
            for each in place
        )

    places = [list(place) for _, place in groupby(before, lambda each: each.slot)]
    writes = [
        place
        for place in places
        if any(map(_writes, place))
        and (was_held(place) or place[0].status not in (CallStatus.INVALID, CallStatus.DENIED))
    ]
    return list(dropwhile(lambda place: not was_held(place), writes))


def _did_not_succeed(place: _Place) -> bool:
    """A read that stood in for a write, or a person's help, did not do the write's work."""
    done = any(each.status == CallStatus.SUCCEEDED and _writes(each) for each in place)
    return bool(place[-1].ended_at) and not done


def _writes(call: Call) -> bool:
    return call.risk in (Risk.L2, Risk.L3)
