"""Adding, using and removing passkeys.

Every challenge is derived from a subject and a nonce. The desk signs each nonce for its subject,
and accepts it once, within `FRESH`.
"""

import secrets
from dataclasses import dataclass
from datetime import timedelta

from django.core.signing import BadSignature, TimestampSigner
from django.db import transaction
from django.db.models import Q
from django.dispatch import Signal
from django.utils import timezone
from django.utils.crypto import salted_hmac

from agentdesk.accounts import actions
from agentdesk.accounts.models import Passkey, Submission, User
from approvals.models import Approval
from traces import payloads
from traces.actors import Ability, Actor
from traces.audit import assertions, log
from traces.audit.assertions import Assertion, Subject
from traces.audit.events import Event
from traces.payloads import Json, JsonObject
from traces.refusals import Conflict, Forbidden, Invalid, NotFound
from traces.text import one_line

FRESH, MOST = timedelta(minutes=5), 20
_TIMEOUT_MS = FRESH // timedelta(milliseconds=1)
_LONGEST_ANSWER = 16_000
_ALGORITHMS = (-7, -8, -257)  # These are ES256, EdDSA and RS256.
# Sent in the transaction of each change, with the record's `event` and the `facts` to tell.
changed = Signal()


@dataclass(frozen=True)
class Site:
    origin: str
    host: str


@dataclass(frozen=True)
class Answer:
    """What a browser sent back: the nonce that it was given, and its credential as JSON."""

    site: Site
    nonce: str
    credential: str


def new_nonce(subject: Subject) -> str:
    return _signer(subject).sign(secrets.token_urlsafe(16))


def options_to_sign(user: User | None, subject: Subject, nonce: str, site: Site) -> JsonObject:
    """Without a `user`, the browser offers every passkey that it has for the site."""
    allowed = _credentials(user, site) if user else []
    if user and not allowed:
        raise Forbidden(
            f"This takes a passkey, and you have none for {site.host}. See Passkeys under Settings."
        )
    return {
        "challenge": assertions.as_text(assertions.challenge(subject, nonce)),
        "rpId": site.host,
        "allowCredentials": allowed,
        "userVerification": "required",
        "timeout": _TIMEOUT_MS,
    }


def options_to_add(user: User, nonce: str, site: Site) -> JsonObject:
    if user.passkeys.count() >= MOST:
        raise Conflict(f"An account can have {MOST} passkeys. Remove one first.")
    # An authenticator keeps one passkey for each handle, and two desks may share a host.
    handle = assertions.as_text(salted_hmac("passkey handle", str(user.pk)).digest())
    return {
        "challenge": assertions.as_text(assertions.challenge(of_adding(user), nonce)),
        "rp": {"id": site.host, "name": "AgentDesk"},
        "user": {"id": handle, "name": user.username, "displayName": user.username},
        "pubKeyCredParams": [{"type": "public-key", "alg": each} for each in _ALGORITHMS],
        "excludeCredentials": _credentials(user, site),
        "authenticatorSelection": {"residentKey": "required", "userVerification": "required"},
        "timeout": _TIMEOUT_MS,
    }


def of_adding(user: User) -> Subject:
    """Its nonce is only given to the proven owner, and lapses if the means of proof change."""
    present = user.passkeys.order_by("id").values_list("id", flat=True)
    return ("agentdesk enrolment", user.username, user.get_session_auth_hash(), *present)


@transaction.atomic
def verify(user: User | None, subject: Subject, answer: Answer) -> tuple[Passkey, Assertion]:
    """Accept a fresh signature over the subject, by a passkey of the `user` or else of anyone."""
    log.hold_off_changes()
    try:
        credential = _parsed(answer)
        parts = ("clientDataJSON", "authenticatorData", "signature")
        signed = [credential["response"][part] for part in parts]
        known = Passkey.objects.filter(credential=one_line(credential["id"], _LONGEST_ANSWER))
    except (KeyError, TypeError, AttributeError):
        raise Invalid("The browser's answer is not a passkey's signature.") from None
    # The account is read with its passkey, so a reset that follows ends the session that it opens.
    known = known.filter(user__is_active=True).select_related("user")
    passkey = (known.filter(user=user) if user else known).first()
    if passkey is None:
        whose = "your account" if user else "any enabled account"
        raise Forbidden(f"That passkey does not belong to {whose}. It may have been removed.")
    _spend(answer.nonce, subject)
    assertion = Assertion(passkey.id, answer.site.origin, answer.nonce, *signed)
    try:
        passkey.count = assertion.check(subject, passkey.public_key, passkey.host, passkey.count)
    except ValueError as error:
        raise Forbidden(f"The passkey's signature was not accepted: {error}.") from None
    passkey.last_used_at = timezone.now()
    passkey.save()
    return passkey, assertion


@transaction.atomic
def add(user: User, label: str, answer: Answer, *, actor: Actor) -> Passkey:
    user.lock()
    log.hold_off_changes()
    subject, credential = of_adding(user), _parsed(answer)
    _spend(answer.nonce, subject)
    try:
        made = assertions.library().verify_registration_response(
            credential=credential,
            expected_challenge=assertions.challenge(subject, answer.nonce),
            expected_rp_id=answer.site.host,
            expected_origin=answer.site.origin,
            require_user_verification=True,
        )
    except Exception as error:  # The library lets its parsers' own errors through.
        raise Invalid(f"The passkey was not accepted: {one_line(str(error), 200)}") from None
    key, name = map(assertions.as_text, (made.credential_public_key, made.credential_id))
    passkey = Passkey(assertions.fingerprint(key), user=user, credential=name, public_key=key)
    if len(made.credential_id) > 1023:
        raise Invalid("The passkey was not accepted: its id is longer than WebAuthn allows.")
    if Passkey.objects.filter(Q(pk=passkey.id) | Q(credential=name)).exists():
        raise Conflict("That passkey has already been added.")
    passkey.label, passkey.host = one_line(label.strip(), 100), answer.site.host
    passkey.count = made.sign_count
    passkey.save()
    user.revision += 1  # An admin who confirms the account must have seen this passkey.
    user.save()
    _record(Event.PASSKEY_ADDED, user, [passkey.id], actor, public_key=key, host=passkey.host)
    return passkey


@transaction.atomic
def remove(user: User, passkey_id: str, *, actor: Actor) -> None:
    """The caller has had the owner prove themselves with one of their passkeys."""
    user.lock()
    if not user.passkeys.filter(pk=passkey_id).exists():
        raise NotFound("You have no such passkey.")
    # The passkey may have been stolen, so other sessions and its open approvals go with it.
    user.session_epoch += 1
    user.save()
    log.hold_off_changes()
    Approval.objects.filter(user=user, passkey=passkey_id, request__call__ended_at=None).delete()
    _withdraw(Event.PASSKEY_REMOVED, user, [passkey_id], actor)


@transaction.atomic
def reset(user: User, *, actor: Actor) -> int:
    """Remove all of someone's passkeys, and return how many they had."""
    actor.require(Ability.MANAGE)
    if user.pk == actor.id:  # Otherwise an admin's password would be enough to replace them.
        raise Forbidden("You cannot reset your own passkeys. Ask another admin.")
    user.lock()
    if not user.passkeys.exists():
        raise Conflict(f"{user.username} has no passkey.")
    actions.lock_out(user, actor=actor)
    return withdraw_all(user, actor=actor)


def withdraw_all(user: User, *, actor: Actor) -> int:
    """The caller has locked the account out. Whoever held it may have added any of its passkeys."""
    if ids := list(user.passkeys.values_list("id", flat=True)):
        _withdraw(Event.PASSKEY_RESET, user, ids, actor)
    return len(ids)


def _withdraw(event: Event, user: User, ids: list[str], actor: Actor) -> None:
    Passkey.objects.filter(pk__in=ids).delete()
    _record(event, user, ids, actor)


def _record(event: Event, user: User, ids: list[str], actor: Actor, **more: Json) -> None:
    facts: JsonObject = {"user": user.username, "passkeys": ids}
    log.append(event, actor=actor, user_id=user.pk, **facts, **more)
    changed.send(Passkey, event=event, facts=facts | {"by": actor.name})


def _credentials(user: User, site: Site) -> list[JsonObject]:
    names = user.passkeys.filter(host=site.host).values_list("credential", flat=True)
    return [{"type": "public-key", "id": name} for name in names]


def _parsed(answer: Answer) -> Json:
    if len(answer.credential) > _LONGEST_ANSWER:
        raise Invalid(f"The browser's answer is longer than {_LONGEST_ANSWER:,} characters.")
    try:
        return payloads.loads_strictly(answer.credential)
    except ValueError:
        raise Invalid("The browser's answer is not JSON. Passkeys need JavaScript.") from None


def _spend(nonce: str, subject: Subject) -> None:
    try:
        _signer(subject).unsign(nonce, max_age=FRESH)
    except BadSignature:
        raise Conflict(
            f"The passkey was asked more than {FRESH.seconds // 60} minutes ago, or about "
            "something else, so nothing was done. Try again."
        ) from None
    if not Submission.objects.get_or_create(fingerprint=payloads.sha256(nonce))[1]:
        raise Conflict("That answer of your passkey has already been used. Try again.")


def _signer(subject: Subject) -> TimestampSigner:
    return TimestampSigner(salt=payloads.dumps(subject))
