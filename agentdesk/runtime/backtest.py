"""What a draft of the settings would have made of past calls. It calls and stores nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, islice

from agentdesk.config import Config
from agentdesk.runtime.gate import judging, vetting
from agentdesk.runtime.gate.judging import Circumstances
from traces import payloads
from traces.models import Call, Run
from traces.vocabulary import ESCALATION, NEVER_RAN, REAL_MODES, CallStatus, ErrorType, Mode

LISTED = 100
THROUGH, HELD, DENIED = "let through", "held", "denied"
_REFUSALS = (ErrorType.DENIED, ErrorType.UNKNOWN_TOOL)
_NEVER_JUDGED = (
    ErrorType.BAD_JSON,
    ErrorType.SCHEMA_VIOLATION,
    ErrorType.BUSINESS_RULE,
    ErrorType.GATE_ERROR,
)


@dataclass(frozen=True)
class Change:
    call: Call
    before: str
    after: str
    why: str


@dataclass
class Report:
    fates: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by tool
    unknown: Counter[str] = field(default_factory=Counter)  # imported tools that the draft lacks
    counts: Counter[str] = field(default_factory=Counter)
    alarms: list[Change] = field(default_factory=list)  # people said no, and now nobody is asked
    changes: list[Change] = field(default_factory=list)

    @property
    def table(self) -> list[tuple[str, list[int]]]:
        return [
            (tool, [n[fate] for fate in (THROUGH, HELD, DENIED)])
            for tool, n in sorted(self.fates.items())
        ]


def backtest(draft: Config, run_ids: Iterable[str]) -> Report:
    report, remaining = Report(), iter(run_ids)
    while ids := list(islice(remaining, 100)):
        past = Run.objects.filter(pk__in=ids, mode__in=[*REAL_MODES, Mode.IMPORTED])
        runs = {run.id: run for run in past.select_related("started_by")}
        calls = Call.objects.filter(run__in=runs).exclude(tool=ESCALATION).order_by("run", "number")
        for run_id, of_run in groupby(calls, lambda call: call.run_id):
            _judge_run(draft, runs[run_id], list(of_run), report)
    return report


def _judge_run(draft: Config, run: Run, calls: list[Call], report: Report) -> None:
    offered = draft.tools_of(run.agent) if run.agent in draft.agents else draft.tools
    user = run.source.get("started_by", "") if run.source else run.started_by or ""
    for number, call in enumerate(calls):
        if call.error_type in _NEVER_JUDGED:
            continue
        if call.tool not in draft.tools and not call.risk:
            report.unknown[call.tool] += 1
            continue
        vetted = vetting.read(offered, call.tool, payloads.as_text(call.proposed_arguments))
        needs, after, why = "", DENIED, vetted.failure.message if vetted.failure else ""
        if not vetted.failure:
            around = Circumstances(run.agent, [str(user)], run.context, calls[:number])
            ruling = judging.judge_among(draft, vetted, around)
            needs, why = ruling.needs, ruling.denial or ruling.needs or " ".join(ruling.why)
            after = DENIED if ruling.denial else HELD if needs else THROUGH
        _count(call, after, needs, why, report)
        if after != HELD:  # as later calls' rules would have found it
            ran = CallStatus.SUCCEEDED if call.status in NEVER_RAN else call.status
            call.status = CallStatus.DENIED if after == DENIED else ran


def _count(call: Call, after: str, needs: str, why: str, report: Report) -> None:
    report.fates[call.tool][after] += 1
    report.counts["calls"] += 1
    before = DENIED if call.error_type in _REFUSALS else HELD if call.needs else THROUGH
    rejected = call.status == CallStatus.REJECTED or call.error_type == ErrorType.ALREADY_REJECTED
    if rejected or call.before_edits is not None:
        before = "rejected" if rejected else "edited"
        if after == THROUGH:
            report.counts["alarms"] += 1
            report.alarms += [Change(call, before, after, why)] * (len(report.alarms) < LISTED)
            return
    was = HELD if before in ("rejected", "edited") else before
    if was != after or (after == HELD and call.needs not in ("", needs)):
        report.counts["changes"] += 1
        why += f", instead of: {call.needs}" if was == after else ""
        report.changes += [Change(call, before, after, why)] * (len(report.changes) < LISTED)
