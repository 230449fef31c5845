"""The evidence for one executed call, as a page to print and as a signed file."""

from math import inf

from django.db.models import Q, QuerySet
from django.http import HttpResponseBase
from django.shortcuts import render

from agentdesk.config import Tool
from agentdesk.runtime import in_force
from agentdesk.runtime.models import check_settings
from agentdesk.web.pages import PageRequest, attachment, page
from approvals.policy import Quorum
from traces import masking, steps
from traces.actors import Ability
from traces.audit import contents, executions, exports, offline, signing
from traces.audit.events import Event
from traces.audit.filters import Filters
from traces.audit.ledger import ASKINGS, BEGINNINGS, DECISIONS, Entry
from traces.audit.reconciliation import Reconciliation
from traces.audit.signers import KEY_EVENTS, Forged, Signers
from traces.models import AuditRecord, Call, Step
from traces.payloads import JsonObject, finite
from traces.refusals import Conflict, NotFound


@page("GET", "POST", needs=Ability.AUDIT)
def receipt(request: PageRequest, run_id: str, call_id: str) -> HttpResponseBase:
    if request.method == "POST" and masking.current():
        with masking.lifted():  # Signed evidence has the true values, or its seals would not hold.
            return receipt(request, run_id=run_id, call_id=call_id)
    try:
        entry, records = _checked(run_id, call_id)
    except (offline.Broken, Forged) as broken:
        raise Conflict(f"No receipt can be given for this call. {broken}") from None
    summary = _summary(entry, {record.seq: record.fields for record in records})
    if request.method == "POST":
        lines = exports.receipt(call_id, records, summary, actor=request.actor)
        return attachment(lines, f"receipt-{call_id}.jsonl", "application/jsonl")
    context = {
        "receipt": summary,
        "execution": entry.execution,
        "exceptions": _exceptions(call_id, records),
        "records": records,
        "key_id": signing.key_id(signing.public_key(exports.own_key())),
    }
    return render(request, "audit/receipt.html", context)


def _checked(run_id: str, call_id: str) -> tuple[Entry, list[AuditRecord]]:
    """Returns the execution and every record that the receipt rests on, or raises `Broken`."""
    of_run = AuditRecord.objects.filter(run=run_id)
    own = Q(call=call_id) | Q(action=Event.RUN_ERASED)
    if not all(record.fields for record in of_run.filter(own | Q(action__in=ASKINGS))):
        raise offline.Broken("One of its records cannot be read.")
    first = executions.matching(Filters(run=run_id)).filter(call=call_id).first()
    if first is None:
        raise NotFound("This call was never executed, so it has no receipt.")
    (entry,) = executions.entries([first.fields])
    seqs = [*entry.background, *of_run.filter(own).values_list("seq", flat=True)]
    seqs += _enrolments(of_run.filter(own))
    records = list(AuditRecord.objects.filter(seq__in=seqs).order_by("seq"))
    contents.check([record.fields for record in records])
    signers = Signers()
    for record in records:
        signers.add(record.fields)
    check_settings()
    return entry, records


def _exceptions(call_id: str, records: list[AuditRecord]) -> list[str]:
    """What the reconciliation holds against the call, so that its receipt does not look sound."""
    found = Reconciliation(Filters())
    for record in records:
        found.add(record.fields)
    return [each.why for each in found.exceptions if each.record["call"] == call_id]


def _enrolments(records: QuerySet[AuditRecord]) -> list[int]:
    """The numbers of the records that had added or removed the keys that signed these records."""
    changes = AuditRecord.objects.filter(action__in=KEY_EVENTS).values_list("seq", flat=True)
    return [
        seq
        for record in records
        if (signed := record.fields.get("passkey"))
        for seq in changes.filter(line__contains=signed["id"], seq__lt=record.seq)
    ]


def _summary(entry: Entry, records: dict[int, JsonObject]) -> JsonObject:
    """Gather what the records say, and the call's steps as they are stored, unless erased."""
    execution = entry.execution
    own = [record for record in records.values() if record.get("call") == execution.call]
    started = records.get(entry.last_start, {})
    earlier = (record for record in reversed(own) if record["seq"] < started.get("seq", inf))
    held = next((record for record in earlier if record["action"] == Event.CALL_HELD), {})
    # The call is read last: if it has not been erased by then, neither had its steps.
    bodies = dict(Step.objects.filter(call=execution.call).values_list("position", "body"))
    call = Call.objects.select_related("turn", "outcome").filter(pk=execution.call).first()
    beginnings = (r for r in records.values() if r["action"] in BEGINNINGS)
    summary = vars(execution) | {
        "began": next((record for record in beginnings if record["run"] == execution.run), None),
        "asked": [
            {key: records[seq][key] for key in ("action", "at", "actor", "run")}
            for seq in entry.askings.values()
        ],
        "policy": _policy(started, execution.tool) if started else None,
        "needs": _needs(started),
        "held": {"settings": held["settings"], "needs": _needs(held)} if held else None,
        "digest": started.get("digest"),
        "sponsors": started.get("sponsors", {}),
        "decisions": [
            {key: record.get(key) for key in ("action", "at", "actor", "digest", "outcome")}
            | {"said": bodies.get(record["step"]), "is_repeat": _is_repeat(record, own)}
            | ({"passkey": record["passkey"]} if "passkey" in record else {})
            for record in own
            if record["action"] in DECISIONS
        ],
        "advice": [
            {key: record[key] for key in ("adviser", "verdict", "revision", "at")}
            | {"said": bodies.get(record["step"]), "decisions_before": _decided_before(record, own)}
            for record in own
            if record["action"] == Event.CALL_ADVISED
        ],
    }
    if call:
        summary |= {
            "as_written": call.turn.holding(steps.ModelTurn).calls[call.slot].arguments,
            "repairs": call.repairs,
            "before_edits": call.before_edits,
            "shown": bodies[held["step"]] if held else None,
            "result": finite(call.outcome.body) if call.outcome else None,
        }
    return summary


def _is_repeat(decision: JsonObject, own: list[JsonObject]) -> bool:
    """Whether the same account had already approved the same digest."""
    return decision["action"] == Event.CALL_APPROVED and any(
        (record["actor"]["name"], record["digest"])
        == (decision["actor"]["name"], decision["digest"])
        for record in own
        if record["action"] == Event.CALL_APPROVED and record["seq"] < decision["seq"]
    )


def _decided_before(advised: JsonObject, own: list[JsonObject]) -> int:
    """This many decisions on the same revision were made before the advice came."""
    digests = [
        r["digest"]
        for r in own
        if r["action"] == Event.CALL_HELD and r["revision"] == advised["revision"]
    ]
    decisions = (record for record in own if record["action"] in DECISIONS)
    return sum(r["seq"] < advised["seq"] and r.get("digest") in digests for r in decisions)


def _policy(started: JsonObject, tool: str) -> JsonObject:
    """`rules` is None if the record names none, since working them out now would be a guess."""
    config = in_force.version(started["settings"]).config
    summaries = {rule.name: rule.summary for rule in config.rules}
    named = started.get("rules")
    return {
        "settings": started["settings"],
        "declared_risk": config.tools.get(tool, Tool()).risk,
        "rules": None if named is None else {name: summaries[name] for name in named},
        "not_evaluated": started.get("not_evaluated", []),
    }


def _needs(record: JsonObject) -> str:
    quorums = map(Quorum.from_json, record.get("quorums", ()))
    return "; ".join(
        quorum.describe(record["risk"]) + (f" (rule {quorum.rule})" if quorum.rule else "")
        for quorum in quorums
    )
