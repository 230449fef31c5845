"""Accounts and the ways into them. The audit log names accounts and tokens, so they are kept."""

from datetime import datetime
from importlib import import_module

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.sessions.models import Session
from django.db import models
from django.utils import timezone

from traces.actors import Ability, Actor, Channel
from traces.fields import PayloadField


class User(AbstractBaseUser):
    username = models.CharField(max_length=150, unique=True)
    role = models.CharField(max_length=16)
    groups = PayloadField(default=list)
    agent = models.CharField(max_length=64, blank=True)
    # With single sign-on, this is a hash of the provider and of its id for the person.
    subject = models.CharField(max_length=64, null=True, unique=True)
    is_active = models.BooleanField(default=True)
    # These admins made, reset or promoted the account, and nobody else has confirmed it since.
    sponsors = PayloadField(default=list)
    session_epoch = models.IntegerField(default=0)  # Raising the epoch ends every session.
    revision = models.IntegerField(default=0)  # Changes are counted to expose stale forms.
    created_at = models.DateTimeField(default=timezone.now)

    objects = BaseUserManager["User"]()

    USERNAME_FIELD = "username"

    def get_session_auth_hash(self) -> str:
        return f"{super().get_session_auth_hash()}-{self.session_epoch}"

    def as_actor(self, channel: Channel | None = None, token: str = "") -> Actor:
        return Actor.of(self, channel, token)

    def lock(self) -> None:
        """Read the account afresh, and hold off other changes to it until the commit."""
        self.refresh_from_db(from_queryset=User.objects.select_for_update(no_key=True))

    @property
    def may_approve(self) -> bool:
        """Operators count too, since they confirm the L2 calls of their own runs."""
        return self.as_actor().can(Ability.CONFIRM)

    def is_able(self, ability: Ability) -> bool:
        return self.is_active and self.as_actor().can(ability)

    @property
    def vouched_for_at(self) -> datetime:
        """With single sign-on, the provider last vouched for the account at this time."""
        return self.last_login or self.created_at


class Token(models.Model):
    id = models.CharField(primary_key=True, max_length=24)
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    # An admin who made the token for its owner has seen its secret, and is named here.
    made_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    label = models.CharField(max_length=100, blank=True)
    hash = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    read_only = models.BooleanField(default=False)
    # It was made in a session in which no passkey had answered, so a password's thief may have it.
    made_without_passkey = models.BooleanField(default=False)
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    @property
    def why_ended(self) -> str:
        """The reason is empty unless the token has stopped working for good."""
        if not self.user.is_active:
            return "This token's account is disabled."
        if self.made_by_id and self.user.may_approve:
            return (
                f"This token has ended: an admin made it for {self.user.username}, who may now "
                "approve calls and so must make their own."
            )
        if self.has_expired:
            return f"This token expired on {self.expires_at:%Y-%m-%d at %H:%M} UTC."
        return "This token was revoked." if self.revoked_at else ""

    @property
    def has_expired(self) -> bool:
        """A token that was revoked in time never expires."""
        return bool(self.expires_at and self.expires_at <= (self.revoked_at or timezone.now()))


class Link(models.Model):
    """Whoever has the link's secret may set the account's password, once."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    made_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    @property
    def has_expired(self) -> bool:
        return self.expires_at <= timezone.now()


class SignIn(models.Model):
    """Whose a session is, and where it began. Pages name it by this id, as its key is a secret."""

    session = models.OneToOneField(Session, models.CASCADE, related_name="+")
    user = models.ForeignKey(User, models.CASCADE, related_name="sign_ins")
    at = models.DateTimeField(default=timezone.now, null=True)  # Older sessions did not note it.
    through = models.CharField(max_length=16, blank=True)
    address = models.CharField(max_length=45, blank=True)
    browser = models.CharField(max_length=200, blank=True)  # This is its User-Agent header.

    @property
    def browser_name(self) -> str:
        """Such as "Firefox on Windows". A program that is not a known browser keeps its header."""
        found = import_module("ua_parser").parse(self.browser)  # Its rules are slow to load.
        if not found.user_agent:
            return self.browser
        return " on ".join(each.family for each in (found.user_agent, found.os) if each)


class Passkey(models.Model):
    """A passkey that works now. The audit log keeps its public key for good."""

    id = models.CharField(primary_key=True, max_length=40)  # This is its key's fingerprint.
    user = models.ForeignKey(User, models.PROTECT, related_name="passkeys")
    credential = models.CharField(max_length=1364, unique=True)  # Browsers know it by this id.
    public_key = models.TextField()
    host = models.CharField(max_length=253)
    label = models.CharField(max_length=100, blank=True)
    count = models.BigIntegerField(default=0)  # A count that fails to rise betrays a copied key.
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)


class Submission(models.Model):
    """A form that was sent, so that sending it again does nothing."""

    fingerprint = models.CharField(primary_key=True, max_length=64)
    at = models.DateTimeField(default=timezone.now)
    led_to = models.TextField(blank=True)  # The address of the redirect is set once the view acts.
