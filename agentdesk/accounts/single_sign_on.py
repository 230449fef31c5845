"""Accounts that an OpenID Connect provider vouches for. Each sign-in sets role and groups anew."""

import re

from django.db import transaction

from agentdesk.accounts import actions
from agentdesk.accounts.models import User
from agentdesk.config import SingleSignOn
from traces import payloads
from traces.actors import SHELL, Actor, Channel, Role
from traces.formats.fields import word
from traces.payloads import JsonObject
from traces.refusals import Conflict, Forbidden

_PROVIDER = Actor(SHELL.name, role=Role.ADMIN, channel=Channel.SSO)
_BY_RANK = (Role.ADMIN, Role.APPROVER, Role.OPERATOR, Role.AUDITOR, Role.VIEWER)


def account_for(claims: JsonObject, sso: SingleSignOn) -> User:
    """An account is found by the provider's subject alone: a name can be taken by anyone."""
    if _has_overage(claims, sso.groups_claim):
        raise Forbidden(
            "You are in too many groups for the identity provider to list them, so it sent an "
            f"overage claim in place of {sso.groups_claim!r}, and the desk cannot tell your role. "
            "Ask an admin to have it send only the groups that are assigned to this application."
        )
    given = claims.get(sso.groups_claim) or []
    theirs = [str(group) for group in (given if isinstance(given, list) else [given])]
    earned = {role for role, giving in sso.roles.items() if set(giving) & set(theirs)}
    role = next((role for role in _BY_RANK if role in earned), None)
    spelled = (re.sub("[^A-Za-z0-9@.+_-]", "-", group).strip("-") for group in theirs)
    groups = list(filter(actions.is_name, spelled))
    subject = payloads.sha256([claims["iss"], claims["sub"]])
    user = User.objects.filter(subject=subject).first()
    if user and role:
        actions.change_user(user, role=role, groups=groups, actor=_PROVIDER)
    elif user:
        _strip(user)
    if role is None:
        raise Forbidden("None of your groups has a role on this desk. Ask an admin.")
    if user is None:
        name = re.sub("[^A-Za-z0-9@.+_-]", "_", word(claims, "preferred_username", "email", "sub"))
        if User.objects.filter(username__iexact=name).exists():
            raise Conflict(f"Another account is named {name} already. Ask an admin.")
        with transaction.atomic():
            user = actions.add_user(name, role, groups=groups, actor=_PROVIDER)
            User.objects.filter(pk=user.pk).update(subject=subject)
    if not user.is_active:
        raise Forbidden("This account is disabled.")
    return user


def _has_overage(claims: JsonObject, groups_claim: str) -> bool:
    """Whether the token only says where the groups could be fetched, as Entra's does past 200."""
    elsewhere = claims.get("_claim_names")
    return not claims.get(groups_claim) and (
        (isinstance(elsewhere, dict) and groups_claim in elsewhere)
        or (groups_claim == "groups" and claims.get("hasgroups") in (True, "true"))
    )


@transaction.atomic
def _strip(user: User) -> None:
    """Without a role an account loses its sessions, tokens and grants, but stays enabled."""
    user.lock()
    if user.is_active:
        actions.change_user(user, role=Role.VIEWER, groups=[], active=False, actor=_PROVIDER)
        actions.change_user(user, active=True, actor=_PROVIDER)
