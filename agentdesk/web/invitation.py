"""The page behind a one-time link. Opening it changes nothing, so a chat's preview spares it."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from agentdesk.accounts import links
from agentdesk.web.pages import PageRequest, error_page, render_form
from agentdesk.web.settings.people import NewPasswordForm
from traces.refusals import NotFound


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def set_password(request: PageRequest) -> HttpResponse:
    """The secret is in the query, which the desk's own log leaves out."""
    secret, form = request.GET.get("key", ""), NewPasswordForm.of(request)
    try:
        user = links.find(secret).user
    except NotFound as refusal:
        return error_page(request, refusal.status, str(refusal))
    if form.is_valid():
        with form.attempt():
            links.redeem(secret, form.cleaned_data["new"])
            return render(request, "invitation.html", {"user": user, "is_done": True})
    return render_form(request, "invitation.html", form.error, user=user, is_done=False)
