"""The page that shows the outbox, failures first."""

from django.http import HttpResponse
from django.shortcuts import redirect

from agentdesk.runtime import in_force, senders
from agentdesk.runtime.models import Notice
from agentdesk.runtime.outbox import retry_failed
from agentdesk.web.pages import PageRequest, page, render_form
from traces.actors import Ability

_SHOWN = 30


@page("GET", "POST", needs=Ability.DECIDE)
def outbox(request: PageRequest) -> HttpResponse:
    visible = Notice.objects.visible_to(request.actor)
    unsent = visible.filter(sent_at=None)
    if request.method == "POST":
        retry_failed(request.actor)
        return redirect("outbox")
    notices = [
        *unsent.order_by("-attempts", "created_at")[:_SHOWN],
        *visible.exclude(sent_at=None).order_by("-sent_at")[:_SHOWN],
    ]
    context = {
        "channels": in_force.seen_by(request.actor).notify,
        "left_out": max(visible.count() - len(notices), 0),
        "failing": unsent.exclude(error="").count(),
        "notices": [(notice, senders.sentence(notice), senders.path(notice)) for notice in notices],
    }
    return render_form(request, "settings/outbox.html", None, **context)
