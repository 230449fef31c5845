"""The evidence for one executed call, as a page to print and as a signed file."""

from django.db.models import Q, QuerySet
from django.http import HttpResponseBase
from django.shortcuts import render

from agentdesk.config import Tool
from agentdesk.runtime import in_force
from agentdesk.runtime.models import check_settings
from approvals.policy import Quorum
from traces.actors import Ability
from traces.audit import contents, exports, offline, selection, signing
from traces.audit.events import Event, sentence
from traces.models import AuditRecord, Call, Step
from traces.payloads import JsonObject, finite
from traces.refusals import Conflict, NotFound
from traces.views.access import PageRequest, attachment, page


@page("GET", "POST", needs=Ability.AUDIT)
def receipt(request: PageRequest, run_id: str, call_id: str) -> HttpResponseBase:
    records = AuditRecord.objects.filter(
        Q(call=call_id) | Q(action__in=[*selection.BEGINNINGS, Event.RUN_ERASED]), run=run_id
    ).order_by("seq")
    try:
        if not all(record.fields for record in records):
            raise offline.Broken("One of its records cannot be read.")
        contents.check([record.fields for record in records])
        check_settings()
    except offline.Broken as broken:
        raise Conflict(f"No receipt can be given for this call. {broken}") from None
    summary = _summary(records, call_id)
    if request.method == "POST":
        lines = exports.receipt(call_id, records, summary, actor=request.actor)
        return attachment(lines, f"receipt-{call_id}.jsonl", "application/jsonl")
    context = {
        "receipt": summary,
        "records": [(record, sentence(record.fields)) for record in records],
        "key_id": signing.key_id(signing.public_key(exports.own_key())),
    }
    return render(request, "audit/receipt.html", context)


def _summary(records: QuerySet[AuditRecord], call_id: str) -> JsonObject:
    """What the records say, with the content that is left of the call."""
    started = next((r.fields for r in records if r.action == Event.CALL_STARTED), None)
    if started is None:
        raise NotFound("This call was never executed, so it has no receipt.")
    (execution,) = selection.executions([started])
    # The call is read last: if it has not been erased by then, neither had its steps.
    bodies = dict(Step.objects.filter(call=call_id).values_list("position", "body"))
    call = Call.objects.select_related("turn", "outcome").filter(pk=call_id).first()
    config = in_force.version(started["settings"]).config
    decided = (Event.CALL_APPROVED, Event.CALL_EDITED, Event.CALL_SETTLED)
    summary = vars(execution) | {
        "began": next((r.fields for r in records if r.action in selection.BEGINNINGS), None),
        "policy": {
            "settings": started["settings"],
            "declared_risk": config.tools.get(execution.tool, Tool()).risk,
            "rules": {
                rule.name: rule.summary for rule in config.rules if rule.covers(execution.tool)
            },
        },
        "needs": "; ".join(
            Quorum.from_json(q).describe(execution.risk) for q in started.get("quorums", ())
        ),
        "digest": started.get("digest"),
        "decisions": [
            {"action": record.action, "at": record.fields["at"], "actor": record.fields["actor"]}
            | {"digest": record.fields.get("digest"), "said": bodies.get(record.step)}
            for record in records
            if record.action in decided
        ],
    }
    if call:
        held = [record.step for record in records if record.action == Event.CALL_HELD]
        summary |= {
            "as_written": call.turn.body["calls"][call.slot]["arguments"],
            "repairs": call.repairs,
            "before_edits": call.before_edits,
            "shown": bodies[held[-1]] if held else None,
            "result": finite(call.outcome.body) if call.outcome else None,
        }
    return summary
