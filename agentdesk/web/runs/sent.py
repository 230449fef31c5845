"""What a model was sent for a turn. It counts as the request itself only if its hash matches."""

from enum import StrEnum, auto

from django.http import HttpResponse
from django.shortcuts import render

from agentdesk.providers import hosted
from agentdesk.web.masks import revealable, revealed_until
from agentdesk.web.pages import PageRequest, page, saved_as
from agentdesk.web.runs.run_page import find_step
from traces import history, masking, payloads, steps, window
from traces.formats import openai_chat
from traces.messages import Conversation, Sent, Wire
from traces.models import Step
from traces.payloads import JsonObject
from traces.vocabulary import Mode

_MESSAGES_SHOWN = 200


class Basis(StrEnum):
    """What is known of the request. All but the first mean that it is rebuilt."""

    RECORDED = auto()
    MASKED = auto()
    MISMATCHED = auto()
    SCRIPTED = auto()
    OLDER = auto()
    COPIED = auto()
    FOREIGN = auto()
    NO_TURN = auto()


@page("GET")
@revealable
def sent_to_model(request: PageRequest, run_id: str, place: str) -> HttpResponse:
    step = find_step(request, run_id, place)
    how, sent = _sent_for(step)
    basis, wire, body = _request_of(step, sent)
    if basis == Basis.MISMATCHED and masking.current():  # A masked turn comes without its hash.
        basis, true_body = _true_request_of(step)
        basis = Basis.MASKED if basis == Basis.RECORDED and true_body != body else basis
    if "download" in request.GET:
        name = f"{step.public_id}-{'sent' if basis == Basis.RECORDED else 'rebuilt'}.json"
        text = payloads.dumps(body, indent=2)
        return HttpResponse(text, "application/json", headers=saved_as(name))
    shown = [(type(message).__name__, message) for message in sent.messages[-_MESSAGES_SHOWN:]]
    context = {"run": step.run, "step": step, "sent": sent, "how": how, "shown": shown}
    context |= {"basis": basis, "wire": wire, "body": body}
    context["revealed_until"] = revealed_until(request, run_id)
    return render(request, "runs/sent.html", context | {"earlier": len(sent.messages) - len(shown)})


def _sent_for(step: Step) -> tuple[Sent, Conversation]:
    how = content.sent if isinstance(content := step.content, steps.ModelTurn) else Sent()
    return how, window.as_sent(history.conversation(step.run, before=step.position), how)


@masking.unmasked
def _true_request_of(step: Step) -> tuple[Basis, JsonObject]:
    basis, _, body = _request_of(step, _sent_for(step)[1])
    return basis, body


def _request_of(step: Step, sent: Conversation) -> tuple[Basis, Wire | None, JsonObject]:
    """Without a record of its own, a request is written as an OpenAI chat."""
    run, turn = step.run, step.content
    if not isinstance(turn, steps.ModelTurn) or turn.given:
        basis = Basis.NO_TURN
    elif run.mode in (Mode.IMPORTED, Mode.EXTERNAL):
        basis = Basis.FOREIGN
    elif run.mode == Mode.RECORDED or step.position <= run.inherited:
        basis = Basis.COPIED
    elif turn.wire is None:
        basis = Basis.OLDER
    elif turn.wire.provider not in hosted.FORMATS:
        basis = Basis.SCRIPTED
    else:
        body = hosted.request_body(turn.wire, sent)
        is_same = payloads.sha256(body) == turn.wire.sha256
        return Basis.RECORDED if is_same else Basis.MISMATCHED, turn.wire, body
    return basis, None, openai_chat.write_request(sent)
