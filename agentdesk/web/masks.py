"""The middleware by which every route reads masked content, whether it thinks of that or not."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse

from agentdesk.api.authentication import CONFIG, config_for
from agentdesk.runtime import privacy
from traces import masking


class Masks:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        request.META.pop(CONFIG, None)  # After a long poll's wait, the settings may have changed.
        with masking.applied(lambda: config_for(request).privacy.projection):
            response = self._get_response(request)
        if isinstance(response, StreamingHttpResponse):
            response.streaming_content = masking.each(iter(response), privacy.masked)
        return response
