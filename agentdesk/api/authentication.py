"""Bearer tokens, and the limit on how fast an account may send requests."""

import threading
import time

from django.http import HttpRequest
from ninja.security import HttpBearer

from agentdesk.accounts import tokens
from agentdesk.config import Config
from agentdesk.runtime import in_force
from traces.actors import Ability, Actor
from traces.refusals import Forbidden, TooFast

CONFIG = "agentdesk.config"
_lock = threading.Lock()
_requests: dict[int | None, tuple[int, int]] = {}  # Accounts map to a second and its count.


class ApiRequest(HttpRequest):
    auth: Actor


class TokenAuth(HttpBearer):
    def __call__(self, request: HttpRequest) -> Actor:
        actor: Actor | None = super().__call__(request)
        if actor is None:
            raise tokens.no_valid_token()
        return actor

    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        config = config_for(request)
        actor = tokens.actor_for(token, request.method, config)
        limit = config.server.requests_per_s
        with _lock:
            second, counted = _requests.get(actor.id, (0, 0))
            now = int(time.monotonic())
            _requests[actor.id] = (now, counted := counted + 1 if second == now else 1)
        if counted > limit:
            raise TooFast(f"An account may send {limit:,} requests a second.")
        return actor


def config_for(request: HttpRequest) -> Config:
    """The settings as they were when the request first needed them."""
    if CONFIG not in request.META:
        request.META[CONFIG] = in_force.current().config
    config: Config = request.META[CONFIG]
    return config


def require_token_may_decide(request: ApiRequest) -> None:
    """A token can be copied, which a passkey cannot. Rejecting is always allowed."""
    if config_for(request).server.require_passkeys and request.auth.can(Ability.DECIDE):
        raise Forbidden(
            "This desk requires a passkey of approvers and admins, so their tokens cannot "
            "approve, settle or answer. Do that on the request's own page."
        )


def actor_by_now(request: HttpRequest) -> Actor:
    """Check the token of a request that lasts once more. This does not count as a request."""
    secret = request.headers["Authorization"].partition(" ")[2]
    return tokens.actor_for(secret, request.method, in_force.current().config)
