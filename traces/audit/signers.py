"""Checking, from the records alone, that approvals were signed by their people's passkeys.

Whoever has the database and the desk's signing key can write any record. So nothing that a record
says of a signed call is believed unless a passkey's signature covers it.
"""

import json
from collections import defaultdict
from dataclasses import dataclass

from traces import payloads
from traces.audit import assertions
from traces.audit.assertions import Assertion
from traces.audit.events import Event
from traces.audit.ledger import STARTS, Execution, authority
from traces.payloads import Json, JsonObject

KEY_EVENTS = (Event.PASSKEY_ADDED, Event.PASSKEY_REMOVED, Event.PASSKEY_RESET)
DEMAND = ", signed with a passkey"  # The description of a quorum ends so if it demands that.


class Forged(Exception):
    """A signature is missing, or does not prove what is claimed. The message says which."""


@dataclass(frozen=True)
class Signature:
    person: str
    tool: str
    digest: str
    passkey: str
    enrolment: JsonObject


class Signers:
    """Takes records in order. It needs every enrolment, and all records of the signed calls."""

    def __init__(self) -> None:
        self.count = 0  # So many approvals are signed. One that was repeated counts once.
        self._enrolments: dict[str, JsonObject] = {}
        self._nonces: set[str] = set()
        self._demanding: set[str] = set()  # The requests with these digests demand a passkey.
        self._given: dict[str, list[Signature]] = defaultdict(list)  # The keys are calls' ids.
        self._behind: dict[tuple[str, int], list[Signature]] = {}
        self._last_starts: dict[str, int] = {}
        self._covered: dict[str, Json] = {}  # This is what each opened digest seals.

    def add(self, record: JsonObject) -> None:
        try:
            self._add(record)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise Forged(f"Record {record['seq']} cannot be read.") from None

    def _add(self, record: JsonObject) -> None:
        action = record["action"]
        if action == Event.PASSKEY_ADDED:
            self._enrolments[assertions.fingerprint(record["public_key"])] = record
        elif action in KEY_EVENTS:
            for passkey in record["passkeys"]:
                self._enrolments.pop(passkey, None)
        elif action == Event.CALL_HELD and _demands(record):
            self._demanding.add(record["digest"])
        elif action == Event.CALL_APPROVED and "passkey" in record:
            self._given[record["call"]].append(self._checked(record))
        elif action == Event.CALL_APPROVED and record.get("digest") in self._demanding:
            raise Forged(f"Record {record['seq']} is an approval that lacks its signature.")
        elif action in STARTS:
            self._start(record)

    def open_digest(self, held: JsonObject, text: str) -> None:
        """The caller has checked that the record's digest seals this text."""
        self._covered[held["digest"]] = json.loads(text)

    def behind(self, started: JsonObject) -> list[Signature]:
        return self._behind.get((started["call"], started["seq"]), [])

    def unsigned(self, started: JsonObject) -> list[str]:
        """Those on whose word the attempt ran, but whose passkeys did not sign it."""
        signed = {each.person for each in self.behind(started)}
        return [name for name in authority(started) if name not in signed]

    def require_as_signed(self, started: JsonObject, shown: JsonObject) -> None:
        """`shown` is what a reader is told of the attempt: any of the things that are signed."""
        for signature in self.behind(started):
            if signature.digest not in self._covered:
                raise Forged(f"The file leaves out what was signed for {started['call']}.")
            call, _, tool, target, arguments, preview, *folder = self._covered[signature.digest]
            signed = {"call": call, "tool": tool, "arguments": arguments, "preview": preview}
            signed |= {"target": target, "cwd": folder[0] if folder else ""}
            for name, value in ({"call": started["call"]} | shown).items():
                if not payloads.same(value, signed[name]):
                    raise Forged(
                        f"What is shown as the {name} of {started['call']} is not what "
                        f"{signature.person} signed."
                    )

    def check_summary(self, receipt: JsonObject, execution: Execution | None) -> None:
        """A receipt's first line repeats its records, and may claim no more than they prove."""
        call = receipt["call"]
        claimed = {
            (each["actor"]["name"], each["digest"], each.get("passkey", {}).get("id"))
            for each in receipt.get("decisions", ())
            if "passkey" in each
            or (each["action"] == Event.CALL_APPROVED and each["digest"] in self._demanding)
        }
        if claimed - {(each.person, each.digest, each.passkey) for each in self._given[call]}:
            raise Forged("The receipt names a signature that its records lack.")
        if self.count and not (execution and execution.approved_by == receipt["approved_by"]):
            raise Forged("The receipt names other approvers than its records do.")
        started = {"call": call, "seq": self._last_starts.get(call, 0)}
        signatures = self.behind(started)
        if not signatures and (_says_demanded(receipt) or (self.count and not self._given[call])):
            raise Forged("The receipt says that a passkey was needed, but none signed this call.")
        if any(
            (each.tool, each.digest) != (receipt["tool"], receipt["digest"]) for each in signatures
        ):
            raise Forged("The receipt's tool or digest is not the one that was signed.")
        if receipt["arguments"] is not None or receipt.get("shown"):
            shown = receipt.get("shown") or {}
            self.require_as_signed(
                started, {key: receipt.get(key, "") for key in ("arguments", "cwd")}
            )
            keys = ("arguments", "target", "preview", "cwd")
            self.require_as_signed(started, {key: shown[key] for key in keys if key in shown})

    def _checked(self, approved: JsonObject) -> Signature:
        assertion, actor = Assertion(**approved["passkey"]), approved["actor"]
        seq, person, tool = approved["seq"], actor["name"], approved["tool"]
        added = self._enrolments.get(assertion.id)
        if not added or added["seq"] >= seq or added["user"] != person:
            raise Forged(f"Record {seq} is signed with a passkey that {person} did not have then.")
        subject = assertions.of_approval(person, approved["call"], tool, approved["digest"])
        try:
            assertion.check(subject, added["public_key"], added["host"])
        except ValueError as error:
            raise Forged(f"The signature in record {seq} does not hold: {error}.") from None
        if assertion.nonce in self._nonces:
            raise Forged(f"Record {seq} repeats the signature of an earlier record.")
        self._nonces.add(assertion.nonce)
        given = self._given[approved["call"]]
        self.count += all((s.person, s.digest) != (person, approved["digest"]) for s in given)
        return Signature(person, tool, approved["digest"], assertion.id, added)

    def _start(self, started: JsonObject) -> None:
        call, ran = started["call"], (started.get("tool"), started.get("digest"))
        named = started.get("approvers", ())
        given = self._given.get(call, ())
        signed = {s.person: s for s in given if (s.tool, s.digest) == ran and s.person in named}
        demanded = max((quorum["approvals"] for quorum in _demands(started)), default=0)
        must_all_sign = demanded or started.get("digest") in self._demanding
        if len(signed) < demanded or (must_all_sign and set(named) - set(signed)):
            raise Forged(f"Record {started['seq']} starts a call without the signatures it needed.")
        if given:
            self._behind[call, started["seq"]] = list(signed.values())
            self._last_starts[call] = started["seq"]


def _demands(record: JsonObject) -> list[JsonObject]:
    return [quorum for quorum in record.get("quorums", ()) if quorum.get("passkey")]


def _says_demanded(receipt: JsonObject) -> bool:
    rules = (receipt.get("policy") or {}).get("rules") or {}
    effects = (summary.partition(" when ")[0] for summary in rules.values())
    return DEMAND in receipt.get("needs", "") or any("passkey = true" in each for each in effects)
