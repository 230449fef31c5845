"""The pages of saved searches."""

from dataclasses import fields

from django.contrib import messages
from django.forms import IntegerField
from django.http import HttpResponse
from django.shortcuts import redirect, render

from agentdesk.runtime import in_force
from agentdesk.searches import actions
from agentdesk.searches.actions import Draft
from agentdesk.searches.models import SavedSearch
from agentdesk.web.display.links import failures_url, search_url
from agentdesk.web.forms import Flag, Form, Number, Text
from agentdesk.web.pages import PageRequest, page, render_form
from agentdesk.web.runs.run_list import SAVED_TABS
from traces.actors import Ability
from traces.refusals import NotFound
from traces.vocabulary import Topic


class SearchForm(Form):
    name = Text()
    q = Text()
    is_shared = Flag()
    tells_of_groups = Flag()
    limit = IntegerField(
        required=False, error_messages={"invalid": "The limit must be a whole number of runs."}
    )
    revision = Number(initial=0)
    remove = Flag()


@page("GET", needs=Ability.READ_ALL)
def search_list(request: PageRequest) -> HttpResponse:
    saved = SavedSearch.objects.visible_to(request.actor).select_related("owner")
    return render(request, "runs/searches.html", {"saved": saved, "tabs": SAVED_TABS})


@page("GET", needs=Ability.READ_ALL)
def open_search(request: PageRequest, search_id: str) -> HttpResponse:
    """Notifications lead here, since they never hold a search's own words."""
    search = _find(request, search_id)
    return redirect((failures_url if search.tells_of_groups else search_url)(search.q))


@page("GET", "POST", needs=Ability.READ_ALL)
def edit(request: PageRequest, search_id: str = "") -> HttpResponse:
    search, form = _find(request, search_id) if search_id else None, SearchForm.of(request)
    draft = Draft(q=request.GET.get("q", ""))
    if search:
        actions.require_may_change(search, request.actor)
        draft = Draft(**{each.name: getattr(search, each.name) for each in fields(Draft)})
    if form.is_bound:  # A form that is refused comes back with what could be read of it.
        form.full_clean()
        draft = Draft(**{n: form.cleaned_data[n] for n in vars(draft) if n in form.cleaned_data})
    if form.is_valid():
        data = form.cleaned_data
        if search:
            search.revision = data["revision"]
        with form.attempt():
            if search and data["remove"]:
                actions.remove(search, actor=request.actor)
            else:
                actions.save(draft, search, actor=request.actor)
            messages.success(request, f"The search is {'removed' if data['remove'] else 'saved'}.")
            return redirect("searches")
    channels = in_force.seen_by(request.actor).notify
    told = [
        name
        for name, each in channels.items()
        if any(each.wants(topic, "", "", "", ()) for topic in Topic if topic.startswith("search."))
    ]
    return render_form(
        request, "runs/search.html", form.error, search=search, draft=draft, told=told
    )


def _find(request: PageRequest, search_id: str) -> SavedSearch:
    if found := SavedSearch.objects.visible_to(request.actor).filter(pk=search_id).first():
        return found
    raise NotFound("There is no such search.")
