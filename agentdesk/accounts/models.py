"""Accounts and tokens. Neither is ever deleted, because the record names them."""

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone

from traces.actors import Actor, Channel, Role
from traces.fields import PayloadField


class User(AbstractBaseUser):
    username = models.CharField(max_length=150, unique=True)
    role = models.CharField(max_length=16)
    groups = PayloadField(default=list)
    agent = models.CharField(max_length=64, blank=True)
    subject = models.CharField(max_length=64, null=True, unique=True)  # with single sign-on
    is_active = models.BooleanField(default=True)
    session_epoch = models.IntegerField(default=0)  # raising it ends every session
    created_at = models.DateTimeField(default=timezone.now)

    objects = BaseUserManager["User"]()

    USERNAME_FIELD = "username"

    def get_session_auth_hash(self) -> str:
        return f"{super().get_session_auth_hash()}-{self.session_epoch}"

    def as_actor(self, channel: Channel | None = None, token: str = "") -> Actor:
        groups = frozenset(self.groups)
        return Actor(self.username, self.pk, Role(self.role), groups, self.agent, channel, token)


class Token(models.Model):
    id = models.CharField(primary_key=True, max_length=24)
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    label = models.CharField(max_length=100, blank=True)
    hash = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
