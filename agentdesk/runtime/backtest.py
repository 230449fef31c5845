"""What a draft of the settings would have made of past calls. It calls and stores nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from agentdesk.config import Config
from agentdesk.runtime.gate import retrial
from agentdesk.runtime.gate.retrial import Finding, Retrial
from approvals.fates import Fate, fate_of
from traces import masking
from traces.actors import Actor
from traces.models import Run
from traces.recording import RecordedCall, Recording
from traces.replay import archive
from traces.steps import Decision
from traces.vocabulary import NEVER_RAN, REAL_MODES, CallStatus, ErrorType, Mode

LISTED = 100
THROUGH, HELD, DENIED = "let through", "held", "denied"
# A call that was held and then overruled is reported with what people did to it.
_REJECTED, _EDITED = "rejected", "edited"
_OVERRULED = (_REJECTED, _EDITED)


@dataclass(frozen=True)
class Change:
    run_id: str
    call: RecordedCall
    before: str
    after: str
    why: str


@dataclass
class Report:
    fates: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    unknown: Counter[str] = field(default_factory=Counter)  # The draft lacks these imported tools.
    # This has the totals of "calls", "alarms" and "changes", since the lists stop at `LISTED`.
    counts: Counter[str] = field(default_factory=Counter)
    alarms: list[Change] = field(default_factory=list)  # People said no, and now nobody is asked.
    changes: list[Change] = field(default_factory=list)

    @property
    def table(self) -> list[tuple[str, list[int]]]:
        return [
            (tool, [n[fate] for fate in (THROUGH, HELD, DENIED)])
            for tool, n in sorted(self.fates.items())
        ]


def backtest(draft: Config, run_ids: Iterable[str], reader: Actor | None = None) -> Report:
    """Judge the runs' calls by the draft.

    A draft's `recent()` could be written to read any call, so it finds only those of the `reader`.
    """
    report, remaining = Report(), iter(run_ids)
    while ids := list(islice(remaining, 100)):
        past = Run.objects.filter(pk__in=ids, mode__in=[*REAL_MODES, Mode.IMPORTED])
        for old in archive.load(past.exclude(call_count=0), attachments=False):
            offer = retrial.offer(draft, old.agent, old)
            trial = Retrial(draft, old.agent, old, offer, reader=reader)
            for finding in trial.findings():
                _count(draft, old, finding, report)
    return report


def on_true_values(draft: Config, run_ids: Iterable[str], actor: Actor) -> Report:
    """Back-test without masks. A rule can test a guess at a value, so this is only for admins."""
    ids = list(run_ids)  # They may come from a search, which must stay masked.
    with masking.lifted():
        report = backtest(draft, ids, actor)
    for listed in (report.alarms, report.changes):
        listed[:] = map(_masked, listed)
    return report


def _masked(change: Change) -> Change:
    given = {name: getattr(change.call, name) for name in ("arguments", "before_edits")}
    call = replace(change.call, **{name: masking.shown(each) for name, each in given.items()})
    return replace(change, call=call, why=masking.shown(change.why))


def _count(draft: Config, old: Recording, finding: Finding, report: Report) -> None:
    call, ruling, error = finding.was, finding.ruling, old.error_of(finding.was)
    if error in retrial.BAD_ARGUMENTS or not (ruling or finding.refusal):
        return  # It never came before the rules.
    if not ruling and call.tool not in draft.tools and not call.risk:
        report.unknown[call.tool] += 1
        return
    after = DENIED
    if ruling and not finding.refusal:
        after = HELD if fate_of(ruling) == Fate.HELD else THROUGH
    report.fates[call.tool][after] += 1
    report.counts["calls"] += 1

    before, why = _past_fate(old, finding), _reason(finding)
    was = HELD if before in _OVERRULED else before
    if before in _OVERRULED and after == THROUGH:
        kind, listed = "alarms", report.alarms
    elif was != after:
        kind, listed = "changes", report.changes
    elif after == HELD and call.needs not in ("", finding.asks):
        kind, listed, why = "changes", report.changes, f"{why}, instead of: {call.needs}"
    else:
        return
    if before == _REJECTED and _was_end_users_no(old, call):
        why = f"It was the end user who said no. {why}"
    report.counts[kind] += 1
    if len(listed) < LISTED:
        listed.append(Change(old.id, call, before, after, why))


def _past_fate(old: Recording, finding: Finding) -> str:
    call, error = finding.was, old.error_of(finding.was)
    if call.status == CallStatus.REJECTED or error == ErrorType.ALREADY_REJECTED:
        return _REJECTED
    if call.status in NEVER_RAN and error in (ErrorType.DENIED, ErrorType.UNKNOWN_TOOL):
        return DENIED
    if finding.is_edited:
        return _EDITED
    return HELD if call.needs or error == ErrorType.INBOX_FULL else THROUGH


def _was_end_users_no(old: Recording, call: RecordedCall) -> bool:
    outcome = old.outcome_of(call)
    own = (step.content for step in old.steps if outcome and step.call == outcome.call)
    return any(isinstance(d, Decision) and d.decision == "reject" and d.end_user for d in own)


def _reason(finding: Finding) -> str:
    if finding.ruling and (finding.ruling.denial or not finding.refusal):
        return finding.ruling.denial or finding.asks or " ".join(finding.ruling.why)
    return finding.refusal.message if finding.refusal else ""
