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
from traces.models import Call, Run
from traces.payloads import Json
from traces.refusals import Conflict

_NAME = "Idempotency-Key"
KEY_HEADER = {"parameters": [{"in": "header", "name": _NAME, "schema": {"type": "string"}}]}


def once(request: ApiRequest, act: Callable[..., Run | Call], status: int = 200) -> HttpResponse:
    """`act` is an action that lacks only its actor."""
    if not (key := request.headers.get(_NAME)):
        return respond(_shown(act(actor=request.auth)), status)
    assert request.auth.id
    asked = _hash(json.dumps([request.path, json.loads(request.body or "null")], sort_keys=True))
    with transaction.atomic():
        # A concurrent duplicate waits on this row's unique index, and then finds the answer.
        kept, is_new = KeptAnswer.objects.get_or_create(
            user_id=request.auth.id, key=_hash(key), defaults={"request": asked}
        )
        if is_new:
            made = act(actor=request.auth)
            kept.run, kept.answer = made if isinstance(made, Run) else made.run, _shown(made)
            kept.save()
    if kept.request != asked:
        raise Conflict("This Idempotency-Key was already used for a different request.")
    return respond(kept.answer, status)


def _shown(made: Run | Call) -> Json:
    return plain(shapes.Run.of(made) if isinstance(made, Run) else shapes.Call.of(made))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
