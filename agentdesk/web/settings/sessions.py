"""The page on which people see where they are signed in, and end those sessions."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from agentdesk.accounts import actions, sessions
from agentdesk.web.forms import Form, Many
from agentdesk.web.pages import PageRequest, page, render_form
from traces.text import count


class EndingForm(Form):
    end = Many()


@page("GET", "POST")
def session_list(request: PageRequest) -> HttpResponse:
    user = actions.find_user(request.actor.name)
    listed = sessions.of(user)
    others = [each for each in listed if each.session_id != request.session.session_key]
    if (form := EndingForm.of(request)).is_valid():
        wanted = form.cleaned_data["end"]
        chosen = [each for each in others if "others" in wanted or str(each.id) in wanted]
        sessions.end(user, chosen, actor=request.actor)
        messages.success(request, f"Ended {count(len(chosen), 'session')}.")
        return redirect("sessions")
    return render_form(request, "settings/sessions.html", None, sessions=listed, others=others)
