"""Noting, listing and ending the sessions in which people are signed in."""

from ipaddress import ip_address

from django.contrib.auth import HASH_SESSION_KEY, authenticate, update_session_auth_hash
from django.contrib.sessions.models import Session
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from agentdesk.accounts.models import SignIn, User
from traces.actors import Ability, Actor
from traces.audit import log
from traces.audit.events import Event
from traces.text import one_line


def address_of(request: HttpRequest) -> str:
    """The server has already put the client in place of a proxy that it trusts.

    No header is read here. Anything but an IP address counts as unknown, and is empty.
    """
    try:
        return str(ip_address(request.META.get("REMOTE_ADDR", "").partition("%")[0]))
    except ValueError:
        return ""


def note(request: HttpRequest, user: User, through: str) -> SignIn:
    request.session.save()
    about = {
        "user": user,
        "at": timezone.now(),
        "through": through,
        "address": address_of(request),
        "browser": one_line(request.headers.get("User-Agent", ""), 200),
    }
    return SignIn.objects.update_or_create(about, session_id=request.session.session_key)[0]


def is_password(request: HttpRequest, user: User, password: str) -> bool:
    """Django's check may store a stronger hash of the password, which the session must outlast."""
    checked = authenticate(request, username=user.username, password=password)
    if checked and checked.password != user.password:
        user.password = checked.password
        keep(request, user)
    return checked is not None


def keep(request: HttpRequest, user: User) -> None:
    """Let this session alone outlast a change of password. It gets a new key."""
    noted = list(user.sign_ins.filter(session=request.session.session_key))
    request.user = user
    update_session_auth_hash(request, user)
    request.session.save()
    for sign_in in noted:
        sign_in.session = Session.objects.get(pk=request.session.session_key)
        sign_in.save()


def of(user: User) -> list[SignIn]:
    """The sessions that still work, newest first."""
    unexpired = user.sign_ins.filter(session__expire_date__gt=timezone.now())
    return [
        each
        for each in unexpired.select_related("session").order_by("-id")
        if each.session.get_decoded().get(HASH_SESSION_KEY) == user.get_session_auth_hash()
    ]


@transaction.atomic
def end(user: User, chosen: list[SignIn], *, actor: Actor) -> None:
    if user.pk != actor.id:
        actor.require(Ability.MANAGE)
    if chosen:
        Session.objects.filter(pk__in=[each.session_id for each in chosen]).delete()
        log.append(Event.SESSIONS_ENDED, actor=actor, user=user.username, sessions=len(chosen))
