"""What a call needs before it may run. Pure: the same rules and facts give the same ruling.

A condition that cannot be evaluated counts as true wherever that makes the call harder to run,
and as false wherever it would make it easier.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from approvals.conditions import agent_names, evaluation
from traces import payloads
from traces.audit.signers import DEMAND
from traces.payloads import JsonObject
from traces.text import count
from traces.vocabulary import Risk

DEFAULT_EXPIRY_S = 24 * 3600
VARIABLES = ("args", "tool", "agent", "user", "context", "cwd", "calls")
CALL_FIELDS = ("tool", "args", "cwd", "status", "risk")


class Rule(BaseModel):
    """One `[[rules]]` table of the settings file."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    name: str = Field(pattern=r"^[A-Za-z0-9_. -]{1,64}$")
    tools: list[str] = Field(default=["*"], min_length=1)
    when: str | None = None  # Stored settings must always load, so this is not compiled here.
    deny: str | None = Field(default=None, min_length=1)
    risk: Risk | None = Field(default=None, strict=False)
    auto_confirm: bool = False
    approvals: int | None = Field(default=None, ge=1, le=20)
    groups: list[str] = []
    self_approval: bool = True
    passkey: bool = False
    expires_s: float | None = Field(default=None, gt=0, le=366 * 24 * 3600)
    escalate_to: list[str] = []
    escalate_after_s: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.auto_confirm and (self.quorum or self.deny or self.risk == Risk.L3):
            raise ValueError("auto_confirm is for L2 calls that need nobody; drop it or the rest")
        if (self.escalate_to or self.escalate_after_s) and not (self.escalate_to and self.quorum):
            raise ValueError("to escalate, it needs escalate_to, and groups or approvals")
        if (self.escalate_after_s or 0) >= (self.expires_s or DEFAULT_EXPIRY_S):
            raise ValueError("escalate_after_s must be less than expires_s")
        return self

    @property
    def quorum(self) -> "Quorum | None":
        if self.approvals is None and not self.groups and self.self_approval and not self.passkey:
            return None
        after_s = self.escalate_after_s or (self.expires_s or DEFAULT_EXPIRY_S) / 2
        return Quorum(
            approvals=self.approvals or 1,
            groups=tuple(self.groups),
            self_approval=self.self_approval,
            rule=self.name,
            escalate_to=tuple(self.escalate_to),
            escalate_after_s=after_s if self.escalate_to else 0,
            passkey=self.passkey,
        )

    @property
    def summary(self) -> str:
        effects = self.model_dump(exclude={"name", "tools", "when"}, exclude_defaults=True)
        said = ", ".join(f"{key} = {payloads.dumps(value)}" for key, value in effects.items())
        return f"{said} when {self.when}" if self.when else said

    def covers(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.tools)

    def without(self, hidden: Collection[str], known: Collection[str]) -> Self | None:
        """The rule without the `hidden` agents' names, or None if it is for those agents alone."""
        if not self.when or (when := agent_names.without(hidden, self.when, known)) == self.when:
            return self
        return self.model_copy(update={"when": when}) if agent_names.may_hold(when, known) else None


@dataclass(frozen=True)
class Quorum:
    """One demand for people: how many must approve a call, and who counts."""

    approvals: int = 1
    groups: tuple[str, ...] = ()
    self_approval: bool = True
    rule: str = ""  # This is empty for the approval that the risk level itself demands.
    escalate_to: tuple[str, ...] = ()
    escalate_after_s: float = 0
    # The run's end user may confirm too. Comparisons ignore this, so it still equals `Quorum()`.
    end_user: bool = field(default=False, compare=False)
    passkey: bool = False  # Then every approval of the request must be signed with a passkey.

    def widened(self) -> Self:
        """Escalation adds groups, except to a quorum that is already open to all."""
        return replace(self, groups=(*self.groups, *self.escalate_to) if self.groups else ())

    def describe(self, risk: str) -> str:
        if self.end_user:
            return "A confirmation from an approver, the person who started the run or its end user"
        if risk == Risk.L2 and not self.rule:
            return "A confirmation from an approver or the person who started the run"
        groups = f" in {' or '.join(self.groups)}" if self.groups else ""
        outsider = "" if self.self_approval else " who did not start or write to the run"
        return f"{count(self.approvals, 'approver')}{groups}{outsider}{DEMAND * self.passkey}"

    def to_json(self) -> JsonObject:
        optional = ("escalate_to", "escalate_after_s", "end_user", "passkey")
        return {key: value for key, value in asdict(self).items() if value or key not in optional}

    @classmethod
    def from_json(cls, fields: JsonObject) -> Self:
        lists: JsonObject = {k: tuple(v) for k, v in fields.items() if isinstance(v, list)}
        return cls(**fields | lists)


@dataclass(frozen=True)
class Ruling:
    """What the rules say of one call. `fates` turns that into what happens to it."""

    risk: Risk
    why: tuple[str, ...] = ()
    denial: str = ""
    quorums: tuple[Quorum, ...] = ()  # Each must be met on its own. With none, nobody is asked.
    confirmed_by: str = ""  # This rule stands in for a person's confirmation.
    expires_s: float = DEFAULT_EXPIRY_S
    rules: tuple[str, ...] = ()  # These rules apply to the call.
    unsure: tuple[str, ...] = ()  # These rules apply only because they could not be evaluated.
    doubt: str = ""  # This says why neither a rule nor a grant may confirm the call.

    def doubted(self, why: str) -> Self:
        """Make an L2 call wait for a person, whatever rules and grants say."""
        return replace(self, doubt=why, why=(*self.why, why), confirmed_by="", quorums=(Quorum(),))

    def opened_to_end_user(self) -> Self:
        """Let the run's end user confirm the call, if a standing grant could."""
        return replace(self, quorums=(Quorum(end_user=True),)) if self.takes_a_grant else self

    @property
    def takes_a_grant(self) -> bool:
        """A grant never stands in for an L3 approval, nor for people whom a rule asks for."""
        return self.risk == Risk.L2 and self.quorums == (Quorum(),) and not self.doubt

    @property
    def needs_passkey(self) -> bool:
        return any(quorum.passkey for quorum in self.quorums)

    @property
    def needs(self) -> str:
        return "; ".join(quorum.describe(self.risk) for quorum in self.quorums)


def judge(
    tool: str,
    declared: Risk | None,
    rules: Sequence[Rule],
    facts: Callable[[], JsonObject],
    users: Iterable[str] = (),
) -> Ruling:
    """Give the strictest of the rulings for the `users` who asked for the call.

    `facts` gives the other variables. Neither is looked at unless a condition needs it.
    """
    rules = [rule for rule in rules if rule.covers(tool)]
    conditions = [rule.when for rule in rules if rule.when is not None]
    known = evaluation.Facts(facts() if conditions else {})
    personal = any(evaluation.reads(condition, "user") for condition in conditions)
    tested = {
        user: [rule.when is None or evaluation.holds(rule.when, known, user=user) for rule in rules]
        for user in (list(users) if personal else []) or [""]
    }
    rulings = [_ruling(declared, list(zip(rules, each, strict=True))) for each in tested.values()]

    why, applied, unsure = [_explain_declared(tool, declared)], [], []
    for number, rule in enumerate(rules):
        answers = {user: each[number] for user, each in tested.items()}
        if any(holds is not False for holds in answers.values()):
            why.append(_explain(rule, answers))
            applied.append(rule.name)
            unsure += [] if any(answers.values()) else [rule.name]
    return replace(_strictest(rulings), why=tuple(why), rules=tuple(applied), unsure=tuple(unsure))


def without_conditions(tool: str, declared: Risk | None, rules: Sequence[Rule]) -> Ruling:
    """The ruling on a call of the tool to which no rule with a condition applies."""
    return judge(tool, declared, [rule for rule in rules if not rule.when], dict)


def _ruling(declared: Risk | None, tested: Sequence[tuple[Rule, bool | None]]) -> Ruling:
    """Rule for one user. Each rule comes with whether it holds, or None if that is unknown."""
    sure = [rule for rule, holds in tested if holds]
    possible = [rule for rule, holds in tested if holds is not False]

    floor = declared or (Risk.L1 if any(rule.risk for rule in sure) else Risk.L3)
    quorums = tuple(rule.quorum for rule in possible if rule.quorum)
    risk = max([floor, *(r.risk for r in possible if r.risk), Risk.L2 if quorums else Risk.L1])
    confirmed_by = ""
    if risk == Risk.L2 and not quorums:
        confirmed_by = next((rule.name for rule in sure if rule.auto_confirm), "")
    if risk != Risk.L1 and not quorums and not confirmed_by:
        quorums = (Quorum(),)

    expiries = [rule.expires_s for rule in sure if rule.expires_s] or [DEFAULT_EXPIRY_S]
    return Ruling(
        risk=risk,
        denial=next((_denial(rule, unsure=rule not in sure) for rule in possible if rule.deny), ""),
        quorums=quorums,
        confirmed_by=confirmed_by,
        expires_s=min(expiries + [rule.expires_s for rule in possible if rule.expires_s]),
    )


def _strictest(rulings: Sequence[Ruling]) -> Ruling:
    """Combine the rulings into one that asks for all that any of them asks for."""
    asking = [each for each in rulings if each.quorums]
    expires_s = min(each.expires_s for each in asking or rulings)
    demands = list(dict.fromkeys(quorum for each in asking for quorum in each.quorums))
    # Whoever meets a rule's quorum also gives the one approval that the risk level demands.
    demands = [quorum for quorum in demands if quorum.rule] or demands
    confirmations = (each.confirmed_by for each in rulings if each.confirmed_by and not asking)
    return Ruling(
        risk=max(each.risk for each in rulings),
        denial=next((each.denial for each in rulings if each.denial), ""),
        quorums=tuple(  # Another rule may have brought the expiry forward.
            replace(quorum, escalate_after_s=expires_s / 2)
            if quorum.escalate_after_s >= expires_s
            else quorum
            for quorum in demands
        ),
        confirmed_by=next(confirmations, ""),
        expires_s=expires_s,
    )


def _denial(rule: Rule, *, unsure: bool) -> str:
    return f"{rule.deny} (rule {rule.name}{', which could not be evaluated' if unsure else ''})"


def _explain_declared(tool: str, declared: Risk | None) -> str:
    if declared:
        return f"{tool} is declared {declared} ({declared.label})."
    return f"{tool} declares no risk, so it is L3 unless a rule names a level."


def _explain(rule: Rule, answers: dict[str, bool | None]) -> str:
    """`answers` says for each user whether the rule holds."""
    users = [user for user, holds in answers.items() if holds is not False]
    applies = f"Rule {rule.name} applies"
    if len(users) < len(answers):
        applies += f" for {' and '.join(users)}"
    if not any(answers.values()):
        return f"{applies} because it could not be evaluated: {rule.when}"
    return applies + (f": {rule.when}" if rule.when else ".")
