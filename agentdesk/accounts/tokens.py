"""Issuing, checking and revoking tokens. Every way in that takes a token asks `actor_for`."""

import hashlib
import secrets
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from agentdesk.accounts.models import Token, User
from agentdesk.config import Config, SingleSignOn
from traces import payloads
from traces.actors import Ability, Actor, Channel
from traces.audit import log
from traces.audit.events import Event
from traces.fields import new_id
from traces.refusals import Conflict, Forbidden, Invalid, NotFound, Refusal
from traces.text import one_line

_LAST_USE_PRECISION = timedelta(minutes=5)
_READING = ("GET", "HEAD")
MAX_DAYS = 3650
_USUAL_DAYS = SingleSignOn.model_fields["suspend_tokens_after_days"].default


class Unauthorized(Refusal):
    status = 401
    type = "unauthorized"


@transaction.atomic
def create(
    user: User,
    label: str = "",
    *,
    days: int | None = None,
    read_only: bool = False,
    without_passkey: bool = False,
    actor: Actor,
) -> tuple[Token, str]:
    """Returns the token and its secret. Only a hash of the secret is stored."""
    if days is not None and not 1 <= days <= MAX_DAYS:
        raise Invalid(f"A token can expire after 1 to {MAX_DAYS:,} days.")
    epoch = user.session_epoch
    user.lock()
    if user.pk == actor.id and user.session_epoch != epoch:  # A reset has overtaken the request.
        raise Forbidden("Your session has just been ended. Sign in again.")
    on_behalf = actor.id not in (None, user.pk)
    if user.pk != actor.id:
        actor.require(Ability.MANAGE)
    if on_behalf and user.may_approve:  # Otherwise one admin could meet any quorum alone.
        raise Forbidden(f"{user.username} may decide calls, so must make their own tokens.")
    if not user.is_active:
        raise Conflict(f"{user.username} is disabled. Enable the account first.")
    secret = f"adk_{secrets.token_urlsafe(32)}"
    token = Token.objects.create(
        id=new_id("tok"),
        user=user,
        made_by_id=actor.id if on_behalf else None,
        label=one_line(label, 100),
        hash=hashed(secret),
        read_only=read_only,
        made_without_passkey=without_passkey,
        expires_at=timezone.now() + timedelta(days=days) if days else None,
    )
    limits = {key: value for key, value in {"days": days, "read_only": read_only}.items() if value}
    log.append(Event.TOKEN_CREATED, actor=actor, user=user.username, token=token.id, **limits)
    return token, secret


@transaction.atomic
def revoke(token_id: str, *, actor: Actor) -> None:
    tokens = Token.objects.filter(pk=one_line(token_id))
    token = (tokens if actor.can(Ability.MANAGE) else tokens.filter(user=actor.id)).first()
    if token is None:
        raise NotFound("There is no such token.")
    if tokens.filter(revoked_at=None).update(revoked_at=timezone.now()):
        log.append(Event.TOKEN_REVOKED, actor=actor, user=token.user.username, token=token.id)


def actor_for(secret: str, method: str | None, config: Config) -> Actor:
    """Raises a refusal, with the reason, unless the token works now for that HTTP method."""
    token = Token.objects.filter(hash=hashed(secret)).select_related("user").first()
    if token is None:
        raise no_valid_token()
    if reason := token.why_ended or why_suspended(token, config):
        raise Unauthorized(reason)
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > _LAST_USE_PRECISION:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    if token.read_only and method not in _READING:
        raise Forbidden("This token is limited to reading, so it may only send GET requests.")
    return replace(token.user.as_actor(Channel.API, token.id), read_only=token.read_only)


def no_valid_token() -> Unauthorized:
    return Unauthorized(
        "Send a valid token as 'Authorization: Bearer TOKEN'. Make one on the Tokens page."
    )


def grace(sso: SingleSignOn | None) -> timedelta:
    """An account's tokens work this long after its single sign-on, even if `[sso]` is removed."""
    return timedelta(days=sso.suspend_tokens_after_days if sso else _USUAL_DAYS)


def why_suspended(token: Token, config: Config) -> str:
    """Why a token that has not ended does not work under these settings, if it does not."""
    is_too_weak = token.made_without_passkey and token.user.is_able(Ability.DECIDE)
    if is_too_weak and config.server.require_passkeys:
        return (
            "This token is suspended, because it was made without a passkey, and this desk "
            "requires one of approvers and admins. Its owner can make a new token."
        )
    return why_all_suspended(token.user, config.sso)


def why_all_suspended(user: User, sso: SingleSignOn | None) -> str:
    """The provider never reports that someone has left, so a long absence is taken as the sign."""
    if not user.subject or timezone.now() <= user.vouched_for_at + grace(sso):
        return ""
    days = grace(sso) / timedelta(days=1)
    return (
        f"The tokens of {user.username} are suspended, because that account has not signed in "
        f"through single sign-on for more than {days:g} day{'' if days == 1 else 's'}. "
        "They work again after its next sign-in."
    )


def hashed(secret: str) -> str:
    """A fast hash is enough: the secret is 256 random bits, not something a person chose."""
    return hashlib.sha256(payloads.encodable(secret).encode()).hexdigest()
