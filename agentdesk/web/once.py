"""Forms that act once, however often a reload or a second tap sends them.

Such a form holds `{{ once() }}`, and its route is wrapped in `once`. The view answers with a
redirect when it has acted, and with anything else when it has refused.
"""

import secrets
import time
from datetime import timedelta
from functools import wraps
from hashlib import file_digest
from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.http import HttpResponseBase, HttpResponseRedirect
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from agentdesk.accounts.models import Submission
from agentdesk.web.pages import PageRequest, View, page
from traces import payloads
from traces.refusals import Conflict

_PATIENCE = timedelta(seconds=10)  # A second tap waits this long for the first to be answered.
_LOOK_EVERY_S = 0.05


def field() -> SafeString:
    return format_html('<input type="hidden" name="once" value="{}">', secrets.token_urlsafe(16))


def once(view: View) -> View:
    """Run the view once for each form. The form is noted first, since a view may take long."""

    @page("POST")
    def claimed(request: PageRequest, **parts: Any) -> HttpResponseBase:
        submission, is_first = _claim(_fingerprint(request))
        if not is_first:
            messages.info(request, "That form had already been sent, so nothing was done again.")
            return HttpResponseRedirect(submission.led_to)
        response = view(request, **parts)
        if response.status_code == HTTPStatus.FOUND:
            submission.led_to = response["Location"]
            submission.save()
        else:
            submission.delete()
        return response

    @wraps(view)
    def routed(request: PageRequest, **parts: Any) -> HttpResponseBase:
        return (claimed if "once" in request.POST else view)(request, **parts)

    return routed


def _fingerprint(request: PageRequest) -> str:
    """Hash all that was sent, so that a form that is changed and sent again counts as new.

    The random `once` field is stored nowhere, so it salts any password in the form.
    """
    fields = [each for each in request.POST.lists() if each[0] != "csrfmiddlewaretoken"]
    files = []
    for _, uploads in request.FILES.lists():
        for upload in uploads:
            files.append(file_digest(upload, "sha256").hexdigest())
            upload.seek(0)
    return payloads.sha256([request.actor.id, request.get_full_path(), fields, files])


def _claim(fingerprint: str) -> tuple[Submission, bool]:
    """Returns the submission, and whether it is new. A repeat waits until the first has ended."""
    while True:
        submission, is_first = Submission.objects.get_or_create(fingerprint=fingerprint)
        if is_first or submission.led_to:
            return submission, is_first
        if timezone.now() - submission.at > _PATIENCE:
            raise Conflict(
                "That form had already been sent, and is still at work or was interrupted. "
                "Look at what it did before you fill it in afresh."
            )
        time.sleep(_LOOK_EVERY_S)
