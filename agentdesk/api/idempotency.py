"""`Idempotency-Key`: a request that is sent again gets its first answer, and does nothing."""

import hashlib
import json
from collections.abc import Callable

from django.db import transaction
from django.http import HttpResponse

from agentdesk.api import shapes
from agentdesk.api.authentication import ApiRequest
from agentdesk.api.responses import plain, respond
from agentdesk.runtime.models import KeptAnswer
from traces import masking
from traces.masks import Mask
from traces.models import Call, Run
from traces.payloads import Json
from traces.refusals import Conflict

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
    assert request.auth.id
    body = same or json.loads(request.body or "null")
    asked = _hash(json.dumps([request.path, body], sort_keys=True))
    with transaction.atomic():
        # A concurrent duplicate waits on this row's unique index, and then finds the answer.
        kept, is_new = KeptAnswer.objects.get_or_create(
            user_id=request.auth.id, key=_hash(key), defaults={"request": asked}
        )
        if is_new:
            made = act(actor=request.auth)
            kept.run = made if isinstance(made, Run) else made.run
            kept.answer = masking.unmasked(_shown)(made)  # The masks may change before a repeat.
            kept.save()
    if kept.request != asked:
        raise Conflict("This Idempotency-Key was already used for a different request.")
    return respond(masking.shown(kept.answer, Mask.record), status)


def is_answered(request: ApiRequest) -> bool:
    key = request.headers.get(_NAME)
    return bool(key and KeptAnswer.objects.filter(user=request.auth.id, key=_hash(key)).exists())


def _shown(made: Run | Call) -> Json:
    return plain(shapes.Run.of(made) if isinstance(made, Run) else shapes.Call.of(made))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
