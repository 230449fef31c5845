"""Adding, changing and confirming accounts.

An admin who makes an account, resets it or lets it decide calls could be the person behind it. So
that admin becomes its sponsor, as do their own sponsors, until another admin confirms the account.
"""

import re
from collections.abc import Sequence

from django.contrib.auth.hashers import make_password
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from agentdesk.accounts import tokens
from agentdesk.accounts.models import Link, User
from approvals import grants
from approvals.models import Approval, Grant
from traces.actors import ANONYMOUS, SYSTEM, Ability, Actor, Role
from traces.audit import log
from traces.audit.events import Event
from traces.payloads import JsonObject
from traces.refusals import Conflict, Forbidden, Invalid, NotFound
from traces.text import one_line

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9@.+_-]{0,149}")


def add_user(
    name: str,
    role: Role,
    *,
    groups: Sequence[str] = (),
    agent: str = "",
    password: str | None = None,
    actor: Actor,
) -> User:
    """Without a password, the account can only be used through tokens."""
    actor.require(Ability.MANAGE)
    _require_names(name, *groups)
    if name.lower() in (SYSTEM.name, ANONYMOUS.name):
        raise Invalid(f"The name {name} is reserved for the audit log.")
    user = User(username=name, role=role, groups=sorted(set(groups)), agent=agent)
    user.password = _hashed(password)
    # A program's account gets no link. Its tokens are the only way in, and each names its maker.
    sponsored = {} if role == Role.AGENT else _sponsor(user, actor)
    with transaction.atomic():
        if taken := User.objects.filter(username__iexact=name).first():
            raise Conflict(f"There is already an account named {taken.username}.")
        user.save()
        facts = {"user_id": user.pk, "role": role, "groups": user.groups, "tied_to": agent or None}
        log.append(Event.USER_ADDED, actor=actor, user=name, **facts, **sponsored)
    return user


def change_user(
    user: User,
    *,
    role: Role | None = None,
    groups: Sequence[str] | None = None,
    active: bool | None = None,
    password: str | None = None,
    seen: int | None = None,
    actor: Actor,
) -> None:
    """An argument of None changes nothing. Anyone may set their own password, but nothing else.

    A form gives as `seen` the revision that it showed, and is refused if the account is newer.
    """
    if user.pk != actor.id or (role, groups, active) != (None, None, None):
        actor.require(Ability.MANAGE)
    if user.pk == actor.id and (active is False or role not in (None, user.role)):
        raise Conflict("You cannot disable your own account or change its role. Ask another admin.")
    if password is not None and user.subject:
        raise Conflict("This account signs in through the identity provider, and has no password.")
    if password is not None and actor.id not in (None, user.pk):
        raise Forbidden("Only its owner sets an account's password. Give them a one-time link.")
    _require_names(*groups or ())
    groups = None if groups is None else sorted(set(groups))
    wanted = {"role": role, "groups": groups, "is_active": active}
    hashed = None if password is None else _hashed(password)
    with transaction.atomic():
        user.lock()
        _require_unchanged(user, seen)
        could_approve, could_decide = user.may_approve, user.is_able(Ability.DECIDE)
        changes: JsonObject = {}
        for name, value in wanted.items():
            if value not in (None, getattr(user, name)):
                changes[name.removeprefix("is_")] = [getattr(user, name), value]
                setattr(user, name, value)
        if hashed:
            user.password, changes["password"] = hashed, ["old", "new"]
        if not changes:
            return
        if active is False:  # Enabling the account again must revive no session, token or approval.
            _end_access(user)
        if hashed or active is False:
            Link.objects.filter(user=user).delete()
        if not user.is_able(Ability.MANAGE):  # A former admin has seen the links that they made.
            Link.objects.filter(made_by=user).delete()
        is_promoted = user.is_able(Ability.DECIDE) and not could_decide
        facts = {"changes": changes} | (_sponsor(user, actor) if is_promoted else {})
        user.revision += 1
        user.save()
        # A token that an admin made does not work while its owner may approve. Revoke it, so that
        # it does not start to work again when the owner loses that right.
        if could_approve or user.may_approve:
            for token in user.tokens.filter(revoked_at=None).exclude(made_by=None):
                tokens.revoke(token.id, actor=actor)
        if not user.is_able(Ability.DECIDE):
            _revoke_grants(user, actor)
        log.append(Event.USER_CHANGED, actor=actor, user=user.username, user_id=user.pk, **facts)


@transaction.atomic
def lock_out(user: User, *, actor: Actor) -> None:
    """Every reset does this, so that whoever held the account keeps nothing that they made."""
    if user.pk != actor.id:
        actor.require(Ability.MANAGE)
    user.lock()
    _end_access(user)
    Link.objects.filter(made_by=user).delete()
    sponsored = _sponsor(user, actor)
    user.revision += 1
    user.save()
    _revoke_grants(user, actor)
    log.append(Event.USER_RESET, actor=actor, user=user.username, user_id=user.pk, **sponsored)


@transaction.atomic
def confirm(user: User, *, seen: int | None = None, actor: Actor) -> None:
    """Vouch that the account's owner alone holds it. Nobody can vouch against their own hands."""
    actor.require(Ability.MANAGE)
    user.lock()
    _require_unchanged(user, seen)
    if objection := why_not_confirm(user, actor):
        raise Conflict(objection)
    user.sponsors = sorted(actor.hands.intersection(user.sponsors))
    user.revision += 1
    user.save()
    facts = {"user_id": user.pk, "sponsors": user.sponsors}
    log.append(Event.USER_CONFIRMED, actor=actor, user=user.username, **facts)


def why_not_confirm(user: User, actor: Actor) -> str:
    if not user.sponsors:
        return f"{user.username} needs no confirmation."
    if Link.objects.filter(user=user, expires_at__gt=timezone.now()).exists():
        return f"{user.username} must use the one-time link before anyone confirms the account."
    if actor.hands.issuperset(user.sponsors):
        why = (
            "you made, reset or promoted it"
            if actor.name in user.sponsors
            else f"the desk cannot tell either of you from {' or '.join(user.sponsors)}"
        )
        return (
            f"You cannot confirm {user.username}, because {why}. Ask another admin, "
            f"or run this on the server: agentdesk user confirm {user.username}"
        )
    return ""


def find_user(name: str) -> User:
    try:
        return User.objects.get(username=one_line(name))
    except User.DoesNotExist:
        raise NotFound(f"There is no account named {one_line(name)}.") from None


def is_name(word: str) -> bool:
    return bool(_NAME.fullmatch(word))


def _sponsor(user: User, actor: Actor) -> JsonObject:
    """Returns what the audit record says of it. The shell and the identity provider are trusted."""
    if actor.id in (None, user.pk):
        return {}
    user.sponsors = sorted(actor.hands.union(user.sponsors) - {user.username})
    return {"sponsors": user.sponsors}


def _end_access(user: User) -> None:
    user.session_epoch += 1
    user.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
    Approval.objects.filter(user=user, request__call__ended_at=None).delete()


def _revoke_grants(user: User, actor: Actor) -> None:
    for grant in Grant.objects.filter(by=user, revoked_at=None, expires_at__gt=timezone.now()):
        grants.revoke(grant.id, actor=actor)


def _require_unchanged(user: User, seen: int | None) -> None:
    if seen not in (None, user.revision):
        raise Conflict(
            "This account was changed after you opened the form, so nothing was saved. "
            "The form now shows it as it is."
        )


def _require_names(*words: str) -> None:
    for word in words:
        if not is_name(word):
            raise Invalid(f"{one_line(word)!r} cannot be a name. Use letters, digits and @ . + _ -")


def _hashed(password: str | None) -> str:
    if password is not None:
        try:
            validate_password(password)
        except ValidationError as error:
            raise Invalid(" ".join(error.messages)) from None
    return make_password(password)
