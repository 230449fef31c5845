"""One-time links, by which people set their own passwords. Only a link's hash is stored."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from agentdesk.accounts import actions, passkeys, tokens
from agentdesk.accounts.models import Link, User
from traces.actors import Ability, Actor, Channel
from traces.audit import log
from traces.audit.events import Event
from traces.refusals import Conflict, NotFound

LIFE = timedelta(days=3)


@transaction.atomic
def invite(user: User, *, actor: Actor) -> str:
    """Returns the secret of a link for an account that the actor has just added or reset."""
    actor.require(Ability.MANAGE)
    secret = secrets.token_urlsafe(32)
    Link.objects.filter(user=user).delete()
    Link.objects.create(
        user=user,
        made_by_id=actor.id,
        hash=tokens.hashed(secret),
        expires_at=timezone.now() + LIFE,
    )
    log.append(Event.USER_INVITED, actor=actor, user=user.username, user_id=user.pk)
    return secret


@transaction.atomic
def reset(user: User, *, actor: Actor) -> str:
    """End the account's password and all that was made with it. Returns a new link's secret."""
    actions.lock_out(user, actor=actor)
    if objection := why_not_reset(user, actor):
        raise Conflict(objection)
    user.set_unusable_password()
    user.save(update_fields=["password"])
    passkeys.withdraw_all(user, actor=actor)
    return invite(user, actor=actor)


def why_not_reset(user: User, actor: Actor) -> str:
    if user.pk == actor.id:
        return "This is your own account. Change its password under Settings, Password."
    if user.subject:
        return "This account signs in through the identity provider, and has no password."
    return "" if user.is_active else f"{user.username} is disabled. Enable the account first."


def find(secret: str) -> Link:
    link = Link.objects.filter(hash=tokens.hashed(secret)).first()
    if link and not link.has_expired:
        return link
    raise NotFound(
        "This link has been used, has expired, was replaced or was not copied whole. "
        "If you have not set your password yet, ask an admin for another."
    )


def redeem(secret: str, password: str) -> User:
    user = find(secret).user
    with transaction.atomic():
        user.lock()
        find(secret)  # Someone else may have used or replaced the link before the lock was taken.
        actions.change_user(user, password=password, actor=user.as_actor(Channel.WEB))
    return user
