"""`Idempotency-Key`: a request that is sent again gets its first answer, and does nothing."""

import hashlib
from collections.abc import Callable

from django.db import transaction
from django.http import HttpResponse
from pydantic import BaseModel

from agentdesk.api import shapes
from agentdesk.api.authentication import ApiRequest
from agentdesk.api.responses import plain, respond
from agentdesk.runtime.models import KeptAnswer
from traces import masking, payloads
from traces.masks import Mask
from traces.models import Call, Run
from traces.payloads import Json
from traces.refusals import Conflict, Refusal

_NAME = "Idempotency-Key"
KEY_HEADER = {"parameters": [{"in": "header", "name": _NAME, "schema": {"type": "string"}}]}


def once(
    request: ApiRequest, act: Callable[..., Run | Call], status: int = 200, same: Json = None
) -> HttpResponse:
    """`act` is an action that lacks only its actor.

    A repeat must have the whole body of the first request, or just the `same` part if one is given.
    """
    if not (key := request.headers.get(_NAME)):
        return respond(_shown(act(actor=request.auth)), status)
    with transaction.atomic():
        # A concurrent duplicate waits on the key's unique index, and then finds the answer.
        kept, is_new = _claim(request, key, same)
        if is_new:
            made = act(actor=request.auth)
            kept.run = made if isinstance(made, Run) else made.run
            kept.answer = masking.unmasked(_shown)(made)  # The masks may change before a repeat.
            kept.save()
    return respond(masking.shown(kept.answer, Mask.record), status)


def once_slowly(request: ApiRequest, act: Callable[[], BaseModel], status: int) -> HttpResponse:
    """Like `once`, for an action that takes too long to share one transaction with its key.

    The key is committed first, so a repeat that finds no answer yet is refused and does nothing.
    """
    if not (key := request.headers.get(_NAME)):
        return respond(act(), status)
    kept, is_new = _claim(request, key)
    if is_new:
        try:
            kept.answer = plain(act())
        except Refusal:
            kept.delete()  # Nothing was done, so the key may be used again.
            raise
        kept.save()
    if kept.answer is None:
        raise Conflict(
            "The first request with this Idempotency-Key is still at work, or was interrupted. "
            "Send it again later, or look at what it did before you use another key."
        )
    return respond(kept.answer, status)


def is_answered(request: ApiRequest) -> bool:
    key = request.headers.get(_NAME)
    return bool(key and KeptAnswer.objects.filter(user=request.auth.id, key=_hash(key)).exists())


def _claim(request: ApiRequest, key: str, same: Json = None) -> tuple[KeptAnswer, bool]:
    """Return the key's row, and whether this request is the first to bring the key."""
    assert request.auth.id
    body = same or _body_of(request)
    asked = _hash(payloads.canonical([request.path, body]))
    kept, is_new = KeptAnswer.objects.get_or_create(
        user_id=request.auth.id, key=_hash(key), defaults={"request": asked}
    )
    if kept.request != asked:
        raise Conflict("This Idempotency-Key was already used for a different request.")
    return kept, is_new


def _body_of(request: ApiRequest) -> Json:
    try:
        return payloads.loads(request.body)
    except ValueError:  # Only a route that takes no body gets this far, and it ignores any.
        return None


def _shown(made: Run | Call) -> Json:
    return plain(shapes.Run.of(made) if isinstance(made, Run) else shapes.Call.of(made))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
